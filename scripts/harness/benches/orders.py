"""A topic of 1 KB JSON records, of which a known few have a status worth searching for."""

import json
import random
import subprocess
from collections.abc import Iterable, Iterator

from harness import Failure, kafka
from harness.system import require_programs, say

RECORDS = 1_000_000
RECORD_BYTES = 1000
PARTITIONS = 6
MATCH_EVERY = 1000
TOPIC = "orders"
STATUS = "chargeback"

BY_TEXT = f'.value.status == "{STATUS}"'
BY_NUMBER = f".value.id % {MATCH_EVERY} == 0"
SEARCHES = {"--grep": STATUS, "--where": BY_NUMBER}


def create(address: str, topic: str = TOPIC) -> None:
    kafka.tool(
        "TopicCommand", address, "--create", "--topic", topic, "--partitions", str(PARTITIONS)
    )


def drain(address: str, topic: str) -> int:
    """Gives the number of records in a topic, and leaves it empty."""
    ends = kafka.tool("GetOffsetShell", address, "--topic", topic).split()
    kafka.tool("TopicCommand", address, "--delete", "--topic", topic)
    create(address, topic)
    return sum(int(line.rpartition(":")[2]) for line in ends if line.startswith(topic))


def write(address: str, numbers: range) -> None:
    say(f"Writing {len(numbers):,} records")
    produce(address, TOPIC, records(numbers))


def produce(address: str, topic: str, lines: Iterable[str], *kcat_options: str) -> None:
    require_programs({"kcat": "kcat"})
    command = ["kcat", "-P", "-K", "\t", "-b", address, "-t", topic, *kcat_options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as kcat:
        assert kcat.stdin
        kcat.stdin.writelines(lines)
    if kcat.returncode != 0:
        raise Failure("kcat could not write the records.")


def check_matches(name: str, output: str, count: int) -> None:
    """`output` has a line for each match among the first `count`, from weir or as stored."""
    lines = map(json.loads, output.splitlines())
    found = sorted(line.get("value", line)["id"] for line in lines)
    if found != list(range(0, count, MATCH_EVERY)):
        raise Failure(f"{name} found {len(found)} records, which are not the right ones.")


def records(numbers: range) -> Iterator[str]:
    """A line for each number, which is its key. A tab comes before the value."""
    chance = random.Random(1)
    # Encoding each record afresh would take far longer than the benchmark itself.
    bodies = [_body(chance) for _ in range(10_007)]
    for number in numbers:
        status = STATUS if number % MATCH_EVERY == 0 else "captured"
        head = f'{{"id":{number},{bodies[number % len(bodies)]},"status":"{status}","note":"'
        note = chance.randbytes((RECORD_BYTES - len(head) - 2) // 2).hex()
        yield f'{number}\t{head}{note}"}}\n'


def _body(chance: random.Random) -> str:
    members = {
        "customer": {"id": f"cus-{chance.randrange(10**6)}", "city": "Lisbon", "tier": 2},
        "lines": [
            {"sku": f"sku-{chance.randrange(10**5)}", "count": line, "price": 19.99}
            for line in range(10)
        ],
    }
    return json.dumps(members, separators=(",", ":"))[1:-1]
