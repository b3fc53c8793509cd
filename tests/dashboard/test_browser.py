"""Each page in Chromium. The `page` fixture fails a test on any error in the console."""

import pytest

from tests.dashboard.pages import FORMULA, MARKUP, beyond_the_edge, data, on_a_phone, visit
from tests.proto.samples import TARGET, matmul
from tests.server import peers

expect = pytest.importorskip("playwright.sync_api").expect


def test_an_empty_store_says_how_to_begin(page, start_server):
    url = start_server(dashboard="127.0.0.1:0").dashboard_url
    visit(page, f"{url}/")
    expect(page.locator("#coverage")).to_contain_text("tunery tune")
    hints = {"Results": "no results yet", "Jobs": "no jobs yet", "Compare": "Choose two builds"}
    for link, words in {**hints, "Workloads": "No job has a name", "Misses": "No lookup"}.items():
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator(".empty")).to_contain_text(words)


def test_the_overview_leads_to_what_is_missed_and_stale(page, fleet):
    visit(page, f"{fleet.url}/")
    expect(page.locator(".tile strong")).to_have_text(["7", "1", "1", "0", "2"])
    expect(page.locator("#coverage tbody tr")).to_have_count(2)
    page.locator("#misses tbody a").click()
    expect(page.locator("#descriptor")).to_have_text(str(matmul(777)))
    page.go_back()
    page.get_by_role("link", name="All stale").click()
    expect(page.locator("tbody a")).to_have_text([str(matmul(5))])


def test_results_filter_sort_and_lead_to_a_problem(plain_page, fleet):
    page, conv = plain_page, fleet.answers[0]
    page.goto(f"{fleet.url}/results")
    expect(page.locator(".chart")).to_have_count(3)
    page.select_option("[name=op]", "conv")
    page.select_option("[name=hardware]", conv.target.hardware.name)
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_have_count(2)
    for stale_row in (0, 1):
        page.get_by_role("link", name="Time").click()
        expect(page.locator("tbody tr").nth(stale_row)).to_contain_text("replaced")
    page.locator("tbody a").first.click()
    expect(page.locator("#descriptor")).to_have_text(str(conv.problem))


def test_a_problem_shows_its_search_and_copies_its_descriptor(page, fleet):
    conv = fleet.answers[0]
    visit(page, f"{fleet.url}/problems/{conv.problem.key}?target={conv.target.name}")
    expect(page.locator("figure").first).to_contain_text(f"trials on {conv.target.name}")
    expect(page.locator("#winners tbody tr")).to_have_count(2)
    expect(page.locator("#winners")).to_contain_text(str(conv.choice))
    expect(page.locator("#history .badge")).to_have_text(["current", "current", "replaced"])
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == str(conv.problem)


def test_a_job_advances_without_a_reload_and_keeps_the_focus(page, start_server):
    server = start_server(dashboard="127.0.0.1:0", lease_seconds=3600)
    user = peers.User(server.address)
    user.tune(matmul(1), matmul(2), name="two")
    visit(page, f"{server.dashboard_url}/jobs")
    expect(page.locator("tbody")).to_contain_text(f"No live worker serves {TARGET.name}")
    worker = peers.Worker(server.address)
    worker.finish(worker.claim(200))
    expect(page.locator("tbody")).to_contain_text("1 / 2")
    page.get_by_role("link", name="two").focus()
    user.tune(matmul(1), name="newer")
    expect(page.locator("tbody tr")).to_have_count(2)
    assert page.evaluate("document.activeElement.textContent") == "1 two"
    page.keyboard.press("Enter")
    expect(page.locator("tbody .badge")).to_have_text(["done", "queued"])
    page.locator("tbody a").last.focus()
    worker.finish(worker.claim(200))
    expect(page.locator("h1 .badge")).to_have_text("done")
    assert page.evaluate("document.activeElement.textContent") == str(matmul(2))
    expect(page.locator("main[data-refresh]")).to_have_count(0)


def test_the_form_compares_two_builds(page, fleet):
    builds = sorted(data(f"{fleet.url}/compare")["builds"], key=lambda name: not name.startswith("older"))
    visit(page, f"{fleet.url}/compare")
    for name, value in zip(("old", "new", "job"), (*builds, str(fleet.job)), strict=True):
        page.select_option(f"[name={name}]", value)
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".badge")).to_have_text(["faster"] * 4)
    expect(page.locator("thead")).to_contain_text("Old config, new build")


def test_names_stay_text_in_pages_and_charts(page, fleet):
    problem = f"/problems/{fleet.hostile.key}"
    jobs = (f"/{kind}/{job}" for kind in ("jobs", "workloads") for job in (fleet.job, fleet.hostile.job))
    for path in ("/", "/results", "/jobs", "/workloads", *jobs, "/compare", problem):
        visit(page, fleet.url + path)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator(".planted, main img, main script, svg a").count() == 0
    expect(page.locator("#failures")).to_contain_text(MARKUP)
    assert squeezed(MARKUP) in squeezed(page.locator(".chart").nth(1).locator(".ytick").text_content())
    page.locator(".chart .point").first.hover(force=True)
    label = squeezed(page.locator(".hovertext").text_content())
    assert squeezed(f"{MARKUP} {MARKUP}={FORMULA}") in label and page.locator("svg a").count() == 0


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/results", "/misses", "/jobs", "/jobs/{job}", "/workloads", "/workloads/{job}", "/problems/{key}"),
        f"/compare?old={{target}}&new={TARGET.name}",
    ],
)
def test_nothing_lies_beyond_the_edge_of_a_phone(plain_page, fleet, path):
    address = path.format(job=fleet.job, key=fleet.hostile.key, target=fleet.answers[0].target.name)
    with on_a_phone(plain_page):
        assert plain_page.goto(fleet.url + address).ok
        assert beyond_the_edge(plain_page) == []


def squeezed(text):
    """Charts wrap their labels."""
    return "".join(text.split())
