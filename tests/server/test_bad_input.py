import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.proto.malformed import damaged
from tests.proto.samples import PROBLEMS, TARGET, TOOLCHAIN, matmul
from tests.server import peers
from tests.server.peers import User, Worker, refused
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.proto import dispatch_pb2
from tunery.proto import tuning_pb2 as pb

A = matmul()
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}

_LEASE = {"task_id": 1, "attempt": 1}
_TOOLCHAIN = wire.toolchain_to_proto(TOOLCHAIN)
_FILTER = {"keys": [A.key], "ops": ["matmul"], "hardware_classes": ["test"], "build": _TOOLCHAIN, "text": "8"}
VALID = {
    "Tune": [peers.tune_request(problem, classes={"names": ["test"]}) for problem in PROBLEMS],
    "RetuneStale": [pb.RetuneStaleRequest(filter=_FILTER, toolchain=_TOOLCHAIN)],
    "GetJob": [pb.GetJobRequest(id=1)],
    "ListJobs": [pb.ListJobsRequest(page_token="9")],
    "ListTasks": [pb.ListTasksRequest(job_id=1)],
    "CancelJob": [pb.CancelJobRequest(id=2)],
    "Lookup": [peers.lookup_request(problem, tune_misses=True) for problem in PROBLEMS],
    "ListResults": [pb.ListResultsRequest(filter=_FILTER, toolchain=_TOOLCHAIN, order=2)],
    "ListTrials": [pb.ListTrialsRequest(key=A.key, target=wire.target_to_proto(TARGET), page_token="1.1.0")],
    "ListWorkers": [pb.ListWorkersRequest(hardware_classes=["test"])],
    "ListMisses": [pb.ListMissesRequest(hardware_classes=["test"])],
    "GetOverview": [pb.GetOverviewRequest(toolchain=_TOOLCHAIN)],
    "ImportResults": [pb.ImportResultsRequest(results=[peers.result(problem)]) for problem in PROBLEMS],
    "PruneTrials": [pb.PruneTrialsRequest()],
    "PutCacheEntry": [pb.PutCacheEntryRequest(cache="helion", key="0123", text="{}")],
    "ListCacheEntries": [pb.ListCacheEntriesRequest(cache="helion", key="0123", limit=1)],
    "Announce": [peers.worker_message(id="other", peak_gflops={"f32": 1})],
    "ReportTrials": [dispatch_pb2.ReportTrialsRequest(lease=_LEASE, trials=[peers.trial()])],
    "FinishTask": [dispatch_pb2.FinishTaskRequest(lease=_LEASE, trials=[peers.trial()], winner=peers.winner())],
}


def test_damaged_requests_are_refused_cleanly_or_leave_readable_records(start_server, any_db, caplog):
    address = start_server(db=any_db, lease_seconds=3600).address
    user, worker = User(address), Worker(address)
    user.tune(A)
    worker.claim()
    statuses = set()

    @settings(max_examples=300)
    @given(st.one_of(st.tuples(st.just(name), damaged(requests)) for name, requests in VALID.items()))
    def send(call):
        name, request = call
        future = getattr(user if hasattr(user, name) else worker, name).future(request)
        statuses.add(future.code().name)
        assert future.code().name in {"OK", *REFUSALS}, future.details()
        assert "\n" not in future.details()

    send()
    assert {"OK", "INVALID_ARGUMENT"} <= statuses
    for result in user.ListResults(pb.ListResultsRequest(history=True, page_size=1000)).results:
        wire.answer_from_result(result)
    while assignment := worker.claim():
        assert worker.finish(assignment)
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def test_bytes_that_are_no_message_do_no_harm(server):
    user = User(server.address)
    with pytest.raises(grpc.RpcError):
        user.channel.unary_unary("/tunery.v1.Tuning/Tune")(b"\xff" * 9)
    assert user.tune(A).total == 1


def test_requests_past_a_limit_are_refused_by_name(start_server):
    address = start_server(max_queued_tasks=2).address
    user = User(address)
    with refused("INVALID_ARGUMENT", "limit of 10000"):
        user.Tune(pb.TuneRequest(items=[{}] * 10_001))
    with refused("INVALID_ARGUMENT", "limit of 10000"):
        user.Lookup(pb.LookupRequest(queries=[{}] * 10_001))
    with refused("INVALID_ARGUMENT", "between 0 and 3600"):
        user.tune(A, seconds=3601)
    with refused("INVALID_ARGUMENT", "problem 2 is too large"):
        user.tune(A, matmul(2**19, 2**19, 1))
    with refused("INVALID_ARGUMENT", "take 274,880,004,096 bytes, and the limit is 274,877,906,944"):
        user.tune(matmul(2**18, 2**18, 1))
    with refused("RESOURCE_EXHAUSTED", "larger than max"):
        user.tune(A, name="x" * (17 << 20))
    with refused("INVALID_ARGUMENT", "limit of 1000"):
        Worker(address).ReportTrials(dispatch_pb2.ReportTrialsRequest(trials=[{}] * 1001))
    user.tune(A, matmul(1))
    with refused("RESOURCE_EXHAUSTED", "the limit is 2"):
        user.tune(matmul(2))
    with refused("INVALID_ARGUMENT", "page_token"):
        user.ListJobs(pb.ListJobsRequest(page_token="1 OR 1"))
    with refused("NOT_FOUND", "no job 99"):
        next(user.WatchJob(pb.WatchJobRequest(id=99)))


def test_a_server_that_cannot_start_says_why(server, start_server):
    cases = [
        ({"listen": server.address}, "already in use"),
        ({"metrics": server.address}, "already in use"),
        ({"listen": "7450"}, "HOST:PORT"),
        ({"listen": "127.0.0.1:70000"}, "HOST:PORT"),
        ({"private": True}, "unix socket"),
        ({"lease_seconds": 0}, "lease"),
    ]
    for settings_, saying in cases:
        with pytest.raises(Error, match=saying):
            start_server(**settings_)
