"""PostgreSQL: Debian's version, and the oldest and newest that weir supports from conda-forge.

Only Debian's runs here. Slots share a server's log, so each test starts a server of its own.
"""

import os
import shutil
from pathlib import Path

from harness import Failure
from harness.certificates import certificates
from harness.process import LOOPBACK, Process, free_ports
from harness.system import cache_dir, cached, conda_package, install_packages, run

FROM_CONDA = {"OLDEST": "12", "NEWEST": "18"}
PASSWORD = "postgres-s3cret"
SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
fsync = off
shared_buffers = 16MB
autovacuum = off
min_wal_size = 2MB
max_replication_slots = 120
max_prepared_transactions = 2
"""

# PostgreSQL refuses to run as root, and another user cannot see into root's home.
IS_ROOT = os.geteuid() == 0
UNPRIVILEGED = ("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups") * IS_ROOT


def _readable_cache() -> Path:
    return Path("/var/cache/weir-dev") if IS_ROOT else cache_dir()


def _from_debian() -> Path:
    def installed() -> Path | None:
        return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)

    if not installed():
        install_packages("postgresql")
    if initdb := installed():
        return initdb.parent
    raise Failure("Install Debian's postgresql package.")


def _template(name: str, programs: Path) -> Path:
    """An empty cluster to copy, with small segments so that limits are reached quickly."""

    def create(directory: Path) -> None:
        if IS_ROOT:
            shutil.chown(directory, "nobody")
        password = directory / "password"
        password.write_text(PASSWORD)
        run(
            *UNPRIVILEGED,
            programs / "initdb",
            *(f"--pgdata={directory / 'data'}", "--no-sync"),
            *("--username=postgres", f"--pwfile={password}", "--auth=scram-sha-256"),
            *("--wal-segsize=1", "--encoding=UTF8", "--locale=C"),
        )
        with (directory / "data" / "postgresql.conf").open("a") as settings:
            settings.write(SETTINGS)

    version = run(programs / "initdb", "--version").split()[2]
    return cached(f"postgres-template-{name}-{version}", create, _readable_cache()) / "data"


def start(directory: Path) -> dict[str, str]:
    versions = {"DEBIAN": _from_debian()}
    for name, version in FROM_CONDA.items():
        versions[name] = conda_package("postgresql", version, _readable_cache()) / "bin"
    environment = {"WEIR_TEST_POSTGRES_CERTIFICATES": str(certificates())}
    for name, programs in versions.items():
        environment[f"WEIR_TEST_POSTGRES_{name}_PROGRAMS"] = str(programs)
        environment[f"WEIR_TEST_POSTGRES_{name}_TEMPLATE"] = str(_template(name, programs))

    [port] = free_ports(1, 14750)
    data = _readable_cache() / f"postgres-running-{port}"
    shutil.rmtree(data, ignore_errors=True)
    run("cp", "-a", environment["WEIR_TEST_POSTGRES_DEBIAN_TEMPLATE"], data)
    process = Process(directory / "primary")
    server = [str(versions["DEBIAN"] / "postgres"), "-D", str(data), "-p", str(port)]
    process.start([*UNPRIVILEGED, *server], port)
    process.wait_until_listening()
    url = f"postgres://postgres:{PASSWORD}@{LOOPBACK}:{port}/postgres"
    return {"WEIR_TEST_POSTGRES": url, **environment}
