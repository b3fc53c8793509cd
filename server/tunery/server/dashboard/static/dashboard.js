// Pages are complete without this script. It draws their charts, keeps live ones fresh, and copies descriptors.

function loadPlotly() {
  return new Promise((onload, onerror) => {
    document.head.append(Object.assign(document.createElement("script"), { src: "/plotly/plotly.min.js", onload, onerror }));
  });
}

function theme() {
  const style = getComputedStyle(document.body);
  const color = (name) => style.getPropertyValue(`--${name}`).trim();
  const axis = { gridcolor: color("line"), zeroline: false, automargin: true, title: { standoff: 8 } };
  return {
    colorway: [color("accent"), color("amber")],
    font: { family: style.fontFamily, size: 12, color: color("muted") },
    hoverlabel: { align: "left", bgcolor: color("card"), bordercolor: color("line"), font: { color: color("text") } },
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
  if (!charts.length) return;
  await loadPlotly();
  const template = { layout: theme() };
  for (const chart of charts) {
    const { data, layout } = JSON.parse(chart.dataset.figure);
    await Plotly.newPlot(chart, data, { ...layout, template }, { displayModeBar: false, responsive: true });
    chart.on("plotly_click", ({ points: [{ customdata: key }] }) => key && location.assign(`/problems/${key}`));
  }
}

async function refresh(main) {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh.isEqualNode(main)) return;
  const scrolled = [...main.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
}

async function stayLive() {
  const offline = document.getElementById("offline");
  for (let main; (main = document.querySelector("main[data-refresh]")); ) {
    await new Promise((wake) => setTimeout(wake, 1000 * main.dataset.refresh));
    if (document.hidden || !getSelection().isCollapsed) continue;
    offline.hidden = await refresh(main).then(() => true, () => false);
  }
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    // Browsers offer the clipboard only over TLS or on localhost.
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
}

drawCharts(document.querySelectorAll("[data-figure]"));
stayLive();
