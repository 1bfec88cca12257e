"""Google's Pub/Sub emulator. Its jar is run directly, since gcloud probes the metadata address."""

import os
import shutil
from pathlib import Path

from harness import Failure
from harness.java import QUICK_START, require_java
from harness.process import LOOPBACK, Process, free_ports
from harness.system import install_packages


def _installed() -> Path | None:
    gcloud = shutil.which("gcloud")
    beside = Path(gcloud).resolve().parents[1] if gcloud else Path("/usr/lib/google-cloud-sdk")
    root = Path(os.environ.get("CLOUDSDK_ROOT_DIR") or beside)
    return max(root.glob("platform/pubsub-emulator/lib/*.jar"), default=None)


def jar() -> Path:
    advice = (
        "Install the Google Cloud SDK's pubsub-emulator component. "
        "Set CLOUDSDK_ROOT_DIR if gcloud is not on PATH."
    )
    if not _installed():
        try:
            install_packages("google-cloud-cli-pubsub-emulator")
        except Failure as failure:
            raise Failure(f"{failure}\n{advice}") from None
    if found := _installed():
        return found
    raise Failure(advice)


def start(directory: Path, flags: tuple[str, ...] = QUICK_START) -> dict[str, str]:
    require_java()
    [port] = free_ports(1, 14700)
    process = Process(directory / "emulator")
    process.start(
        ["java", *flags, "-jar", str(jar()), f"--host={LOOPBACK}", f"--port={port}"], port
    )
    process.wait_until_listening()
    return {"WEIR_TEST_PUBSUB": f"{LOOPBACK}:{port}"}
