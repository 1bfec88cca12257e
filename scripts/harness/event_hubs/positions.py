"""Native offsets, and where a receiver's filter makes it start."""

import re
from bisect import bisect_left

from harness.event_hubs import ARGUMENT_ERROR, Refusal
from harness.event_hubs.hubs import Hubs, Partition

SELECTOR = re.compile(
    r"amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time) *(>=?) *'(.*)'"
)


def native_offset(partition_id: int, sequence_number: int) -> int:
    """Grows in uneven steps, so that a client can only learn it by reading the event."""
    if sequence_number < 0:
        return -1
    return 2**32 * (partition_id + 1) + 136 * sequence_number + sequence_number**2 % 97


def start_of(selector: str | None, partition: Partition, hubs: Hubs) -> int:
    """The sequence number of the first event to deliver."""
    if selector is None:
        return partition.first
    match = SELECTOR.fullmatch(selector)
    if not match:
        raise Refusal(ARGUMENT_ERROR, f"The filter {selector!r} is invalid.")
    field, operator, text = match.groups()
    if (field, text) == ("offset", "@latest"):
        return partition.end
    invalid = f"The supplied {field.replace('-', ' ')} '{text}' is invalid."
    if not re.fullmatch(r"-1|[0-9]{1,18}", text):
        raise Refusal(ARGUMENT_ERROR, invalid)
    least = int(text) + (operator == ">")
    if field == "enqueued-time":
        return hubs.first_since(partition, least)

    def value_at(sequence_number: int) -> int:
        if field == "offset":
            return native_offset(partition.id, sequence_number)
        return sequence_number

    last = value_at(partition.end - 1)
    if int(text) > last:
        ending = f"The last {field.replace('-', ' ')} in the system is '{last}'"
        raise Refusal(ARGUMENT_ERROR, f"{invalid} {ending}")
    return bisect_left(range(partition.end), least, lo=partition.first, key=value_at)
