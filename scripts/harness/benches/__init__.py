"""Benchmarks, one module each. A module has `measure(bench)`, and a line in __main__.py."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import kafka
from harness.benches.relay import Relay, relay
from harness.java import PEAK_SPEED
from harness.process import LOOPBACK, free_ports
from harness.system import CHECKOUT, cache_dir, say
from harness.timing import Command
from harness.toolchain import python_tools


def python_module(name: str, *arguments: str, variables: Sequence[str] = ()) -> Command:
    """One of this folder's, run with the Python that has the brokers' clients."""
    environment = ("env", *variables, f"PYTHONPATH={CHECKOUT / 'scripts'}")
    return (*environment, python_tools() / "python", "-m", f"harness.benches.{name}", *arguments)


@dataclass(frozen=True)
class Bench:
    weir: Path
    runs: int
    scale: float
    minutes: int = 60

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def command(self, address: str, *arguments: str) -> Command:
        return self.command_on(f"kafka://{address}", *arguments)

    def command_on(self, url: str, *arguments: str, config: Path = Path(os.devnull)) -> Command:
        """weir on this connection, with an empty config in place of the user's."""
        # The journal of a benchmark does not belong in the user's.
        state = f"WEIR_STATE_DIR={cache_dir() / 'bench-state'}"
        # Nothing can be kept there, so each run is a first one.
        cache = f"WEIR_CACHE_DIR={os.devnull}"
        return ["env", state, cache, self.weir, *arguments, "-c", url, "--config", config]

    @contextmanager
    def broker(self) -> Iterator[str]:
        """The address of an empty broker, which is deleted afterwards."""
        with self.relayed_broker() as (address, _):
            yield address

    @contextmanager
    def relayed_broker(self) -> Iterator[tuple[str, Relay]]:
        """Also a proxy, which the broker advertises to the clients that come through it."""
        port, controller_port, inner_port, relay_port = free_ports(4, first=19492)
        listeners = {"PLAINTEXT": port, "RELAYED": inner_port}
        settings = kafka.node_settings(1, listeners, controller_port, relay_port=relay_port)
        # A deleted copy is dropped before the system spends time on writing it to disk.
        settings = {**settings, "log.segment.delete.delay.ms": 100}
        cache_dir().mkdir(parents=True, exist_ok=True)
        # The system's temporary directory may be in memory, and the data runs to gigabytes.
        with tempfile.TemporaryDirectory(prefix="bench-", dir=cache_dir()) as directory:
            say("Starting a broker")
            node = kafka.start_node(
                Path(directory) / "1",
                kafka.new_cluster_id(),
                settings,
                port,
                heap="2g",
                tuning=PEAK_SPEED,
            )
            try:
                node.wait_until_listening()
                with relay(relay_port, inner_port) as proxy:
                    yield f"{LOOPBACK}:{port}", proxy
            finally:
                node.stop()
