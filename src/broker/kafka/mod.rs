//! Apache Kafka, through librdkafka.

mod settings;
