"""A profile in Chrome's trace event format."""

import itertools
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from .probed import Visit
from .records import Records, Span

_TRACKS = ("calls", "compilations", "runs with probes")


def spans_of(name: str, visits: Sequence[Visit], depth: int = 0) -> Iterator[Span]:
    """A span around all `visits`, one inside it for each scope, and innermost one for each line."""
    if not visits:
        return
    started, ended = visits[0].started, visits[-1].started + visits[-1].row.seconds
    yield Span(_TRACKS[2], name, started, ended - started, {})
    for scope, run in itertools.groupby(visits, lambda visit: visit.site.scopes[depth : depth + 1]):
        if scope:
            yield from spans_of(scope[0], list(run), depth + 1)
            continue
        for site, at, row in run:
            details = {"line": site.line, **asdict(row)}
            yield Span(_TRACKS[2], os.path.basename(site.line) or "?", at, row.seconds, details)


def text_of(records: Records) -> str:
    origin = min((span.started for span in records.spans), default=0)
    events: list[dict[str, object]] = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": number, "args": {"name": track}}
        for number, track in enumerate(_TRACKS, 1)
    ]
    events.append({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "mps-opt"}})
    for track, name, started, seconds, details in records.spans:
        # Whole microseconds keep each span inside the one around it.
        start, end = (round((at - origin) * 1e6) for at in (started, started + seconds))
        where = {"pid": 1, "tid": _TRACKS.index(track) + 1, "ts": start, "dur": end - start}
        events.append({"ph": "X", "name": name, **where, "args": details})
    for finding, count in records.findings.items():
        details = {**finding._asdict(), "count": count}
        events.append(
            {"ph": "i", "name": finding.kind, "pid": 1, "tid": 1, "ts": 0, "args": details}
        )
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})
