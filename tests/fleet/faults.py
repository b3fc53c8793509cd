"""The fault run: a real fleet tunes small problems while its parts are killed, frozen and restarted.

The seed fixes which fault hits which part, and in what order. Each fault waits for a task to be running, and the next
one waits for another task to be done, so that the run is as hard on a slow machine as on a fast one.
"""

import collections
import contextlib
import random
import signal
import time
from dataclasses import dataclass

import grpc
from sqlalchemy import func, select

from tests.fleet import commands, witness
from tests.fleet.services import wait_for
from tests.proto.samples import matmul
from tests.server.peers import User, tune_request
from tunery.native.machine import local_target
from tunery.native.registry import toolchain
from tunery.proto import tuning_pb2 as pb
from tunery.proto.results_pb2 import WORKER_STATE_LIVE, WORKER_STATE_LOST
from tunery.store import trials
from tunery.store.database import Database
from tunery.store.paging import MAX_PAGE_SIZE, Page
from tunery.store.tables import DONE, results, tasks

KINDS = ("kill worker", "freeze worker", "kill server", "restart broker", "restart database")
_SECONDS_PER_TASK = 0.3
_LEASE_SECONDS = 5


@dataclass
class Report:
    faults: collections.Counter
    jobs: int
    tasks: int
    attempts: int
    acknowledged_trials: int
    stored_trials: int
    processes: int
    poison_failure: str


class FaultRun(contextlib.ExitStack):
    """Two servers, and workers on each. `check` raises AssertionError if anything was lost."""

    def __init__(self, directory, postgresql, rabbitmq, seed, workers):
        super().__init__()
        self._directory, self._postgresql, self._rabbitmq = directory, postgresql, rabbitmq
        self._random = random.Random(seed)
        self._jobs, self._faults, self._problems = [], collections.Counter(), 0
        services = {"TUNERY_DB": postgresql.url(), "TUNERY_BROKER": rabbitmq.url}
        options = "--no-worker", f"--lease-seconds={_LEASE_SECONDS}"
        self._servers = [
            self.enter_context(commands.serve(directory, f"server{n}", *options, **services)) for n in (0, 1)
        ]
        self._users = [User(server.address) for server in self._servers]
        watched = {"TUNERY_BROKER": rabbitmq.url, "TUNERY_PLUGINS": witness.__name__, "TUNERY_WITNESS": directory}
        self._workers = [
            self.enter_context(commands.work(directory, f"worker{n}", self._servers[n % 2].address, **watched))
            for n in range(workers)
        ]

    def run(self, faults, task_count):
        kinds = [KINDS[index % len(KINDS)] for index in range(faults)]
        self._random.shuffle(kinds)
        for index, kind in enumerate(kinds, 1):
            victim, delay = self._random.randrange(2 * len(self._workers)), self._random.uniform(0, _SECONDS_PER_TASK)
            self._submit(max(1, task_count * index // faults - self._problems))
            getattr(self, f"_{kind.replace(' ', '_')}")(victim, delay)
            self._faults[kind] += 1
            self._wait_for_progress()
        self._wait_for_jobs()

    def poison(self):
        """Returns why the task that kills every worker failed."""
        job = self._tune(witness.POISON)

        def ended():
            for worker in self._workers:
                if worker.process.poll() is not None:
                    worker.start()
            return self._ask(lambda user: user.job(job)).HasField("ended_at")

        wait_for(ended, "the poisoned job to end")
        (task,) = self._ask(lambda user: user.tasks(job))
        assert (task.state, task.attempts) == (pb.STATE_FAILED, 5), task
        return task.failure

    def check(self, poison_failure):
        jobs = self._ask(User.jobs)
        assert len(jobs) == len(self._jobs) + 1, "a repeated request made a second job"
        done = [task for job in self._jobs for task in self._ask(lambda user, job=job: user.tasks(job))]
        assert [task for task in done if task.state != pb.STATE_DONE] == []
        with Database(self._postgresql.url()) as database, database.read() as connection:
            winners = (
                select(func.count(results.c.id)).select_from(tasks.outerjoin(results)).where(tasks.c.state == DONE)
            )
            assert connection.scalars(winners.group_by(tasks.c.id)).all() == [1] * len(done)
        self.close()
        processes = self._noted("processes")
        wait_for(lambda: all(witness.birth(pid) != born for pid, born in processes), "kernel processes to end", 60)
        for command in self._servers + self._workers:
            log = command.log()
            assert self._postgresql.PASSWORD not in log and self._rabbitmq.PASSWORD not in log
            assert command in self._workers or "traceback" not in log.lower(), log
        acknowledged, stored = self._noted("trials"), self._stored_trials()
        assert acknowledged and acknowledged <= set(stored), "an acknowledged trial is missing"
        assert len({trial[:3] for trial in stored}) == len(stored), "a trial is stored twice"
        attempts = sum(task.attempts for task in done)
        counts = len(self._jobs), len(done), attempts, len(acknowledged), len(stored), len(processes)
        return Report(self._faults, *counts, poison_failure)

    def _stored_trials(self):
        stored, token = [], ""
        with Database(self._postgresql.url()) as database:
            while True:
                page, token = trials.list_trials(database, Page(MAX_PAGE_SIZE, token), trials.Filter())
                stored += [
                    (str(t.task_id), str(t.attempt), str(t.sequence), witness.fingerprint(t.trial)) for t in page
                ]
                if not token:
                    return stored

    def _noted(self, name):
        return {tuple(line.split()) for line in (self._directory / name).read_text().splitlines()}

    def _ask(self, question):
        """Of whichever server answers."""
        answers = []

        def answered():
            self._users.reverse()
            for server in self._servers:
                if server.process.poll() is not None:
                    # One that starts while the database is away says so and exits, for its supervisor to try again.
                    assert server.log().splitlines()[-1].startswith("tunery: cannot use the database"), server.log()
                    server.start()
            try:
                answers.append(question(self._users[0]))
            except grpc.RpcError as error:
                assert error.code() == grpc.StatusCode.UNAVAILABLE, error
            return answers

        return wait_for(answered, "a server")[0]

    def _tune(self, *problems):
        fields = {"seconds": _SECONDS_PER_TASK, "request_id": problems[0].key}
        request = tune_request(*problems, target=local_target(1), toolchain=toolchain(), **fields)
        return self._ask(lambda user: user.Tune(request))

    def _submit(self, count):
        problems = [matmul(8 + self._problems + index, 32, 48) for index in range(count)]
        self._problems += count
        self._jobs.append(self._tune(*problems))

    def _queue_has_work(self):
        return any(not job.HasField("ended_at") for job in self._ask(User.jobs))

    def _catch_working(self, delay, worker=None):
        """Returns shortly after this worker, or any, has a task."""

        def working():
            if not self._queue_has_work():
                self._submit(len(self._workers))
            live = self._ask(lambda user: user.ListWorkers(pb.ListWorkersRequest(states=[WORKER_STATE_LIVE])))
            latest = {each.name: each for each in reversed(live.workers)}
            return next((each for each in latest.values() if each.task_id and worker in (None, each.name)), None)

        caught = wait_for(working, "a running task")
        time.sleep(delay)
        return caught

    def _kill_worker(self, victim, delay):
        worker = self._workers[victim % len(self._workers)]
        self._catch_working(delay, worker.name)
        worker.kill()
        worker.start()

    def _freeze_worker(self, victim, delay):
        worker = self._workers[victim % len(self._workers)]
        caught = self._catch_working(delay, worker.name)
        worker.process.send_signal(signal.SIGSTOP)

        def given_up_on():
            listed = self._ask(lambda user: user.ListWorkers(pb.ListWorkersRequest(page_size=1000))).workers
            frozen = next(each for each in listed if each.id == caught.id)
            return not frozen.task_id and frozen.state == WORKER_STATE_LOST

        wait_for(given_up_on, "the frozen worker's lease to end")
        worker.process.send_signal(signal.SIGCONT)

    def _kill_server(self, victim, delay):
        self._restart(self._servers[victim % 2], delay)

    def _restart_broker(self, _, delay):
        self._restart(self._rabbitmq, delay)

    def _restart_database(self, _, delay):
        self._restart(self._postgresql, delay)

    def _restart(self, part, delay):
        self._catch_working(delay)
        part.kill()
        part.start()

    def _wait_for_progress(self):
        def done():
            return sum(job.done for job in self._ask(User.jobs))

        before = done()
        wait_for(lambda: done() > before or not self._queue_has_work(), "a task to be done")

    def _wait_for_jobs(self):
        while self._queue_has_work():
            self._wait_for_progress()
