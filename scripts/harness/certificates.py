"""A throwaway certificate authority, and its keys in every format that clients use."""

from pathlib import Path

from harness.system import cached, require_programs, run

STORE_PASSWORD = "store-s3cret"
CLIENT_SUBJECT = "CN=weir-client"
# Names of 127.0.0.1 that only the bastion resolves. weir takes the second for loopback.
PRIVATE_HOSTS = ("broker.weir.invalid", "server.localhost")


def certificates() -> Path:
    return cached("certificates-2", _generate)


def _generate(directory: Path) -> None:
    require_programs({"openssl": "openssl"})
    _certificate(directory, "ca", "CN=weir-test-ca")
    _certificate(directory, "other-ca", "CN=weir-other-ca")
    _certificate(directory, "server", "CN=weir-server", issuer="ca")
    _certificate(directory, "client", CLIENT_SUBJECT, issuer="ca")
    _certificate(directory, "stranger", "CN=weir-stranger", issuer="other-ca")
    password = f"pass:{STORE_PASSWORD}"
    for name in ("server", "client"):
        run(
            *("openssl", "pkcs12", "-export", "-name", name, "-passout", password),
            *("-in", directory / f"{name}.pem", "-inkey", directory / f"{name}.key"),
            *("-certfile", directory / "ca.pem", "-out", directory / f"{name}.p12"),
        )
    run(
        *("openssl", "pkcs8", "-topk8", "-passout", password),
        *("-in", directory / "client.key", "-out", directory / "client-encrypted.key"),
    )
    run(
        *("keytool", "-importkeystore", "-noprompt"),
        *("-srckeystore", directory / "client.p12", "-srcstorepass", STORE_PASSWORD),
        *("-destkeystore", directory / "client.jks", "-deststorepass", STORE_PASSWORD),
        *("-deststoretype", "JKS"),
    )
    for suffix, kind in (("p12", "PKCS12"), ("jks", "JKS")):
        run(
            *("keytool", "-importcert", "-noprompt", "-alias", "ca", "-file", directory / "ca.pem"),
            *("-keystore", directory / f"truststore.{suffix}", "-storetype", kind),
            *("-storepass", STORE_PASSWORD),
        )


def _certificate(directory: Path, name: str, subject: str, issuer: str | None = None) -> None:
    signing: tuple[str | Path, ...] = ()
    if issuer:
        names = ",".join(f"DNS:{host}" for host in PRIVATE_HOSTS)
        signing = (
            *("-CA", directory / f"{issuer}.pem", "-CAkey", directory / f"{issuer}.key"),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", f"subjectAltName=IP:127.0.0.1,{names}"),
        )
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650"),
        *("-subj", f"/{subject}", *signing),
        *("-keyout", directory / f"{name}.key", "-out", directory / f"{name}.pem"),
    )
