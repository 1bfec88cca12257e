"""The URLs that tasks are aimed at, and what they have received."""

import base64
import re
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping


def status_asked_by(path: str) -> int | None:
    found = re.fullmatch(r"/target/([2-5]\d\d)([/?].*)?", path)
    return int(found[1]) if found else None


class Targets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._received: deque[dict[str, object]] = deque(maxlen=100_000)
        self._times: defaultdict[str, deque[float]] = defaultdict(deque)

    def record(self, verb: str, path: str, headers: Mapping[str, str], body: bytes) -> None:
        lowered = {name.lower(): value for name, value in headers.items()}
        queue = lowered.get("x-cloudtasks-queuename", "")
        try:
            shown: object = body.decode()
        except UnicodeDecodeError:
            shown = {"base64": base64.b64encode(body).decode()}
        with self._lock:
            self._times[queue].append(time.monotonic())
            self._received.append(
                {
                    "method": verb,
                    "path": path,
                    "queue": queue,
                    "task": lowered.get("x-cloudtasks-taskname", ""),
                    "headers": lowered,
                    "body": shown,
                }
            )

    def received(self, queue_id: str | None) -> list[dict[str, object]]:
        with self._lock:
            return [each for each in self._received if queue_id in (None, each["queue"])]

    def count_last_minute(self, queue_name: str) -> int:
        """A dispatch names no project, so queues with the same ID share a count."""
        with self._lock:
            times = self._times.get(queue_name.rpartition("/")[2], deque())
            while times and times[0] < time.monotonic() - 60:
                times.popleft()
            return len(times)
