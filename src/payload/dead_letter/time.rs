//! When the record behind a dead letter was first written.

use jiff::Timestamp;

use crate::model::Record;

/// The time headers of Spring Kafka, of its retry topics, and of Spring Cloud Stream.
const HEADERS: [&str; 4] = [
    "kafka_dlt-original-timestamp",
    "kafka_original-timestamp",
    "x-original-timestamp",
    "delayed-retry-original-timestamp",
];

/// Reads the time from the latest failure's header: milliseconds, as digits or in eight bytes.
pub fn original_time(letter: &Record) -> Option<Timestamp> {
    let header =
        letter.headers.iter().rfind(|header| HEADERS.iter().any(|name| header.name == name))?;
    let value = header.value.as_deref()?;
    let digits = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
    let milliseconds = digits.or_else(|| value.try_into().ok().map(i64::from_be_bytes))?;
    Timestamp::from_millisecond(milliseconds).ok().filter(|_| milliseconds > 0)
}
