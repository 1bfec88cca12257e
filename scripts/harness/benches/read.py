"""`weir read` with a text filter and a jq filter, beside kcat piped into grep and jq."""

import shlex
from collections.abc import Mapping

from harness import kafka
from harness.benches import Bench, orders
from harness.system import require_programs, run
from harness.timing import Command, compare

PEERS = {
    "--grep": f"grep -F {orders.STATUS}",
    "--where": f"jq -c 'select(.status == \"{orders.STATUS}\")'",
}

# What weir sets for this many partitions. With its defaults kcat idles whenever its queue fills.
KCAT_TUNING = ("fetch.queue.backoff.ms=2", "fetch.wait.max.ms=5")


def measure(bench: Bench) -> None:
    require_programs({"kcat": "kcat", "jq": "jq"})
    count = bench.scaled(orders.RECORDS)

    def check(outputs: Mapping[str, str]) -> None:
        for name, output in outputs.items():
            orders.check_matches(name, output, count)

    with bench.broker() as address:
        orders.create(address)
        orders.write(address, range(count))
        kcat = shlex.join(kcat_reader(address))
        print(f"Kafka {kafka.VERSION}, {count:,} records of 1 KB in {orders.PARTITIONS} partitions")
        for flag, wanted in orders.SEARCHES.items():
            peer = PEERS[flag]
            commands: dict[str, Command] = {
                f"weir read {flag}": bench.command(address, "read", orders.TOPIC, flag, wanted),
                f"kcat -C -e \\| {peer.split()[0]}": ["sh", "-c", f"{kcat} | {peer}"],
            }
            compare(commands, bench.runs, check)


def kcat_reader(address: str) -> list[str]:
    return ["kcat", "-C", "-e", "-q", "-b", address, "-t", orders.TOPIC, *_tuning()]


def _tuning() -> list[str]:
    """Leaves out what an older kcat lacks, and gives it the largest queue in its place."""
    listing = run("kcat", "-X", "list")
    known = [each for each in KCAT_TUNING if each.partition("=")[0] in listing]
    if len(known) < len(KCAT_TUNING):
        known += ["queued.min.messages=10000000", "queued.max.messages.kbytes=2097151"]
    return [argument for each in known for argument in ("-X", each)]
