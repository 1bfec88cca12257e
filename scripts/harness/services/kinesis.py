"""kinesis-local, the one emulator that splits, merges and ends shards as Kinesis does."""

from pathlib import Path

from harness.process import LOOPBACK, Process, free_ports
from harness.system import npm_package

VERSION = "0.6.2"

# It has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = f"""
const {{ Server }} = require("net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (where, ...rest) {{
  const options = typeof where === "object" ? where : {{ port: where }};
  const callbacks = rest.filter((each) => typeof each === "function");
  return listen.call(this, {{ ...options, host: "{LOOPBACK}" }}, ...callbacks);
}};
"""


def start(directory: Path) -> dict[str, str]:
    package = npm_package("kinesis-local", VERSION)
    plain, tls = free_ports(2, 14600)
    preload = directory / "loopback-only.js"
    preload.write_text(LOOPBACK_ONLY)
    settings = {
        "KINESIS_MOCK_PLAIN_PORT": plain,
        "KINESIS_MOCK_TLS_PORT": tls,
        "KINESIS_MOCK_CERT_PATH": package / "server.json",
        "SHARD_LIMIT": 100_000,
        "LOG_LEVEL": "ERROR",
        "LOAD_DATA_IF_EXISTS": "false",
    }
    variables = [f"{name}={value}" for name, value in settings.items()]
    process = Process(directory / "node")
    process.start(["env", *variables, "node", "-r", str(preload), str(package / "main.js")], plain)
    process.wait_until_listening()
    return {"WEIR_TEST_KINESIS": f"http://{LOOPBACK}:{plain}"}
