"""Installs the emulator and Google's Python client."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

from harness import Failure
from harness.system import cached, make_venv, require_programs, run, say

EMULATOR = "github.com/aertje/cloud-tasks-emulator@v1.2.0"
EMULATOR_SUM = "h1:5f/242d3b8toxqv62Ll8N9VQf4azRteDD6+TAqY0Blk="


def emulator_binary() -> Path:
    repairs = Path(__file__).with_name("emulator.patch")

    def build(directory: Path) -> None:
        require_programs({"go": "golang-go", "patch": "patch"})
        say("Building the Cloud Tasks emulator")
        module = json.loads(run("go", "mod", "download", "-json", EMULATOR))
        if module["Sum"] != EMULATOR_SUM:
            raise Failure(f"{EMULATOR} has the checksum {module['Sum']}, not {EMULATOR_SUM}.")
        for source in Path(module["Dir"]).iterdir():
            if source.is_file():
                shutil.copyfile(source, directory / source.name)
        run("patch", "-p1", "-d", directory, "-i", repairs)
        # Debian 12's Go is too old for `go build -C`.
        run("sh", "-c", 'cd "$0" && CGO_ENABLED=0 go build -o emulator .', directory)

    digest = _digest(EMULATOR.encode() + repairs.read_bytes())
    return cached(f"cloud-tasks-emulator-{digest}", build) / "emulator"


def python_with_client() -> Path:
    requirements = Path(__file__).with_name("requirements.txt")

    def install(directory: Path) -> None:
        say("Installing Google's Cloud Tasks client")
        make_venv(directory, "--requirement", requirements)

    digest = _digest(requirements.read_bytes() + sys.version.encode())
    return cached(f"cloud-tasks-python-{digest}", install) / "bin" / "python"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
