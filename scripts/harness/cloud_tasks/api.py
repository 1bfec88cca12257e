"""What the API does for both stores: masks, views, pages and the checks on a new task."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Protocol

from google.cloud.location import locations_pb2

from harness.cloud_tasks.errors import ApiError, invalid
from harness.cloud_tasks.messages import Message, copy, new, printed
from harness.cloud_tasks.routes import check_name

MAX_QUEUES_PER_PAGE = 9800
MAX_TASKS_PER_PAGE = 1000
MAX_TASK_BYTES = 1 << 20
BASIC, FULL = 1, 2


class Store(Protocol):
    def locations(self, project: str) -> list[str]: ...
    def queues(self, location: str) -> list[Message]: ...
    def queue(self, name: str) -> Message: ...
    def stats(self, queue: Message) -> Message: ...
    def set_paused(self, name: str, paused: bool) -> Message: ...
    def tasks(self, queue: str) -> list[Message]: ...
    def task(self, name: str) -> Message: ...
    def create_task(self, queue: str, task: Message) -> Message: ...
    def delete_task(self, name: str) -> None: ...
    def run_task(self, name: str) -> Message: ...


def answer(store: Store, method: str, request: Message) -> str:
    match method:
        case "ListLocations":
            locations = [
                locations_pb2.Location(name=name, location_id=name.rpartition("/")[2])
                for name in store.locations(request.name)
            ]
            return _page("locations", locations, request, 100, _name, lambda each: each)
        case "ListQueues":
            queues = _filtered(store.queues(request.parent), request.filter)
            mask = _mask(store, request.read_mask)
            return _page("queues", queues, request, MAX_QUEUES_PER_PAGE, _name, mask)
        case "GetQueue":
            return printed(_mask(store, request.read_mask)(store.queue(request.name)))
        case "PauseQueue" | "ResumeQueue":
            return printed(store.set_paused(request.name, method == "PauseQueue"))
        case "ListTasks":
            tasks = store.tasks(request.parent)
            return _page("tasks", tasks, request, MAX_TASKS_PER_PAGE, _shuffled, _view(request))
        case "GetTask":
            return printed(_view(request)(store.task(request.name)))
        case "CreateTask":
            return printed(_view(request)(store.create_task(request.parent, _new_task(request))))
        case "RunTask":
            return printed(_view(request)(store.run_task(request.name)))
        case "DeleteTask":
            store.delete_task(request.name)
            return "{}"
    raise ApiError("UNIMPLEMENTED", f"The test server has no {method}.")


def _name(item: Message) -> str:
    return str(item.name)


def _shuffled(task: Message) -> str:
    """Google promises no order, so a client must not find one to rely on."""
    return hashlib.sha256(task.name.rpartition("/")[2].encode()).hexdigest()


def _page(
    field: str,
    items: Sequence[Message],
    request: Message,
    limit: int,
    order: Callable[[Message], str],
    shown: Callable[[Message], Message],
) -> str:
    """A token holds the last key, so that deleting between pages skips nothing."""
    if request.page_size < 0:
        raise invalid("The page size cannot be negative.")
    size = min(request.page_size or limit, limit)
    after = _key_in(request.page_token) if request.page_token else ""
    rest = sorted((item for item in items if order(item) > after), key=order)
    parts = []
    if rest:
        parts.append(f'"{field}": [{", ".join(printed(shown(item)) for item in rest[:size])}]')
    if len(rest) > size:
        # The first bytes encode as "++++", which a client that does not escape the token loses.
        token = base64.b64encode(b"\xfb\xef\xbe" + order(rest[size - 1]).encode()).decode()
        parts.append(f'"nextPageToken": {json.dumps(token)}')
    return "{" + ", ".join(parts) + "}"


def _key_in(token: str) -> str:
    try:
        if token.startswith("++++"):
            return base64.b64decode(token[4:], validate=True).decode()
    except ValueError:
        pass
    raise invalid("The page token is not valid.")


def _filtered(queues: list[Message], text: str) -> list[Message]:
    if not text:
        return queues
    if found := re.fullmatch(r"state ?[:=] ?(RUNNING|PAUSED|DISABLED)", text):
        return [queue for queue in queues if queue.state == getattr(queue, found[1])]
    raise ApiError("UNIMPLEMENTED", "The test server filters only by state.")


def _mask(store: Store, given: Message) -> Callable[[Message], Message]:
    if not given.paths:
        return lambda queue: queue
    # The Python classes rename this field.
    mask = type(given)(paths=["type_" if path == "type" else path for path in given.paths])
    empty = new("Queue")
    if not mask.IsValidForDescriptor(empty.DESCRIPTOR):
        raise invalid(f"Invalid read mask: {', '.join(given.paths)}.")
    wants_stats = any(path.partition(".")[0] == "stats" for path in mask.paths)

    def masked(queue: Message) -> Message:
        whole, part = copy(queue), copy(empty)
        if wants_stats:
            whole.stats.CopyFrom(store.stats(queue))
        mask.MergeMessage(whole, part)
        return part

    return masked


def _view(request: Message) -> Callable[[Message], Message]:
    def viewed(task: Message) -> Message:
        task = copy(task)
        task.view = FULL if request.response_view == FULL else BASIC
        if task.view == BASIC and (kind := task.WhichOneof("payload_type")):
            getattr(task, kind).ClearField("payload" if kind == "pull_message" else "body")
        return task

    return viewed


def _new_task(request: Message) -> Message:
    task = request.task
    if task.WhichOneof("payload_type") not in ("http_request", "app_engine_http_request"):
        raise invalid("Task.payload_type is not set.")
    if task.name:
        check_name(task.name)
        if not task.name.startswith(f"{request.parent}/tasks/"):
            raise invalid(f"The task {task.name} is not in the queue {request.parent}.")
    if task.HasField("http_request"):
        http = json.loads(printed(task.http_request))
        if not http.get("url", "").startswith(("http://", "https://")):
            raise invalid("HttpRequest.url must begin with http:// or https://.")
        if "body" in http and http.get("httpMethod", "POST") not in ("POST", "PUT", "PATCH"):
            raise invalid("HttpRequest.body is allowed only with POST, PUT or PATCH.")
    if task.ByteSize() > MAX_TASK_BYTES:
        raise invalid("Task size too large")
    for field in "create_time", "dispatch_count", "response_count", "first_attempt", "last_attempt":
        task.ClearField(field)
    return task
