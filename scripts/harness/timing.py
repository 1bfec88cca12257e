"""Runs commands side by side, and reports their times as ratios."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Failure

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def timed(command: Command) -> Run:
    # With files for its output, the command never waits for this script to read.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            raise Failure(f"{command[0]} exited with {child.returncode}:\n{errors.read()}")
        # Linux counts in kibibytes and macOS in bytes.
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(output.read(), seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def compare(
    commands: Mapping[str, Command], runs: int, check: Callable[[Mapping[str, str]], None]
) -> None:
    """Prints a Markdown table, with each median also as a multiple of the first command's.

    `check` is given the outputs of each round, by name, and raises `Failure` if one is wrong.
    """
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    # The commands take turns, so that a change in the machine's load falls on all alike.
    for _ in range(1 + runs):
        results = {name: timed(command) for name, command in commands.items()}
        check({name: result.output for name, result in results.items()})
        for name, result in results.items():
            rounds[name].append((result.seconds, result.cpu_seconds))

    print(f"\n| Command | Median of {runs} | Range | Ratio | CPU time | Ratio |")
    print("|---|---|---|---|---|---|")
    baseline = None
    # The first round only warms the broker and the page cache.
    for name, (_, *kept) in rounds.items():
        wall, cpu = zip(*kept, strict=True)
        median, cpu_median = statistics.median(wall), statistics.median(cpu)
        baseline = baseline or (median, cpu_median)
        print(
            f"| `{name}` | {median:.2f} s | {min(wall):.2f} to {max(wall):.2f} s "
            f"| {median / baseline[0]:.2f} | {cpu_median:.2f} s | {cpu_median / baseline[1]:.2f} |",
            flush=True,
        )
