"""Writes results as text: a progress line, the tables and the summary."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import geometric_mean

from bench.peers import PEERS
from bench.result import NEAR_FLOOR, Result

MEGABYTE = 1_000_000
# The kernel counts resident pages in batches, so smaller differences in a peak mean nothing.
PEAK_RESOLUTION = 512 << 10
# The speed-up that GraphNet's score gives a sample that fails.
GRAPHNET_PENALTY = 0.1
CONTENDERS = ("canela", "paddle", *PEERS)


def progress(result: Result) -> str:
    if not result.covered:
        return result.why_uncovered
    return "pass" if result.speedup is None else f"pass, {result.speedup:.2f}x"


def tables(results: Sequence[Result]) -> str:
    """The table of times, then one table for each other figure that any case has."""
    figures: dict[str, Callable[[Result], Mapping[str, str]]] = {
        "GFLOP/s": _rates,
        "Compile time, ms": _compile_times,
        "Footprint, MB: the peak from load through calls (and what stays held)": _footprints,
        "Peak memory of one call, MB": _call_peaks,
    }
    parts = [table([_cells(result) for result in results])]
    for title, cells in figures.items():
        if rows := [{"case": _label(r), **row} for r in results if (row := cells(r))]:
            parts += [f"{title}:", table(rows)]
    return "\n\n".join(parts)


def table(rows: Sequence[Mapping[str, str]]) -> str:
    """A Markdown table that also lines up in a terminal. Empty columns are left out."""
    columns = [[title, *(row[title] for row in rows)] for title in rows[0]]
    columns = [column for column in columns if any(column[1:])]
    padded = []
    for column in columns:
        width = max(map(len, column))
        is_text = column is columns[0] or column[0] == "status"
        title, *cells = (cell.ljust(width) if is_text else cell.rjust(width) for cell in column)
        padded.append([title, "-" * (width - 1) + ("-" if is_text else ":"), *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def summary(results: Sequence[Result]) -> str:
    covered = [r for r in results if r.covered]
    lines = [
        *_correctness(results),
        *_speed("Paddle", covered, lambda r: r.speedup),
        *_speed("the best peer", covered, lambda r: r.peer_speedup),
        *_graphnet_score(results),
        *_floor(covered),
        *_peak_rate(covered),
        *_compile_time(covered),
        *_memory(covered),
        *_footprint(covered),
        *_modes(results),
    ]
    sections = {
        "Not covered": [f"{r.label}: {r.why_uncovered}" for r in results if not r.covered],
        "Peers left out": list(_left_out(results)),
        "Notes": [f"{r.label}: {note}" for r in results for note in r.notes],
        "Summary": lines,
    }
    return "\n\n".join(
        "\n- ".join([f"{title}:", *items]) for title, items in sections.items() if items
    )


def _cells(r: Result) -> dict[str, str]:
    def ratio(value: float | None) -> str:
        return f"{value:.2f}x" if value and r.covered else ""

    return {
        "case": _label(r),
        "status": "fallback" if r.status == "pass" and not r.covered else r.status,
        "kernels": _number(r.kernels),
        "compile ms": _number(r.compile_ms),
        "canela us": _number(r.time_us.get("canela")),
        "paddle us": _number(r.time_us.get("paddle")),
        "speed-up": ratio(r.speedup),
        **{f"{peer} us": _number(r.time_us.get(peer)) for peer in PEERS},
        "vs best peer": ratio(r.peer_speedup),
        "floor us": _number(r.least_us),
        "canela MB": _megabytes(r.peak_bytes.get("canela")),
        "paddle MB": _megabytes(r.peak_bytes.get("paddle")),
        "faults": _number(r.page_faults),
    }


def _rates(r: Result) -> dict[str, str]:
    if not (r.flops and r.fma_us):
        return {}
    times = {name: r.time_us.get(name) for name in CONTENDERS} | {"FMA peak": r.fma_us}
    rates = {name: _number(us and r.flops / us / 1e3) for name, us in times.items()}
    return rates | {"canela's share": f"{r.share_of_peak:.0%}" if r.covered else ""}


def _compile_times(r: Result) -> dict[str, str]:
    times = {"canela": r.compile_ms, **r.peer_compile_ms}
    return {name: _number(times.get(name)) for name in CONTENDERS} if r.peer_compile_ms else {}


def _footprints(r: Result) -> dict[str, str]:
    cells = {
        name: f"{_megabytes(size)} ({_megabytes(r.held_bytes[name])})"
        for name, size in r.footprint_bytes.items()
    }
    return cells and {name: cells.get(name, "") for name in CONTENDERS}


def _call_peaks(r: Result) -> dict[str, str]:
    has_peer = any(name in r.peak_bytes for name in PEERS)
    return {name: _megabytes(r.peak_bytes.get(name)) for name in CONTENDERS} if has_peer else {}


def _label(r: Result) -> str:
    return r.label.replace("|", r"\|")


def _megabytes(size: int | None) -> str:
    return "" if size is None else f"{size / MEGABYTE:.1f}"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if isinstance(value, int) or value >= 100 else f"{value:.1f}"


def listed(items: Iterable[str]) -> str:
    return ", ".join(items) or "none"


def _correctness(results: Sequence[Result]) -> Iterable[str]:
    counts = Counter(r.status for r in results)
    statuses = (f"{counts[status]} {status}" for status in ("pass", "wrong", "error", "invalid"))
    yield f"Cases: {len(results)} ({listed(statuses)})"
    yield f"Covered (correct, no op handed to Paddle): {sum(r.covered for r in results)}"
    if own := [r.passes_own_atol for r in results if r.passes_own_atol is not None]:
        yield f"Within the case's own atol: {sum(own)} of {len(own)}"
    if own := [r.passes_own_test for r in results if r.passes_own_test is not None]:
        yield f"Pass their own test, with random ops left to Paddle: {sum(own)} of {len(own)}"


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
    slower = (
        f"{r.label} ({ratio:.2f}x{', but at its floor' if r.is_near_floor else ''})"
        for r, ratio in timed
        if ratio < 1
    )
    yield f"Slower than {rival}: {listed(slower)}"


def _graphnet_score(results: Sequence[Result]) -> Iterable[str]:
    def speedup(r: Result) -> float:
        baseline = r.paddle_time_us.get("static", r.time_us["paddle"])
        return baseline / r.time_us["canela"]

    valid = [r for r in results if r.is_graphnet and r.status != "invalid"]
    if any(r.time_us for r in valid):
        score = geometric_mean(speedup(r) if r.covered else GRAPHNET_PENALTY for r in valid)
        rule = f"over to_static; a sample that is not covered counts {GRAPHNET_PENALTY}"
        yield f"GraphNet's score ({rule}): {score:.2f} (n={len(valid)})"


def _floor(covered: Sequence[Result]) -> Iterable[str]:
    if any(r.least_us for r in covered):
        near = (r.label for r in covered if r.is_near_floor)
        yield f"Within {NEAR_FLOOR - 1:.0%} of the floor, which meets any target: {listed(near)}"


def _peak_rate(covered: Sequence[Result]) -> Iterable[str]:
    if shares := [r.share_of_peak for r in covered if r.share_of_peak]:
        mean = geometric_mean(shares)
        yield f"Share of the FMA peak: {mean:.0%} as a geometric mean, {max(shares):.0%} at best"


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
        peaks = {r.label: r.peak_bytes for r in measured}
        yield f"Peak memory above Paddle's: {_above('paddle', peaks)}"
        yield "Page faults in a repeated call: " + listed(
            f"{r.label} ({r.page_faults})" for r in measured if r.page_faults
        )


def _footprint(covered: Sequence[Result]) -> Iterable[str]:
    for peer in PEERS:
        if sizes := {r.label: r.footprint_bytes for r in covered if peer in r.footprint_bytes}:
            yield f"Footprint above {peer}'s: {_above(peer, sizes)}"


def _above(rival: str, sizes: Mapping[str, Mapping[str, int]]) -> str:
    excess = {label: size["canela"] - size[rival] for label, size in sizes.items()}
    return listed(
        f"{label} (+{_megabytes(size)} MB)"
        for label, size in excess.items()
        if size > PEAK_RESOLUTION
    )


def _modes(results: Sequence[Result]) -> Iterable[str]:
    if any(r.frozen for r in results):
        yield "Canela takes the weights as constants (freeze=True)"
    if any(r.trained for r in results):
        yield "A call is forward plus backward, with gradients for inputs and parameters"


def _left_out(results: Sequence[Result]) -> Iterable[str]:
    """One line for all the peers and cases that share a reason."""
    cases: dict[tuple[str, str], list[str]] = {}
    for r in results:
        for reason in dict.fromkeys(r.peers_left_out.values()):
            peers = listed(peer for peer, why in r.peers_left_out.items() if why == reason)
            cases.setdefault((peers, reason), []).append(r.label)
    for (peers, reason), labels in cases.items():
        yield f"{peers} on {listed(labels)}: {reason}"
