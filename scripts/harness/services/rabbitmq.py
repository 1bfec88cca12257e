"""One node each of RabbitMQ 4 and 3.13, with the management and stream plugins."""

import shlex
from pathlib import Path

from harness.certificates import certificates
from harness.process import LOOPBACK, Process, free_ports
from harness.system import conda_package

VERSIONS = {"WEIR_TEST_RABBITMQ": "4.2", "WEIR_TEST_RABBITMQ_OLD": "3.13"}
PLUGINS = "[rabbitmq_management,rabbitmq_stream,rabbitmq_stream_management]."
ERLANG_ON_LOOPBACK = "-kernel inet_dist_use_interface {127,0,0,1}"
PORTS = ("amqp", "amqps", "http", "https", "stream", "epmd", "distribution", "control")


def start(directory: Path) -> dict[str, str]:
    environment = {"WEIR_TEST_RABBITMQ_CERTIFICATES": str(certificates())}
    nodes = []
    for index, (name, version) in enumerate(VERSIONS.items()):
        ports = dict(zip(PORTS, free_ports(len(PORTS), 14900 + 100 * index), strict=True))
        node, control = start_node(directory, version, ports)
        nodes.append(node)
        environment |= {
            name: f"amqp://{LOOPBACK}:{ports['amqp']}",
            f"{name}_API": f"http://{LOOPBACK}:{ports['http']}",
            f"{name}_TLS": f"amqps://{LOOPBACK}:{ports['amqps']}",
            f"{name}_TLS_API": f"https://{LOOPBACK}:{ports['https']}",
            f"{name}_STREAM_PORT": str(ports["stream"]),
            f"{name}_CONTROL": str(control),
        }
    for node in nodes:
        node.wait_until_listening()
    return environment


def start_node(directory: Path, version: str, ports: dict[str, int]) -> tuple[Process, Path]:
    """With a script that runs rabbitmqctl for it."""
    prefix, home = conda_package("rabbitmq-server", version), directory / version
    home.mkdir()
    (home / "enabled_plugins").write_text(PLUGINS)
    settings = _settings(ports)
    (home / "rabbitmq.conf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
    variables = {
        "PATH": f"{prefix}/lib/rabbitmq/sbin:{prefix}/bin:/usr/bin:/bin",
        "HOME": home,
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": ports["epmd"],
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_CONFIG_FILE": home / "rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": home / "enabled_plugins",
        "RABBITMQ_MNESIA_BASE": home / "data",
        "RABBITMQ_LOG_BASE": home / "logs",
        "RABBITMQ_DIST_PORT": ports["distribution"],
        "RABBITMQ_CTL_DIST_PORT_MIN": ports["control"],
        "RABBITMQ_CTL_DIST_PORT_MAX": ports["control"] + 10,
        "RABBITMQ_CTL_ERL_ARGS": ERLANG_ON_LOOPBACK,
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
            f"{ERLANG_ON_LOOPBACK} +sbwt none +sbwtdcpu none +sbwtdio none"
        ),
    }
    within = ["env", *(f"{name}={value}" for name, value in variables.items())]
    # The server would otherwise start one of these itself, which would outlive it.
    names = Process(directory / f"{version}-epmd")
    names.start([*within, "epmd"], ports["epmd"])
    names.wait_until_listening()
    node = Process(home)
    node.start([*within, "rabbitmq-server"], ports["amqps"])
    control = home / "rabbitmqctl"
    control.write_text(f'#!/bin/sh\nexec {shlex.join(within)} rabbitmqctl "$@"\n')
    control.chmod(0o755)
    return node, control


def _settings(ports: dict[str, int]) -> dict[str, str | int | Path]:
    keys = certificates()
    tls = {"cacertfile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key"}
    return {
        "listeners.tcp.1": f"{LOOPBACK}:{ports['amqp']}",
        "listeners.ssl.1": f"{LOOPBACK}:{ports['amqps']}",
        "management.tcp.ip": LOOPBACK,
        "management.tcp.port": ports["http"],
        "management.ssl.ip": LOOPBACK,
        "management.ssl.port": ports["https"],
        **{
            f"{listener}.{setting}": keys / file
            for listener in ("ssl_options", "management.ssl")
            for setting, file in tls.items()
        },
        "stream.listeners.tcp.1": f"{LOOPBACK}:{ports['stream']}",
        "stream.advertised_host": LOOPBACK,
        "distribution.listener.interface": LOOPBACK,
        "collect_statistics_interval": 1000,
    }
