"""Kafka's topics as hubs: a record's offset is the event's sequence number."""

from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from harness.event_hubs import NOT_FOUND, Refusal

TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Event:
    sequence_number: int
    enqueued_ms: int
    body: bytes


@dataclass(frozen=True)
class Partition:
    hub: str
    id: int
    first: int
    end: int
    """The sequence number that the next event will get."""


class Reader:
    def __init__(self, consumer: Consumer, partition: Partition, start: int) -> None:
        self._consumer = consumer
        consumer.assign([TopicPartition(partition.hub, partition.id, start)])

    def next_event(self, timeout: float = 0) -> Event | None:
        """None at the end of the partition, or if nothing has been fetched in time."""
        record = self._consumer.poll(timeout)
        if record is None:
            return None
        if error := record.error():
            if error.code() == KafkaError._PARTITION_EOF:
                return None
            raise KafkaException(error)
        return Event(record.offset() or 0, record.timestamp()[1], record.value() or b"")

    def close(self) -> None:
        self._consumer.close()


class Hubs:
    def __init__(self, brokers: str) -> None:
        self._brokers = brokers
        self._shared: Consumer | None = None

    def find(self, name: str) -> tuple[str, list[int]]:
        """The topic and its partitions. Letter case does not matter in a hub's name."""
        topics = self._client().list_topics(timeout=TIMEOUT_SECONDS).topics
        for topic in (name, *topics):
            if topic in topics and topic.lower() == name.lower():
                return topic, sorted(topics[topic].partitions)
        raise Refusal(NOT_FOUND, f"The messaging entity '{name}' could not be found.")

    def partition(self, name: str, partition_id: str) -> Partition:
        hub, ids = self.find(name)
        if partition_id not in map(str, ids):
            raise Refusal(NOT_FOUND, f"The hub '{name}' has no partition '{partition_id}'.")
        place = TopicPartition(hub, int(partition_id))
        first, end = self._client().get_watermark_offsets(place, timeout=TIMEOUT_SECONDS)
        return Partition(hub, place.partition, first, end)

    def first_since(self, partition: Partition, time_ms: int) -> int:
        # Kafka gives negative times other meanings.
        place = TopicPartition(partition.hub, partition.id, max(time_ms, 0))
        [found] = self._client().offsets_for_times([place], timeout=TIMEOUT_SECONDS)
        return found.offset if found.offset >= 0 else partition.end

    def last_event(self, partition: Partition) -> Event | None:
        if partition.first == partition.end:
            return None
        reader = self.reader(partition, partition.end - 1)
        try:
            return reader.next_event(TIMEOUT_SECONDS)
        finally:
            reader.close()

    def reader(self, partition: Partition, start: int) -> Reader:
        consumer = self._connect()
        # A consumer that does not know the leader yet waits before its first fetch.
        consumer.list_topics(partition.hub, timeout=TIMEOUT_SECONDS)
        return Reader(consumer, partition, start)

    def disconnect(self) -> None:
        """librdkafka's threads wake every second for as long as a client exists."""
        if self._shared is not None:
            self._shared.close()
            self._shared = None

    def _client(self) -> Consumer:
        if self._shared is None:
            self._shared = self._connect()
        return self._shared

    def _connect(self) -> Consumer:
        return Consumer(
            {
                "bootstrap.servers": self._brokers,
                # The client needs a name, but never joins or commits, so Kafka gets no such group.
                "group.id": "event-hubs-stand-in",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "fetch.wait.max.ms": 50,
            }
        )
