"""Worker processes against a real server."""

import contextlib
import os
import resource
import signal
import subprocess
import sys

import pytest

from tests.fleet.services import tied, wait_for
from tests.workers import solvers
from tests.workers.processes import has_ended
from tunery.native.registry import toolchain
from tunery.primitives import wire
from tunery.primitives.errors import Error
from tunery.primitives.matmul import Matmul
from tunery.proto import results_pb2, tuning_pb2, tuning_pb2_grpc
from tunery.server import Server, Settings, tokens
from tunery.transport.channel import Endpoint
from tunery.workers.main import run_worker


class Service:
    """A server that can be restarted at the same address, and workers for it."""

    def __init__(self, directory, target):
        self.db, self._target, self.workers = str(directory / "store.db"), target, []
        self.server = Server(Settings(db=self.db, listen="127.0.0.1:0"))
        self.address = self.server.address
        self.stub = tuning_pb2_grpc.TuningStub(Endpoint(self.address).open())

    def close(self):
        for worker in self.workers:
            with worker:
                worker.kill()
        self.server.stop(0)

    def start_again(self):
        self.server = Server(Settings(db=self.db, listen=self.address))

    def start_worker(self, prelude="", **options):
        code = f"{prelude}\nfrom tunery.workers.main import run_worker; run_worker({self.address!r}, **{options!r})"
        self.workers.append(subprocess.Popen(tied([sys.executable, "-c", code])))
        return self.workers[-1]

    def tune(self, problem, seconds, **options):
        request = tuning_pb2.TuneRequest(
            items=[{"problem": wire.problem_to_proto(problem)}],
            targets=[wire.target_to_proto(self._target)],
            toolchain=wire.toolchain_to_proto(toolchain()),
            seconds=seconds,
            **options,
        )
        return self.stub.Tune(request).id

    def task(self, job):
        return self.stub.ListTasks(tuning_pb2.ListTasksRequest(job_id=job), wait_for_ready=True).tasks[0]

    def reach(self, job, state):
        wait_for(lambda: wire.enum_name(tuning_pb2.State, self.task(job).state) == state, state)
        return self.task(job)

    def trials(self, job):
        stored = self.stub.ListTrials(tuning_pb2.ListTrialsRequest(job_id=job, page_size=1000)).trials
        return [wire.trial_from_proto(each.trial) for each in stored]

    def fleet(self):
        return self.stub.ListWorkers(tuning_pb2.ListWorkersRequest()).workers


@pytest.fixture
def service(plugins, tmp_path, target):
    with contextlib.closing(Service(tmp_path, target)) as service:
        yield service


def test_a_job_survives_bad_solvers_and_each_is_stored_with_its_status(service):
    service.start_worker()
    job = service.tune(solvers.FAULTY, 0.5)
    winner = service.reach(job, "done").winner
    assert not winner.choice.solver.startswith("test.") and winner.error < 1e-5
    stored = {t.choice.solver: t.status for t in service.trials(job) if t.choice.solver.startswith("test.")}
    assert stored == {solver.id: status for solver, status in solvers.EXPECTED_STATUS.items()}


def test_a_pinned_worker_registers_fails_what_does_not_fit_and_goes_on(service):
    core = max(os.sched_getaffinity(0))
    worker = service.start_worker(cores=str(core), name="pinned")
    resource.prlimit(worker.pid, resource.RLIMIT_AS, (64 << 30, 64 << 30))  # however large this machine is
    huge = service.tune(Matmul(src_shape=(1 << 16, 1 << 8), weights_shape=(1 << 8, 1 << 19)), 1)
    assert service.reach(huge, "failed").failure.startswith("this matmul is too large for the worker's memory")
    service.reach(service.tune(solvers.matmul(8), 0.05), "done")
    (registered,) = service.fleet()
    assert (registered.name, registered.threads, registered.cores) == ("pinned", 1, [core])
    assert os.sched_getaffinity(worker.pid) == {core}


ON_A_BUSY_CPU = """
from tests.workers.solvers import BusyCpu
from tunery.workers import main

device = BusyCpu(**vars(main.open_device()))
main.open_device = lambda *_: device
"""


def test_a_busy_worker_stores_the_default_marked_and_a_later_tune_measures_again(service, tmp_path, monkeypatch):
    def winner():
        job = service.tune(solvers.SCRIPTED, 3600, solvers=[solvers.Scripted.id])
        found = service.reach(job, "done").winner
        return wire.choice_from_proto(found.choice).config_text, found.disturbed, found.measured_at

    busy = tmp_path / "busy"
    busy.touch()
    monkeypatch.setenv("BUSY_FILE", str(busy))
    service.start_worker(ON_A_BUSY_CPU)
    assert winner()[:2] == ("block=1 cheat=no tile=1", True)
    busy.unlink()
    calm = winner()
    assert calm[:2] == ("block=2 cheat=no tile=5", False)
    assert winner() == calm


def test_cancelling_and_interrupting_keep_the_trials_so_far(service):
    worker = service.start_worker()
    cancelled = service.tune(solvers.ENDLESS, 3000)
    before = wait_for(lambda: service.trials(cancelled), "a trial")
    service.stub.CancelJob(tuning_pb2.CancelJobRequest(id=cancelled))

    interrupted = service.tune(solvers.matmul(103, depth=32), 3000)
    wait_for(lambda: service.trials(interrupted), "a trial")  # so the worker has let go of the first
    assert service.trials(cancelled)[: len(before)] == before
    worker.send_signal(signal.SIGINT)
    assert worker.wait() == 0
    assert service.reach(interrupted, "queued").trials == len(service.trials(interrupted)) > 0


def test_an_interrupt_does_not_wait_for_a_hung_kernel(service, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGING_PID_FILE", str(tmp_path / "pid"))
    worker = service.start_worker()
    service.tune(solvers.STUCK, 3000)
    wait_for((tmp_path / "pid").exists, "the kernel to hang")
    worker.send_signal(signal.SIGINT)
    assert worker.wait() == 0 and has_ended(int((tmp_path / "pid").read_text()))


def test_a_worker_outlasts_a_restart_of_its_server(service):
    service.start_worker()
    job = service.tune(solvers.ENDLESS, 2)
    wait_for(lambda: service.trials(job), "a trial")
    service.server.stop(0)
    service.start_again()
    service.reach(job, "done")
    searched = [trial.choice for trial in service.trials(job) if not trial.finalist]
    assert len(searched) == len(set(searched))
    service.reach(service.tune(solvers.matmul(8), 0.05), "done")


def test_sigterm_finishes_the_task_and_takes_no_other(service, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGING_PID_FILE", str(tmp_path / "pid"))
    worker = service.start_worker()
    current = service.tune(solvers.STUCK, 0.05)
    wait_for((tmp_path / "pid").exists, "the kernel to hang")
    worker.terminate()
    later = service.tune(solvers.matmul(8), 0.05)
    with contextlib.suppress(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)  # spares the wait for its time limit
    assert worker.wait() == 0
    assert (service.task(current).state, service.task(later).state) == (tuning_pb2.STATE_DONE, tuning_pb2.STATE_QUEUED)
    assert [each.state for each in service.fleet()] == [results_pb2.WORKER_STATE_STOPPED]


def test_a_token_without_the_worker_scope_is_an_error_that_does_not_show_it(tmp_path):
    db = str(tmp_path / "store.db")
    secret = tokens.create(db, "reader", ["read"])
    with Server(Settings(db=db, listen="127.0.0.1:0")) as server, pytest.raises(Error, match="does not admit") as error:
        run_worker(server.address, token=secret)
    assert secret not in str(error.value)
