"""Tables in Markdown, and a plot."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .measure import BY_HAND, CONTENDERS, OURS, XLA, Figures
from .workloads import MODELS, WORKLOADS

# The figures of each contender, for each workload.
Results = dict[str, dict[str, Figures]]

# Of the geometric mean of the models' times, over those of another contender.
MEAN_TIME_LIMITS = {BY_HAND: 0.95, XLA: 1.5}
CALLS_LIMIT = MEMORY_LIMIT = 1.15


def time_ratio(row: dict[str, Figures]) -> float:
    return row[OURS].time_over(row[BY_HAND])


def mean_time_ratios(results: Results) -> dict[str, float]:
    """Empty unless all the models were measured."""
    if not results.keys() >= MODELS.keys():
        return {}
    rows = [results[name] for name in MODELS]
    return {
        other: statistics.geometric_mean(row[OURS].time_over(row[other]) for row in rows)
        for other in MEAN_TIME_LIMITS
    }


def misses(results: Results) -> list[str]:
    """Each ratio that is above its target."""
    ratios = []
    for name, row in results.items():
        ours, theirs = row[OURS], row[BY_HAND]
        ratios.append((f"{name}: time", time_ratio(row), WORKLOADS[name].limit))
        ratios.append((f"{name}: peak memory", ours.peak_bytes / theirs.peak_bytes, MEMORY_LIMIT))
        if name.endswith("decode"):
            ratios.append((f"{name}: calls", ours.calls / theirs.calls, CALLS_LIMIT))
        if limit := WORKLOADS[name].kernels_limit:
            ratios.append((f"{name}: kernels", ours.kernels / theirs.kernels, limit))
    for other, mean in mean_time_ratios(results).items():
        ratios.append((f"geometric mean of time over {other}", mean, MEAN_TIME_LIMITS[other]))
    return [
        f"{what} is {ratio:.3f}, above {limit:.3g}"
        for what, ratio, limit in ratios
        if ratio > limit
    ]


def tables(results: Results) -> str:
    on_mlx = [name for name in CONTENDERS if name != XLA]
    parts = [
        _table("Time, ms", results, lambda f: 1e3 * f.seconds, 1, ratio=time_ratio),
        *(
            f"Geometric mean of the first {len(MODELS)} rows, ours / {other}: {mean:.2f}"
            for other, mean in mean_time_ratios(results).items()
        ),
        _table("Peak memory, MB", results, lambda f: f.peak_bytes / 1e6, 1),
        _table("First result, s", results, lambda f: f.first_seconds, 2),
        _table("Calls", results, lambda f: f.calls, 0, on_mlx),
        _table("Kernels", results, lambda f: f.kernels, 0, on_mlx),
    ]
    return "\n\n".join(parts)


def _table(
    title: str,
    results: Results,
    figure: Callable[[Figures], float],
    decimals: int,
    columns: Sequence[str] = CONTENDERS,
    ratio: Callable[[dict[str, Figures]], float] | None = None,
) -> str:
    lines = [[title, *columns, "ours / hand-written"]]
    for name, row in results.items():
        over = ratio(row) if ratio else figure(row[OURS]) / figure(row[BY_HAND])
        lines.append([name, *(f"{figure(row[c]):,.{decimals}f}" for c in columns), f"{over:.2f}"])
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    cells = [[name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in lines]
    cells.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(map(_line, cells))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def plot(results: Results, title: str, path: Path) -> None:
    """Each contender's time over that of hand-written MLX."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 1.5 + 0.5 * len(results)), layout="constrained")
    axes = figure.subplots()
    shown = [name for name in CONTENDERS if name != BY_HAND]
    for offset, (name, colour) in enumerate(zip(shown, ("C0", "C1", "0.7"), strict=True)):
        ratios = [row[name].time_over(row[BY_HAND]) for row in results.values()]
        places = [index + (offset - 1) / 4 for index in range(len(results))]
        lengths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(places, lengths, height=0.25, left=1, color=colour, label=name)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.02)
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.set_xlabel("time over hand-written MLX (left is faster)")
    axes.set_title(title, fontsize=9)
    figure.legend(loc="outside lower center", ncols=len(shown), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
