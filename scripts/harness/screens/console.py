"""The real binary behind a terminal emulator."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyte

from harness import Failure

PATIENCE_SECONDS = 30
# A frame is written in one piece, so this much silence means that it is complete.
QUIET_SECONDS = 0.15

ESCAPE = "\x1b"


class Console:
    def __init__(self, pid: int, descriptor: int, columns: int, rows: int) -> None:
        self.pid = pid
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self._descriptor = descriptor

    def press(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def line(self, row: int) -> str:
        cells = self.screen.buffer[row % self.screen.lines]
        return "".join(cells[column].data for column in range(self.screen.columns))

    def time_of(self, what: str, holds: Callable[[], bool]) -> float:
        """When the output arrived that made this true, by `time.perf_counter`."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
            output, arrived = os.read(self._descriptor, 1 << 16), time.perf_counter()
            self._stream.feed(output)
            if holds():
                return arrived
        raise self._never_showed(what)

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                self._stream.feed(os.read(self._descriptor, 1 << 16))

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if select.select([self._descriptor], [], [], QUIET_SECONDS)[0]:
                self._stream.feed(os.read(self._descriptor, 1 << 16))
            elif any(text in line for line in self.screen.display):
                return
        raise self._never_showed(f'"{text}"')

    def _never_showed(self, what: str) -> Failure:
        return Failure("\n".join([f"the console never showed {what}:", *self.screen.display]))


@contextmanager
def console(
    command: Sequence[str], environment: Mapping[str, str], columns: int, rows: int
) -> Iterator[Console]:
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment, start_new_session=True
    ) as process:
        os.close(theirs)
        try:
            yield Console(process.pid, ours, columns, rows)
        finally:
            process.kill()
            os.close(ours)
