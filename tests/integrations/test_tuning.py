"""The backend with a real server and worker, and the functions that describe a model."""

import dataclasses
import subprocess
import sys
import threading

import pytest

import tunery
from tests.integrations.pytorch import F, Model, assert_agree, nn, ops, residual_net, torch

pytestmark = pytest.mark.usefixtures("fresh_compiler")


def two_layers():
    model = Model(lambda m, x: m.b(F.relu(m.a(x) + x).mean((2, 3))), a=nn.Conv2d(4, 4, 3, padding=1), b=nn.Linear(4, 2))
    return model, torch.randn(1, 4, 6, 6)


def runners(model, x, **options):
    report = tunery.report(model, x, options=options, runs=1)
    assert report.error < 1e-5
    return {row.op: row.runner for row in report.layers if row.problem}


def test_a_miss_is_tuned_once_and_a_bundle_carries_the_answers(tmp_path, capsys, monkeypatch):
    from tunery.runtime.answers import client_for
    from tunery.runtime.options import Options

    model, x = two_layers()
    assert_agree(torch.compile(model, backend="tunery", options={"seconds": 0.05})(x), model(x))
    assert "tuning 3 layers" in capsys.readouterr().err
    with client_for(Options(), torch.get_num_threads()) as client:
        answers = client.lookup_many(tunery.from_torch(model, x))
        assert [answer.match for answer in answers] == ["exact"] * 3
        with tunery.Client(threads=torch.get_num_threads(), cold_weights=True) as second:
            assert all("exact" in runner for runner in runners(model, x, client=second).values())
            assert len(list(second.jobs())) == 1

    # The same answers, as if PyTorch had been far ahead on the convolution and the linear layer.
    lost = [
        dataclasses.replace(
            a, microseconds=900.0, spread=0.0, disturbed=False, baseline="PyTorch", baseline_microseconds=t
        )
        for a, t in zip(answers, (5.0, 899.0, 5.0), strict=True)
    ]
    tunery.write_bundle(lost, tmp_path / "bundle.json")
    monkeypatch.setenv("TUNERY_BUNDLE", str(tmp_path / "bundle.json"))
    monkeypatch.setenv("TUNERY_HOME", str(tmp_path / "unused"))
    assert runners(model, x) == {"conv": "PyTorch", "pool": "pool (exact)", "ip": "PyTorch"}
    assert not (tmp_path / "unused").exists()


def test_tuning_in_the_background_serves_at_once_and_then_switches(monkeypatch):
    from tunery.integrations.pytorch import compiled

    used, build = [], compiled.Executable.__init__

    def spy(self, *given):
        build(self, *given)
        used.append({answer.match for answer in self.answers.values()})

    monkeypatch.setattr(compiled.Executable, "__init__", spy)
    model, x = two_layers()
    with tunery.Client(threads=1) as client:
        run = torch.compile(
            model, backend="tunery", options={"client": client, "on_miss": "background", "seconds": 0.05}
        )
        assert_agree(run(x), model(x))
        for thread in threading.enumerate():
            if thread.name == "tunery tuning":
                thread.join()
    assert_agree(run(x), model(x))
    assert used == [{"default"}, {"exact"}]


def test_a_workload_has_what_the_backend_runs_and_lists_the_rest(untuned, ran):
    model = Model(lambda m, x: m.c(m.c(m.c(x).relu()).relu().sin()).cumsum(1), c=nn.Conv2d(4, 4, 1))
    x = torch.randn(1, 4, 5, 5).contiguous(memory_format=torch.channels_last)
    workload = tunery.from_torch(model, (x,))
    torch.compile(model, backend="tunery", options=untuned)(x)
    assert ops(ran) == "conv conv | conv"
    assert dict(workload.counts) == {ran[0][0]: 2, ran[1][0]: 1}
    assert set(workload.names.values()) == {"c"}
    assert {"aten.sin", "aten.cumsum"} <= {entry.text for entry in workload.skipped}


def test_pytorch_does_not_also_run_what_became_a_layer():
    model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    assert not tunery.from_torch(model, torch.randn(2, 6, 8)).skipped


def test_a_workload_with_gradients_leaves_the_model_as_it_was():
    model = residual_net().train()
    model.block.requires_grad_(False)
    before = [buffer.clone() for buffer in model.buffers()]
    workload = tunery.from_torch(model, torch.randn(2, 3, 8, 8), gradients=True)
    found = {(workload.names[problem], problem.direction) for problem in workload if problem.flops}
    assert found == {
        *((name, "fwd") for name in ("stem", "block", "head")),
        *(("stem", "bwd_weights"), ("block", "bwd_data"), ("head", "bwd_data"), ("head", "bwd_weights")),
    }
    assert {(p.op, p.direction) for p in workload} >= {("bnorm", "bwd_weights"), ("eltwise", "bwd_data")}
    assert "the gradient of pool" in {entry.text for entry in workload.skipped}
    assert all(map(torch.equal, before, model.buffers()))


def test_the_report_accounts_for_layers_and_for_pytorchs_operators(untuned):
    model = Model(lambda m, x: m.a(m.a(x).cumsum(0)), a=nn.Linear(4, 4))
    report = tunery.report(model, torch.randn(3, 4), options=untuned, runs=2)
    rows = {(row.op, row.runner, row.calls) for row in report.layers}
    assert rows >= {("ip", "direct (default)", 2), ("cumsum", "PyTorch", 1)}
    assert report.error < 1e-6
    assert f"{report.speedup:.2f} times as fast" in str(report)


def test_agreement_notices_a_difference():
    from tunery.integrations.pytorch.report import relative_error

    expected = {"a": torch.tensor([3.0, 4.0, torch.inf]), "b": torch.zeros(2)}
    assert relative_error(expected, expected) == 0
    assert relative_error(expected, expected | {"a": torch.tensor([3.5, 4.0, torch.inf])}) == pytest.approx(0.1)
    assert relative_error(expected, expected | {"b": torch.tensor([0, torch.nan])}) == torch.inf


@pytest.mark.parametrize("imports", ["torch, tunery.native._core", "tunery.native._core, torch"])
def test_one_openmp_runtime_serves_both(imports):
    script = f"import {imports}; print(*{{line.split()[-1] for line in open('/proc/self/maps') if 'libgomp' in line}})"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert len(loaded.stdout.split()) == 1
