"""Microsoft's emulator of Blob Storage."""

from pathlib import Path

from harness.process import LOOPBACK, Process, free_ports
from harness.system import npm_package

VERSION = "3.35.0"
ACCOUNT = "weir"
# "azurite-s3cret" in base64.
KEY = "YXp1cml0ZS1zM2NyZXQ="


def start(directory: Path) -> dict[str, str]:
    program = npm_package("azurite", VERSION) / "dist" / "src" / "blob" / "main.js"
    [port] = free_ports(1, 14650)
    process = Process(directory / "blob")
    command = [
        *("env", f"AZURITE_ACCOUNTS={ACCOUNT}:{KEY}", "node", str(program)),
        *("--blobHost", LOOPBACK, "--blobPort", str(port), "--inMemoryPersistence"),
        *("--disableTelemetry", "--skipApiVersionCheck", "--silent"),
        # Or it would take the first word of any host name for the account.
        "--disableProductStyleUrl",
    ]
    process.start(command, port)
    process.wait_until_listening()
    url = f"http://{LOOPBACK}:{port}/{ACCOUNT}"
    return {
        "WEIR_TEST_AZURITE": url,
        "WEIR_TEST_AZURITE_CONNECTION_STRING": (
            f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={KEY};"
            f"BlobEndpoint={url};"
        ),
    }
