"""Holds what weir has named against what was staged."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from harness.drills.stage import Expectation

TOLERANCE_SECONDS = 30


@dataclass(frozen=True)
class Grade:
    named: str
    # "right", "less" where it says less than the truth, or "WRONG".
    mark: str


def grade(expected: Expectation, incidents: list[dict[str, Any]]) -> Grade:
    own = [
        it for it in incidents if any(row["name"] == expected.consumer for row in it["consumers"])
    ]
    if not own:
        return Grade("nothing", "less" if expected.cause else "right")
    incident = own[0]
    cause = incident["cause"]
    if cause == "unknown" and expected.began is None:
        return Grade(cause, "less")
    if cause not in (expected.cause, "unknown") or expected.began is None:
        return Grade(cause, "WRONG")
    is_told = cause != "unknown"
    if is_told and expected.mentions not in json.dumps(incident):
        return Grade(f"{cause} without {expected.mentions!r}", "WRONG")
    if incident["since"] is None:
        return Grade(f"{cause}, undated", "less")
    error = datetime.fromisoformat(incident["since"]).timestamp() - expected.began
    tolerance = max(TOLERANCE_SECONDS, expected.commit_interval)
    sign, holds = {
        "at-least": ("≥", error <= tolerance),
        "at-most": ("≤", error >= -tolerance),
    }.get(incident["since_precision"], ("", abs(error) <= tolerance))
    is_right = is_told and abs(error) <= tolerance
    return Grade(
        f"{cause} {sign}{error:+.0f} s", "right" if is_right else "less" if holds else "WRONG"
    )


def history_cost(log: str) -> tuple[int, int]:
    """The requests and the bytes that weir's debug log has for history and causes."""
    rounds = "\n".join(re.findall(r"read (?:Kafka's history|records for causes).*", log))
    requests, size = (re.findall(rf"{name}=(\d+)", rounds) for name in ("requests", "bytes"))
    return sum(map(int, requests)), sum(map(int, size))


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
