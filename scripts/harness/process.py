"""Background processes that outlive the script, found again by a recorded pid."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness import Failure

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Process:
    """Its directory holds the command, the pid and the log."""

    directory: Path

    @property
    def log(self) -> Path:
        return self.directory / "log"

    def start(self, command: Sequence[str], port: int) -> None:
        """`port` is one that the process opens once it is up."""
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "command.json").write_text(json.dumps([list(command), port]))
        with self.log.open("ab") as log:
            child = subprocess.Popen(
                command,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        (self.directory / "pid.json").write_text(json.dumps([child.pid, _birth(child.pid)]))

    def restart(self) -> None:
        self.stop()
        self.start(*self._command_and_port())
        self.wait_until_listening()

    def pid(self) -> int | None:
        """None once it has ended, even if another process has since been given the number."""
        try:
            pid, birth = json.loads((self.directory / "pid.json").read_text())
        except FileNotFoundError:
            return None
        return int(pid) if birth and _birth(pid) == birth else None

    def send(self, number: signal.Signals) -> None:
        if pid := self.pid():
            with suppress(ProcessLookupError):
                os.killpg(pid, number)

    def stop(self) -> None:
        # The data is disposable, so a clean shutdown would only cost time.
        self.send(signal.SIGKILL)
        self._wait(lambda: self.pid() is None, "stop")

    def wait_until_listening(self) -> None:
        _, port = self._command_and_port()

        def is_listening() -> bool:
            if self.pid() is None:
                raise self._failure("ended while starting")
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) == 0

        self._wait(is_listening, f"open port {port}")

    def _command_and_port(self) -> tuple[list[str], int]:
        command, port = json.loads((self.directory / "command.json").read_text())
        return command, port

    def _wait(self, condition: Callable[[], bool], goal: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise self._failure(f"did not {goal} within {PATIENCE_SECONDS} s")
            time.sleep(0.1)

    def _failure(self, what: str) -> Failure:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])
        return Failure(f"{self.directory} {what}. Its log ends:\n{tail}")


def _birth(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with the same pid."""
    if Path("/proc/self/stat").exists():
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return None
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return None if fields[0] == "Z" else f"{boot} {fields[19]}"
    listing = subprocess.run(
        ["ps", "-o", "state=,lstart=", "-p", str(pid)], capture_output=True, text=True, check=False
    )
    state, _, started = listing.stdout.strip().partition(" ")
    return None if state[:1] in ("", "Z") else started.strip()


def free_ports(count: int, first: int) -> list[int]:
    """Counts up from `first`, so that addresses stay the same from one run to the next."""
    ports: list[int] = []
    for port in range(first, first + 100):
        with socket.socket() as probe, suppress(OSError):
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((LOOPBACK, port))
            ports.append(port)
        if len(ports) == count:
            return ports
    raise Failure(f"Fewer than {count} ports are free from {first} up.")
