//! The `[checks]` table.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::values::{Count, Period, Size};
use crate::model::{Mute, Name, Requirements, Rule, StreamRequirement};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    replay_horizon: Option<Period>,
    joins: Vec<Vec<Name>>,
    streams: Vec<WrittenStream>,
    mute: Vec<WrittenMute>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenStream {
    connection: Option<String>,
    stream: Option<String>,
    consumer: Option<String>,
    replay_horizon: Option<Period>,
    peak_rate: Option<Count>,
    record_size: Option<Size>,
    consumer_rate: Option<Count>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenMute {
    rule: Rule,
    connection: Option<String>,
    subject: Option<String>,
}

impl From<Written> for Requirements {
    fn from(written: Written) -> Self {
        let pattern = |text: Option<String>| text.as_deref().map(WildMatch::new);
        let stream = |it: WrittenStream| StreamRequirement {
            connection: pattern(it.connection),
            stream: pattern(it.stream),
            consumer: pattern(it.consumer),
            replay_horizon: it.replay_horizon.map(|period| period.0),
            peak_rate: it.peak_rate.map(|count| count.0),
            record_size: it.record_size.map(|size| size.0),
            consumer_rate: it.consumer_rate.map(|count| count.0),
        };
        let mute = |it: WrittenMute| Mute {
            rule: it.rule,
            connection: pattern(it.connection),
            subject: pattern(it.subject),
        };
        Self {
            replay_horizon: written.replay_horizon.map(|period| period.0),
            joins: written.joins,
            streams: written.streams.into_iter().map(stream).collect(),
            mutes: written.mute.into_iter().map(mute).collect(),
        }
    }
}
