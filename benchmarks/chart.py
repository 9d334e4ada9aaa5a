"""Draws the spread of the results that `jobs` and `random` saved."""

import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.timing import RESULTS


def _spread(axes: Any, gains: Mapping[str, Sequence[float]], **style: float) -> None:
    """A row of dots for each name, and a bar at their median."""
    rng = np.random.default_rng(0)
    for row, values in enumerate(gains.values()):
        axes.scatter(values, row + rng.uniform(-0.25, 0.25, len(values)), color="#1f6fb2", **style)
        axes.vlines(statistics.median(values), row - 0.35, row + 0.35, color="#e08010", linewidth=2)
    axes.set_yticks(range(len(gains)), list(gains))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()


def draw() -> None:
    from matplotlib.figure import Figure

    jobs, runs = (json.loads((RESULTS / f"{name}.json").read_text()) for name in ("jobs", "random"))
    calls = {kind: [gain for run in runs for gain, _ in run[kind]] for kind in runs[0]}
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    _spread(left, jobs, s=20)
    left.set(title="Whole jobs: a dot for each run", xlabel="times hand-written NumPy", xlim=0)
    _spread(right, calls, s=7, alpha=0.45, linewidths=0)
    right.set(title="Random calls: a dot for each call", xlabel="times NumPy", xscale="log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100, 200]
    right.set_xticks(ticks, map(str, ticks))
    figure.savefig(RESULTS / "speed.png", dpi=100)
    print(f"\nThe chart is in {RESULTS / 'speed.png'}")
