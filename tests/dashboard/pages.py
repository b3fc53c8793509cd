"""Gets pages, with a browser and without."""

import contextlib
import http.client
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

MARKUP = """</title></script><a href="/planted" class='planted'>&amp;<img src=x>{{7*7}}</a>"""
FORMULA = '=HYPERLINK("/planted","a")'


@contextlib.contextmanager
def watched_page(browser, **options):
    with browser.new_context(**options) as context:
        context.set_default_timeout(120_000)
        page, complaints = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda sent: urlsplit(sent.url).hostname == "127.0.0.1" or complaints.append(sent.url))
        yield page
    assert complaints == []


def visit(page, url):
    """Waits for the charts too."""
    assert page.goto(url).ok
    for chart in page.locator(".chart").all():
        chart.locator(".point").first.wait_for(state="attached")


@contextlib.contextmanager
def on_a_phone(page):
    usual = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 740})
    try:
        yield
    finally:
        page.set_viewport_size(usual)


def beyond_the_edge(page):
    """Also what could be scrolled into view within a table or the menu."""
    return page.evaluate(
        """[...document.querySelectorAll("body *:not(svg *)")]
            .filter((each) => each.getBoundingClientRect().right > document.documentElement.clientWidth)
            .map((each) => each.outerHTML.slice(0, 80))"""
    )


def cells(row):
    return [" ".join(text.split()) for text in row.locator("td").all_inner_texts()]


def shell_environment(**variables):
    """Of a user who has this installation's `tunery` at hand."""
    return {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **variables}


def fetch(url, headers=None, method="GET", tls=None):
    parts = urlsplit(url)
    kind, options = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    connection = kind(parts.netloc, timeout=200, **options)
    try:
        connection.request(method, f"{parts.path}?{parts.query}", headers=headers or {})
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.headers, text=response.read().decode())
    finally:
        connection.close()


def data(url):
    response = fetch(f"{url}{'&' if '?' in url else '?'}format=json")
    assert response.status == 200, response.text
    return json.loads(response.text)
