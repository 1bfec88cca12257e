"""Benchmarks, one module each. A module has `measure(bench)`, and a line in scripts/bench."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import kafka
from harness.process import LOOPBACK, free_ports
from harness.system import cache_dir, say
from harness.timing import Command


@dataclass(frozen=True)
class Bench:
    weir: Path
    runs: int
    scale: float

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def command(self, address: str, *arguments: str) -> Command:
        return self.command_on(f"kafka://{address}", *arguments)

    def command_on(self, url: str, *arguments: str) -> Command:
        """weir on this connection, with an empty config in place of the user's."""
        # The journal of a benchmark does not belong in the user's.
        state = f"WEIR_STATE_DIR={cache_dir() / 'bench-state'}"
        return ["env", state, self.weir, *arguments, "-c", url, "--config", os.devnull]

    @contextmanager
    def broker(self) -> Iterator[str]:
        """The address of an empty broker, which is deleted afterwards."""
        port, controller_port = free_ports(2, first=19492)
        settings = kafka.node_settings(1, {"PLAINTEXT": port}, controller_port)
        cache_dir().mkdir(parents=True, exist_ok=True)
        # The system's temporary directory may be in memory, and the data runs to gigabytes.
        with tempfile.TemporaryDirectory(prefix="bench-", dir=cache_dir()) as directory:
            say("Starting a broker")
            node = kafka.start_node(
                Path(directory) / "1", kafka.new_cluster_id(), settings, port, heap="2g"
            )
            try:
                node.wait_until_listening()
                yield f"{LOOPBACK}:{port}"
            finally:
                node.stop()
