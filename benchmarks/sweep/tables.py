"""The results as Markdown tables."""

import csv
from collections import defaultdict

from sweep import AREAS, cases
from sweep.case import EVERY_SIZE, LARGE, SMALL, WIDE
from sweep.timing import OURS

HEADINGS = ["Call", "First", "Second", "10x", "Growth", "Wide"]
PEER_HEADINGS = ["Fastest peer", "Its second", "Its 10x", "Ratio", "Ratio, 10x", "Ratio, wide"]


def render(path, clock, chosen):
    """A table of the calls that have a peer, one for each area's other calls, and what failed. Later rows win."""
    results = defaultdict(dict)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            results[row["case"]][row["who"], row["size"]] = row
    compared, alone, problems = [], defaultdict(list), []
    for area in AREAS:
        for name, case in cases(area).items():
            if not chosen(area, name) or name not in results:
                continue
            rows = {key: row for key, row in results[name].items() if key[0] == OURS or key[0] in case.peers}
            problems += [
                f"- {name}, {who}, {size}: {row['status']}"
                for (who, size), row in rows.items()
                if row["status"] != "ok"
            ]
            times = {key: float(row[f"second_{clock}"]) for key, row in rows.items() if row["status"] == "ok"}
            if not (ours := {size: time for (who, size), time in times.items() if who == OURS}):
                continue
            first = float(rows[OURS, SMALL][f"first_{clock}"]) if SMALL in ours else None
            cells = [
                f"`{case.public}` {case.variant}".strip(),
                *map(seconds, (first, ours.get(SMALL), ours.get(LARGE))),
            ]
            cells += [_ratio(ours.get(LARGE), ours.get(SMALL)), seconds(ours.get(WIDE))]
            if peer := _peer_cells(ours, times, case.wraps):
                compared.append(cells + peer)
            else:
                alone[area].append(cells)
    sections = {"Beside a peer": _table(HEADINGS + PEER_HEADINGS, compared)}
    sections |= {f"Without a peer: {area}": _table(HEADINGS, rows) for area, rows in alone.items()}
    sections["Not measured"] = "\n".join(problems)
    return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items() if text)


def seconds(value):
    if value is None:
        return ""
    return f"{_rounded(value)} s" if value >= 0.0995 else f"{_rounded(1000 * value)} ms"


def _peer_cells(ours, times, wraps):
    """At each size the fastest peer counts."""
    best = {}
    for size in EVERY_SIZE:
        if found := [(time, who) for (who, at), time in times.items() if at == size and who != OURS]:
            best[size] = min(found)
    if not best:
        return None
    names, theirs = dict.fromkeys(who for _, who in best.values()), {size: time for size, (time, _) in best.items()}
    ratios = [_ratio(theirs.get(size), ours.get(size)) for size in EVERY_SIZE]
    return [", ".join(names) + " (wrapped)" * wraps, seconds(theirs.get(SMALL)), seconds(theirs.get(LARGE)), *ratios]


def _ratio(numerator, denominator):
    return f"{_rounded(numerator / denominator)}x" if numerator and denominator else ""


def _rounded(value):
    return f"{value:.0f}" if value >= 9.95 else f"{value:#.2g}"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
