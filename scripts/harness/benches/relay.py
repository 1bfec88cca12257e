"""A loopback proxy in front of a server, which counts what passes and can delay it."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from harness.process import LOOPBACK


@dataclass
class Relay:
    address: str
    round_trip_seconds: float = 0
    requests: int = 0
    answer_bytes: int = 0


def kafka_requests(state: Relay) -> Callable[[bytes], None]:
    """Each request starts with its length, in four bytes."""
    pending = bytearray()

    def count(data: bytes) -> None:
        pending.extend(data)
        while len(pending) >= (size := 4 + int.from_bytes(pending[:4], "big")):
            del pending[:size]
            state.requests += 1

    return count


def http_requests(state: Relay) -> Callable[[bytes], None]:
    """A request without a body ends at its first empty line."""
    pending = b""

    def count(data: bytes) -> None:
        nonlocal pending
        *whole, pending = (pending + data).split(b"\r\n\r\n")
        state.requests += len(whole)

    return count


@contextmanager
def relay(
    port: int,
    server_port: int,
    counter: Callable[[Relay], Callable[[bytes], None]] = kafka_requests,
) -> Iterator[Relay]:
    state = Relay(f"{LOOPBACK}:{port}")
    loop = asyncio.new_event_loop()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # TCP's handshake takes a round trip too.
        await asyncio.sleep(state.round_trip_seconds)
        answers, questions = await asyncio.open_connection(LOOPBACK, server_port)
        await asyncio.gather(
            _forward(reader, questions, state, counter(state)),
            _forward(answers, writer, state, count_answer),
        )

    def count_answer(data: bytes) -> None:
        state.answer_bytes += len(data)

    server = loop.run_until_complete(asyncio.start_server(connect, LOOPBACK, port))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield state
    finally:
        loop.call_soon_threadsafe(server.close)


async def _forward(
    source: asyncio.StreamReader,
    sink: asyncio.StreamWriter,
    state: Relay,
    count: Callable[[bytes], None],
) -> None:
    loop = asyncio.get_running_loop()
    delayed: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, data = await delayed.get()
            await asyncio.sleep(max(0, due - loop.time()))
            if not data or sink.is_closing():
                return sink.close()
            sink.write(data)

    delivery = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while data := await source.read(1 << 20):
            count(data)
            delayed.put_nowait((loop.time() + state.round_trip_seconds / 2, data))
    delayed.put_nowait((0, b""))
    await delivery
