"""The sample inputs beside the checkout: oneDNN's own batch files, and descriptors from bug reports."""

import json
import random
import re
from collections import Counter

from tests.native.harness import SUPPORTED_TARGETS, assert_right
from tunery.primitives.attributes import Activation, Quantization, Sum
from tunery.primitives.conv import Conv
from tunery.primitives.eltwise import Eltwise
from tunery.primitives.matmul import InnerProduct, Matmul
from tunery.primitives.movement import Reorder
from tunery.primitives.norm import BatchNorm
from tunery.primitives.pool import Pool
from tunery.readers import parse, read

ACTIVATIONS_WITHOUT_KERNELS = "abs|log|mish|round|sqrt|square|soft_relu|hardsigmoid|pow"
EXCUSES = re.compile(
    f"activation '({ACTIVATIONS_WITHOUT_KERNELS})'|clip needs alpha <= beta|.* from dst needs alpha >= 0"
)


def test_batch_files_skip_only_activations_that_have_no_kernel_or_no_meaning(shared):
    sizes = {}
    for path in shared.glob("benchdnn/*/*"):
        workload = read(path)
        sizes[path.name, path.parent.name] = len(workload), sum(workload.counts.values())
        assert {problem.op for problem in workload} == {path.parent.name}
        assert all(EXCUSES.match(entry.reason) for entry in workload.skipped)
        if path.name.startswith("shapes_"):
            words = re.sub("#.*", "", path.read_text()).split()
            assert not workload.skipped
            assert sum(workload.counts.values()) == sum(int((re.findall(r"\*(\d+)", w) or [1])[0]) for w in words)
    assert len(sizes) == 25
    assert sizes["shapes_resnet_50", "conv"] == (20, 53)
    assert sizes["test_conv_smoke", "conv"][0] == 18 * (4 + 4 + 2 * 3)
    assert sizes["test_reorder_smoke", "reorder"][0] == 6 * 6 * 2 * 2 * 2 * 2


def test_a_sample_of_each_file_runs_right_on_its_default_config(shared):
    for path in sorted([*shared.glob("benchdnn/*/*"), *shared.glob("descriptors/*.txt")]):
        small = [problem for problem in read(path) if problem.nbytes < 2**20]
        for problem in random.Random(0).sample(small, min(len(small), 3)):
            assert_right(problem, SUPPORTED_TARGETS[-1])


def test_descriptors_read_as_expected(shared):
    for name, entries in json.loads((shared / "descriptors" / "expected.json").read_text()).items():
        workload = read(shared / "descriptors" / name)
        expected = [(problem, entry) for entry in entries for problem in expected_problems(entry)]
        assert list(workload) == [problem for problem, _ in expected], name
        assert not workload.skipped
        for problem, entry in expected:
            assert workload.counts[problem] == entry.get("executions", 1)
            assert workload.logged_milliseconds.get(problem) == entry.get("time_ms")
            assert workload.names.get(problem) == entry.get("name")
            assert problem in workload.assumed or None not in (entry["dtypes"], entry.get("eps", 0))


def test_the_weight_gradient_of_composable_kernel(shared):
    workload = read(shared / "descriptors" / "ck-backward-weights.txt")
    shape = "mb128ic128ih14oc256oh12kh3ph0"
    lines = (f"--conv --dir=BWD_W --stag={tag} --wtag={tag} --dtag={tag} {shape}" for tag in ("abx", "axb"))
    assert list(workload) == list(parse("\n".join(lines)))
    assert Counter(problem.flops for problem in workload) == {10_871_635_968: 2}


def expected_problems(entry):
    """Builds an entry of expected.json with the typed constructors alone."""
    op, dims, types, layouts = entry["op"], entry["dims"], entry["dtypes"] or {}, entry["layouts"]
    direction = {"bwd_data_and_weights": "bwd_weights"}.get(entry["direction"], entry["direction"] or "fwd")
    common = {"direction": "fwd" if direction.startswith("fwd") else direction}
    if op == "reorder":
        tags = {"src_layout": layouts["src"], "dst_layout": layouts["dst"]}
        return [Reorder(shape=dims, src_type=types["src"], dst_type=types["dst"], **tags)]
    if op == "eltwise":
        return [Eltwise(shape=dims, algorithm=entry["alg"], layout=layouts["src"], **common)]
    if op == "bnorm":
        flags = {flag.removeprefix("fuse_"): True for flag in entry["flags"]}
        return [BatchNorm(shape=dims, epsilon=entry["eps"] or 1e-5, layout=layouts["src"], **flags, **common)]
    if op in ("conv", "pool"):
        common |= {"batch": dims["n"], "input": dims["input"], "kernel": dims["kernel"], "stride": entry["strides"]}
        common |= {
            "dilation": entry["dilation"],
            "padding": entry["pads"]["begin"],
            "padding_end": entry["pads"]["end"],
        }
    if op == "pool":
        return [Pool(channels=dims["c"], algorithm=entry["alg"], layout=layouts["src"], **common)]
    common |= {f"{name.replace('wei', 'weights')}_type": dtype for name, dtype in types.items()}
    weights = "any" if re.search(r"\d", layouts["wei"]) else layouts["wei"]
    common |= {"src_layout": layouts["src"], "weights_layout": weights, "dst_layout": layouts["dst"]}
    common["post_ops"] = tuple(map(expected_post_op, entry["post_ops"]))
    if op == "conv":
        return [Conv(in_channels=dims["ic"], out_channels=dims["oc"], groups=entry["groups"], **common)]
    if op == "ip":
        return [InnerProduct(batch=dims["n"], in_channels=dims["ic"], out_channels=dims["oc"], **common)]
    common["src_shape"] = (*dims["batch"], dims["m"], dims["k"])
    common["weights_shape"] = (*dims.get("wei_batch", ()), dims["k"], dims["n"])
    common["bias_mask"] = sum(1 << axis for axis, size in enumerate(entry.get("bias_shape", ())) if size > 1)
    return [
        Matmul(scales=expected_quantization(scales), zero_points=expected_quantization(zero_points), **common)
        for scales in entry.get("scales_one_of", [{}])
        for zero_points in entry.get("zero_points_one_of", [{}])
    ]


def expected_post_op(entry):
    if entry["kind"] == "sum":
        return Sum(entry["scale"])
    if entry["alg"] == "bounded_relu":
        return Activation("clip", 0, entry["alpha"])
    return Activation(entry["alg"], entry["alpha"])


def expected_quantization(entries):
    masks = {"common": 0, "per_oc": 4, "per_ocic": 6}
    return tuple(
        Quantization("weights", masks[entry["policy"]], entry.get("value"), entry["dtype"], entry.get("groups", ()))
        for entry in entries.values()
    )
