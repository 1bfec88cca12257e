"""Requests that a test has asked to be delayed or refused."""

import threading
from dataclasses import dataclass
from typing import Any

from harness.cloud_tasks.errors import invalid
from harness.cloud_tasks.routes import ROUTES


@dataclass
class Fault:
    method: str
    # Without a status, the request is served after the delay.
    status: int | None = None
    delay_seconds: float = 0
    body: str | None = None
    times: int | None = None
    # Text that the path or the query must have, such as a queue's ID.
    contains: str = ""


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_project: dict[str, list[Fault]] = {}

    def replace(self, project: str, listed: Any) -> None:
        try:
            faults = [Fault(**fields) for fields in listed]
        except TypeError as error:
            raise invalid(f"Expected a list of faults: {error}") from None
        for fault in faults:
            if fault.method not in (method for method, _, _ in ROUTES):
                raise invalid(f"There is no method {fault.method}.")
        with self._lock:
            self._by_project[project] = faults

    def take(self, project: str, method: str, url: str) -> Fault | None:
        with self._lock:
            for fault in self._by_project.get(project, []):
                if fault.method == method and fault.contains in url and fault.times != 0:
                    if fault.times is not None:
                        fault.times -= 1
                    return fault
        return None
