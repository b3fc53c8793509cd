"""Cores, kinds of core, NUMA nodes and quotas, on made-up /proc and /sys trees."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunery.native.topology import Kind, Topology

XEON = "cpu family\t: 6\nmodel\t\t: 143\nmodel name\t: Intel(R) Xeon(R)  Platinum 8488C\npower management:"
CORE = "cpu family\t: 6\nmodel\t\t: 183\nmodel name\t: Core i7"
LITTLE, BIG = (f"CPU implementer\t: 0x41\nCPU part\t: {part}" for part in ("0xd05", "0xd0b"))


def machine(root, cpus, files=None):
    """Each CPU is its lines in cpuinfo, its siblings and the KiB of its L2."""
    files = {"proc/cpuinfo": "".join(f"processor\t: {n}\n{cpu[0]}\n\n" for n, cpu in enumerate(cpus)), **(files or {})}
    for number, (_, siblings, l2) in enumerate(cpus):
        folder = f"sys/devices/system/cpu/cpu{number}"
        files[f"{folder}/topology/thread_siblings_list"] = siblings
        for index, cache in enumerate([(1, "Data", "48K"), (1, "Instruction", "32K"), (2, "Unified", f"{l2}K")]):
            for name, value in zip(("level", "type", "size"), cache, strict=True):
                files[f"{folder}/cache/index{index}/{name}"] = value
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Topology(root)


def two_nodes(root, files=None):
    """Four cores each. CPU n + 8 is the second hyperthread of CPU n."""
    nodes = {"sys/devices/system/node/node0/cpulist": "0-3,8-11", "sys/devices/system/node/node1/cpulist": "4-7,12-15"}
    memory_only = {"sys/devices/system/node/node2/cpulist": ""}
    cpus = [(XEON, f"{n % 8},{n % 8 + 8}", 1024 if n else 2048) for n in range(16)]
    return machine(root, cpus, nodes | memory_only | (files or {}))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return two_nodes(tmp_path_factory.mktemp("server"))


ALL = frozenset(range(16))


@pytest.mark.parametrize(
    ("allowed", "threads", "cpus"),
    [
        (ALL, 4, {0, 1, 2, 3, 8, 9, 10, 11}),
        ({0, 8}, 1, {0, 8}),
        ({0, 9}, 2, {0, 9}),
        ({2, 3, 10, 11, 4, 5, 6}, 3, {4, 5, 6}),
    ],
)
def test_a_default_team_has_a_thread_for_each_core_of_one_node(server, allowed, threads, cpus):
    assert server.default_threads(frozenset(allowed), {}) == threads
    assert server.team_cpus(frozenset(allowed), threads) == cpus


@given(st.frozensets(st.integers(0, 15), min_size=1), st.integers(1, 20))
def test_a_team_crosses_nodes_only_to_get_a_core_for_each_thread(server, allowed, threads):
    cpus = server.team_cpus(allowed, threads)
    assert cpus == allowed or (cpus < allowed and len({cpu % 8 for cpu in cpus}) >= threads)
    if threads <= server.default_threads(allowed, {}):
        assert len({cpu % 8 // 4 for cpu in cpus}) == 1


@given(st.frozensets(st.integers(0, 15), min_size=1))
def test_cpu0_names_a_uniform_machine_whatever_the_affinity(server, allowed):
    assert server.groups(allowed)[0].kind == Kind("Intel(R) Xeon(R) Platinum 8488C 6 143", 48 << 10, 2048 << 10, 0)


@pytest.mark.parametrize(
    ("value", "threads"), [("1", 1), (" 3 ", 3), ("6,2", 6), ("99", 16), ("", 4), ("0", 4), ("-2", 4), ("many", 4)]
)
def test_omp_num_threads_replaces_the_count(server, value, threads):
    assert server.default_threads(ALL, {"OMP_NUM_THREADS": value}) == threads
    assert server.default_threads(ALL, {"OMP_NUM_THREADS": value, "OMP_THREAD_LIMIT": "2"}) == min(threads, 2)


@pytest.mark.parametrize(
    ("membership", "limits", "threads"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "500000 100000", "a/cpu.max": "150000 50000", "c/cpu.max": "1 1"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/of/the/host", {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 10**5}, 3),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 10**5}, 8),
    ],
)
def test_a_containers_quota_caps_the_count(tmp_path, membership, limits, threads):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    topology = two_nodes(tmp_path, files)
    assert topology.default_threads(ALL, {"OMP_NUM_THREADS": "8"}) == threads
    assert topology.default_threads(ALL, {}) == min(threads, 4)


def test_intels_kinds_of_core_are_classes_of_their_own(tmp_path):
    cpus = [(CORE, f"{n & 2}-{n | 1}", 2048) for n in range(4)] + [(CORE, n, 4096) for n in range(4, 12)]
    hybrid = machine(tmp_path, cpus, {"sys/devices/cpu_core/cpus": "0-3", "sys/devices/cpu_atom/cpus": "4-11"})
    every, small = frozenset(range(12)), frozenset(range(6, 12))
    assert (hybrid.default_threads(every, {}), hybrid.default_threads(small, {})) == (2, 6)
    assert (hybrid.team_cpus(every, 2), hybrid.team_cpus(every, 3)) == ({0, 1, 2, 3}, every)
    assert hybrid.groups(every)[0].kind == Kind("Core i7 6 183", 48 << 10, 2048 << 10, 0)
    assert hybrid.groups(small)[0].kind == Kind("Core i7 6 183 efficiency core", 48 << 10, 4096 << 10, 0)


def test_a_little_cpu0_does_not_speak_for_the_big_cores(tmp_path):
    cpus = [(LITTLE, n, 128) for n in range(4)] + [(BIG, n, 512) for n in (4, 5)]
    capacities = {f"sys/devices/system/cpu/cpu{n}/cpu_capacity": 414 if n < 4 else 1024 - n for n in range(6)}
    board, every = machine(tmp_path, cpus, capacities), frozenset(range(6))
    assert board.team_cpus(every, board.default_threads(every, {})) == {4, 5}
    assert board.groups(every)[0].kind == Kind("0x41 0xd0b", 48 << 10, 512 << 10, 0)


def test_a_sandbox_without_sys_counts_its_cpus(tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(f"processor\t: 0\n{CORE}\n")
    bare, allowed = Topology(tmp_path), frozenset({3, 7})
    assert (bare.default_threads(allowed, {}), bare.groups(allowed)[0].kind.model) == (2, "Core i7 6 183")
