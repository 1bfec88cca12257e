"""One attempt at a fake task. No request is sent."""

import json
from urllib.parse import urlsplit

from google.rpc import code_pb2

from harness.cloud_tasks.errors import code_name
from harness.cloud_tasks.messages import Message, printed
from harness.cloud_tasks.targets import Targets, status_asked_by


def dispatch(task: Message, targets: Targets) -> int:
    """Returns the status that the task's URL asks for, or 200 if it is not a target's URL."""
    task.dispatch_count += 1
    task.ClearField("last_attempt")
    task.last_attempt.schedule_time.CopyFrom(task.schedule_time)
    task.last_attempt.dispatch_time.GetCurrentTime()
    if not task.HasField("first_attempt"):
        task.first_attempt.dispatch_time.CopyFrom(task.last_attempt.dispatch_time)

    http, (*_, queue_id, _, task_id) = task.http_request, task.name.split("/")
    headers = {**http.headers, "X-CloudTasks-QueueName": queue_id, "X-CloudTasks-TaskName": task_id}
    path = urlsplit(http.url).path
    targets.record(json.loads(printed(http)).get("httpMethod", "POST"), path, headers, http.body)
    return status_asked_by(path) or 200


def record_failure(task: Message, status: int, retry: Message) -> None:
    attempt, name = task.last_attempt, code_name(status)
    code = code_pb2.Code.Value(name)
    task.response_count += 1
    attempt.response_time.GetCurrentTime()
    attempt.response_status.code = code
    attempt.response_status.message = f"{name}({code}): HTTP status code {status}"
    delay = _backoff_nanos(task.dispatch_count - 1, retry)
    task.schedule_time.FromNanoseconds(attempt.dispatch_time.ToNanoseconds() + delay)


def is_exhausted(task: Message, retry: Message) -> bool:
    """Both limits must be reached."""
    age = task.last_attempt.dispatch_time.seconds - task.first_attempt.dispatch_time.seconds
    out_of_attempts = 0 < retry.max_attempts <= task.dispatch_count
    return bool(out_of_attempts and age >= retry.max_retry_duration.seconds)


def _backoff_nanos(retries: int, retry: Message) -> int:
    doublings = min(retries, retry.max_doublings)
    factor = 2**doublings * (1 + retries - doublings)
    return int(min(retry.min_backoff.ToNanoseconds() * factor, retry.max_backoff.ToNanoseconds()))
