"""The stored winners, filtered and sorted: a page at a time, or all of them as CSV."""

import io
from collections.abc import Iterator

from tunery.primitives import wire
from tunery.primitives.dtypes import TYPE_BYTES
from tunery.primitives.problem import DIRECTIONS
from tunery.primitives.registry import STORED_TYPES
from tunery.primitives.wire import fields
from tunery.primitives.wire.targets import MAX_THREADS
from tunery.proto import tuning_pb2 as pb
from tunery.proto.problems_pb2 import DataType, Direction
from tunery.proto.tuning_pb2_grpc import TuningStub
from tunery.reports.records import write_csv
from tunery.server.dashboard import records
from tunery.server.dashboard.descriptors import keys_spelled
from tunery.server.dashboard.query import Data, Query
from tunery.store.paging import MAX_PAGE_SIZE

_PAGE_SIZE = 100
_DEFAULT_SORT = "-measured_at"


def page(service: TuningStub, query: Query) -> Data:
    request = _request(query)
    request.page_size, request.page_token = _PAGE_SIZE, query.text("page")
    found = service.ListResults(request)
    coverage = service.GetOverview(pb.GetOverviewRequest(skip_counts=True)).targets
    targets = [wire.target_from_proto(each.target) for each in coverage]
    return {
        "results": [records.result_record(result) for result in found.results],
        "next_page": found.next_page_token,
        "sort": query.text("sort") or _DEFAULT_SORT,
        "filters": {
            "hardware": list(dict.fromkeys(target.hardware.name for target in targets)),
            "threads": sorted({target.threads for target in targets}),
            "target": [target.name for target in targets],
            "op": sorted(STORED_TYPES),
            "direction": DIRECTIONS,
            "type": list(TYPE_BYTES),
        },
    }


def csv_chunks(service: TuningStub, query: Query) -> Iterator[str]:
    """Fetches the first page at once, so that a refusal comes before the download starts."""
    request = _request(query)
    request.page_size = MAX_PAGE_SIZE
    if not query.text("sort"):
        request.ClearField("order")  # in the stored order, results that arrive meanwhile shift no page
    first = service.ListResults(request)

    def chunks(found: pb.ListResultsResponse) -> Iterator[str]:
        yield _csv(found)
        while found.next_page_token:
            request.page_token = found.next_page_token
            found = service.ListResults(request)
            yield _csv(found).partition("\n")[2]

    return chunks(first)


def _csv(found: pb.ListResultsResponse) -> str:
    write_csv(map(wire.answer_from_result, found.results), text := io.StringIO())
    return text.getvalue()


def _request(query: Query) -> pb.ListResultsRequest:
    sort = query.text("sort") or _DEFAULT_SORT
    which = pb.ResultFilter(
        threads=fields.number("threads", query.number("threads"), 0, MAX_THREADS),
        hardware_classes=query.texts("hardware"),
        targets=query.texts("target"),
        ops=query.texts("op"),
        directions=[wire.enum_number(Direction, name) for name in query.texts("direction")],
        types=[wire.enum_number(DataType, name) for name in query.texts("type")],
    )
    if text := query.text("text"):
        which.search.CopyFrom(pb.ResultFilter.Search(text=text, keys=keys_spelled(text)))
    return pb.ListResultsRequest(
        filter=which,
        order=wire.enum_number(pb.ListResultsRequest.Order, sort.removeprefix("-")),
        descending=sort.startswith("-"),
        needs_retuning=bool(query.text("stale")),
    )
