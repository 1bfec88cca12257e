"""The store that keeps its queues in memory. Nothing in it changes unless a request asks."""

import threading
import time
from dataclasses import dataclass, field

from harness.cloud_tasks.attempts import dispatch, is_exhausted, record_failure
from harness.cloud_tasks.defaults import complete_queue, complete_task
from harness.cloud_tasks.errors import ApiError, invalid
from harness.cloud_tasks.messages import Message, copy, new, parse
from harness.cloud_tasks.routes import check_name
from harness.cloud_tasks.stats import stats_of
from harness.cloud_tasks.targets import Targets

NO_QUEUE = (
    "Queue does not exist. "
    "If you just created the queue, wait at least a minute for the queue to initialize."
)
TASK_GONE = (
    "The task no longer exists, though a task with this name existed recently. "
    "The task either successfully completed or was deleted."
)
NAME_USED = "The task cannot be created because a task with this name existed too recently."


@dataclass
class FakeQueue:
    queue: Message
    fixed_stats: Message | None
    tasks: dict[str, Message]
    tombstones: set[str] = field(default_factory=set)

    def remove(self, name: str) -> None:
        del self.tasks[name]
        self.tombstones.add(name)


class Fake:
    """One project. Callers hold `lock`."""

    def __init__(self, targets: Targets) -> None:
        self.lock = threading.Lock()
        self._targets = targets
        self._locations: dict[str, dict[str, FakeQueue]] = {}

    def replace(self, location: str, body: object) -> None:
        match body:
            case {"queues": list(queues), **others} if not others:
                parsed = [_parse_queue(location, queue) for queue in queues]
                self._locations[location] = {each.queue.name: each for each in parsed}
            case _:
                raise invalid('Expected {"queues": [...]}.')

    def locations(self, project: str) -> list[str]:
        return list(self._locations)

    def queues(self, location: str) -> list[Message]:
        return [each.queue for each in self._locations.get(location, {}).values()]

    def queue(self, name: str) -> Message:
        return self._find(name).queue

    def stats(self, queue: Message) -> Message:
        found = self._find(queue.name)
        if found.fixed_stats is not None:
            return found.fixed_stats
        return stats_of(queue, found.tasks.values(), self._targets.count_last_minute(queue.name))

    def set_paused(self, name: str, paused: bool) -> Message:
        queue = self.queue(name)
        queue.state = queue.PAUSED if paused else queue.RUNNING
        return queue

    def tasks(self, queue: str) -> list[Message]:
        return list(self._find(queue).tasks.values())

    def task(self, name: str) -> Message:
        return self._holder(name).tasks[name]

    def create_task(self, queue: str, task: Message) -> Message:
        found = self._find(queue)
        if task.name in found.tasks:
            raise ApiError("ALREADY_EXISTS", "Requested entity already exists")
        if task.name in found.tombstones:
            raise ApiError("ALREADY_EXISTS", NAME_USED)
        if task.schedule_time.ToNanoseconds() < time.time_ns():
            task.ClearField("schedule_time")
        complete_task(task, queue)
        found.tasks[task.name] = task
        return task

    def delete_task(self, name: str) -> None:
        self._holder(name).remove(name)

    def run_task(self, name: str) -> Message:
        found = self._holder(name)
        task = found.tasks[name]
        retry = (task if task.HasField("retry_config") else found.queue).retry_config
        status = dispatch(task, self._targets)
        # Google answers with the task as it was before its target replied.
        dispatched = copy(task)
        if status < 300 or is_exhausted(task, retry):
            found.remove(name)
        else:
            record_failure(task, status, retry)
        return dispatched

    def _find(self, queue: str) -> FakeQueue:
        if found := self._locations.get(queue.rpartition("/queues/")[0], {}).get(queue):
            return found
        raise ApiError("NOT_FOUND", NO_QUEUE)

    def _holder(self, task: str) -> FakeQueue:
        found = self._find(task.rpartition("/tasks/")[0])
        if task in found.tombstones:
            raise ApiError("NOT_FOUND", TASK_GONE)
        if task not in found.tasks:
            raise ApiError("NOT_FOUND", "Requested entity was not found.")
        return found


def _parse_queue(location: str, fields: object) -> FakeQueue:
    listed = fields.pop("tasks", []) if isinstance(fields, dict) else []
    queue = parse(fields, new("Queue"))
    queue.name = _full_name(f"{location}/queues/", queue.name)
    complete_queue(queue)
    stats = copy(queue.stats) if queue.HasField("stats") else None
    queue.ClearField("stats")
    tasks = [parse(each, new("Task")) for each in listed]
    for task in tasks:
        complete_task(task, queue.name)
        task.name = _full_name(f"{queue.name}/tasks/", task.name)
    return FakeQueue(queue, stats, {task.name: task for task in tasks})


def _full_name(prefix: str, name_or_id: str) -> str:
    name = prefix + name_or_id.removeprefix(prefix)
    check_name(name)
    return name
