//! What a plan shows of the records that it would send: a sample, and what becomes of envelopes and
//! of a mend.

use std::sync::Arc;

use crate::model::{
    Decoding, Failure, Mend, Name, Plan, Record, Remedy, Rewrite, Risk, SampleRecord,
};
use crate::ops::{Client, ReadRequest};
use crate::payload::{self, Prepared, Unsendable};
use crate::text::human::{self, counted, grouped};

const SAMPLE_SIZE: usize = 3;
const KEY_CHARACTERS: usize = 24;
const VALUE_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct Preview {
    /// The first records, each with its target and, if it is mended, what it was before.
    first: Vec<(Record, Name, Option<Record>)>,
    /// Those records once they are decoded, as far as the first error.
    sample: Vec<SampleRecord>,
    sample_error: Option<Failure>,
    sent: u64,
    mended: u64,
    /// How many are envelopes, and where the first has its payload.
    envelopes: Option<(u64, String)>,
    pub unsendable: UnsendableCounts,
}

/// Each is a count, with the first record's place and reason.
#[derive(Default)]
pub struct UnsendableCounts {
    pub unclear: Option<(u64, String)>,
    pub not_mended: Option<(u64, String)>,
}

impl UnsendableCounts {
    pub fn add(&mut self, record: &Record, why: &Unsendable) {
        let count = match why {
            Unsendable::UnclearPayload(_) => &mut self.unclear,
            Unsendable::NotMended(_) => &mut self.not_mended,
        };
        let first = || format!("{}: {}", record.place(), why.reason().trim_end_matches('.'));
        count.get_or_insert_with(|| (0, first())).0 += 1;
    }

    pub fn total(&self) -> u64 {
        self.unclear.iter().chain(&self.not_mended).map(|(count, _)| count).sum()
    }

    /// For each kind that there is: a code, sentences, and the remedy.
    pub fn concerns(&self, noun: &str) -> Vec<(&'static str, String, Option<Remedy>)> {
        let unclear = self.unclear.iter().map(|(count, first)| {
            let text = format!(
                "What to send for {} is unclear. The first is {first}.",
                counted(*count, noun)
            );
            ("unclear-payload", text, Some(Remedy::ChoosePayload))
        });
        let not_mended = self.not_mended.iter().map(|(count, first)| {
            (
                "mend-fails",
                format!("{} cannot be edited. The first is {first}.", counted(*count, noun)),
                None,
            )
        });
        unclear.chain(not_mended).collect()
    }
}

impl Preview {
    /// `finish` makes of a payload what the target gets.
    pub fn add(&mut self, item: &Prepared, target: &Name, finish: impl Fn(&Record) -> Record) {
        let sent = match item.sent() {
            Ok(sent) => sent,
            Err(why) => return self.unsendable.add(&item.stored, why),
        };
        self.sent += 1;
        self.mended += u64::from(item.unmended().is_some());
        if let Some(Ok(payload)) = item.letter.as_ref().and_then(|letter| letter.payload.as_ref()) {
            self.envelopes.get_or_insert_with(|| (0, payload.path.to_string())).0 += 1;
        }
        // A record that is changed says more than one that is not.
        let unchanged = self.first.iter().rposition(|(.., before)| before.is_none());
        if let Some(index) =
            unchanged.filter(|_| self.first.len() == SAMPLE_SIZE && item.unmended().is_some())
        {
            self.first.remove(index);
        }
        if self.first.len() < SAMPLE_SIZE {
            let kept = |record| finish(record).detached();
            self.first.push((kept(sent), target.clone(), item.unmended().map(kept)));
        }
    }

    /// `client` is the source's, and decodes the sample as `weir read` would.
    pub async fn decode(&mut self, client: &Arc<Client>, decoding: &Decoding) {
        let decoded = async |record: Record| {
            let request = ReadRequest {
                decoding: decoding.clone(),
                ..ReadRequest::new(record.stream.clone())
            };
            client.decoded(record, request).await
        };
        for (record, into, before) in std::mem::take(&mut self.first) {
            let place = format!("{}/{}", record.partition, human::position(&record.position));
            let sampled = async {
                let message = decoded(record).await?;
                let before = match before {
                    Some(before) => Some(decoded(before).await?),
                    None => None,
                };
                Ok(SampleRecord {
                    key: message.key.preview(KEY_CHARACTERS),
                    value: message.value.preview(VALUE_CHARACTERS),
                    json: message.to_json(),
                    before: before
                        .map(|before| (before.to_json(), payload::changes(&before, &message))),
                    place,
                    into,
                })
            };
            match sampled.await {
                Ok(record) => self.sample.push(record),
                Err(failure) => return self.sample_error = Some(failure),
            }
        }
    }

    pub fn describe_sample(&self, plan: &mut Plan) {
        plan.sample.extend_from_slice(&self.sample);
        if let Some(failure) = &self.sample_error {
            plan.fact("sample", format!("none: {}", failure.cause));
        }
    }

    /// With `sets_aside`, a record that cannot be sent is saved, and does not stop the copy.
    pub fn describe(&self, rewrite: &Rewrite, sets_aside: bool, plan: &mut Plan) {
        if let Some((count, path)) = &self.envelopes {
            plan.fact(
                "envelopes",
                format!("{}, of which only the payload is sent: {path}", grouped(*count)),
            );
        }
        describe_mend(rewrite, plan);
        let failed = self.unsendable.not_mended.as_ref().map_or(0, |(count, _)| *count);
        if rewrite.mend.is_some() && self.sent + failed > 0 {
            let [mended, same, failed] =
                [self.mended, self.sent - self.mended, failed].map(grouped);
            plan.fact("edited", format!("{mended} changed, {same} unchanged, {failed} failed"));
        }
        if rewrite.mend.is_some() && self.sent > 0 && self.mended + failed == 0 {
            plan.risk(
                Risk::ChangesNothing,
                "No record is changed, so each would be sent as it is.",
            );
        }
        for (code, concern, remedy) in self.unsendable.concerns("record") {
            match remedy {
                _ if sets_aside => plan.warn("set-aside", format!("{concern} They are set aside.")),
                Some(remedy) => plan.block_with(remedy, code, concern),
                None => plan.block(code, concern),
            }
        }
        self.describe_sample(plan);
    }
}

fn describe_mend(rewrite: &Rewrite, plan: &mut Plan) {
    match &rewrite.mend {
        Some(Mend::Transform(code)) => plan.fact("transform", code),
        Some(Mend::Edit { path, .. }) => plan.fact("edited in", path.display().to_string()),
        None => {}
    }
}
