"""Routes. A page is a function that returns plain data, which goes out as JSON or through the page's template."""

import importlib.resources
import json
import re
from collections.abc import Callable
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import grpc
import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from tunery.primitives.errors import Error
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.server.dashboard import charts, formats
from tunery.server.dashboard.commands import Store
from tunery.server.dashboard.pages import compare, jobs, misses, overview, problem, results, workloads
from tunery.server.dashboard.query import Data, Query
from tunery.store.standings import MAX_CREDIBLE_GAIN

Page = Callable[[TuningStub, Query], Data]

_HERE = Path(__file__).parent
_STATUSES = {
    grpc.StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    grpc.StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    grpc.StatusCode.INTERNAL: HTTPStatus.INTERNAL_SERVER_ERROR,
}


def create_app(service: TuningStub, store: Store) -> Starlette:
    plotly = Path(str(importlib.resources.files("plotly") / "package_data"))
    templates = _templates(plotly / "plotly.min.js")

    def respond(request: Request, template: str, data: Data, status: int = HTTPStatus.OK) -> Response:
        if request.query_params.get("format") == "json":
            return Response(json.dumps(data, default=datetime.isoformat), status, media_type="application/json")

        def link(path: str = "", **changes: Any) -> str:
            """This page's address with other values."""
            kept = {name: value for name, value in {**request.query_params, **changes}.items() if value}
            return f"{path}?{urlencode(kept)}"

        context = {**data, "query": request.query_params, "link": link, "section": template}
        return HTMLResponse(templates.get_template(f"{template}.html").render(context), status)

    def query(request: Request) -> Query:
        return Query({**request.query_params, **request.path_params}, store.seen_from(request.url.hostname or ""))

    def route(path: str, template: str, page: Page) -> Route:
        def show(request: Request) -> Response:
            data = page(service, query(request))
            if "error" not in data:
                return respond(request, template, data)
            # A page that refuses its form's values stays, so that they can be corrected.
            return respond(request, template, {"status": HTTPStatus.BAD_REQUEST.phrase, **data}, HTTPStatus.BAD_REQUEST)

        return Route(path, show)

    def download(request: Request) -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="results.csv"'}
        return StreamingResponse(results.csv_chunks(service, query(request)), headers=saved_as, media_type="text/csv")

    def refuse(request: Request, error: Exception) -> Response:
        status, message = _explain(error)
        return respond(request, "error", {"status": status.phrase, "error": message}, status)

    return Starlette(
        routes=[
            route("/", "overview", overview.page),
            route("/workloads", "workloads", workloads.list_page),
            route("/workloads/{job}", "workload", workloads.page),
            route("/misses", "misses", misses.page),
            route("/results", "results", results.page),
            route("/problems/{key}", "problem", problem.page),
            route("/jobs", "jobs", jobs.list_page),
            route("/jobs/{job}", "job", jobs.page),
            route("/compare", "compare", compare.page),
            Route("/results.csv", download),
            Mount("/static", StaticFiles(directory=_HERE / "static")),
            Mount("/plotly", StaticFiles(directory=plotly)),
        ],
        middleware=[Middleware(GZipMiddleware, compresslevel=1)],
        exception_handlers=dict.fromkeys((Error, grpc.RpcError, HTTPException), refuse),
    )


def _templates(plotly_script: Path) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(formats.FILTERS)
    # Plotly adds inline styles for maps, which the policy would refuse, unless elements have their ids already.
    map_styles = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', plotly_script.read_bytes())
    templates.globals.update(
        charts=charts, map_styles=[name.decode() for name in map_styles], max_credible_gain=MAX_CREDIBLE_GAIN
    )
    return templates


def _explain(error: Exception) -> tuple[HTTPStatus, str]:
    if isinstance(error, HTTPException):
        return HTTPStatus(error.status_code), "the dashboard has no such page, and changes nothing"
    if isinstance(error, grpc.RpcError):
        return _STATUSES.get(error.code(), HTTPStatus.SERVICE_UNAVAILABLE), error.details() or ""
    return HTTPStatus.BAD_REQUEST, str(error)
