"""Draws the speed-up of each covered case."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bench.result import Result

FASTER, SLOWER, PEER = "#b5651d", "#7f8c9a", "#1f3a5f"


def draw(results: Sequence[Result], threads: int, file: Path) -> bool:
    """Writes the plot, unless no covered case was timed."""
    timed = [(r.speedup, r) for r in results if r.covered and r.speedup]
    if not timed:
        return False
    timed.sort(key=lambda pair: pair[0])
    speedups = [speedup for speedup, _ in timed]
    peers = {row: r.peer_speedup for row, (_, r) in enumerate(timed) if r.peer_speedup}
    mean = geometric_mean(speedups)

    figure = Figure(figsize=(9, 1.8 + 0.24 * len(timed)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(timed))
    colors = [FASTER if speedup >= 1 else SLOWER for speedup in speedups]
    axes.barh(rows, [speedup - 1 for speedup in speedups], left=1, color=colors, height=0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvline(
        mean, color="black", linewidth=0.8, linestyle="--", label=f"geometric mean, {mean:.2f}x"
    )
    if peers:
        axes.plot(list(peers.values()), list(peers), "D", color=PEER, label="over the best peer")

    axes.set_xscale("log", base=2)
    shown = [1, *speedups, *peers.values()]
    axes.set_xlim(min(shown) / 1.2, max(2, *shown) * 1.2)
    axes.xaxis.set_major_formatter("{x:.4g}x")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(-0.7, len(timed) - 0.3)
    axes.set_yticks(rows, [r.label for _, r in timed], fontsize=8, parse_math=False)
    values = axes.secondary_yaxis("right")
    values.set_yticks(rows, [f"{speedup:.2f}x" for speedup in speedups], fontsize=8)
    axes.grid(axis="x", alpha=0.3)
    axes.set_axisbelow(True)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(
        f"Canela's speed-up over Paddle: {len(timed)} covered cases of {len(results)}, "
        f"threads: {threads}"
    )
    figure.savefig(file, dpi=120)
    return True
