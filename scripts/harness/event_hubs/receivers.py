"""The clients' receivers: who may read a partition, and delivery to them."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import KafkaException
from proton import Condition, Link, Message, symbol, timestamp

from harness.event_hubs import LINK_STOLEN, NOT_FOUND, SERVER_BUSY, UNAUTHORIZED, Refusal
from harness.event_hubs.hubs import Event, Hubs, Partition, Reader
from harness.event_hubs.nodes import text
from harness.event_hubs.positions import native_offset, start_of
from harness.event_hubs.tokens import covers, path_of

ADDRESS = re.compile(r"([^/]+)/ConsumerGroups/([^/]+)/Partitions/([^/]+)", re.IGNORECASE)
SELECTOR_FILTER = "apache.org:selector-filter:string"


@dataclass(frozen=True)
class Receiver:
    link: Link
    partition: Partition
    group: str
    epoch: int | None
    reader: Reader


class Receivers:
    def __init__(self, hubs: Hubs, log: Path) -> None:
        self._hubs = hubs
        self._log = log
        self._attached: list[Receiver] = []

    def attach(self, link: Link, grants: set[str]) -> None:
        address = link.remote_source.address or ""
        match = ADDRESS.fullmatch(path_of(address))
        if not match:
            raise Refusal(NOT_FOUND, f"The messaging entity '{address}' could not be found.")
        hub, group, partition_id = match.groups()
        selector = _selector(link)
        epoch = (link.remote_properties or {}).get("com.microsoft:epoch")
        refused = None
        try:
            if not any(covers(grant, address) for grant in grants):
                raise Refusal(UNAUTHORIZED, "Unauthorized access. 'Listen' claim(s) are required.")
            partition = self._hubs.partition(hub, partition_id)
            start = start_of(selector, partition, self._hubs)
            self._displace_others(partition, group.lower(), epoch)
            reader = self._hubs.reader(partition, start)
            self._attached.append(Receiver(link, partition, group.lower(), epoch, reader))
        except Refusal as refusal:
            refused = refusal.condition
            raise
        except KafkaException as error:
            refused = SERVER_BUSY
            raise Refusal(refused, str(error)) from error
        finally:
            line = {"hub": hub, "group": group, "partition": partition_id, "filter": selector}
            with self._log.open("a") as log:
                log.write(json.dumps({**line, "epoch": epoch, "refused": refused}) + "\n")

    def forget(self, is_gone: Callable[[Link], bool]) -> None:
        for receiver in [each for each in self._attached if is_gone(each.link)]:
            self._attached.remove(receiver)
            receiver.reader.close()

    def deliver(self) -> bool:
        """Returns whether any receiver has credit left, and so is waiting for events."""
        for receiver in list(self._attached):
            try:
                while receiver.link.credit > 0 and (event := receiver.reader.next_event()):
                    send(receiver.link, _message(receiver.partition, event))
            except KafkaException as error:
                self._disconnect(receiver, SERVER_BUSY, str(error))
        return any(receiver.link.credit > 0 for receiver in self._attached)

    def _displace_others(self, partition: Partition, group: str, epoch: int | None) -> None:
        place = (partition.hub, partition.id, group)
        others = [
            each
            for each in self._attached
            if (each.partition.hub, each.partition.id, each.group) == place
        ]
        for other in others:
            if other.epoch is not None and (epoch is None or epoch < other.epoch):
                reason = f"A receiver with the higher epoch '{other.epoch}' already exists."
                raise Refusal(LINK_STOLEN, reason)
        # An equal epoch wins too: processors all use 0, and take partitions from each other.
        if epoch is not None:
            for other in others:
                reason = f"A new receiver with the epoch '{epoch}' has disconnected this one."
                self._disconnect(other, LINK_STOLEN, reason)

    def _disconnect(self, receiver: Receiver, condition: str, description: str) -> None:
        receiver.link.condition = Condition(condition, description)
        receiver.link.close()
        self.forget(lambda link: link == receiver.link)


def send(link: Link, message: Message) -> None:
    """Settled at once, because nothing is ever sent again."""
    link.send(message).settle()


def _selector(link: Link) -> str | None:
    filters = link.remote_source.filter
    filters.rewind()
    described = filters.get_object().get(SELECTOR_FILTER) if filters.next() else None
    return None if described is None else text(described.value)


def _message(partition: Partition, event: Event) -> Message:
    annotations = {
        symbol("x-opt-sequence-number"): event.sequence_number,
        symbol("x-opt-offset"): str(native_offset(partition.id, event.sequence_number)),
        symbol("x-opt-enqueued-time"): timestamp(event.enqueued_ms),
    }
    # `inferred` makes the body a data section.
    return Message(event.body, annotations=annotations, inferred=True)
