"""Local services, one module each.

A module has `start(directory) -> dict[str, str]`. It installs what it needs, starts each of its
processes as a `Process` in a subdirectory, waits until they answer, and returns the environment
variables by which tests find them. A heavy one that only one test suite needs names it in `SUITE`.
"""

import importlib
import json
import pkgutil
import shutil
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from harness import Failure
from harness.process import Process
from harness.system import cache_dir, locked, say


@dataclass(frozen=True)
class Service:
    name: str

    @property
    def directory(self) -> Path:
        return cache_dir() / "running" / self.name

    @property
    def suite(self) -> str | None:
        """The only suite during which scripts/test runs it."""
        suite: str | None = getattr(self._module(), "SUITE", None)
        return suite

    def up(self) -> bool:
        """Returns whether this call started it."""
        with locked(f"service-{self.name}"):
            if self.environment() is not None:
                return False
            self._discard()
            self.directory.mkdir(parents=True)
            say(f"Starting {self.name}")
            try:
                environment = self._module().start(self.directory)
            except BaseException:
                self._stop()
                raise
            (self.directory / "environment.json").write_text(json.dumps(environment))
            return True

    def down(self) -> None:
        with locked(f"service-{self.name}"):
            self._discard()

    def environment(self) -> dict[str, str] | None:
        """None unless it finished starting and all its processes are alive."""
        recorded = self.directory / "environment.json"
        if not recorded.exists() or not all(each.pid() for each in self._processes()):
            return None
        environment: dict[str, str] = json.loads(recorded.read_text())
        return environment

    def process(self, node: str) -> Process:
        known = {each.directory.name: each for each in self._processes()}
        if node not in known:
            raise Failure(f"{self.name} has no node {node}; it has: {', '.join(known) or 'none'}")
        return known[node]

    def _module(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.name.replace('-', '_')}")

    def _processes(self) -> list[Process]:
        return [Process(file.parent) for file in sorted(self.directory.glob("*/pid.json"))]

    def _stop(self) -> None:
        for process in self._processes():
            process.stop()

    def _discard(self) -> None:
        self._stop()
        shutil.rmtree(self.directory, ignore_errors=True)


def all_services() -> list[Service]:
    return [Service(module.name.replace("_", "-")) for module in pkgutil.iter_modules(__path__)]
