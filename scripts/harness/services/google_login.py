"""No process: Google's login handler for its managed Kafka, for tests to compare tokens with."""

from pathlib import Path

from harness.java import jars, require_java

ARTIFACT = "com.google.cloud.hosted.kafka:managed-kafka-auth-login-handler:1.0.6"


def start(_directory: Path) -> dict[str, str]:
    require_java()
    # Confluent's jars are not on Maven Central, and only its schema registry support needs them.
    directory = jars("google-login", [ARTIFACT], without_group="io.confluent")
    return {"WEIR_TEST_GOOGLE_LOGIN_CLASSPATH": f"{directory}/*"}
