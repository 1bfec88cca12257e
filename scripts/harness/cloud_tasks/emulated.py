"""The store that keeps its queues in the emulator."""

from grpc import RpcError, insecure_channel  # type: ignore[import-untyped]

from harness.cloud_tasks.errors import ApiError
from harness.cloud_tasks.messages import Message, new, translate
from harness.cloud_tasks.stats import stats_of
from harness.cloud_tasks.targets import Targets

TIMEOUT_SECONDS = 20


class Emulated:
    def __init__(self, address: str, targets: Targets) -> None:
        self._channel = insecure_channel(address, [("grpc.max_receive_message_length", -1)])
        self._targets = targets

    def locations(self, project: str) -> list[str]:
        return list({queue.name.rpartition("/queues/")[0] for queue in self._under(project)})

    def queues(self, location: str) -> list[Message]:
        return [_beta_queue(queue) for queue in self._under(location)]

    def queue(self, name: str) -> Message:
        return _beta_queue(self._call("GetQueue", "Queue", name=name))

    def stats(self, queue: Message) -> Message:
        tasks = self._call("ListTasks", "ListTasksResponse", parent=queue.name).tasks
        return stats_of(queue, tasks, self._targets.count_last_minute(queue.name))

    def set_paused(self, name: str, paused: bool) -> Message:
        method = "PauseQueue" if paused else "ResumeQueue"
        return _beta_queue(self._call(method, "Queue", name=name))

    def tasks(self, queue: str) -> list[Message]:
        tasks = self._call("ListTasks", "ListTasksResponse", parent=queue).tasks
        return [translate(task, "v2beta3") for task in tasks]

    def task(self, name: str) -> Message:
        try:
            return translate(self._call("GetTask", "Task", name=name), "v2beta3")
        except ApiError as error:
            # Only here does the emulator call a finished task FAILED_PRECONDITION.
            raise ApiError("NOT_FOUND", str(error)) if error.status == 400 else error from None

    def create_task(self, queue: str, task: Message) -> Message:
        created = self._call("CreateTask", "Task", parent=queue, task=translate(task, "v2"))
        return translate(created, "v2beta3")

    def delete_task(self, name: str) -> None:
        self._call("DeleteTask", None, name=name)

    def run_task(self, name: str) -> Message:
        return translate(self._call("RunTask", "Task", name=name), "v2beta3")

    def _under(self, parent: str) -> list[Message]:
        """The emulator lists the queues of every project, whichever is asked for."""
        queues = self._call("ListQueues", "ListQueuesResponse", parent=parent).queues
        return [queue for queue in queues if queue.name.startswith(f"{parent}/")]

    def _call(self, method: str, answer: str | None, **fields: object) -> Message:
        request = new(f"{method}Request", "v2", **fields).SerializeToString()
        call = self._channel.unary_unary(f"/google.cloud.tasks.v2.CloudTasks/{method}")
        try:
            encoded = call(request, timeout=TIMEOUT_SECONDS)
        except RpcError as error:
            raise ApiError(error.code().name, error.details()) from None
        return new(answer, "v2").FromString(encoded) if answer else None


def _beta_queue(queue: Message) -> Message:
    """Adds the fields that v2 lacks, with Google's defaults."""
    beta = translate(queue, "v2beta3")
    beta.type_ = beta.PUSH
    beta.task_ttl.seconds = 31 * 86400
    beta.tombstone_ttl.seconds = 3600
    return beta
