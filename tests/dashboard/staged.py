"""A store whose every time is made up, so that each figure on a page can be worked out by hand."""

from dataclasses import replace
from types import SimpleNamespace

import tunery
from tests.proto.samples import NEW_TOOLCHAIN, OTHER_HARDWARE, TARGET, TOOLCHAIN, matmul
from tests.server import peers
from tunery.proto import dispatch_pb2, tuning_pb2

SPELLED = "--conv --dir=FWD_I mb1_ic64ih56iw56_oc64_kh3kw3sh1sw1ph1pw1"
CONV, WIDER = tunery.parse(SPELLED)[0], tunery.parse("--conv mb1ic640ih56oc64kh1")[0]
NOISY, STALE, UNTUNED, ABSURD, LUCKY = (matmul(m) for m in (2, 3, 4, 5, 6))
FOUR_THREADS, COLD = replace(TARGET, threads=4), replace(TARGET, cold_weights=True)
OTHER = replace(TARGET, hardware=OTHER_HARDWARE)
OLDEST = replace(TOOLCHAIN, solver_set="0000")
BUILDS = "old=aaaa-gcc-12&new=bbbb-gcc-12"


def stage(server):
    """On TARGET the workload "search" takes 10 x 30 us tuned, 100 disturbed, 200 stale, and 2 x 200 untuned."""
    user = peers.User(server.address)

    def new(problem, microseconds, target=TARGET, **fields):
        return peers.result(problem, 1, microseconds, target, NEW_TOOLCHAIN, at=2000, **fields)

    user.store(
        peers.result(STALE, 1, 200),
        peers.result(NOISY, 2, 0.02),
        new(CONV, 30, default_microseconds=60, baseline="torch", baseline_microseconds=90),
        new(ABSURD, 1, baseline="torch", baseline_microseconds=4494),
        new(WIDER, 50),
        new(CONV, 20, FOUR_THREADS),
        new(CONV, 40, COLD),
        new(CONV, 15, OTHER, default_microseconds=30),
        new(UNTUNED, 50, OTHER, default_microseconds=100),
    )
    user.store(peers.result(STALE, 1, 150, toolchain=OLDEST, at=500))
    before = user.tune(STALE)
    worker = peers.Worker(server.address, TARGET, NEW_TOOLCHAIN)
    _tune_with_a_lucky_reading(user, worker)
    noisy = user.tune(NOISY, toolchain=NEW_TOOLCHAIN)
    _finish(worker, [peers.trial(1, 100)], peers.winner(1, 100, default_microseconds=100, disturbed=True))
    user.tune(CONV, toolchain=NEW_TOOLCHAIN, name="search")  # an earlier version of the workload
    request = peers.tune_request(CONV, NOISY, STALE, UNTUNED, toolchain=NEW_TOOLCHAIN, name="search")
    for item, name, count in zip(request.items, ("res2a_branch2b", "", "", "Head.fc"), (10, 1, 1, 2), strict=True):
        item.name, item.count = name, count
    job = user.Tune(request)
    user.CancelJob(tuning_pb2.CancelJobRequest(id=job.id))
    user.lookup(UNTUNED, toolchain=NEW_TOOLCHAIN)
    return SimpleNamespace(
        url=server.dashboard_url, address=server.address, job=job.id, job_before=before.id, noisy_job=noisy.id
    )


def _tune_with_a_lucky_reading(user, worker):
    """The search read tile 2 as the fastest, and the finalists' round found otherwise."""
    user.tune(LUCKY, toolchain=NEW_TOOLCHAIN)
    trials = [peers.trial(2, 31, "unchecked"), peers.trial(3, 40, "unchecked"), peers.trial(1, 33, finalist=True)]
    trials[1].disturbed = True
    _finish(worker, trials, peers.winner(1, 33))


def _finish(worker, trials, winner):
    ending = {"trials": trials, "winner": winner}
    assert worker.FinishTask(dispatch_pb2.FinishTaskRequest(lease=worker.claim(200).lease, **ending)).accepted
