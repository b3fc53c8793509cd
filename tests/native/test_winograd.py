"""Every Winograd tile, in every direction, within the strict bound."""

import itertools

import pytest

from tests.native.harness import SUPPORTED_TARGETS, TARGETS, assert_right, sample_choices
from tunery.native.kernel import build_kernel
from tunery.native.registry import solvers_for
from tunery.readers import parse
from tunery.workers.check import Checker

BEST = SUPPORTED_TARGETS[-1]
NHWC = "--stag=axb --dtag=axb"


def winograd_solvers(problem, target):
    return [solver for solver in solvers_for(problem, target) if solver.id.startswith("winograd")]


@pytest.mark.parametrize("direction", ["FWD_B", "BWD_D", "BWD_WB"])
@pytest.mark.parametrize(
    "window",
    ["kh3kw3ph1pw1", "kh5kw5ph2pw0", "kh1kw7ph0pw3", "kh7kw1ph3pw0", "kh3kw3sh2sw2ph1pw0", "kh3kw3sh1sw2ph4pw1"],
)
@pytest.mark.parametrize("target", TARGETS)
def test_every_tile(direction, window, target):
    (problem,) = parse(f"--conv {NHWC} --dir={direction} mb2ic16oc19ih17iw20{window}")
    (solver,) = winograd_solvers(problem, target)
    space = solver.space(problem, target)
    heights, widths = space["height"], space["width"]
    for height, width in itertools.islice(
        zip(itertools.cycle(heights), itertools.cycle(widths)), max(len(heights), len(widths))
    ):
        config = {**solver.default(problem, target), "height": height, "width": width}
        assert_right(problem, target, solver.choice(config))


@pytest.mark.parametrize(
    "line",
    [
        f"--conv {NHWC} --dt=bf16 --attr-post-ops=sum+relu mb2ic80ih23oc70kh3ph1",
        f"--conv {NHWC} --dt=f16 --wtag=axb --attr-post-ops=swish:1+mul:f32:per_oc mb1ic21ih9oc33kh3ph2",
        "--conv --stag=abx --wtag=abx --dtag=abx mb3ic150ih11oc90kh3",
        "--conv --stag=aBx8b --dtag=aBx16b mb2ic13iw75oc21kw3pw1",
        f"--deconv {NHWC} mb2ic32ih7oc24oh14kh3sh2ph1",
        f"--conv {NHWC} --dt=bf16 --dir=BWD_W --wtag=axb mb3ic80ih15oc70kh3ph1",
        "--conv --stag=abx --wtag=abx --dtag=abx --dir=BWD_WB mb3ic41ih15oc70kh3",
        f"--conv {NHWC} --dir=BWD_D mb2ic16id3ih8iw8oc16kd1kh3kw3pd0ph1pw1",
    ],
)
@pytest.mark.parametrize("target", TARGETS)
def test_types_layouts_and_blocking(line, target):
    (problem,) = parse(line)
    choices = [choice for choice in sample_choices(problem, target, 3) if choice.solver.startswith("winograd")]
    assert choices
    for choice in choices[::2]:
        assert_right(problem, target, choice)


def test_only_an_explicit_direct_forbids_it():
    assert winograd_solvers(parse("--conv ic16ih8oc16kh3")[0], BEST)
    assert not winograd_solvers(parse("--conv --alg=direct ic16ih8oc16kh3")[0], BEST)


def test_the_least_accurate_config_that_is_offered_keeps_its_margin():
    (problem,) = parse(f"--conv {NHWC} --dir=FWD_I mb1ic512ih24oc32kh3ph1")
    (solver,) = winograd_solvers(problem, BEST)
    largest = {**solver.default(problem, BEST), "height": 6, "width": 6}
    assert solver.conflict(problem, BEST, largest | {"depth": 256})
    kernel = build_kernel(problem, BEST, solver.choice(largest | {"depth": 128}))
    assert Checker(problem).check(kernel, exact=False).error < 6e-6


def test_a_relaxed_mode_widens_the_search():
    strict, relaxed = (
        parse(f"--conv --dt=bf16 --attr-acc-mode={m} ic512ih24oc32kh3")[0] for m in ("strict", "relaxed")
    )
    (solver,) = winograd_solvers(strict, BEST)
    config = {**solver.default(strict, BEST), "height": 6, "width": 6, "depth": 256}
    assert solver.conflict(strict, BEST, config)
    assert not solver.conflict(relaxed, BEST, config)
