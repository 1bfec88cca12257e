"""The console's memory over a long watch, on a cluster whose records and groups keep changing."""

import itertools
import statistics
import time

from harness import Failure
from harness.benches import Bench, lag_cluster
from harness.benches.console import opened, resident_megabytes
from harness.screens.console import ESCAPE, Console

BUSY_TOPICS = 20
COLUMNS = 10
# The first part of the run, in which caches and each row's samples fill up, is not fitted.
WARM_UP_SHARE = 1 / 3
MOST_MEGABYTES_AN_HOUR = 5


def measure(bench: Bench) -> None:
    with bench.broker() as address:
        sizes = lag_cluster.populate(bench, address)
        with opened(bench, address) as weir:
            weir.wait_for(" ok ")
            print(f"\nThe console on {sizes.partitions:,} partitions and {sizes.groups:,} groups")
            minutes = _sample(weir, address, bench.scaled(BUSY_TOPICS), bench.minutes)
            weir.wait_for(" ok ")
    medians = [statistics.median(samples) for samples in minutes]
    stride = max(1, len(medians) // COLUMNS)
    shown = range(stride, len(medians) + 1, stride)
    print(f"\n| Minute | {' | '.join(map(str, shown))} |\n|{'---|' * (len(shown) + 1)}")
    print(f"| Median resident MB | {' | '.join(f'{medians[it - 1]:.0f}' for it in shown)} |")
    check_slope(medians)


def check_slope(megabytes: list[float]) -> None:
    """Takes a figure for each minute."""
    fitted = megabytes[round(len(megabytes) * WARM_UP_SHARE) :]
    slope = 60 * statistics.linear_regression(range(len(fitted)), fitted).slope
    print(f"\nOver the last {len(fitted)} minutes, the slope is {slope:+.1f} MB an hour.")
    if slope > MOST_MEGABYTES_AN_HOUR:
        raise Failure(f"The console's memory grows by over {MOST_MEGABYTES_AN_HOUR} MB an hour.")


def _sample(weir: Console, address: str, busy_topics: int, minutes: int) -> list[list[float]]:
    """The resident megabytes that were seen in each minute."""
    admin = lag_cluster.admin_client(address)
    topics = [f"topic-{number}" for number in range(busy_topics)]
    samples: list[list[float]] = [[] for _ in range(minutes)]
    started = time.monotonic()
    for step in itertools.count(1):
        minute = int((time.monotonic() - started) / 60)
        if minute >= minutes:
            break
        # Each commit is at a new offset, whose age has to be probed and then forgotten.
        lag_cluster.write(address, {topic: [1] for topic in topics})
        for topic in topics:
            lag_cluster.commit(admin, f"group-0-of-{topic}", [(topic, 0, step)])
        lag_cluster.commit(admin, f"passing-{step}", [(topics[0], 0, step)])
        if step > 1:
            admin.delete_consumer_groups([f"passing-{step - 1}"])[f"passing-{step - 1}"].result()
        # Reading messages opens a client, and leaving closes it.
        for key in ("j", "m", ESCAPE, "2", "3", "1"):
            weir.press(key)
            weir.watch(0.6)
            samples[minute].append(resident_megabytes(weir.pid))
    return samples
