//! What a topic refuses. A broker rejects a batch whole, so each record is checked first.

use std::io::Write;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use super::adapter::Kafka;
use super::timeouts::OPTIONAL_WAIT;
use super::topic_details::setting;
use crate::broker::Outgoing;
use crate::model::Stream;
use crate::text::human;

/// The best of zlib's fast levels.
pub const GZIP_LEVEL: u32 = 3;
/// What a batch that holds one record adds to its key, value and headers, at the least.
const BATCH_OVERHEAD: usize = 68;
const MAX_BATCH_BYTES: usize = 1_000_000;
/// Event Hubs closes the connection on a request of over 1,046,528 bytes.
pub const MAX_HUB_REQUEST: usize = 1_046_528;
/// What a request adds to its one batch, with room for the longest names.
const REQUEST_OVERHEAD: usize = 1024;

pub struct Limits {
    /// The most bytes in a record, and the words for what sets that limit.
    max_record: Option<(usize, &'static str)>,
    /// How far a record's time may lie before the broker's clock, and after it.
    time_allowed: [Option<Duration>; 2],
    needs_keys: bool,
    /// The compression to write with, as `compression.type` spells it.
    pub codec: String,
}

impl Kafka {
    pub async fn limits(&self, stream: &Stream) -> Limits {
        let own = setting(&stream.settings, "max.message.bytes").zip(Some("max.message.bytes is"));
        let hub = self
            .is_event_hubs()
            .then_some((MAX_HUB_REQUEST - REQUEST_OVERHEAD, "Event Hubs takes"));
        // Every client reads gzip, and some need a plug-in for the others. Most hubs take none.
        let default_codec = if hub.is_some() { "none" } else { "gzip" };
        let codec = self.settings.get("compression.type").unwrap_or(default_codec);

        let keys = [
            "message.timestamp.before.max.ms",
            "message.timestamp.after.max.ms",
            "message.timestamp.difference.max.ms",
        ];
        let (topics, deadline) = ([stream.name.clone()], Instant::now() + OPTIONAL_WAIT);
        let ask = async {
            let broker = self.metadata_of(Some(&[]), deadline).await.ok()?.any_broker()?;
            self.admin.topic_settings(broker, &topics, &keys, deadline).await.pop()?.ok()
        };
        let settings = ask.await.unwrap_or_default();
        let [before, after, either] = keys.map(|key| setting::<u64>(&settings, key));
        Limits {
            max_record: own.into_iter().chain(hub).min(),
            time_allowed: [before, after]
                .map(|own| own.into_iter().chain(either).min().map(Duration::from_millis)),
            needs_keys: stream.is_compacted(),
            codec: codec.to_owned(),
        }
    }
}

impl Limits {
    /// The batch size: so small that a batch is too large only if its one record is. There are few
    /// possible values, so that topics can share a producer.
    pub fn batch_bytes(&self) -> usize {
        let room = |(limit, _): (usize, _)| limit.saturating_sub(2 * BATCH_OVERHEAD).max(1);
        match self.max_record.map(room) {
            Some(room) if room < MAX_BATCH_BYTES => 1 << room.ilog2(),
            _ => MAX_BATCH_BYTES,
        }
    }

    pub fn validate(&self, record: &Outgoing) -> Option<String> {
        let keyless = self.needs_keys && record.key.is_none();
        self.check_size(record).or_else(|| self.check_time(record.time?)).or_else(|| {
            keyless.then(|| "it has no key, which a compacted topic requires".to_owned())
        })
    }

    fn check_size(&self, record: &Outgoing) -> Option<String> {
        let parts =
            record.headers.iter().flat_map(|header| header.value.iter().chain([&header.name]));
        let parts = parts.chain(&record.key).chain(&record.value);
        let plain = BATCH_OVERHEAD + parts.clone().map(|bytes| bytes.len()).sum::<usize>();
        let (limit, set_by) = self.max_record.filter(|(limit, _)| plain > *limit)?;
        let (size, form) = match &*self.codec {
            "none" => (plain, ""),
            "gzip" => {
                let mut encoder = GzEncoder::new(vec![], Compression::new(GZIP_LEVEL));
                parts.into_iter().try_for_each(|part| encoder.write_all(part)).ok()?;
                (plain.min(BATCH_OVERHEAD + encoder.finish().ok()?.len()), " compressed")
            }
            // It is alone in its batch, so the broker can judge it.
            _ => return None,
        };
        let [size_text, limit_text] = [size, limit].map(|bytes| human::grouped(bytes as u64));
        (size > limit)
            .then(|| format!("it is too large: {size_text} bytes{form}, and {set_by} {limit_text}"))
    }

    fn check_time(&self, time: Timestamp) -> Option<String> {
        let ahead = time.duration_since(Timestamp::now());
        let (allowed, side) = if ahead.is_negative() {
            (self.time_allowed[0]?, "before")
        } else {
            (self.time_allowed[1]?, "after")
        };
        (ahead.unsigned_abs() > allowed).then(|| {
            format!("its time {time} is over {} {side} now, which the topic's message.timestamp.{side}.max.ms forbids", human::setting(allowed))
        })
    }
}
