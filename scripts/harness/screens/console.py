"""The real binary behind a terminal emulator."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyte

from harness import Failure

PATIENCE_SECONDS = 30
# A frame is written in one piece, so this much silence means that it is complete.
QUIET_SECONDS = 0.15


class Console:
    def __init__(self, descriptor: int, columns: int, rows: int) -> None:
        self.screen = pyte.Screen(columns, rows)
        self._stream = pyte.ByteStream(self.screen)
        self._descriptor = descriptor

    def press(self, keys: str) -> None:
        os.write(self._descriptor, keys.encode())

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if select.select([self._descriptor], [], [], QUIET_SECONDS)[0]:
                self._stream.feed(os.read(self._descriptor, 1 << 16))
            elif any(text in line for line in self.screen.display):
                return
        shown = "\n".join(self.screen.display)
        raise Failure(f'the console never showed "{text}":\n{shown}')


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
            yield Console(ours, columns, rows)
        finally:
            process.kill()
            os.close(ours)
