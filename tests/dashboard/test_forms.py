"""The filters of the results, and the form of a comparison."""

from urllib.parse import quote

import pytest

from tests.dashboard.pages import data, fetch
from tests.dashboard.staged import BUILDS, COLD, CONV, FOUR_THREADS, SPELLED, STALE, WIDER
from tests.proto.samples import TARGET

pytest.importorskip("playwright.sync_api")


def found(staged, text):
    return {each["problem"] for each in data(f"{staged.url}/results?text={quote(text)}")["results"]}


def submit(page, button):
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name=button).click()
    return navigation.value


@pytest.mark.parametrize("typed", [SPELLED, "its placeholder", "Res2a"])
def test_the_filter_finds_a_problem_as_its_user_knows_it(plain_page, staged, typed):
    plain_page.goto(f"{staged.url}/results")
    box = plain_page.locator("[name=text]")
    box.fill(box.get_attribute("placeholder") if typed == "its placeholder" else typed)
    submit(plain_page, "Filter")
    assert set(plain_page.locator("tbody a").all_inner_texts()) == {str(CONV)}


@pytest.mark.parametrize(
    ("text", "problems"),
    [
        (str(CONV), [CONV]),
        ('benchdnn --conv --dir=FWD_I g1mb1ic64ih56oc64kh3ph1dh0n"other"', [CONV]),
        ("  KH3 IC64 ", [CONV]),
        ("ih56ic640", [WIDER]),
        ("ic64", [CONV, WIDER]),
        ("ic64oc64_ih5", [CONV]),
        ("matmul 3x8", [STALE]),
        ("%", []),
        ("ic64ih57", []),
    ],
)
def test_words_and_sizes_match_in_any_order(staged, text, problems):
    assert found(staged, text) == set(map(str, problems))


def test_a_filter_opens_no_file_on_the_server(staged, tmp_path):
    (tmp_path / "shapes").write_text(SPELLED)
    assert found(staged, f"--batch={tmp_path / 'shapes'}") == set()


def test_results_filter_by_threads_and_by_target(plain_page, staged):
    for name, value, target in (("threads", "4", FOUR_THREADS), ("target", COLD.name, COLD)):
        plain_page.goto(f"{staged.url}/results")
        assert plain_page.locator(f"select[name={name}]").count() == 1
        plain_page.select_option(f"[name={name}]", value)
        submit(plain_page, "Filter")
        assert plain_page.locator("tbody td:first-child small").all_inner_texts() == [target.name]
        download = plain_page.get_by_role("link", name="Download CSV").get_attribute("href")
        assert len(fetch(staged.url + download).text.splitlines()) == 2


def test_the_form_shows_the_filter_that_applies_also_after_back(plain_page, staged):
    plain_page.goto(f"{staged.url}/results?hardware=test-cpu")
    plain_page.fill("[name=text]", "ic64")
    plain_page.select_option("[name=op]", "conv")
    plain_page.check("[name=stale]")
    submit(plain_page, "Filter")
    plain_page.go_back()
    assert [plain_page.input_value(f"[name={name}]") for name in ("text", "op", "hardware")] == ["", "", "test-cpu"]
    assert not plain_page.is_checked("[name=stale]")


def test_a_build_against_a_target_is_explained_beside_the_form(plain_page, staged):
    plain_page.goto(f"{staged.url}/compare?{BUILDS}")
    plain_page.select_option("[name=new]", TARGET.name)
    assert submit(plain_page, "Compare").status == 400
    assert "Old is a build and New is a target" in plain_page.locator("main").inner_text()
    assert [plain_page.input_value(f"[name={side}]") for side in ("old", "new")] == ["aaaa-gcc-12", TARGET.name]
    assert '"status": "Bad Request"' in fetch(f"{plain_page.url}&format=json").text


def test_noise_may_be_a_fraction(plain_page, staged):
    plain_page.goto(f"{staged.url}/compare?old={TARGET.name}&new={COLD.name}")
    plain_page.fill("[name=noise]", "2.5")
    assert plain_page.evaluate("document.forms[0].checkValidity()")
    submit(plain_page, "Compare")
    assert plain_page.locator(".tile", has_text="Change").locator("small").inner_text() == "+29% to +37%"
