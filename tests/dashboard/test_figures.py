"""Pages say what a figure rests on, and agree with each other."""

import pytest

from tests.dashboard.pages import cells, data
from tests.dashboard.staged import ABSURD, BUILDS, LUCKY, NOISY, OLDEST, OTHER, STALE, UNTUNED
from tests.proto.samples import TARGET
from tests.server import peers

pytest.importorskip("playwright.sync_api")

TIMES, DASH = "\N{MULTIPLICATION SIGN}", "\N{EN DASH}"


def row_of(page, url, problem):
    assert page.goto(url).ok
    return cells(page.locator("tbody tr", has_text=str(problem)).first)


def test_a_job_marks_a_disturbed_time(plain_page, staged):
    assert row_of(plain_page, f"{staged.url}/jobs/{staged.noisy_job}", NOISY)[4] == "≈100 µs"
    assert plain_page.locator("tbody abbr").count() == 1


def test_a_comparison_marks_a_disturbed_time_and_makes_no_change_of_it(plain_page, staged):
    row = row_of(plain_page, f"{staged.url}/compare?{BUILDS}", NOISY)
    assert row[2:] == ["0.02 µs", DASH, "≈100 µs", f"{DASH} unknown", "≈+100 µs", "inconclusive"]
    assert plain_page.locator(".tile strong").all_inner_texts()[:4] == ["inconclusive", DASH, "0.02 µs", "≈100 µs"]


def test_gains_are_marked_if_disturbed_or_past_belief(plain_page, staged):
    address = f"{staged.url}/results?sort=-microseconds"
    assert row_of(plain_page, address, ABSURD)[2::3] == ["1 µs", f"≈4494.00{TIMES}"]
    assert row_of(plain_page, address, NOISY)[2:6] == ["≈100 µs", "≈0.0", f"≈1.00{TIMES}", DASH]


@pytest.mark.parametrize(
    "path",
    [
        "/results",
        "/jobs/{job}",
        f"/compare?{BUILDS}",
        *(f"/problems/{each.key}" for each in (NOISY, ABSURD, LUCKY)),
        "/workloads",
    ],
)
def test_the_mark_is_explained_in_words(plain_page, staged, path):
    plain_page.goto(staged.url + path.format(job=staged.noisy_job))
    assert "≈ Something else was running" in plain_page.locator("main").inner_text()


def test_a_page_without_the_mark_does_not_explain_it(plain_page, staged):
    plain_page.goto(f"{staged.url}/results?op=conv")
    assert "≈" not in plain_page.locator("main").inner_text()


def test_the_chips_lead_with_the_winners_value(plain_page, staged):
    plain_page.goto(f"{staged.url}/problems/{LUCKY.key}")
    assert plain_page.locator("#parameters .best b").inner_text() == "1"
    assert plain_page.locator("#parameters .chips span").all_inner_texts() == ["1 winner", "2 -6.1%", "3 ≈+21.2%"]


def test_every_page_counts_the_same_stale_winners(plain_page, staged):
    """One problem has winners of two old builds only, and another an old one and its successor."""
    plain_page.goto(f"{staged.url}/")
    assert plain_page.locator(".tile", has_text="Stale").locator("strong").inner_text() == "1"
    for path in ("/results", "/results?stale=on", f"/problems/{STALE.key}", f"/jobs/{staged.job_before}"):
        plain_page.goto(staged.url + path)
        assert plain_page.locator("table").last.locator(".badge.stale").count() == 1, path


def test_winners_of_two_builds_count_once_where_no_worker_says_which_is_current(start_server):
    server = start_server(dashboard="127.0.0.1:0")
    peers.User(server.address).store(peers.result(STALE, at=2000), peers.result(STALE, toolchain=OLDEST))
    totals = data(f"{server.dashboard_url}/")["totals"]
    assert (totals["tuned"], totals["stale"]) == (1, 0)
    assert [each["standing"] for each in data(f"{server.dashboard_url}/results")["results"]] == ["current", "replaced"]


def test_a_workload_tells_what_is_tuned_what_that_gained_and_what_comes_next(plain_page, staged):
    plain_page.goto(f"{staged.url}/")
    plain_page.get_by_role("navigation").get_by_text("Workloads").click(timeout=60_000)
    assert plain_page.locator("section h2").count() == 1
    assert cells(plain_page.locator("tbody tr").first)[1:] == [
        "40% and 20% stale 2 of 4 problems",
        "≈1 ms partly estimated",
        f"≈1.75{TIMES} saves 300 µs on 2 of 4",
        f"3.00{TIMES} saves 600 µs on 1 of 4",
        "Head.fc untuned cancelled 40% of the time",
    ]
    assert plain_page.locator("tbody tr", has_text=OTHER.name).count() == 1
    plain_page.get_by_role("link", name="Head.fc").first.click()
    assert TARGET.name in plain_page.locator("tr[aria-current]").inner_text()
    parts = [cells(row) for row in plain_page.locator("#parts tbody tr").all()]
    assert [(part[1], part[3], part[5]) for part in parts] == [
        ("40%", "200 µs estimated", "untuned cancelled"),
        ("20%", "200 µs", "stale cancelled"),
        ("10%", "≈100 µs", "disturbed cancelled"),
        ("30%", "30 µs", ""),
    ]
    aimed = f"tunery tune --server {staged.address} --hardware {TARGET.hardware.name} --threads 2 --name follow-up"
    assert plain_page.locator("#next code").all_text_contents() == [
        f"{aimed} \\\n  '{UNTUNED}' \\\n  '{STALE}'",
        f"{aimed} --force \\\n  '{NOISY}'",
    ]
