"""A topic of padded records, whose gigabyte takes half a megabyte on the broker."""

import subprocess
import tempfile
from pathlib import Path

from harness import Failure, kafka
from harness.benches import Bench, orders
from harness.system import cache_dir, require_programs, say
from harness.timing import timed

RECORDS = 20_000
RECORD_BYTES = 50_000
PARTITIONS = 8
TOPIC = "padded"
MOST_MEGABYTES = 250


def describe(bench: Bench) -> str:
    return f"{bench.scaled(RECORDS):,} padded records of 50 KB, in zstd"


def peaks(bench: Bench, address: str, target: str) -> dict[str, float]:
    """The highest resident memory of each command, in megabytes. `target` is an empty topic."""
    count = bench.scaled(RECORDS)
    _write(address, count)

    def read_peak(*flags: str) -> float:
        result = timed(bench.command(address, "read", TOPIC, *flags))
        if len(result.output.splitlines()) != 1:
            raise Failure(f"weir read {flags[0]} did not find exactly one record.")
        return result.peak_megabytes

    def last_peak() -> float:
        # A child inherits this process's peak, so the output must not pass through it.
        with tempfile.TemporaryDirectory(dir=cache_dir()) as directory:
            path, last = Path(directory) / "last.jsonl", count // 4
            flags = ("--last", str(last), "--export", str(path))
            result = timed(bench.command(address, "read", TOPIC, *flags))
            with path.open() as lines:
                if sum(1 for _ in lines) != last:
                    raise Failure("weir read --last did not export a quarter of the records.")
        return result.peak_megabytes

    def replay_peak() -> float:
        result = timed(bench.command(address, "replay", TOPIC, "--into", target, "--execute"))
        if orders.drain(address, target) != count:
            raise Failure("weir replay did not write every padded record once.")
        return result.peak_megabytes

    runs = range(bench.runs)
    return {
        "read --limit 1": max(read_peak("--limit", "1") for _ in runs),
        "read --grep": max(read_peak("--grep", '"id":0,') for _ in runs),
        "read --last": max(last_peak() for _ in runs),
        "replay": max(replay_peak() for _ in runs),
    }


def _write(address: str, count: int) -> None:
    require_programs({"kcat": "kcat"})
    kafka.tool(
        "TopicCommand", address, "--create", "--topic", TOPIC, "--partitions", str(PARTITIONS)
    )
    say(f"Writing {count:,} padded records")
    padding = " " * RECORD_BYTES
    # A long wait fills each batch.
    settings = ["-z", "zstd", "-X", "linger.ms=500"]
    command = ["kcat", "-P", "-K", "\t", "-b", address, "-t", TOPIC, *settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as kcat:
        assert kcat.stdin
        kcat.stdin.writelines(f'{n}\t{{"id":{n},"pad":"{padding}"}}\n' for n in range(count))
    if kcat.returncode != 0:
        raise Failure("kcat could not write the padded records.")
