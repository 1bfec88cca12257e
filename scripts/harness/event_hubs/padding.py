"""Writes out the trailing null fields of a frame, which Proton omits as AMQP allows.

The Python SDK fails on a frame that lacks any of its fields.
"""

import struct

# From open to close, by descriptor.
FIELD_COUNTS = {16: 10, 17: 8, 18: 14, 19: 11, 20: 11, 21: 6, 22: 3, 23: 1, 24: 1}
NULL, LIST0, LIST8, LIST32 = b"\x40", 0x45, 0xC0, 0xD0


def take_padded(output: bytearray, max_frame_size: int) -> bytes:
    """Removes the whole frames from `output`. One that has no room for padding gets none."""
    padded = bytearray()
    while len(output) >= 8:
        is_protocol_header = output.startswith(b"AMQP")
        size = 8 if is_protocol_header else int.from_bytes(output[:4], "big")
        if len(output) < size:
            break
        frame = _pad(bytes(output[:size]))
        padded += output[:size] if 0 < max_frame_size < len(frame) else frame
        del output[:size]
    return bytes(padded)


def _pad(frame: bytes) -> bytes:
    # Eight bytes of header, three of descriptor, the list of fields, and a transfer's payload.
    if len(frame) == 8 or frame[10] not in FIELD_COUNTS:
        return frame
    width = {LIST0: 0, LIST8: 1, LIST32: 4}[frame[11]]
    start = 12 + 2 * width
    end = 12 + width + int.from_bytes(frame[12 : 12 + width], "big")
    present, count = int.from_bytes(frame[12 + width : start], "big"), FIELD_COUNTS[frame[10]]
    fields = frame[start:end] + NULL * (count - present)
    rest = frame[4:11] + struct.pack(">BII", LIST32, len(fields) + 4, count) + fields + frame[end:]
    return struct.pack(">I", len(rest) + 4) + rest
