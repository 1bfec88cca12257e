//! The headers in which each framework records a failure.

use super::{DeadLetter, aws, google, rabbitmq};
use crate::model::{
    FailureHeaders, Header, Name, PartitionId, Position, REDIS_ERROR, REDIS_SOURCE, Record,
};

/// Exceptions that only say that a listener or handler failed.
const WRAPPERS: [&str; 6] = [
    ".ListenerExecutionFailedException",
    ".TimestampedException",
    ".MessageHandlingException",
    ".MessagingException",
    ".InvocationTargetException",
    ".CompletionException",
];

/// What a header tells.
#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Stream,
    Partition,
    Offset,
    Consumer,
    Error,
    Message,
    StackTrace,
    Attempts,
}

#[derive(Clone)]
struct Convention {
    name: Name,
    /// Its framework's other headers about a failure start with one of these.
    prefixes: &'static [&'static str],
    /// Where several headers give one fact, the first that is present counts.
    headers: Vec<(Fact, String)>,
    /// Numbers are big-endian. Their length cannot tell: the text `1234` has four bytes too.
    binary_numbers: bool,
}

/// The home-made conventions of the config, then those that weir knows.
#[derive(Clone)]
pub struct Conventions(Vec<Convention>);

impl Default for Conventions {
    fn default() -> Self {
        Self::new(&[])
    }
}

impl Conventions {
    pub fn new(home_made: &[FailureHeaders]) -> Self {
        Self(home_made.iter().map(Convention::home_made).chain(built_in()).collect())
    }

    pub fn explain(&self, record: &Record) -> Option<DeadLetter> {
        if record.headers.is_empty() {
            return None;
        }
        let (by_header, of_queue) = (
            self.0.iter().find_map(|it| it.explain(record)),
            aws::explain(record)
                .or_else(|| google::explain(record))
                .or_else(|| rabbitmq::explain(record)),
        );
        match (by_header, of_queue) {
            // Only the queue knows where a message can go back to.
            (Some(letter), Some(of_queue)) => {
                Some(DeadLetter { stream: of_queue.stream, ..letter })
            }
            (letter, of_queue) => letter.or(of_queue),
        }
    }

    /// The headers that the record had before it failed. Left on, the others would give a second
    /// failure the first one's origin, and make a retrying framework give up at once.
    pub fn original_headers(&self, record: &Record) -> Vec<Header> {
        let used: Vec<_> =
            self.0.iter().filter(|convention| convention.is_used_by(record)).collect();
        let is_original = |header: &&Header| !used.iter().any(|convention| convention.owns(header));
        record.headers.iter().filter(is_original).cloned().collect()
    }
}

fn built_in() -> [Convention; 7] {
    use Fact::*;
    let text = |name: &str, prefix: &str, headers: &[(Fact, &str)]| Convention {
        name: name.into(),
        prefixes: &[],
        headers: headers.iter().map(|(fact, name)| (*fact, format!("{prefix}{name}"))).collect(),
        binary_numbers: false,
    };
    let origin = [(Stream, "topic"), (Partition, "partition"), (Offset, "offset")];
    let connect = [
        (Consumer, "connector.name"),
        (Error, "exception.class.name"),
        (Message, "exception.message"),
        (StackTrace, "exception.stacktrace"),
    ];
    let streams = [(Error, "exception"), (Message, "message"), (StackTrace, "stacktrace")];
    let smallrye = [(Error, "exception-class-name"), (Message, "reason"), (Message, "cause")];
    let undeserialized = [(Stream, "topic"), (Message, "reason"), (Message, "cause")];
    let spring = [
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
    // Retry topics drop the `dlt-` from most names. They come first in a record's life.
    let mut spring_kafka = text("spring-kafka", "kafka_", &spring);
    spring_kafka.headers.extend(text("", "kafka_dlt-", &spring).headers);
    spring_kafka.headers.push((Attempts, "retry_topic-attempts".to_owned()));
    [
        Convention {
            prefixes: &["__connect.errors."],
            ..text("kafka-connect", "__connect.errors.", &[&origin[..], &connect].concat())
        },
        Convention {
            prefixes: &["kafka_dlt-", "kafka_original-", "kafka_exception-", "retry_topic-"],
            binary_numbers: true,
            ..spring_kafka
        },
        text("redis", "", &[(Stream, REDIS_SOURCE), (Message, REDIS_ERROR)]),
        text("kafka-streams", "__streams.errors.", &[origin, streams].concat()),
        Convention {
            prefixes: &["dead-letter-"],
            ..text("smallrye", "dead-letter-", &[origin, smallrye].concat())
        },
        Convention {
            prefixes: &["deserialization-failure-"],
            ..text("smallrye", "deserialization-failure-", &undeserialized)
        },
        Convention {
            prefixes: &["x-original-timestamp"],
            binary_numbers: true,
            ..text("spring-cloud-stream", "x-", &spring)
        },
    ]
}

impl Convention {
    fn home_made(names: &FailureHeaders) -> Self {
        let headers = [
            (Fact::Stream, &names.stream),
            (Fact::Partition, &names.partition),
            (Fact::Offset, &names.offset),
            (Fact::Consumer, &names.consumer),
            (Fact::Error, &names.error),
            (Fact::Message, &names.message),
            (Fact::StackTrace, &names.stack_trace),
            (Fact::Attempts, &names.attempts),
        ];
        let headers = headers.into_iter().filter_map(|(fact, name)| Some((fact, name.clone()?)));
        Self {
            name: names.name.as_str().into(),
            prefixes: &[],
            headers: headers.collect(),
            binary_numbers: false,
        }
    }

    fn is_used_by(&self, record: &Record) -> bool {
        let telling = [Fact::Stream, Fact::Error, Fact::Message, Fact::StackTrace];
        telling.into_iter().any(|fact| self.find(record, fact).is_some())
    }

    fn owns(&self, header: &Header) -> bool {
        self.headers.iter().any(|(_, name)| header.name == name)
            || self.prefixes.iter().any(|prefix| header.name.starts_with(prefix.as_bytes()))
    }

    fn explain(&self, record: &Record) -> Option<DeadLetter> {
        if !self.is_used_by(record) {
            return None;
        }
        let text = |fact| Some(String::from_utf8_lossy(self.find(record, fact)?).into_owned());
        let number = |fact| match self.binary_numbers {
            true => big_endian(self.find(record, fact)?),
            false => text(fact)?.trim().parse().ok(),
        };
        let mut letter = DeadLetter {
            convention: self.name.clone(),
            stream: text(Fact::Stream),
            partition: number(Fact::Partition).map(PartitionId::new),
            position: number(Fact::Offset).map(Position::counted),
            end: None,
            consumer: text(Fact::Consumer),
            error: text(Fact::Error),
            message: text(Fact::Message),
            circumstance: None,
            stack_trace: text(Fact::StackTrace),
            attempts: number(Fact::Attempts),
        };
        look_behind_wrapper(&mut letter);
        Some(letter)
    }

    /// Headers pile up with each failure: the first names the true origin, the last the error.
    fn find<'r>(&self, record: &'r Record, fact: Fact) -> Option<&'r [u8]> {
        self.headers.iter().filter(|(given, _)| *given == fact).find_map(|(_, name)| {
            let mut named = record.headers.iter().filter(|header| header.name == name);
            let header = match fact {
                Fact::Stream | Fact::Partition | Fact::Offset | Fact::Consumer => named.next(),
                _ => named.next_back(),
            };
            header?.value.as_deref()
        })
    }
}

/// A Java integer of one, four or eight bytes that is not negative.
fn big_endian(bytes: &[u8]) -> Option<u64> {
    let valid = matches!(bytes.len(), 1 | 4 | 8) && bytes[0] < 0x80;
    valid.then(|| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

fn look_behind_wrapper(letter: &mut DeadLetter) {
    let is_wrapper = |class: &str| WRAPPERS.iter().any(|wrapper| class.ends_with(wrapper));
    let (Some(error), Some(trace)) = (&letter.error, &letter.stack_trace) else { return };
    if !is_wrapper(error) {
        return;
    }
    let causes = trace.lines().filter_map(|line| line.strip_prefix("Caused by: "));
    let mut causes = causes.map(|line| line.split_once(": ").unwrap_or((line, "")));
    if let Some((class, message)) = causes.find(|(class, _)| !is_wrapper(class)) {
        letter.error = Some(class.to_owned());
        letter.message = (!message.is_empty()).then(|| message.to_owned());
    }
}
