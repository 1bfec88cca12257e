"""The peak resident memory of `weir read`, on a topic and again when it is ten times as long."""

from harness.benches import Bench, orders
from harness.timing import timed

GROWTH = 10


def measure(bench: Bench) -> None:
    count = bench.scaled(orders.RECORDS)
    with bench.broker() as address:
        orders.create(address)
        orders.write(address, range(count))
        before = _peaks(bench, address, count)
        orders.write(address, range(count, GROWTH * count))
        after = _peaks(bench, address, GROWTH * count)
    print(f"\nThe highest of {bench.runs} runs\n")
    print(f"| Command | {count:,} records | {GROWTH * count:,} records |\n|---|---|---|")
    for flag in orders.SEARCHES:
        print(f"| `weir read {flag}` | {before[flag]:.0f} MB | {after[flag]:.0f} MB |")


def _peaks(bench: Bench, address: str, count: int) -> dict[str, float]:
    def peak(flag: str) -> float:
        result = timed(bench.command(address, "read", orders.TOPIC, flag, orders.SEARCHES[flag]))
        orders.check_matches(f"weir read {flag}", result.output, count)
        return result.peak_megabytes

    return {flag: max(peak(flag) for _ in range(bench.runs)) for flag in orders.SEARCHES}
