"""The time and the peak resident memory of reading and replaying a topic, one ten times as
long, and one that is compressed two thousand to one."""

from harness import Failure
from harness.benches import Bench, orders, padded
from harness.timing import Run, timed

GROWTH = 10
TARGET = "copy"
# One run can differ from the next by this much, in time and in memory.
NOISE = 1.33


def measure(bench: Bench) -> None:
    count = bench.scaled(orders.RECORDS)
    with bench.broker() as address:
        orders.create(address)
        orders.create(address, TARGET)
        orders.write(address, range(count))
        before = _costs(bench, address, count)
        orders.write(address, range(count, GROWTH * count))
        after = _costs(bench, address, GROWTH * count)
        unpacking = padded.peaks(bench, address, TARGET)
    print(f"\nThe shortest time and the highest peak of {bench.runs} runs\n")
    print(f"| Command | {count:,} records | {GROWTH * count:,} records |\n|---|---|---|")
    for name, small in before.items():
        cells = (f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in (small, after[name]))
        print(f"| `weir {name}` | {' | '.join(cells)} |")
    print(f"\n| Command | {padded.describe(bench)} |\n|---|---|")
    for name, peak in unpacking.items():
        print(f"| `weir {name}` | {peak:.0f} MB |")
    if max(unpacking.values()) >= padded.MOST_MEGABYTES:
        raise Failure(f"The padded topic took {padded.MOST_MEGABYTES} MB or more.")
    for name, (seconds, peak) in before.items():
        if after[name][0] > NOISE * GROWTH * seconds or after[name][1] > NOISE * peak:
            raise Failure(f"`weir {name}` takes too much more time or memory on the longer topic.")


def _costs(bench: Bench, address: str, count: int) -> dict[str, tuple[float, float]]:
    def search(flag: str) -> Run:
        result = timed(bench.command(address, "read", orders.TOPIC, flag, orders.SEARCHES[flag]))
        orders.check_matches(f"weir read {flag}", result.output, count)
        return result

    def replay() -> Run:
        result = timed(
            bench.command(address, "replay", orders.TOPIC, "--into", TARGET, "--execute")
        )
        if orders.drain(address, TARGET) != count:
            raise Failure("weir replay did not write every record once.")
        return result

    runs = range(bench.runs)
    reads = {f"read {flag}": [search(flag) for _ in runs] for flag in orders.SEARCHES}
    return {
        name: (min(it.seconds for it in results), max(it.peak_megabytes for it in results))
        for name, results in {**reads, "replay": [replay() for _ in runs]}.items()
    }
