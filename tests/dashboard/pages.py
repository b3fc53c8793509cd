"""Fetches pages without a browser."""

import http.client
import json
from types import SimpleNamespace
from urllib.parse import urlsplit

MARKUP = """</title></script><a href="/planted" class='planted'>&amp;<img src=x>{{7*7}}</a>"""
FORMULA = '=HYPERLINK("/planted","a")'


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
