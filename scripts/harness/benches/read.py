"""`weir read` with a text filter and a jq filter, beside kcat piped into grep and jq."""

import json
import os
import random
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial

from harness import Failure, kafka
from harness.benches import Bench
from harness.system import require_programs, say
from harness.timing import Command, compare

RECORDS = 1_000_000
RECORD_BYTES = 1000
PARTITIONS = 6
MATCH_EVERY = 1000
TOPIC = "orders"
STATUS = "chargeback"

# What weir sets for this many partitions. With its defaults kcat idles whenever its queue fills.
KCAT_TUNING = ("fetch.queue.backoff.ms=2", "fetch.wait.max.ms=5")


def measure(bench: Bench) -> None:
    require_programs({"kcat": "kcat", "jq": "jq"})
    count = bench.scaled(RECORDS)
    with bench.broker() as address:
        say(f"Writing {count:,} records")
        kafka.tool(
            "TopicCommand", address, "--create", "--topic", TOPIC, "--partitions", str(PARTITIONS)
        )
        _write(address, count)
        weir: Command = [bench.weir, "read", TOPIC, "-c", f"kafka://{address}"]
        kcat = shlex.join(["kcat", "-C", "-e", "-q", "-b", address, "-t", TOPIC, *_tuning()])
        searches = [
            ("--grep", STATUS, f"grep -F {STATUS}"),
            ("--where", f'.value.status == "{STATUS}"', f"jq -c 'select(.status == \"{STATUS}\")'"),
        ]
        print(f"Kafka {kafka.VERSION}, {count:,} records of 1 KB in {PARTITIONS} partitions")
        for flag, wanted, peer in searches:
            ours = [*weir, flag, wanted]
            commands: dict[str, Command] = {
                f"weir read {flag}": ours,
                f"kcat -C -e \\| {peer.split()[0]}": ["sh", "-c", f"{kcat} | {peer}"],
            }
            compare(commands, bench.runs, partial(_check, count))
            print(f"\nweir's peak resident memory: {_peak_megabytes(ours):.0f} MB\n")


def _tuning() -> list[str]:
    """Leaves out what an older kcat lacks, and gives it the largest queue in its place."""
    listing = subprocess.run(["kcat", "-X", "list"], capture_output=True, text=True, check=False)
    known = [each for each in KCAT_TUNING if each.partition("=")[0] in listing.stdout]
    if len(known) < len(KCAT_TUNING):
        known += ["queued.min.messages=10000000", "queued.max.messages.kbytes=2097151"]
    return [argument for each in known for argument in ("-X", each)]


def _records(count: int) -> Iterator[str]:
    chance = random.Random(1)
    for number in range(count):
        record: dict[str, object] = {
            "id": number,
            "customer": {"id": f"cus-{chance.randrange(10**6)}", "city": "Lisbon", "tier": 2},
            "lines": [
                {"sku": f"sku-{chance.randrange(10**5)}", "count": line, "price": 19.99}
                for line in range(10)
            ],
            "status": STATUS if number % MATCH_EVERY == 0 else "captured",
        }
        room = RECORD_BYTES - len(json.dumps({**record, "note": ""}, separators=(",", ":")))
        record["note"] = chance.randbytes(room // 2).hex()
        yield f"{number}\t{json.dumps(record, separators=(',', ':'))}\n"


def _write(address: str, count: int) -> None:
    command = ["kcat", "-P", "-K", "\t", "-b", address, "-t", TOPIC]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as kcat:
        assert kcat.stdin
        kcat.stdin.writelines(_records(count))
    if kcat.returncode != 0:
        raise Failure("kcat could not write the records.")


def _check(count: int, outputs: Mapping[str, str]) -> None:
    for name, output in outputs.items():
        lines = map(json.loads, output.splitlines())
        found = sorted(line.get("value", line)["id"] for line in lines)
        if found != list(range(0, count, MATCH_EVERY)):
            raise Failure(f"{name} found {len(found)} records, which are not the right ones.")


def _peak_megabytes(command: Command) -> float:
    arguments = [str(each) for each in command]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, _, usage = os.wait4(
        os.posix_spawn(arguments[0], arguments, os.environ, file_actions=quiet), 0
    )
    # Linux counts in kibibytes and macOS in bytes.
    return usage.ru_maxrss * (1 if os.uname().sysname == "Darwin" else 1024) / 1e6
