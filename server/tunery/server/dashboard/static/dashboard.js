// Pages are complete without this script. It draws their charts, keeps live ones fresh, and copies commands.

function loadPlotly() {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/plotly/plotly.min.js", onload, onerror }));
  });
}

function theme() {
  const style = getComputedStyle(document.body);
  const color = (name) => style.getPropertyValue(`--${name}`).trim();
  const axis = {
    automargin: true,
    gridcolor: color("grid"),
    linecolor: color("muted"),
    showline: true,
    ticklabelstandoff: 4,
    title: { standoff: 8, font: { size: 12 } },
    zeroline: false,
  };
  return {
    colorway: [color("accent"), color("amber")],
    font: { family: style.fontFamily, size: 12, color: color("text") },
    hoverlabel: { align: "left", bgcolor: color("card"), bordercolor: color("muted"), font: { color: color("text") } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    margin: { l: 10, r: 16, t: 28, b: 10 },
    paper_bgcolor: color("card"),
    plot_bgcolor: color("card"),
    showlegend: true,
    xaxis: axis,
    yaxis: axis,
  };
}

async function drawCharts(charts) {
  const template = { layout: theme() };
  for (const chart of charts) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    await Plotly.newPlot(chart, data, { ...layout, template }, { displayModeBar: false, responsive: true });
    chart.on("plotly_click", ({ points: [{ customdata: address }] }) => address && location.assign(address));
  }
}

async function showCharts(charts) {
  if (!charts.length) return;
  await loadPlotly();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(charts));
  await drawCharts(charts);
}

// Changes only what differs, so that focus, scrolling and a click under way all survive.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE || node.nodeName !== fresh.nodeName) return node.replaceWith(fresh);
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) node.setAttribute(name, value);
  const [before, after] = [[...node.childNodes], [...fresh.childNodes]];
  after.forEach((child, index) => (before[index] ? patch(before[index], child) : node.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

async function refresh(main) {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  const focused = () => document.activeElement.closest("main a")?.href;
  const address = focused();
  patch(main, fresh);
  // A new row above has moved the focused link down.
  if (address !== focused()) [...main.querySelectorAll("a")].find((link) => link.href === address)?.focus({ preventScroll: true });
}

async function stayLive(main) {
  const offline = document.getElementById("offline");
  while (main.dataset.refresh) {
    await new Promise((wake) => setTimeout(wake, 1000 * main.dataset.refresh));
    if (document.hidden || !getSelection().isCollapsed) continue;
    offline.hidden = await refresh(main).then(() => true, () => false);
  }
}

document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("[data-copy]")) return;
  const source = button.parentElement.querySelector("code");
  // Browsers offer the clipboard only over TLS or on localhost.
  if (navigator.clipboard) await navigator.clipboard.writeText(source.textContent);
  else getSelection().selectAllChildren(source);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// Back can bring a page from memory with what was typed into its form since, which the page does not show.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("form")?.reset());

showCharts(document.querySelectorAll("[data-figure]"));
stayLive(document.querySelector("main"));
