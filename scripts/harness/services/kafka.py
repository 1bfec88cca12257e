"""One Kafka node with a listener for each way of connecting."""

from pathlib import Path

from harness import kafka
from harness.certificates import CLIENT_SUBJECT, STORE_PASSWORD, certificates
from harness.java import require_java
from harness.process import LOOPBACK, free_ports

LISTENERS = (
    *("PLAINTEXT", "SSL", "MTLS", "SASL_PLAINTEXT", "SASL_SSL"),
    *("RELAYED", "EXPIRING", "OAUTH", "PRIVATE"),
)
PASSWORDS = {user: f"{user}-s3cret" for user in ("weir", "limited", "team", "viewer")}
# Event Hubs takes this as the password of the user `$ConnectionString`.
HUB_CONNECTION_STRING = (
    "Endpoint=sb://shop.servicebus.windows.net/;SharedAccessKeyName=oncall;"
    "SharedAccessKey=hub-s3cret="
)
SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")

PROMPT_CLEANUP: kafka.Settings = {
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 500,
    "log.initial.task.delay.ms": 500,
    "log.segment.delete.delay.ms": 1000,
}


def start(directory: Path) -> dict[str, str]:
    *ports, controller_port, relay_port = free_ports(len(LISTENERS) + 2, first=19092)
    listeners = dict(zip(LISTENERS, ports, strict=True))
    addresses = {name: f"{LOOPBACK}:{port}" for name, port in listeners.items()}
    require_java()
    settings = {
        **kafka.node_settings(1, listeners, controller_port, relay_port=relay_port),
        **PROMPT_CLEANUP,
        **_security(certificates()),
        # Left on so that a client which would create a topic by asking about it is caught.
        "auto.create.topics.enable": "true",
    }
    scram_users = [
        f"--add-scram={mechanism}=[name={user},password={password}]"
        for mechanism in SCRAM_MECHANISMS
        for user, password in PASSWORDS.items()
    ]
    node = kafka.start_node(
        directory / "1",
        kafka.new_cluster_id(),
        settings,
        listeners["PLAINTEXT"],
        heap="1g",
        format_arguments=scram_users,
    )
    node.wait_until_listening()
    plaintext = addresses.pop("PLAINTEXT")
    # The limited user may see names that start with "visible-", but not records or settings.
    kafka.tool(
        *("AclCommand", plaintext, "--add", "--allow-principal", "User:limited"),
        *("--allow-principal", "User:team", "--allow-principal", "User:viewer"),
        *("--operation", "Describe", "--resource-pattern-type", "prefixed"),
        *("--topic", "visible-", "--group", "visible-"),
    )
    # The team may also read and write those that start with "team-".
    kafka.tool(
        *("AclCommand", plaintext, "--add", "--allow-principal", "User:team"),
        *("--producer", "--consumer", "--resource-pattern-type", "prefixed"),
        *("--topic", "team-", "--group", "team-"),
    )
    # The viewer may also see every topic.
    kafka.tool(
        *("AclCommand", plaintext, "--add", "--allow-principal", "User:viewer"),
        *("--operation", "Describe", "--topic", "*"),
    )
    return {
        "WEIR_TEST_KAFKA": plaintext,
        **{f"WEIR_TEST_KAFKA_{name}": address for name, address in addresses.items()},
        "WEIR_TEST_KAFKA_RELAY": f"{LOOPBACK}:{relay_port}",
        "WEIR_TEST_KAFKA_CONNECTION_STRING": HUB_CONNECTION_STRING,
        "WEIR_TEST_KAFKA_CERTIFICATES": str(certificates()),
        "WEIR_TEST_KAFKA_CLASSPATH": kafka.classpath(),
    }


def _security(keys: Path) -> kafka.Settings:
    modules = "org.apache.kafka.common.security"
    passwords = {**PASSWORDS, "$ConnectionString": HUB_CONNECTION_STRING}
    users = " ".join(f'user_{user}="{password}"' for user, password in passwords.items())
    superusers = ("ANONYMOUS", "weir", "rotating", "returning", "$ConnectionString", CLIENT_SUBJECT)
    logins = {
        "PLAIN": f"{modules}.plain.PlainLoginModule required {users};",
        **dict.fromkeys(SCRAM_MECHANISMS, f"{modules}.scram.ScramLoginModule required;"),
    }
    return {
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": str(keys / "server.p12"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(keys / "ca.pem"),
        "listener.name.mtls.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins),
        **{
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login
            for listener in ("sasl_plaintext", "sasl_ssl", "expiring", "private")
            for mechanism, login in logins.items()
        },
        "listener.name.expiring.scram-sha-256.connections.max.reauth.ms": 3000,
        # It takes unsigned JWTs, and ends a session when its token expires.
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f"{modules}.oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": ";".join(f"User:{name}" for name in superusers),
    }
