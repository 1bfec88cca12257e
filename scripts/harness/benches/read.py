"""`weir read` with a text filter and jq filters, beside kcat piped into grep and jq."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

import confluent_kafka

from harness import Failure, kafka
from harness.benches import Bench, orders, python_module
from harness.system import require_programs
from harness.timing import Command, compare

BY_PATTERN = 'tostring | test("^(0|.*000)$")'
# weir's prefilter does not know lists that a filter builds, so jaq runs on every record.
BY_LIST = f"[.id] | min % {orders.MATCH_EVERY} == 0"

# A flag, weir's filter and the peer's.
SEARCHES = (
    ("--grep", orders.STATUS, f"grep -F {orders.STATUS}"),
    ("--where", orders.BY_TEXT, f"jq -c 'select(.status == \"{orders.STATUS}\")'"),
    ("--where", orders.BY_NUMBER, f"jq -c 'select(.id % {orders.MATCH_EVERY} == 0)'"),
    ("--where", f".value.id | {BY_PATTERN}", f"jq -c 'select(.id | {BY_PATTERN})'"),
    ("--where", f".value | {BY_LIST}", f"jq -c 'select({BY_LIST})'"),
)
FETCH = "fetch only"

# What weir sets for this many partitions. kcat has one queue for them all, and weir one for each.
KCAT_TUNING = (
    f"max.partition.fetch.bytes={(4 << 20) // orders.PARTITIONS}",
    "queued.max.messages.kbytes=16384",
    "queued.min.messages=50000",
    "fetch.queue.backoff.ms=2",
    "fetch.wait.max.ms=5",
)


def measure(bench: Bench) -> None:
    require_programs({"kcat": "kcat", "jq": "jq"})
    count = bench.scaled(orders.RECORDS)

    def check(outputs: Mapping[str, str]) -> None:
        for name, output in outputs.items():
            orders.check_matches(name, output, count)

    with bench.broker() as address:
        orders.create(address)
        orders.write(address, range(count))
        reader = shlex.join(kcat_reader(address))
        print(f"Kafka {kafka.VERSION}, {count:,} records of 1 KB in {orders.PARTITIONS} partitions")
        for flag, wanted, peer in SEARCHES:
            ours = ("read", orders.TOPIC, flag, wanted)
            commands: dict[str, Command] = {
                shlex.join(["weir", "read", flag, wanted]): bench.command(address, *ours),
                f"kcat -C -e \\| {peer.split()[0]}": ["sh", "-c", f"{reader} | {peer}"],
            }
            compare_with_fetch(bench, address, count, commands, check)


def compare_with_fetch(
    bench: Bench,
    address: str,
    count: int,
    commands: Mapping[str, Command],
    check: Callable[[Mapping[str, str]], None],
) -> None:
    """Adds the broker's own limit as a last row. Its ratio is weir's share of that rate."""

    def check_all(outputs: Mapping[str, str]) -> None:
        if int(outputs[FETCH]) != count:
            raise Failure(f"The fetch passed {outputs[FETCH]} records, and not {count}.")
        check({name: output for name, output in outputs.items() if name != FETCH})

    fetch = python_module("fetch_client", address, orders.TOPIC, str(orders.PARTITIONS))
    compare({**commands, FETCH: fetch}, bench.runs, check_all)


def kcat() -> list[str]:
    """On the librdkafka of the Python client, since the system's may lack some of weir's tuning."""
    libraries = Path(confluent_kafka.__file__).parent.with_suffix(".libs").glob("librdkafka*")
    if not (library := next(libraries, None)):
        raise Failure("This benchmark needs the Linux build of confluent-kafka.")
    return ["env", f"LD_PRELOAD={library}", "kcat"]


def kcat_reader(address: str, topic: str = orders.TOPIC) -> list[str]:
    tuning = [argument for each in KCAT_TUNING for argument in ("-X", each)]
    return [*kcat(), "-C", "-e", "-q", "-b", address, "-t", topic, *tuning]
