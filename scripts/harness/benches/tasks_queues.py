"""The queues of the Cloud Tasks benchmark, as the test server takes them."""

from datetime import datetime, timedelta, timezone
from typing import Any

TASKS_PER_QUEUE = 20
KINDS = ("waiting", "failing", *["empty"] * 8)


def queues(count: int) -> list[dict[str, Any]]:
    kinds = (KINDS[number % len(KINDS)] for number in range(count))
    return [
        {"name": f"queue-{number:04}-{kind}", "tasks": _tasks(kind)}
        for number, kind in enumerate(kinds)
    ]


def kind_of(name: str) -> str:
    return name.rpartition("-")[2]


def _tasks(kind: str) -> list[dict[str, Any]]:
    if kind == "empty":
        return []
    task: dict[str, Any] = {
        # The test server sends nothing to it.
        "httpRequest": {"url": "http://127.0.0.1/work"},
        "createTime": _minutes_from_now(-30),
        "scheduleTime": _minutes_from_now(-30),
    }
    if kind == "failing":
        # The retry is in the future, so only a listing of the tasks shows the trouble.
        task |= {
            "scheduleTime": _minutes_from_now(20),
            "dispatchCount": 14,
            "responseCount": 14,
            "firstAttempt": {"dispatchTime": _minutes_from_now(-30)},
            "lastAttempt": {
                "dispatchTime": _minutes_from_now(-1),
                "responseTime": _minutes_from_now(-1),
                "responseStatus": {"code": 13, "message": "INTERNAL(13): HTTP status code 500"},
            },
        }
    return [task] * TASKS_PER_QUEUE


def _minutes_from_now(minutes: int) -> str:
    return (datetime.now(timezone.utc) + timedelta(minutes=minutes)).isoformat()
