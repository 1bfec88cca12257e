"""`weir trace` on many topics, beside a loop that pipes kcat into grep for each of them."""

import json
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from harness import Failure, kafka
from harness.benches import Bench, lag_cluster, orders
from harness.benches.read import kcat_reader
from harness.system import require_programs, say
from harness.timing import Command, timed

TOPICS = tuple(f"orders-{number:02}" for number in range(20))
RECORDS_PER_TOPIC = 100_000

# The two keys in the middle of each topic. The rules disagree on the partition of each.
JAVA_KEY = 5_000_002
LIBRDKAFKA_KEY = JAVA_KEY + 1

# Both tools name a record as TOPIC/PARTITION at OFFSET.
KCAT_FORMAT = r"%k %t/%p at %o %s\n"
KCAT_HIT = re.compile(r"^\d+ (\S+ at \d+) ", re.M)
WEIR_HIT = re.compile(r"found in (\S+ at \d+)")


@dataclass(frozen=True)
class _Watched:
    hits: list[str]
    seconds_to_last_hit: float
    seconds: float
    other_output: str


def measure(bench: Bench) -> None:
    require_programs({"kcat": "kcat"})
    half = bench.scaled(RECORDS_PER_TOPIC // 2)
    with bench.broker() as address:
        _populate(address, half)
        print(
            f"Kafka {kafka.VERSION}, {len(TOPICS)} topics, each with {2 * half:,} records of 1 KB "
            f"in {orders.PARTITIONS} partitions. Medians of {bench.runs}.\n"
        )
        print("| Key placed by | Until | `weir trace` | Range | The loop | Range | Ratio |")
        print("|---|---|---|---|---|---|---|", flush=True)
        for rule, key in (("Java", JAVA_KEY), ("librdkafka", LIBRDKAFKA_KEY)):
            # The first round only warms the broker and the page cache.
            _, *rounds = (_round(bench, address, key) for _ in range(1 + bench.runs))
            for goal in rounds[0]:
                ours, peers = zip(*(each[goal] for each in rounds), strict=True)
                ratio = statistics.median(peers) / statistics.median(ours)
                print(
                    f"| {rule} | {goal} | {_cells(ours)} | {_cells(peers)} | {ratio:.2f} |",
                    flush=True,
                )


def _populate(address: str, half: int) -> None:
    """The first half ends with Java's key, and the second begins with librdkafka's."""
    lag_cluster.create(lag_cluster.admin_client(address), list(TOPICS), orders.PARTITIONS)
    say(f"Writing {2 * half * len(TOPICS):,} records")
    halves = {
        "murmur2_random": range(LIBRDKAFKA_KEY - half, LIBRDKAFKA_KEY),
        "consistent_random": range(LIBRDKAFKA_KEY, LIBRDKAFKA_KEY + half),
    }
    for partitioner, numbers in halves.items():
        lines = list(orders.records(numbers))
        for topic in TOPICS:
            orders.produce(address, topic, lines, "-X", f"partitioner={partitioner}")


def _round(bench: Bench, address: str, key: int) -> dict[str, tuple[float, float]]:
    """For each goal, the seconds that weir and the loop took."""
    ours = _watch(bench.command(address, "trace", str(key), "--json"), WEIR_HIT)
    first = _watch(_loop(address, key, "-m1"), KCAT_HIT)
    whole = timed(_loop(address, key))

    expected = sorted(KCAT_HIT.findall(whole.output))
    if tuple(place.partition("/")[0] for place in expected) != TOPICS:
        raise Failure(f"The loop did not find {key} once in each topic: {expected}")
    # weir's own remarks on stderr are no part of its result.
    document = json.loads(re.sub(r"(?m)^weir: .*", "", ours.other_output))
    if not document["complete"]:
        raise Failure("weir did not search every topic to its end.")
    listed = ["{stream}/{partition} at {offset}".format_map(each) for each in document["records"]]
    found = {"weir's result": listed, "weir's first hits": ours.hits, "grep -m1": first.hits}
    for name, places in found.items():
        if sorted(places) != expected:
            raise Failure(f"For {key}, {name} gave {sorted(places)}, and the loop {expected}.")
    return {
        "A hit in each topic": (ours.seconds_to_last_hit, first.seconds_to_last_hit),
        "The end": (ours.seconds, whole.seconds),
    }


def _loop(address: str, key: int, *grep_options: str) -> Command:
    grep = shlex.join(["grep", *grep_options, f"^{key} "])
    readers = (shlex.join([*kcat_reader(address, topic), "-f", KCAT_FORMAT]) for topic in TOPICS)
    # In other locales grep is slower, since it decodes its input.
    return ["env", "LC_ALL=C", "sh", "-c", "\n".join(f"{reader} | {grep}" for reader in readers)]


def _watch(command: Command, hit: re.Pattern[str]) -> _Watched:
    """Runs a command to its end, and notes when it prints each hit, on either of its outputs."""
    hits, others, last_hit = [], [], 0.0
    started = time.perf_counter()
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as child:
        assert child.stdout
        for line in child.stdout:
            if found := hit.search(line):
                last_hit = time.perf_counter() - started
                hits.append(found[1])
            else:
                others.append(line)
    seconds = time.perf_counter() - started
    if child.returncode != 0:
        raise Failure(f"A search exited with {child.returncode}:\n{''.join(others)}")
    return _Watched(hits, last_hit, seconds, "".join(others))


def _cells(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds):.2f} s | {min(seconds):.2f} to {max(seconds):.2f} s"
