"""The console's memory over a long watch, on a cluster whose records and groups keep changing."""

import itertools
import time

from harness import Failure
from harness.benches import Bench, lag_cluster
from harness.benches.console import opened, resident_megabytes
from harness.screens.console import ESCAPE, Console

MINUTES = 20
REPORT_EVERY_MINUTES = 2
BUSY_TOPICS = 20
# The second half may peak this much higher than the first.
TOLERANCE = 1.1


def measure(bench: Bench) -> None:
    with bench.broker() as address:
        sizes = lag_cluster.populate(bench, address)
        with opened(bench, address) as weir:
            weir.wait_for(" ok ")
            print(f"\nThe console on {sizes.partitions:,} partitions and {sizes.groups:,} groups")
            peaks = _peaks(weir, address, bench.scaled(BUSY_TOPICS))
            weir.wait_for(" ok ")
    minutes = [(index + 1) * REPORT_EVERY_MINUTES for index in range(len(peaks))]
    print(f"\n| Minute | {' | '.join(map(str, minutes))} |\n|{'---|' * (len(peaks) + 1)}")
    print(f"| Highest resident MB | {' | '.join(f'{peak:.0f}' for peak in peaks)} |")
    half = len(peaks) // 2
    if max(peaks[half:]) > TOLERANCE * max(peaks[:half]):
        raise Failure("The console's memory grows.")


def _peaks(weir: Console, address: str, busy_topics: int) -> list[float]:
    admin = lag_cluster.admin_client(address)
    topics = [f"topic-{number}" for number in range(busy_topics)]
    peaks = [0.0] * (MINUTES // REPORT_EVERY_MINUTES)
    started = time.monotonic()
    for step in itertools.count(1):
        period = int((time.monotonic() - started) / 60 / REPORT_EVERY_MINUTES)
        if period >= len(peaks):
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
            peaks[period] = max(peaks[period], resident_megabytes(weir.pid))
    return peaks
