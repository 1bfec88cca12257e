"""Moves bytes between the clients' sockets and Proton, and hands Proton's events to the server."""

import asyncio
import time

from proton import Collector, Connection, Transport

from harness.event_hubs.padding import take_padded
from harness.event_hubs.receivers import Receivers
from harness.event_hubs.server import Server

POLL_SECONDS = 0.02
HEARTBEAT_SECONDS = 1


class Sockets:
    def __init__(self, server: Server, receivers: Receivers) -> None:
        self._server = server
        self._receivers = receivers
        self._events = Collector()
        self._peers: list[Peer] = []
        self._timer: asyncio.TimerHandle | None = None

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(writer, self._events)
        self._peers.append(peer)
        try:
            while (room := peer.amqp.capacity()) > 0 and (received := await reader.read(room)):
                peer.amqp.push(received)
                self._advance()
        except ConnectionError:
            pass
        finally:
            self._peers.remove(peer)
            writer.close()
            peer.amqp.close_tail()
            peer.amqp.close_head()
            self._advance()
            peer.amqp.unbind()

    def _advance(self) -> None:
        """One client's frame can concern another, whose receiver it displaces."""
        while event := self._events.peek():
            if handle := getattr(self._server, event.type.method, None):
                handle(event)
            self._events.pop()
        is_waiting = self._receivers.deliver()
        for peer in self._peers:
            peer.flush()
        if self._timer:
            self._timer.cancel()
        if self._peers:
            delay = POLL_SECONDS if is_waiting else HEARTBEAT_SECONDS
            self._timer = asyncio.get_running_loop().call_later(delay, self._advance)


class Peer:
    def __init__(self, writer: asyncio.StreamWriter, events: Collector) -> None:
        self._writer = writer
        self._output = bytearray()
        self._connection = Connection()
        self._connection.collect(events)
        self.amqp = Transport(Transport.SERVER)
        self.amqp.sasl().allowed_mechs("ANONYMOUS")
        self.amqp.bind(self._connection)

    def flush(self) -> None:
        self.amqp.tick(time.monotonic())
        while (pending := self.amqp.pending()) > 0:
            self._output += self.amqp.peek(pending)
            self.amqp.pop(pending)
        self._writer.write(take_padded(self._output, self.amqp.remote_max_frame_size))
        if pending < 0:
            self._writer.close()
