"""`weir read` with a text filter and jq filters, beside kcat piped into grep and jq."""

import shlex
from collections.abc import Mapping
from pathlib import Path

import confluent_kafka

from harness import Failure, kafka
from harness.benches import Bench, orders
from harness.system import require_programs
from harness.timing import Command, compare

# A flag, weir's filter and the peer's. The last has no text, so every record must be parsed.
SEARCHES = (
    ("--grep", orders.SEARCHES["--grep"], f"grep -F {orders.STATUS}"),
    ("--where", orders.SEARCHES["--where"], f"jq -c 'select(.status == \"{orders.STATUS}\")'"),
    (
        "--where",
        f".value.id % {orders.MATCH_EVERY} == 0",
        f"jq -c 'select(.id % {orders.MATCH_EVERY} == 0)'",
    ),
)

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
            compare(commands, bench.runs, check)


def kcat() -> list[str]:
    """On the librdkafka of the Python client, since the system's may lack some of weir's tuning."""
    libraries = Path(confluent_kafka.__file__).parent.with_suffix(".libs").glob("librdkafka*")
    if not (library := next(libraries, None)):
        raise Failure("This benchmark needs the Linux build of confluent-kafka.")
    return ["env", f"LD_PRELOAD={library}", "kcat"]


def kcat_reader(address: str, topic: str = orders.TOPIC) -> list[str]:
    tuning = [argument for each in KCAT_TUNING for argument in ("-X", each)]
    return [*kcat(), "-C", "-e", "-q", "-b", address, "-t", topic, *tuning]
