"""Times the first verdicts of a connection beside a peer, and counts the console's requests."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from harness import Failure
from harness.benches.console import launched
from harness.screens.console import Console
from harness.timing import Command, timed

GOAL_SECONDS = 5
WATCH_SECONDS = 60
# The default of `max_requests_per_second`.
BUDGET_PER_SECOND = 200

TABS_ROW, TALLY_ROW = 1, 3


def time_of_verdicts(console: Console, rows: int, healthy: int) -> float:
    """Rows alone would not do, since all their verdicts may be unknown."""

    def has_verdicts() -> bool:
        shown = f"{console.line(TABS_ROW)} {tally(console)} ".replace(",", "")
        return f" 1/{rows} " in shown and (not healthy or f" {healthy} ok " in shown)

    return console.time_of(f"{rows:,} rows, {healthy:,} of them ok", has_verdicts)


def tally(console: Console) -> str:
    return re.sub(r" {2,}", ", ", console.line(TALLY_ROW).strip())


def measure_start(
    weir: Command, peer: Command, rows: int, healthy: int, runs: int, pause: float = 0
) -> None:
    """Each launch, the peer's too, follows `pause` seconds in which nothing is asked."""
    ours, theirs = [], []
    for _ in range(runs):
        time.sleep(pause)
        started = time.perf_counter()
        with launched(weir) as console:
            ours.append(time_of_verdicts(console, rows, healthy) - started)
        time.sleep(pause)
        theirs.append(timed(peer).seconds)
    print(f"\n| From launch to | Median of {runs} | Range | Ratio |\n|---|---|---|---|")
    for name, times in {"the console's first verdicts": ours, "the peer's end": theirs}.items():
        median, spread = statistics.median(times), f"{min(times):.2f} to {max(times):.2f} s"
        print(f"| {name} | {median:.2f} s | {spread} | {median / statistics.median(ours):.2f} |")
    print(f"\nFirst verdicts within {GOAL_SECONDS} s: {yes_or_no(max(ours) <= GOAL_SECONDS)}")


def check_rows(command: str, document: Any, key: str, names: Collection[str]) -> None:
    if document["errors"]:
        raise Failure(f"{command} reports errors: {document['errors']}")
    if sorted(row["name"] for row in document[key]) != sorted(names):
        raise Failure(f"{command} does not list each of the {len(names):,} {key} once.")


def verdicts(rows: Iterable[Mapping[str, Any]]) -> str:
    counts = Counter(row["verdict"] for row in rows)
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())


def yes_or_no(holds: bool) -> str:
    return "yes" if holds else "NO"
