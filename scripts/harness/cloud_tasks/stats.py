"""A queue's statistics, worked out from its tasks."""

from collections.abc import Collection

from harness.cloud_tasks.messages import Message, new


def stats_of(queue: Message, tasks: Collection[Message], executed_last_minute: int) -> Message:
    stats = new(
        "QueueStats",
        tasks_count=len(tasks),
        executed_last_minute_count=executed_last_minute,
        concurrent_dispatches_count=sum(_is_running(task) for task in tasks),
        effective_execution_rate=queue.rate_limits.max_dispatches_per_second,
    )
    if tasks:
        earliest = min(task.schedule_time.ToNanoseconds() for task in tasks)
        stats.oldest_estimated_arrival_time.FromNanoseconds(earliest)
    return stats


def _is_running(task: Message) -> bool:
    attempt = task.last_attempt
    return bool(attempt.HasField("dispatch_time") and not attempt.HasField("response_time"))
