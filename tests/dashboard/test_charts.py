"""Charts as Plotly draws them. Loading it takes seconds, so each test makes the most of one page."""

import re

import pytest

from tests.dashboard.pages import beyond_the_edge, on_a_phone, visit
from tests.dashboard.staged import CONV, FOUR_THREADS, LUCKY

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_click_on_a_point_keeps_its_target(page, staged):
    with on_a_phone(page):
        visit(page, f"{staged.url}/results?text=kh3&sort=microseconds&hardware={FOUR_THREADS.hardware.name}")
        assert beyond_the_edge(page) == []
        with page.expect_navigation():
            page.locator(".chart .point").first.click(force=True)
    assert page.url == f"{staged.url}/problems/{CONV.key}?target={FOUR_THREADS.name}"


def test_the_search_has_numbers_on_its_axes_and_follows_the_theme(page, staged):
    """Its times, 31 to 40 us, lie between the usual ticks of a logarithmic axis."""
    visit(page, f"{staged.url}/problems/{LUCKY.key}")
    chart = page.locator(".chart").first
    times = [float(text) for text in chart.locator(".ytick").all_text_contents()]
    assert len(times) >= 3 and min(times) > 29 and max(times) < 42
    assert chart.locator(".xtick").count() >= 2

    page.emulate_media(color_scheme="dark")
    card = page.locator("figure").first.evaluate("(figure) => getComputedStyle(figure).backgroundColor")
    assert luminance(card) < 0.05
    expect(chart.locator(".main-svg").first).to_have_css("background-color", card)
    for part, paint, least in ((".ytick text", "fill", 7), (".point", "fill", 4.5), (".ygrid", "stroke", 2)):
        colour = chart.locator(part).first.evaluate(f"(part) => getComputedStyle(part).{paint}")
        assert (luminance(colour) + 0.05) / (luminance(card) + 0.05) >= least, part


def luminance(colour):
    """As WCAG defines it."""
    channels = (int(value) / 255 for value in re.findall(r"\d+", colour)[:3])
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
