//! What the records that a plan has scanned would do to their targets, and a sample of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::compaction::SentKeys;
use crate::broker::Publish;
use crate::model::{Failure, Name, Plan, Record, Risk, SampleRecord, Selection};
use crate::ops::{Client, ReadRequest};
use crate::payload;
use crate::text::human::{self, grouped};

const SAMPLE_SIZE: usize = 3;
const KEY_CHARACTERS: usize = 24;
const VALUE_CHARACTERS: usize = 200;

#[derive(Default)]
pub struct Contents {
    /// The first records, each with its target.
    first: Vec<(Record, Name)>,
    /// Those records once they are decoded, as far as the first error.
    sample: Vec<SampleRecord>,
    sample_error: Option<Failure>,
    /// What the target cannot take as it is, and of how many records.
    lossy_conversions: BTreeMap<&'static str, u64>,
    pub harms: BTreeMap<&'static str, (Risk, u64)>,
    /// Kept only where a target may be compacted.
    keys: Option<HashMap<Name, SentKeys>>,
    pub names_schemas: bool,
    pub has_headers: bool,
}

impl Contents {
    pub fn new(may_be_compacted: bool) -> Self {
        Self { keys: may_be_compacted.then(HashMap::new), ..Self::default() }
    }

    /// `record` has the key, value and headers that will be sent, and its place in the source.
    pub fn add(&mut self, publish: &dyn Publish, record: &Record, target: &Name) {
        if self.first.len() < SAMPLE_SIZE {
            self.first.push((record.detached(), target.clone()));
        }
        self.names_schemas |= payload::names_schema(record);
        self.has_headers |= !record.headers.is_empty();
        for conversion in publish.lossy_conversions(record) {
            *self.lossy_conversions.entry(conversion).or_default() += 1;
        }
        if let Some((risk, harm)) = publish.harm(record) {
            self.harms.entry(harm).or_insert((risk, 0)).1 += 1;
        }
        if let Some(keys) = &mut self.keys {
            keys.entry(target.clone()).or_default().add(record);
        }
    }

    pub fn keys_for(&self, target: &Name) -> Option<&SentKeys> {
        self.keys.as_ref()?.get(target)
    }

    pub fn describe(&self, plan: &mut Plan) {
        let of_scanned = |count: u64, clause| {
            format!("For {} of the records that were scanned, {clause}.", grouped(count))
        };
        for (conversion, count) in &self.lossy_conversions {
            plan.warn("changed-to-fit", of_scanned(*count, conversion));
        }
        for (harm, (risk, count)) in &self.harms {
            plan.risk(*risk, of_scanned(*count, harm));
        }
        self.describe_sample(plan);
    }

    pub fn describe_sample(&self, plan: &mut Plan) {
        plan.sample.extend_from_slice(&self.sample);
        if let Some(failure) = &self.sample_error {
            plan.fact("sample", format!("none: {}", failure.cause));
        }
    }

    /// `client` is the source's, and decodes the sample as `weir read` would.
    pub async fn decode_sample(&mut self, client: &Arc<Client>, selection: &Selection) {
        for (record, into) in std::mem::take(&mut self.first) {
            let decoding = selection.decoding.clone();
            let request = ReadRequest { decoding, ..ReadRequest::new(record.stream.clone()) };
            let place = format!("{}/{}", record.partition, human::position(&record.position));
            match client.decoded(record, request).await {
                Ok(message) => {
                    let mut json = String::new();
                    message.push_json(&mut json);
                    let key = message.key.preview(KEY_CHARACTERS);
                    let value = message.value.preview(VALUE_CHARACTERS);
                    self.sample.push(SampleRecord { place, into, key, value, json });
                }
                Err(failure) => {
                    self.sample_error = Some(failure);
                    break;
                }
            }
        }
    }
}
