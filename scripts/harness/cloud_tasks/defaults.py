"""Fills in what Google fills in on a new queue or task."""

import random
import time

from harness.cloud_tasks.messages import Message, new, parse

QUEUE = parse(
    {
        "rateLimits": {
            "maxDispatchesPerSecond": 500,
            "maxBurstSize": 100,
            "maxConcurrentDispatches": 1000,
        },
        "retryConfig": {
            "maxAttempts": 100,
            "minBackoff": "0.100s",
            "maxBackoff": "3600s",
            "maxDoublings": 16,
        },
        "state": "RUNNING",
        "taskTtl": "2678400s",
        "tombstoneTtl": "3600s",
        "type": "PUSH",
    },
    new("Queue"),
)
POST = 1


def complete_queue(queue: Message) -> None:
    _fill(queue, QUEUE)
    _fill(queue.rate_limits, QUEUE.rate_limits)
    _fill(queue.retry_config, QUEUE.retry_config)


def complete_task(task: Message, queue: str) -> None:
    task.name = task.name or f"{queue}/tasks/{random.getrandbits(63):020}"
    if not task.HasField("create_time"):
        task.create_time.FromSeconds(int(time.time()))
    if not task.HasField("schedule_time"):
        task.schedule_time.GetCurrentTime()
    if task.HasField("http_request"):
        task.http_request.http_method = task.http_request.http_method or POST
        if not task.HasField("dispatch_deadline"):
            task.dispatch_deadline.seconds = 600


def _fill(message: Message, defaults: Message) -> None:
    """Unlike MergeFrom, this does not mix the seconds of one duration with the nanos of another."""
    given = {field.name for field, _ in message.ListFields()}
    for field, value in defaults.ListFields():
        if field.name in given:
            continue
        if field.message_type:
            getattr(message, field.name).CopyFrom(value)
        else:
            setattr(message, field.name, value)
