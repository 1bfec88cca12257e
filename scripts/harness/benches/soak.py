"""The console's memory over a long watch, on a cluster whose records and groups keep changing."""

import itertools
import statistics
import time
from collections.abc import Sequence

from harness import Failure
from harness.benches import Bench, lag_cluster
from harness.benches.console import launched, resident_megabytes
from harness.screens.console import ESCAPE, Console

BUSY_TOPICS = 20
COLUMNS = 10
KEY_GAP_SECONDS = 0.6
# The first part of the run, in which caches and each row's samples fill up, is not fitted.
WARM_UP_SHARE = 1 / 3
MOST_MEGABYTES_AN_HOUR = 5
# The allocator keeps freed memory for a while, so the resident size swings by tens of megabytes,
# which would hide a slow leak. With this, a console gives it back at once.
PURGING = "MIMALLOC_PURGE_DELAY=0"
# The resident size without the program's own file, whose pages the system takes back at will.
FIELD = "RssAnon"
# The list's last rows have no history until they are in view.
ROWS_VISITED = 400


def measure(bench: Bench) -> None:
    with bench.broker() as address:
        sizes = lag_cluster.populate(bench, address)
        command = bench.command(address)
        with launched(command) as usual, launched(["env", PURGING, *command]) as purging:
            print(f"\nThe console on {sizes.partitions:,} partitions and {sizes.groups:,} groups")
            samples = _sample([usual, purging], address, bench.scaled(BUSY_TOPICS), bench.minutes)
    medians = [statistics.median(minute) for minute in samples[0]]
    # A poll holds the old rows and the new for a moment. The least is what stays.
    least = [min(minute) for minute in samples[1]]
    stride = max(1, bench.minutes // COLUMNS)
    shown = range(stride, bench.minutes + 1, stride)
    print(f"\n| Minute | {' | '.join(map(str, shown))} |\n|{'---|' * (len(shown) + 1)}")
    for name, row in {"Median MB": medians, f"Least, with `{PURGING}`": least}.items():
        print(f"| {name} | {' | '.join(f'{row[it - 1]:.0f}' for it in shown)} |")
    print(f"\nThe slope of the medians is {_slope(medians):+.1f} MB an hour.")
    _check_slope(least)


def _slope(megabytes: list[float]) -> float:
    """Takes a figure for each minute, and gives the megabytes an hour after the warm-up."""
    fitted = megabytes[round(len(megabytes) * WARM_UP_SHARE) :]
    return 60 * statistics.linear_regression(range(len(fitted)), fitted).slope


def _check_slope(megabytes: list[float]) -> None:
    slope = _slope(megabytes)
    print(f"The slope of the least is {slope:+.1f} MB an hour.")
    if slope > MOST_MEGABYTES_AN_HOUR:
        raise Failure(f"The console's memory grows by over {MOST_MEGABYTES_AN_HOUR} MB an hour.")
    if slope < -MOST_MEGABYTES_AN_HOUR:
        raise Failure("The console's memory has not settled, and its fall could hide a leak.")


def _sample(
    consoles: Sequence[Console], address: str, busy_topics: int, minutes: int
) -> list[list[list[float]]]:
    """For each console, the resident megabytes that were seen in each minute."""
    for weir in consoles:
        weir.wait_for(" ok ")
    admin = lag_cluster.admin_client(address)
    topics = [f"topic-{number}" for number in range(busy_topics)]
    samples: list[list[list[float]]] = [[[] for _ in range(minutes)] for _ in consoles]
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
        move = "G" if step % ROWS_VISITED == 1 else "k"
        # Reading messages opens a client, and leaving closes it.
        for key in (move, "m", ESCAPE, "2", "3", "1"):
            for weir in consoles:
                weir.press(key)
            for weir, seen in zip(consoles, samples, strict=True):
                weir.watch(KEY_GAP_SECONDS / len(consoles))
                seen[minute].append(resident_megabytes(weir.pid, FIELD))
    for weir in consoles:
        weir.wait_for(" ok ")
    return samples
