"""Draws the results that `steady` and `sizes` saved."""

import json

from benchmarks.timing import RESULTS


def draw() -> None:
    from matplotlib.figure import Figure

    steady, sizes = (
        json.loads((RESULTS / f"{name}.json").read_text()) for name in ("steady", "sizes")
    )
    figure = Figure(figsize=(12, 5), layout="constrained")
    bars, lines = figure.subplots(1, 2)
    for column, (label, colour) in enumerate(
        [("over NumPy", "#1f6fb2"), ("over the fastest peer", "#f0a030")]
    ):
        ratios = [row[column] for row in steady.values()]
        drawn = bars.barh(
            [i + 0.4 * column - 0.2 for i in range(len(steady))],
            ratios,
            0.4,
            label=label,
            color=colour,
        )
        bars.bar_label(drawn, [f"{ratio:.1f}" for ratio in ratios], padding=2, fontsize=8)
    bars.set(xscale="log", xlabel="speed-up", title="Speed-up by workload, steady regime")
    bars.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1", "2", "5", "10", "20", "50", "100"])
    bars.set_yticks(range(len(steady)), list(steady))
    bars.set_xlim(0.5, 1.6 * max(row[0] for row in steady.values()))
    bars.axvline(1, color="black", linewidth=0.8)
    bars.invert_yaxis()
    bars.legend(loc="lower right")
    for name, style in {"limit": "k--", "tilefill": "C0o-", "NumPy": "C7s-"}.items():
        lines.plot(
            [int(n) for n in sizes],
            [row[name] for row in sizes.values()],
            style,
            label=name,
            markersize=4,
        )
    lines.set_xscale("log", base=2)
    lines.set_xticks(
        [2**n for n in (10, 15, 20, 25, 30)], ["1 KiB", "32 KiB", "1 MiB", "32 MiB", "1 GiB"]
    )
    lines.set(xlabel="size of the result", ylabel="GB/s", title="full: throughput by size", ylim=0)
    lines.grid(alpha=0.3)
    lines.legend()
    figure.savefig(RESULTS / "speed.png", dpi=100)
    print(f"\nThe chart is in {RESULTS / 'speed.png'}")
