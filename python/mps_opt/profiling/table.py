"""A profile as text."""

import os
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from .records import Finding, Place, Program, Records, Row

MAX_PROGRAMS, MAX_ROWS, MAX_FINDINGS = 6, 12, 8


def text_of(records: Records) -> str:
    called = [program for program in records.programs if program.seconds]
    programs = sorted(called, key=lambda program: -sum(program.seconds))
    paragraphs = ["\n".join(_program(program)) for program in programs[:MAX_PROGRAMS]]
    if rest := programs[MAX_PROGRAMS:]:
        seconds = sum(sum(program.seconds) for program in rest)
        paragraphs.append(f"{len(rest)} more programs took {duration(seconds)} in all.")
    if compilations := [span.seconds for span in records.spans if span.track == "compilations"]:
        paragraphs.append(
            f"{_counted(len(compilations), 'compilation')}: {duration(sum(compilations))}"
        )
    if records.findings:
        paragraphs.append("\n".join(["Findings", *_findings(records)]))
    return "\n\n".join(paragraphs) or "No program ran."


def _program(program: Program) -> Iterator[str]:
    first, *later = program.seconds
    yield (
        f"{program.name}: {_counted(len(program.seconds), 'call')}, the first {duration(first)}"
        + (f", the others {duration(statistics.median(later))} (median)" if later else "")
    )
    counted = ""
    if cost := program.cost:
        launches, waits = _counted(cost.launches, "launch"), _counted(cost.waits, "wait")
        counted = f"; counted: {launches}, {waits}, {size(cost.bytes)} moved"
    yield f"  allocates up to {size(program.memory)}{counted}"
    if not program.rows:
        yield f"  no lines, because {program.excuse or 'it computes nothing'}"
        return
    scopes = set(map(_scope, program.rows))
    if len(scopes) > MAX_ROWS and 2 * len(set(map(_in_any_layer, program.rows))) <= len(scopes):
        yield from _table(program, "scope, over all layers", _in_any_layer)
    if any(named for named, _ in program.rows):
        yield from _table(program, "scope", _scope)
    yield from _table(program, "line", lambda place: _short(place[1]) or "(unknown)")


def _scope(place: Place) -> str:
    return "/".join(place[0]) or "(none)"


def _in_any_layer(place: Place) -> str:
    """Only the first number goes, so that `Block_3/Dense_0` and `Block_3/Dense_1` stay apart."""
    return re.sub(r"\d+", "*", _scope(place), count=1)


def _table(program: Program, title: str, key: Callable[[Place], str]) -> Iterator[str]:
    rows: dict[str, Row] = defaultdict(Row)
    for place, row in program.rows.items():
        rows[key(place)].add(row)
    ranked = sorted(rows.items(), key=lambda item: -item[1].seconds)
    if len(ranked) > MAX_ROWS:
        others = Row()
        for _, row in ranked[MAX_ROWS - 1 :]:
            others.add(row)
        ranked[MAX_ROWS - 1 :] = [(f"({len(ranked) - MAX_ROWS + 1} more)", others)]
    total = sum(row.seconds for row in rows.values()) or 1
    yield f"\n  {'time':>9} {'share':>6} {'launches':>9} {'bytes':>9} {'memory':>9}  {title}"
    for name, row in ranked:
        yield (
            f"  {duration(row.seconds):>9} {row.seconds / total:6.0%} {row.launches:9,} "
            f"{size(row.bytes):>9} {size(row.memory):>9}  {name}"
        )


def _findings(records: Records) -> Iterator[str]:
    for kind in ("copy", "recompilation", "transfer", "wait"):
        # One line may copy the cache of every layer.
        found: dict[Hashable, list[tuple[Finding, int]]] = defaultdict(list)
        for each, count in records.findings.most_common():
            if each.kind == kind:
                found[each.function, each.line if kind == "copy" and each.line else each].append(
                    (each, count)
                )
        for (each, count), *others in list(found.values())[:MAX_FINDINGS]:
            place = f" at {_short(each.line)}" if each.line else ""
            notes = [f"{count} times"] * (count > 1) + [f"{len(others)} more arrays too"] * bool(
                others
            )
            yield (
                f"  {kind} in {each.function}{place}: {each.message}"
                + f" ({'; '.join(notes)})" * bool(notes)
            )
        if len(found) > MAX_FINDINGS:
            yield f"  {kind}: {len(found) - MAX_FINDINGS} more"


def _short(line: str) -> str:
    return line.removeprefix(os.getcwd() + os.sep)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("es" if noun.endswith("h") else "s") * (count != 1)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3f} ms"


def size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"
