from types import SimpleNamespace

import pytest

from tunery.primitives.results import Choice, Trial
from tunery.proto import dispatch_pb2
from tunery.workers import attempt
from tunery.workers.attempt import Attempt


class SlowLink:
    """Each call takes `seconds` on a clock that only the test moves."""

    stub = SimpleNamespace(ReportTrials="report", FinishTask="finish")

    def __init__(self, seconds):
        self.seconds, self.now, self.storing_seconds, self.calls = seconds, 0.0, 0.0, []

    def call(self, method, request, *_):
        self.now += self.seconds
        self.calls.append((method, len(request.trials)))
        return SimpleNamespace(proceed=True, accepted=True)

    call_once = call


@pytest.mark.parametrize(("seconds", "reports"), [(0.001, 3), (0.2, 0)])
def test_a_slow_server_is_spared_reports_in_the_next_task_too(monkeypatch, seconds, reports):
    link = SlowLink(seconds)
    monkeypatch.setattr(attempt, "time", SimpleNamespace(monotonic=lambda: link.now))
    for _ in range(2):
        link.calls.clear()
        task = Attempt(link, dispatch_pb2.Lease(task_id=1, attempt=1), 5)
        for _ in range(3):
            link.now += 1
            task.report(Trial(Choice("direct", 1, {}), "correct", (10.0,), 0.0))
        assert task.finish(lambda: None)
    assert link.calls == [("report", 1)] * reports + [("finish", 3 - reports)]
