"""A user and a worker that speak the API directly, so that the server's tests need no kernels."""

import contextlib
import queue
import uuid

import grpc
import pytest

from tests.proto.samples import TARGET, TOOLCHAIN
from tunery.primitives import wire
from tunery.primitives.builds import Build
from tunery.primitives.results import Choice, Trial
from tunery.proto import dispatch_pb2, dispatch_pb2_grpc, results_pb2, tuning_pb2, tuning_pb2_grpc

_OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 500)]


def choice(tile=1):
    return wire.choice_to_proto(Choice("gemm", 1, {"tile": tile}))


def trial(tile=1, microseconds=10.0, status="correct", finalist=False):
    made = Trial(Choice("gemm", 1, {"tile": tile}), status, (microseconds,), 1e-7, finalist=finalist)
    return wire.trial_to_proto(made)


def winner(tile=1, microseconds=10.0, **fields):
    return results_pb2.Winner(choice=choice(tile), microseconds=microseconds, **fields)


def as_build(toolchain):
    """A bare toolchain speaks as a peer that lists no solvers."""
    return toolchain if isinstance(toolchain, Build) else Build(toolchain)


def worker_message(target=TARGET, toolchain=TOOLCHAIN, **fields):
    return results_pb2.Worker(
        **{"id": uuid.uuid4().hex, "name": "simulated", "host": "host", **fields},
        hardware=wire.hardware_to_proto(target.hardware),
        threads=target.threads,
        toolchain=wire.build_to_proto(as_build(toolchain)),
    )


def tune_request(*problems, target=TARGET, toolchain=TOOLCHAIN, **fields):
    return tuning_pb2.TuneRequest(
        items=[{"problem": wire.problem_to_proto(problem)} for problem in problems],
        targets=[wire.target_to_proto(target)] if target else [],
        toolchain=wire.build_to_proto(as_build(toolchain)),
        **fields,
    )


def lookup_request(*problems, target=TARGET, toolchain=TOOLCHAIN, **fields):
    return tuning_pb2.LookupRequest(
        queries=[{"problem": wire.problem_to_proto(problem), "key": problem.key} for problem in problems],
        target=wire.target_to_proto(target),
        toolchain=wire.build_to_proto(as_build(toolchain)),
        **fields,
    )


def result(problem, tile=1, microseconds=10.0, target=TARGET, toolchain=TOOLCHAIN, at=1000, **fields):
    measured = {"toolchain": wire.toolchain_to_proto(toolchain), "measured_at": {"seconds": at}, "seconds": 3, **fields}
    return results_pb2.Result(
        problem=wire.problem_to_proto(problem),
        target=wire.target_to_proto(target),
        winner=winner(tile, microseconds, **measured),
    )


def bearer(secret):
    return [("authorization", f"Bearer {secret}")] if secret else []


@contextlib.contextmanager
def refused(code, saying=""):
    with pytest.raises(grpc.RpcError) as raised:
        yield
    assert (raised.value.code().name, saying in raised.value.details()) == (code, True), raised.value.details()


class User(tuning_pb2_grpc.TuningStub):
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, _OPTIONS)
        super().__init__(self.channel)

    def tune(self, *problems, **fields):
        return self.Tune(tune_request(*problems, **fields))

    def lookup(self, problem, **fields):
        """The match and the tile of each candidate."""
        (answer,) = self.Lookup(lookup_request(problem, **fields)).answers
        return [
            (wire.enum_name(tuning_pb2.Match, each.match), each.winner.choice.config["tile"].number)
            for each in answer.candidates
        ]

    def store(self, *results):
        return self.ImportResults(tuning_pb2.ImportResultsRequest(results=results))

    def job(self, job):
        return self.GetJob(tuning_pb2.GetJobRequest(id=job.id))

    def state(self, job):
        return wire.enum_name(tuning_pb2.State, self.job(job).state)

    def jobs(self):
        return self.ListJobs(tuning_pb2.ListJobsRequest(page_size=1000)).jobs

    def tasks(self, job):
        return self.ListTasks(tuning_pb2.ListTasksRequest(job_id=job.id, page_size=1000)).tasks


class Worker(dispatch_pb2_grpc.DispatchStub):
    def __init__(self, address, *args, **fields):
        self.channel = grpc.insecure_channel(address, _OPTIONS)
        super().__init__(self.channel)
        self.me = worker_message(*args, **fields)
        self.heartbeat_seconds = self.Announce(self.me).heartbeat_seconds

    def claim(self, wait=0):
        response = self.ClaimTask(dispatch_pb2.ClaimTaskRequest(worker_id=self.me.id, wait_seconds=wait))
        return response.assignment if response.HasField("assignment") else None

    def hold(self, assignment):
        """Opens the stream. Returns the call, and a function that renews the lease and says whether to go on."""
        renewals = queue.SimpleQueue()
        call = self.HoldTask(iter(renewals.get, None))
        call.add_done_callback(lambda _: renewals.put(None))

        def renew():
            renewals.put(assignment.lease)
            return next(call).proceed

        return call, renew

    def report(self, assignment, first, trials):
        request = dispatch_pb2.ReportTrialsRequest(lease=assignment.lease, first_sequence=first, trials=trials)
        return self.ReportTrials(request).proceed

    def finish(self, assignment, tile=1, first=0):
        ending = {"trials": [trial(tile, finalist=True)], "first_sequence": first, "winner": winner(tile)}
        return self.FinishTask(dispatch_pb2.FinishTaskRequest(lease=assignment.lease, **ending)).accepted
