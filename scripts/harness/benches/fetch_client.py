"""Fetches a whole topic and looks at no record, which shows how fast the broker can serve it.

Its arguments are the broker, the topic and its number of partitions. It prints how many records
there were.
"""

import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

FETCH, VERSION = 1, 4
FETCH_BYTES = 1 << 20
# A batch starts with its first offset and its length. Its last offset's distance comes later.
BATCH_HEAD = struct.Struct(">qi11xi")
BATCH_PREFIX_BYTES = 12


def _request(topic: bytes, partition: int, offset: int) -> bytes:
    head = struct.pack(">hhih", FETCH, VERSION, 0, -1)
    limits = struct.pack(">iiiib", -1, 0, 1, FETCH_BYTES, 0)
    place = struct.pack(
        f">ih{len(topic)}siiqi", 1, len(topic), topic, 1, partition, offset, FETCH_BYTES
    )
    return struct.pack(">i", len(head + limits + place)) + head + limits + place


def _drain(address: str, topic: bytes, partition: int) -> int:
    host, _, port = address.rpartition(":")
    answer = memoryview(bytearray(4 * FETCH_BYTES))
    # These come after the answer's id, its throttle time, the topic's name and the partition's id.
    fields, fields_at = struct.Struct(">hq8xii"), 22 + len(topic)
    offset, end = 0, 1
    with socket.create_connection((host, int(port))) as broker:
        while offset < end:
            broker.sendall(_request(topic, partition, offset))
            size = int.from_bytes(broker.recv(4, socket.MSG_WAITALL), "big")
            broker.recv_into(answer, size, socket.MSG_WAITALL)
            error, end, _, _ = fields.unpack_from(answer, fields_at)
            if error:
                sys.exit(f"The broker answered with error {error}.")
            at = fields_at + fields.size
            while at + BATCH_HEAD.size <= size:
                first, length, last = BATCH_HEAD.unpack_from(answer, at)
                at += BATCH_PREFIX_BYTES + length
                if at <= size:
                    offset = first + last + 1
    return offset


if __name__ == "__main__":
    address, topic, partitions = sys.argv[1], sys.argv[2].encode(), int(sys.argv[3])
    with ThreadPoolExecutor(partitions) as threads:
        print(sum(threads.map(partial(_drain, address, topic), range(partitions))))
