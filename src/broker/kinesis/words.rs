//! The nouns of a stream, and of each kind of consumer.

use crate::model::{Capability, Parts, Shape, Unit, Vocabulary};

pub static STREAM_WORDS: Vocabulary =
    Vocabulary { position: "sequence number", ..words("consumer", Parts::Shards, "worker") };
pub static APPLICATION_WORDS: Vocabulary = words("application", Parts::Shards, "worker");
pub static FUNCTION_WORDS: Vocabulary = words("function", Parts::Whole, "enabled mapping");
pub static FAN_OUT_WORDS: Vocabulary = words("fan-out consumer", Parts::Whole, "subscriber");

const fn words(consumer: &'static str, parts: Parts, member: &'static str) -> Vocabulary {
    Vocabulary {
        stream: "stream",
        parts,
        position: "checkpoint",
        consumer,
        member,
        unit: Unit::Messages,
        shape: Shape::Log,
        capabilities: if matches!(parts, Parts::Shards) {
            Capability::OF_LOG
        } else {
            &[Capability::Read, Capability::Replay]
        },
        partition_details: &[],
    }
}
