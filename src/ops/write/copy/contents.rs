//! What the records that a plan has scanned would do to their targets, and a sample of them.

use std::collections::{BTreeMap, HashMap};

use super::compaction::SentKeys;
use crate::broker::Publish;
use crate::model::{Name, Plan, Record, Risk};
use crate::ops::write::preview::Preview;
use crate::payload::{self, Prepared};
use crate::text::human::grouped;

#[derive(Default)]
pub struct Contents {
    pub preview: Preview,
    /// What the target cannot take as it is, and of how many records.
    lossy_conversions: BTreeMap<&'static str, u64>,
    pub harms: BTreeMap<&'static str, (Risk, u64)>,
    /// Kept only where a target may be compacted.
    keys: Option<HashMap<Name, SentKeys>>,
    pub names_schemas: bool,
    pub has_headers: bool,
    pub has_new_keys: bool,
}

impl Contents {
    pub fn new(may_be_compacted: bool) -> Self {
        Self { keys: may_be_compacted.then(HashMap::new), ..Self::default() }
    }

    /// `finish` makes of a payload what the target gets.
    pub fn add(
        &mut self,
        publish: &dyn Publish,
        item: &Prepared,
        target: &Name,
        finish: impl Fn(&Record) -> Record,
    ) {
        self.preview.add(item, target, &finish);
        let Ok(record) = &item.sent().map(finish) else { return };
        self.has_new_keys |= item.has_new_key();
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
    }
}
