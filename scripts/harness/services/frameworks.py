"""One JVM in which tests start applications of real frameworks, which write their dead letters."""

from pathlib import Path

from harness import kafka
from harness.java import QUICK_START, jars, require_java
from harness.javac import compiled
from harness.process import LOOPBACK, Process, free_ports

SUITE = "frameworks"

SOURCES = Path(__file__).parent.parent / "frameworks"
ARTIFACTS = [
    *(f"org.apache.kafka:kafka-{name}:{kafka.VERSION}" for name in ("clients", "streams")),
    "org.springframework.kafka:spring-kafka:4.2.0",
    "io.smallrye.reactive:smallrye-reactive-messaging-kafka:4.28.0",
    "io.smallrye.config:smallrye-config:3.13.4",
    "org.eclipse.microprofile.reactive-streams-operators:microprofile-reactive-streams-operators-api:3.0",
    "org.jboss.weld.se:weld-se-core:5.1.6.Final",
    "org.springframework.amqp:spring-rabbit:4.2.0",
    "org.springframework.cloud:spring-cloud-stream-binder-kafka:5.1.0",
    # Kafka would bring a version that cannot find Spring Boot's Logback.
    "org.slf4j:slf4j-api:2.0.20",
]


def start(directory: Path) -> dict[str, str]:
    require_java()
    libraries = f"{jars('frameworks', ARTIFACTS)}/*"
    classes = compiled("frameworks", SOURCES, libraries)
    [port] = free_ports(1, 14780)
    jvm = Process(directory / "jvm")
    jvm.start(
        [
            *("java", "-Xmx768m", *QUICK_START),
            f"-Dlogback.configurationFile={SOURCES / 'logback.xml'}",
            # Each Spring Boot application would otherwise reset the logging of all the others.
            "-Dorg.springframework.boot.logging.LoggingSystem=none",
            *("-cp", f"{classes}:{libraries}", "shop.ControlServer", str(port)),
        ],
        port,
    )
    jvm.wait_until_listening()
    return {"WEIR_TEST_FRAMEWORKS": f"http://{LOOPBACK}:{port}"}
