"""OpenSSH's server, with host names that only it can resolve."""

import os
import shlex
from pathlib import Path

from harness.certificates import PRIVATE_HOSTS
from harness.process import LOOPBACK, Process, free_ports
from harness.system import conda_package, install_packages, run

PASSPHRASE = "key-s3cret"
# The server's certificate does not list this one.
UNLISTED_HOST = "other.weir.invalid"


def start(directory: Path) -> dict[str, str]:
    # Debian's package would also start a server for the whole machine.
    openssh = conda_package("openssh", "10") / "bin"
    [port] = free_ports(1, 15400)
    passphrases = {"host": "", "open": "", "closed": "", "stranger": "", "asks": PASSPHRASE}
    for name, passphrase in passphrases.items():
        run(openssh / "ssh-keygen", "-q", "-ted25519", "-N", passphrase, "-f", directory / name)
    key = {name: (directory / f"{name}.pub").read_text() for name in passphrases}
    files = {
        "authorized_keys": f"{key['open']}{key['asks']}restrict {key['closed']}",
        "known_hosts": f"[{LOOPBACK}]:{port} {key['host']}",
        "hosts": f"{LOOPBACK} localhost {' '.join(PRIVATE_HOSTS)} {UNLISTED_HOST}\n",
        "passwd": f"oncall:x:{os.getuid()}:{os.getgid()}::/:/bin/sh\nsshd:x:65534:65534::/:\n",
        "group": f"oncall:x:{os.getgid()}:\n",
        "sshd_config": _server_config(directory, port),
        "ssh_config": _client_config(directory, port),
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    # ssh looks for its config in the account's home, whatever HOME says.
    client = directory / "bin" / "ssh"
    client.parent.mkdir()
    command = shlex.join([str(openssh / "ssh"), "-F", str(directory / "ssh_config")])
    client.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    client.chmod(0o755)

    if os.geteuid() == 0:
        # As root, sshd confines each connection to this directory until it has signed in.
        Path("/var/empty").mkdir(mode=0o755, exist_ok=True)
    own_names = [
        f"NSS_WRAPPER_{it.upper()}={directory / it}" for it in ("hosts", "passwd", "group")
    ]
    # No other name is asked of a DNS server.
    environment = ["env", f"LD_PRELOAD={_nss_wrapper()}", *own_names, "RES_OPTIONS=attempts:0"]
    process = Process(directory / "server")
    server = [str(openssh / "sshd"), "-D", "-e", "-f", str(directory / "sshd_config")]
    process.start([*environment, *server], port)
    process.wait_until_listening()
    return {"WEIR_TEST_BASTION_PROGRAMS": str(client.parent)}


def _nss_wrapper() -> Path:
    def installed() -> list[Path]:
        return list(Path("/usr").glob("lib*/**/libnss_wrapper.so"))

    if not installed():
        install_packages("libnss-wrapper")
    return installed()[0]


def _server_config(directory: Path, port: int) -> str:
    return f"""\
ListenAddress {LOOPBACK}:{port}
HostKey {directory / "host"}
AuthorizedKeysFile {directory / "authorized_keys"}
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
PerSourcePenalties no
MaxStartups 100
"""


def _client_config(directory: Path, port: int) -> str:
    return f"""\
Host bastion inner
    IdentityFile {directory / "open"}
Host inner
    ProxyJump bastion
Host closed stranger asks
    IdentityFile {directory}/%n
Host *
    HostName {LOOPBACK}
    Port {port}
    User oncall
    IdentitiesOnly yes
    IdentityAgent none
    UserKnownHostsFile {directory / "known_hosts"}
"""
