//! The headers in which each framework records a failure.

use percent_encoding::percent_decode_str;

use super::convention::Fact;
use super::convention::Fact::*;
use super::convention::{Convention, HeaderPosition};
use super::{DeadLetter, exception};
use crate::model::{FailureFields, Record};

const ORIGIN: &[(Fact, &str)] = &[(Stream, "topic"), (Partition, "partition"), (Offset, "offset")];

const SPRING: &[(Fact, &str)] = &[
    (Stream, "original-topic"),
    (Partition, "original-partition"),
    (Offset, "original-offset"),
    (Consumer, "original-consumer-group"),
    (Error, "exception-cause-fqcn"),
    (Error, "exception-fqcn"),
    (Error, "key-exception-fqcn"),
    (Message, "exception-message"),
    (Message, "key-exception-message"),
    (StackTrace, "exception-stacktrace"),
    (StackTrace, "key-exception-stacktrace"),
];

/// The built-in conventions. Where nothing shows which failure is the later, the first one wins.
pub fn all() -> Vec<Convention> {
    vec![
        masstransit(),
        nservicebus(),
        spring_amqp(),
        smallrye_dead_letter(),
        smallrye_delayed_retry(),
        smallrye_deserialization(),
        kafka_connect(),
        kafka_streams(),
        share_group(),
        spring_kafka("kafka_dlt-"),
        // Retry topics drop the `dlt-` from most names.
        spring_kafka("kafka_"),
        Convention {
            prefixes: &["x-original-timestamp"],
            ..new("spring-cloud-stream", "x-", SPRING)
        },
        karafka("source_"),
        // Its older versions' names.
        karafka("original_"),
    ]
}

pub fn custom(names: &FailureFields) -> Convention {
    let headers = [
        (Stream, &names.stream),
        (Partition, &names.partition),
        (Offset, &names.offset),
        (Consumer, &names.consumer),
        (Error, &names.error),
        (Message, &names.message),
        (StackTrace, &names.stack_trace),
        (Attempts, &names.attempts),
    ];
    let headers = headers.into_iter().filter_map(|(fact, name)| Some((fact, name.as_deref()?)));
    let headers = headers.filter(|(_, name)| !name.starts_with('.'));
    Convention { topic_comes_first: false, ..new(&names.name, "", &Vec::from_iter(headers)) }
}

fn new(name: &str, prefix: &str, headers: &[(Fact, &str)]) -> Convention {
    let headers = Vec::from_iter(headers.iter().map(|(fact, it)| (*fact, format!("{prefix}{it}"))));
    let markers = headers.iter().filter(|it| matches!(it.0, Stream | Error | Message | StackTrace));
    Convention {
        name: name.into(),
        markers: markers.map(|(_, name)| name.clone()).collect(),
        headers,
        prefixes: &[],
        header_position: HeaderPosition::Last,
        topic_comes_first: true,
        attempts_offset: 0,
        retry_topics: |_, _| 0,
        complete: |_, _| {},
    }
}

fn kafka_connect() -> Convention {
    let own = [
        (Consumer, "connector.name"),
        (Error, "exception.class.name"),
        (Message, "exception.message"),
        (StackTrace, "exception.stacktrace"),
    ];
    Convention {
        prefixes: &["__connect.errors."],
        ..new("kafka-connect", "__connect.errors.", &[ORIGIN, &own].concat())
    }
}

fn kafka_streams() -> Convention {
    let own = [(Error, "exception"), (Message, "message"), (StackTrace, "stacktrace")];
    new("kafka-streams", "__streams.errors.", &[ORIGIN, &own].concat())
}

fn share_group() -> Convention {
    let own = [(Consumer, "group"), (Message, "message"), (Attempts, "delivery.count")];
    Convention {
        prefixes: &["__dlq.errors."],
        ..new("kafka-share-group", "__dlq.errors.", &[ORIGIN, &own].concat())
    }
}

fn spring_kafka(prefix: &str) -> Convention {
    let mut convention = Convention {
        prefixes: &[
            "kafka_dlt-",
            "kafka_original-",
            "kafka_exception-",
            "kafka_key-exception-",
            "retry_topic-",
        ],
        // The header has the number of the attempt that would be next.
        attempts_offset: -1,
        // A retry topic has its main topic's name and a suffix.
        retry_topics: |topics, attempts| {
            let is_retry = |at: &usize| {
                let mut older = topics[at + 1..].iter();
                attempts.is_some() && older.any(|main| topics[*at].starts_with(&format!("{main}-")))
            };
            (0..topics.len().min(MAX_RETRY_TOPICS)).take_while(is_retry).count()
        },
        ..new("spring-kafka", prefix, SPRING)
    };
    let shared =
        [(Consumer, "kafka_dlt-original-consumer-group"), (Attempts, "retry_topic-attempts")];
    convention.headers.extend(shared.map(|(fact, name)| (fact, name.to_owned())));
    convention
}

/// Bounds the work that one record's headers can cause.
const MAX_RETRY_TOPICS: usize = 100;

const SMALLRYE: &[(Fact, &str)] =
    &[(Error, "exception-class-name"), (Message, "reason"), (Message, "cause")];

fn smallrye_dead_letter() -> Convention {
    Convention {
        prefixes: &["dead-letter-"],
        header_position: HeaderPosition::First,
        ..new("smallrye", "dead-letter-", &[ORIGIN, SMALLRYE].concat())
    }
}

fn smallrye_delayed_retry() -> Convention {
    Convention {
        prefixes: &["delayed-retry-"],
        header_position: HeaderPosition::First,
        // The header counts retries.
        attempts_offset: 1,
        // A retry topic's name must end in `_` and its delay.
        retry_topics: |topics, attempts| {
            let is_retry = |topic: &&String| {
                topic.rsplit_once('_').is_some_and(|(_, delay)| delay.parse::<u32>().is_ok())
            };
            let retries = attempts.map_or(0, |attempts| attempts as usize - 1);
            topics.iter().take(retries).take_while(is_retry).count()
        },
        ..new("smallrye", "delayed-retry-", &[ORIGIN, SMALLRYE, &[(Attempts, "count")]].concat())
    }
}

fn smallrye_deserialization() -> Convention {
    let headers = [(Stream, "topic"), (Message, "reason"), (Message, "cause")];
    Convention {
        prefixes: &["deserialization-failure-"],
        ..new("smallrye", "deserialization-failure-", &headers)
    }
}

fn karafka(prefix: &str) -> Convention {
    let own = [(Consumer, "consumer_group"), (Attempts, "attempts")];
    Convention {
        // Records that are only piped to another topic have all of the others.
        markers: vec![format!("{prefix}attempts")],
        prefixes: &["source_trace_id"],
        ..new("karafka", prefix, &[ORIGIN, &own].concat())
    }
}

fn masstransit() -> Convention {
    let headers = [
        (Stream, "InputAddress"),
        (Consumer, "ConsumerType"),
        (Error, "ExceptionType"),
        (Message, "Message"),
        (StackTrace, "StackTrace"),
        (Attempts, "RetryCount"),
    ];
    let mut convention = Convention {
        prefixes: &["MT-Fault-", "MT-Host-", "MT-Redelivery-Count"],
        header_position: HeaderPosition::Republished,
        attempts_offset: 1,
        complete: complete_masstransit,
        ..new("masstransit", "MT-Fault-", &headers)
    };
    convention.markers.push("MT-Reason".to_owned());
    convention
}

/// An endpoint moves what fails to `QUEUE_error`, and what it has no consumer for to
/// `QUEUE_skipped`.
fn complete_masstransit(record: &Record, letter: &mut DeadLetter) {
    if record.last_header("MT-Reason").is_some_and(|it| it == "dead-letter" || it == "skip") {
        *letter = DeadLetter {
            convention: letter.convention.clone(),
            stream: record.stream.strip_suffix("_skipped").map(str::to_owned),
            circumstance: Some("skipped, since no consumer takes its type".to_owned()),
            ..DeadLetter::default()
        };
        return;
    }
    let by_name = record.stream.strip_suffix("_error");
    let by_address = letter.stream.as_deref().and_then(|address| {
        let queue = address.split('?').next()?.rsplit('/').next()?;
        let queue = queue.strip_prefix("queue:").unwrap_or(queue);
        Some(percent_decode_str(queue).decode_utf8_lossy().into_owned()).filter(|it| !it.is_empty())
    });
    letter.stream = match (by_name, by_address) {
        // The error queue's name has the virtual host in front, where weir needs that.
        (Some(name), Some(queue)) if name.ends_with(&format!("/{queue}")) => Some(name.to_owned()),
        (name, queue) => queue.or(name.map(str::to_owned)),
    };
}

fn nservicebus() -> Convention {
    let headers = [
        (Stream, "FailedQ"),
        (Consumer, "ProcessingEndpoint"),
        (Error, "ExceptionInfo.ExceptionType"),
        (Message, "ExceptionInfo.Message"),
        (StackTrace, "ExceptionInfo.StackTrace"),
    ];
    Convention {
        prefixes: &[
            "NServiceBus.ExceptionInfo.",
            "NServiceBus.Retries",
            "NServiceBus.FLRetries",
            "NServiceBus.TimeOfFailure",
            "NServiceBus.ProcessingMachine",
        ],
        header_position: HeaderPosition::Republished,
        ..new("nservicebus", "NServiceBus.", &headers)
    }
}

/// Spring AMQP's `RepublishMessageRecoverer`, and Spring Cloud Stream's RabbitMQ binder.
fn spring_amqp() -> Convention {
    let headers = [(Message, "message"), (StackTrace, "stacktrace")];
    Convention {
        markers: vec!["x-original-exchange".to_owned(), "x-original-routingKey".to_owned()],
        header_position: HeaderPosition::Republished,
        complete: |record, letter| {
            letter.error = letter.stack_trace.as_deref().and_then(exception::thrown_class);
            letter.stream = spring_amqp_queue(record);
        },
        ..new("spring-amqp", "x-exception-", &headers)
    }
}

/// The headers name an exchange and a key, which may lead to many queues. Only two cases show the
/// one in which the message failed.
fn spring_amqp_queue(record: &Record) -> Option<String> {
    // Spring Cloud Stream republishes to `QUEUE.dlq` with the queue's name as the key. The queues
    // of a partitioned group, `QUEUE-0` and so on, share one.
    let by_binder = || {
        let (group, key) =
            (record.stream.strip_suffix(".dlq")?, record.last_header("amqp:routing-key")?);
        let unnumbered = key.rsplit_once('-').filter(|(_, number)| number.parse::<u32>().is_ok());
        [Some(&*key), unnumbered.map(|(name, _)| name)].into_iter().flatten().find_map(|name| {
            let host = group.strip_suffix(name).filter(|it| it.is_empty() || it.ends_with('/'))?;
            Some(format!("{host}{key}"))
        })
    };
    // The default exchange routes by a queue's name.
    let by_key = || {
        record.last_header("x-original-exchange").filter(String::is_empty)?;
        record.last_header("x-original-routingKey").filter(|key| !key.is_empty())
    };
    by_key().or_else(by_binder)
}
