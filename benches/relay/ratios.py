"""What makes a comparison steady: pinned cores, rounds in changing order, and an interval on each ratio."""

import math
import os
import random
import statistics
from collections.abc import Iterable, Sequence

Figures = dict[str, float]


def cores() -> tuple[set[int], set[int]]:
    """The last core, and the others."""
    *others, last = sorted(os.sched_getaffinity(0))
    return {last}, set(others)


def pinned(to: set[int], command: Sequence[str]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, sorted(to))), *command]


def shuffled(names: Iterable[str], round_number: int) -> list[str]:
    order = list(names)
    random.Random(round_number).shuffle(order)
    return order


def ratio(ours: Sequence[Figures], theirs: Sequence[Figures], key: str) -> str:
    """The median of the rounds' ratios, with its 95% interval by the sign test."""
    ratios = sorted(one[key] / other[key] for one, other in zip(ours, theirs, strict=True))
    count = len(ratios)
    outside = sum(sum(math.comb(count, k) for k in range(upto + 1)) <= 0.025 * 2**count for upto in range(count))
    if not outside:
        raise SystemExit("an interval needs at least 6 rounds")
    return f"{statistics.median(ratios):.2f} ({ratios[outside - 1]:.2f} to {ratios[-outside]:.2f})"


def median(runs: Sequence[Figures], key: str) -> float:
    return statistics.median(run[key] for run in runs)
