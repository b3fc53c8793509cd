import contextlib
import logging
import math
import os
import time
import uuid
from dataclasses import replace

import pytest

import tunery
from tests.fleet import commands
from tests.fleet.services import free_port, wait_for
from tests.proto.samples import HARDWARE, matmul
from tests.server.peers import User, Worker
from tunery.native.machine import local_hardware, local_target
from tunery.native.registry import toolchain
from tunery.primitives.errors import Error
from tunery.primitives.target import Target
from tunery.proto import tuning_pb2 as pb
from tunery.server import tokens
from tunery.workers.lock import device_lock


@contextlib.contextmanager
def queue_of(rabbitmq, target):
    import kombu

    from tunery.transport import queues

    with kombu.Connection(rabbitmq.url) as connection:
        yield queues.queue_for(target.hardware.name, target.threads)(connection.default_channel)


def depth(queue):
    return queue.queue_declare().message_count


def test_a_queue_holds_a_few_messages_per_worker_and_is_refilled_when_they_are_lost(rabbitmq, start_server):
    hardware = replace(HARDWARE, model=uuid.uuid4().hex)
    address = start_server(broker=rabbitmq.url, lease_seconds=3600).address
    user = User(address)
    job = user.tune(*map(matmul, range(1, 51)), target=Target(hardware, 2))
    Worker(address, Target(hardware, 1))
    Worker(address, Target(hardware, 4))
    with queue_of(rabbitmq, Target(hardware, 4)) as fitting, queue_of(rabbitmq, Target(hardware, 1)) as too_small:
        wait_for(lambda: depth(fitting) >= 4, "messages")
        message = fitting.get()
        assert (message.headers["task"], message.payload[0]) == ("tunery.task", [user.tasks(job)[0].id])
        message.ack()
        fitting.delete()
        wait_for(lambda: depth(fitting) >= 4, "messages in a new queue")
        assert (depth(fitting) <= 8, depth(too_small)) == (True, 0)


def test_a_message_wakes_the_workers_engine_also_after_the_broker_crashed(rabbitmq, start_server, monkeypatch):
    from tunery.workers import celery_app

    monkeypatch.setattr(celery_app, "_IDLE_CLAIM_SECONDS", math.inf)
    target = Target(replace(HARDWARE, model=uuid.uuid4().hex), 2)
    address = start_server(broker=rabbitmq.url, lease_seconds=3600).address
    user, worker = User(address), Worker(address, target)
    with celery_app.celery_engine(rabbitmq.url, target) as engine:
        for size in range(1, 4):
            if size == 3:
                time.sleep(3)  # RabbitMQ cannot recover a quorum queue that it made only a moment before it crashed
                rabbitmq.kill()
                rabbitmq.start()
            user.tune(matmul(size), target=target)
            engine.claimed(False, lambda: None)
            assert worker.finish(worker.claim())


def test_a_task_that_outlasts_the_brokers_consumer_timeout_finishes_once(rabbitmq, start_server, tmp_path):
    import amqp

    address = start_server(broker=rabbitmq.url, lease_seconds=3600).address
    user, locks = User(address), {"TUNERY_LOCK_DIR": os.environ["TUNERY_LOCK_DIR"]}
    with commands.work(tmp_path, "worker", address, TUNERY_BROKER=rabbitmq.url, **locks) as worker:
        wait_for(lambda: "serves" in worker.log(), "the worker")
        # The task waits for the device, which makes it long at no cost. The second keeps messages coming meanwhile.
        with device_lock([f"cpu{cpu}" for cpu in os.sched_getaffinity(0)], lambda: None):
            job = user.tune(matmul(8), matmul(16), target=local_target(1), toolchain=toolchain(), seconds=0.05)
            wait_for(lambda: user.job(job).running, "the claim")
            time.sleep(rabbitmq.CONSUMER_TIMEOUT + 3)
        wait_for(lambda: user.job(job).done == 2 or worker.process.poll() is not None, "the job")
        assert [(task.state, task.attempts) for task in user.tasks(job)] == [(pb.STATE_DONE, 1)] * 2, worker.log()
        worker.process.terminate()
        assert (worker.process.wait(), "PRECONDITION_FAILED" in worker.log()) == (0, False), worker.log()
    with queue_of(rabbitmq, local_target(1)) as queue, pytest.raises(amqp.NotFound):
        queue.channel.queue_declare("celery_delayed_0", passive=True)


def test_an_acknowledgement_that_comes_too_late_does_not_end_the_engine(rabbitmq, start_server, monkeypatch, caplog):
    from tunery.workers import celery_app

    monkeypatch.setattr(celery_app, "_IDLE_CLAIM_SECONDS", math.inf)
    monkeypatch.setattr(celery_app, "_HOLD_SECONDS", math.inf)
    target = Target(replace(HARDWARE, model=uuid.uuid4().hex), 2)
    address = start_server(broker=rabbitmq.url, lease_seconds=3600).address
    Worker(address, target)
    User(address).tune(matmul(), target=target)
    with celery_app.celery_engine(rabbitmq.url, target) as engine:
        engine.claimed(False, lambda: None)
        wait_for(lambda: "PRECONDITION_FAILED" in caplog.text, "the broker's timeout")
        engine.claimed(False, lambda: None)
        assert not engine.closed


@pytest.mark.parametrize("fault", ["password", "port"])
def test_a_server_works_on_without_its_broker_and_logs_why(rabbitmq, start_server, caplog, fault):
    wrong = (rabbitmq.PASSWORD, "hunter2") if fault == "password" else (f":{rabbitmq.port}", f":{free_port()}")
    address = start_server(broker=rabbitmq.url.replace(*wrong)).address
    User(address).tune(matmul())
    assert Worker(address).claim()
    wait_for(lambda: "cannot use the broker at 127.0.0.1" in caplog.text, "the log")
    assert [record.levelno for record in caplog.records if "broker" in record.getMessage()] == [logging.ERROR]
    assert "hunter2" not in caplog.text and rabbitmq.PASSWORD not in caplog.text


@pytest.mark.parametrize("url", ["redis://me:hunter2@127.0.0.1", "amqp://127.0.0.1:1/hunter2@127.0.0.1", "hunter2"])
def test_a_bad_broker_url_is_refused_without_quoting_it(start_server, url):
    pytest.importorskip("celery")
    with pytest.raises(Error, match="amqp://USER") as raised:
        start_server(broker=url)
    assert "hunter2" not in str(raised.value)


def test_one_job_tunes_two_classes_and_each_client_gets_its_own_winner(
    postgresql, rabbitmq, certificate, start_server, tmp_path, monkeypatch
):
    classes = {cap: local_hardware(cap) for cap in ("portable", "avx512")}
    if len(set(classes.values())) < 2:
        pytest.skip("this processor has only the portable instruction set")
    problem = matmul(32, 64, 48)
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(postgresql.database())
        secrets = {scope: tokens.create(db, scope, [scope]) for scope in ("worker", "tune")}
        server = stack.enter_context(start_server(db=db, broker=rabbitmq.url, **certificate))
        monkeypatch.setenv("TUNERY_CA_FILE", str(certificate["tls_cert"]))
        monkeypatch.setenv("TUNERY_TOKEN", secrets["worker"])
        monkeypatch.setenv("TUNERY_BROKER", rabbitmq.url)
        workers = [
            stack.enter_context(commands.work(tmp_path, cap, server.address, TUNERY_MAX_ISA=cap)) for cap in classes
        ]
        monkeypatch.setenv("TUNERY_TOKEN", secrets["tune"])
        local = User(server.local_address)
        wait_for(lambda: len(local.ListWorkers(pb.ListWorkersRequest()).workers) == 2, "both workers")
        with tunery.Client(server.address, threads=1) as client:
            client.tune([problem], seconds=0.3, hardware=[each.name for each in classes.values()]).wait()
        assert [(job.total, job.done) for job in local.jobs()] == [(2, 2)]
        for cap, hardware in classes.items():
            monkeypatch.setenv("TUNERY_MAX_ISA", cap)
            with tunery.Client(server.address, threads=1) as client:
                answer = wait_for(lambda: (a := client.lookup(problem)).match == "exact" and a, "an exact answer")
            assert (answer.target.hardware, answer.worker) == (hardware, cap)
        for worker in workers:
            worker.process.terminate()
        assert [worker.process.wait() for worker in workers] == [0, 0]
