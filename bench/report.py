"""Writes results as text: a progress line, the table and the summary."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean

from bench.result import PEERS, Result

MEGABYTE = 1_000_000
# The kernel counts resident pages in batches, so smaller differences in a peak mean nothing.
PEAK_RESOLUTION = 512 << 10
# A case this close to its floor cannot be expected to go faster.
NEAR_FLOOR = 1.15


def progress(result: Result) -> str:
    if not result.covered:
        return result.why_uncovered
    return "pass" if result.speedup is None else f"pass, {result.speedup:.2f}x"


def table(results: Sequence[Result]) -> str:
    """A Markdown table that also lines up in a terminal. Empty columns are left out."""
    rows = [_cells(result) for result in results]
    columns = [[title, *(row[title] for row in rows)] for title in rows[0]]
    columns = [column for column in columns if any(column[1:])]
    padded = []
    for index, column in enumerate(columns):
        width = max(map(len, column))
        is_text = index < 2
        title, *cells = (cell.ljust(width) if is_text else cell.rjust(width) for cell in column)
        padded.append([title, "-" * (width - 1) + ("-" if is_text else ":"), *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def summary(results: Sequence[Result]) -> str:
    covered = [r for r in results if r.covered]
    lines = [
        *_correctness(results),
        *_speed("Paddle", covered, lambda r: r.speedup),
        *_speed("the best peer", covered, lambda r: r.peer_speedup),
        *_floor(covered),
        *_compile_time(covered),
        *_memory(covered),
    ]
    sections = {
        "Not covered": [f"{r.label}: {r.why_uncovered}" for r in results if not r.covered],
        "Notes": [f"{r.label}: {note}" for r in results for note in r.notes],
        "Summary": lines,
    }
    return "\n\n".join(
        "\n- ".join([f"{title}:", *items]) for title, items in sections.items() if items
    )


def _cells(r: Result) -> dict[str, str]:
    def megabytes(size: int | None) -> str:
        return "" if size is None else f"{size / MEGABYTE:.1f}"

    def ratio(value: float | None) -> str:
        return f"{value:.2f}x" if value and r.covered else ""

    return {
        "case": r.label.replace("|", r"\|"),
        "status": "fallback" if r.status == "pass" and not r.covered else r.status,
        "kernels": _number(r.kernels),
        "compile ms": _number(r.compile_ms),
        "canela us": _number(r.time_us.get("canela")),
        "paddle us": _number(r.time_us.get("paddle")),
        "speed-up": ratio(r.speedup),
        **{f"{peer} us": _number(r.time_us.get(peer)) for peer in PEERS},
        "vs best peer": ratio(r.peer_speedup),
        "floor us": _number(r.floor_us),
        "canela MB": megabytes(r.peak_bytes.get("canela")),
        "paddle MB": megabytes(r.peak_bytes.get("paddle")),
        "faults": _number(r.page_faults),
    }


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"


def _listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"


def _correctness(results: Sequence[Result]) -> Iterable[str]:
    counts = Counter(r.status for r in results)
    statuses = (f"{counts[status]} {status}" for status in ("pass", "wrong", "error", "invalid"))
    yield f"Cases: {len(results)} ({_listed(statuses)})"
    yield f"Covered (correct, no op handed to Paddle): {sum(r.covered for r in results)}"
    if own := [r.passes_own_atol for r in results if r.passes_own_atol is not None]:
        yield f"Within the case's own atol: {sum(own)} of {len(own)}"


def _speed(
    rival: str, covered: Sequence[Result], speedup: Callable[[Result], float | None]
) -> Iterable[str]:
    timed = [(r, ratio) for r in covered if (ratio := speedup(r))]
    if not timed:
        return
    groups = {
        "geometric mean of covered cases": [ratio for _, ratio in timed],
        "inputs of 1 MB or more": [ratio for r, ratio in timed if r.input_bytes >= MEGABYTE],
        "inputs under 1 MB": [ratio for r, ratio in timed if r.input_bytes < MEGABYTE],
    }
    for title, ratios in groups.items():
        if ratios:
            mean = geometric_mean(ratios)
            yield f"Speed-up over {rival}, {title}: {mean:.2f}x (n={len(ratios)})"
    slower = (f"{r.label} ({ratio:.2f}x)" for r, ratio in timed if ratio < 1)
    yield f"Slower than {rival}: {_listed(slower)}"


def _floor(covered: Sequence[Result]) -> Iterable[str]:
    if ratios := {r.label: r.time_us["canela"] / r.floor_us for r in covered if r.floor_us}:
        near = (label for label, ratio in ratios.items() if ratio <= NEAR_FLOOR)
        yield f"Within {NEAR_FLOOR - 1:.0%} of the floor: {_listed(near)}"


def _compile_time(covered: Sequence[Result]) -> Iterable[str]:
    compiled = [(r.compile_ms, r.peer_compile_ms) for r in covered if r.compile_ms]
    if compiled:
        yield f"Compile time, geometric mean: {geometric_mean(ms for ms, _ in compiled):.0f} ms"
    for peer in PEERS:
        if pairs := [(ms, peers[peer]) for ms, peers in compiled if peer in peers]:
            ours, theirs = map(geometric_mean, zip(*pairs, strict=True))
            yield f"Compile time beside {peer}: {ours:.0f} ms to its {theirs:.0f} (n={len(pairs)})"


def _memory(covered: Sequence[Result]) -> Iterable[str]:
    if measured := [r for r in covered if r.peak_bytes]:
        excess = {r.label: r.peak_bytes["canela"] - r.peak_bytes["paddle"] for r in measured}
        yield "Peak memory above Paddle's: " + _listed(
            f"{label} (+{size / MEGABYTE:.1f} MB)"
            for label, size in excess.items()
            if size > PEAK_RESOLUTION
        )
        yield "Page faults in a repeated call: " + _listed(
            f"{r.label} ({r.page_faults})" for r in measured if r.page_faults
        )
