"""Submits jobs to a Flink cluster, and is weir's peer on it."""

import sys
import time
from typing import Any

import requests

API, TASK, *ARGUMENTS = sys.argv[1:]

PATIENCE_SECONDS = 180
CHECKPOINT_MILLISECONDS = 60_000
SOURCE_METRICS = (
    "busyTimeMsPerSecond",
    "backPressuredTimeMsPerSecond",
    "Source__orders.pendingRecords",
    "Source__orders.currentEmitEventTimeLag",
    "Source__orders.currentOutputWatermark",
)

SESSION = requests.Session()
# Otherwise it searches the environment for a proxy at each request.
SESSION.trust_env = False


def get(path: str) -> Any:
    answer = SESSION.get(f"{API}/jobs/{path}", timeout=60)
    answer.raise_for_status()
    return answer.json()


def submit(control: str, topic: str, *names: str) -> None:
    for name in names:
        job = f"kind=healthy&name={name}&group={name}&topic={topic}"
        url = f"{control}/jobs?{job}&checkpoint_ms={CHECKPOINT_MILLISECONDS}"
        SESSION.post(url, timeout=60).raise_for_status()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not all(is_running(job) for job in get("overview")["jobs"]):
        if time.monotonic() > deadline:
            sys.exit(f"Not all jobs run after {PATIENCE_SECONDS} s.")
        time.sleep(0.5)


def is_running(job: Any) -> bool:
    return bool(job["state"] == "RUNNING" and job["tasks"]["running"] == job["tasks"]["total"])


def list_jobs() -> None:
    """Prints the jobs whose source has metrics, however old those are."""
    for job in get("overview")["jobs"]:
        path = job["jid"]
        source = get(path)["vertices"][0]["id"]
        get(f"{path}/checkpoints")
        get(f"{path}/metrics?get=numRestarts,uptime")
        if get(f"{path}/vertices/{source}/subtasks/metrics?get={','.join(SOURCE_METRICS)}"):
            print(job["name"])


if __name__ == "__main__":
    if TASK == "list":
        list_jobs()
    else:
        submit(*ARGUMENTS)
