#!/usr/bin/env python3
"""Replays searches on recorded spaces. docs/tuning.md has the method. The peers need `optuna` and `kernel-tuner`.

    python benchmarks/search_replay.py [--alone] [SPACE...]

It exits 1 unless tunery needs at most a third of random sampling's trials, and no more than each peer, on every space.
"""

import argparse
import statistics
import sys
from pathlib import Path

import threadpoolctl
from search_study import peers
from search_study.recordings import FOLDER, Recording
from search_study.replays import tunery_trials

# On seeds of their own: so many for each setting, after which so many settings go on.
_HEATS = {"TPE": [(2, 2)], "Kernel Tuner": [(3, 10), (10, 3)]}
_FIRST_HEAT_SEED = 1000
_SEEDS = {"tunery": range(100), "TPE": range(16), "Kernel Tuner": range(40)}  # TPE is by far the slowest


def show(name: str, counts: list[list[int]]) -> list[float]:
    """Prints each space's mean with its standard error, and returns the means."""
    means = [statistics.mean(each) for each in counts]
    errors = [statistics.stdev(each) / len(each) ** 0.5 for each in counts]
    cells = (f"{mean:8.1f} ± {error:4.1f}" for mean, error in zip(means, errors, strict=True))
    print(*cells, name, sep="  ", flush=True)
    return means


def best_of(peer: str, recordings: list[Recording], kept: peers.Kept) -> list[float]:
    """For each space, the least mean among the settings that did best in the heats."""
    field = peers.SETTINGS[peer]
    for count, places in _HEATS[peer]:
        heat = range(_FIRST_HEAT_SEED, _FIRST_HEAT_SEED + count)
        means = {each: show(f"    in a heat: {each}", kept.trials(each, recordings, heat)) for each in field}
        field = sorted(field, key=lambda each: statistics.geometric_mean(means[each]))[:places]
    rows = [show(f"{peer}: {each}", kept.trials(each, recordings, _SEEDS[peer])) for each in field]
    return list(map(min, zip(*rows, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names = sorted(path.stem for path in FOLDER.glob("*.json"))
    parser.add_argument("spaces", nargs="*", metavar="SPACE", help=f"of {', '.join(names)} (default: all)")
    parser.add_argument("--alone", action="store_true", help="without the peers")
    parser.add_argument("--state", type=Path, default=Path("build/search_replay.json"), help="keeps the peers' results")
    options = parser.parse_args()
    if unknown := set(options.spaces) - set(names):
        parser.error(f"there is no recording {min(unknown)!r}")
    threadpoolctl.threadpool_limits(1)
    recordings = list(map(Recording.load, options.spaces or names))
    print(*recordings, sep="\n")
    print(*(f"{each.random_trials:8.1f}       " for each in recordings), "random sampling", sep="  ")
    ours = show("tunery", [[tunery_trials(each, seed) for seed in _SEEDS["tunery"]] for each in recordings])
    bars = [[each.random_trials / 3 for each in recordings]]
    if not options.alone:
        kept = peers.Kept(options.state)
        bars += [best_of(peer, recordings, kept) for peer in peers.SETTINGS]
    return int(any(mean > most for bar in bars for mean, most in zip(ours, bar, strict=True)))


if __name__ == "__main__":
    sys.exit(main())
