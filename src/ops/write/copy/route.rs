//! Turns a record that was read into the one that is written: its place, time and headers.

use std::fmt::{self, Write};

use bytes::Bytes;

use super::history::source_id;
use super::originals::Originals;
use super::selector::{Choice, RedriveSelector};
use crate::broker::{Outgoing, Partitioner, Publisher};
use crate::guard::Approved;
use crate::model::provenance::{ATTEMPT, OPERATOR, RUN, SOURCE, SOURCE_ID, SOURCE_TIME};
use crate::model::{Arena, CopyOperation, CopyPurpose, CopyTarget, Header, PartitionId, Record};
use crate::payload::Prepared;

pub struct OpenTarget<'a> {
    pub target: &'a CopyTarget,
    pub rule: Option<&'a Partitioner>,
    pub publisher: Box<dyn Publisher>,
}

pub struct Router<'a> {
    pub targets: Vec<OpenTarget<'a>>,
    operation: &'a CopyOperation,
    selector: Option<RedriveSelector<'a>>,
    pub originals: Originals,
    /// The headers that are the same on every record.
    signature: Vec<Header>,
    arena: Arena,
    text: String,
}

pub enum Route {
    /// The record is not part of this copy.
    Nowhere,
    /// Another run has sent it.
    LeftOut,
    /// An earlier attempt at this run has sent it, and not counted it.
    Found,
    /// It is sent to the target of this index.
    To(usize, Outgoing),
    Rejected(String),
}

/// The first of that name, since a redrive drops older ones and a replay adds its own after them.
pub fn header_text<'r>(record: &'r Record, name: &str) -> Option<&'r str> {
    str::from_utf8(record.headers.iter().find(|header| header.name == name)?.value.as_ref()?).ok()
}

fn header(name: &'static str, value: String) -> Header {
    Header { name: Bytes::from_static(name.as_bytes()), value: Some(value.into()) }
}

impl<'a> Router<'a> {
    pub fn new(
        approved: &Approved,
        operation: &'a CopyOperation,
        targets: Vec<OpenTarget<'a>>,
        selector: Option<RedriveSelector<'a>>,
    ) -> Self {
        let mut signature =
            vec![header(RUN, approved.id().into()), header(OPERATOR, approved.operator().into())];
        signature.extend(
            operation.is_redrive().then(|| header(SOURCE_ID, source_id(&operation.source))),
        );
        Self {
            targets,
            operation,
            selector,
            originals: Originals::default(),
            signature,
            arena: Arena::default(),
            text: String::new(),
        }
    }

    pub fn lacks_payload(&self, record: &Prepared) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.lacks_payload(record))
    }

    /// Whether it cannot be routed until [`Self::originals`] has its original.
    pub fn awaits_original(&self, record: &Prepared) -> bool {
        self.lacks_payload(record) && !self.originals.were_sought(&record.stored)
    }

    pub fn route(&mut self, item: &Prepared) -> Route {
        let record = &item.stored;
        let Some(selector) = &self.selector else {
            return match item.sent() {
                Ok(sent) => self.send(
                    record,
                    sent.clone(),
                    0,
                    Some(record.partition.clone()),
                    item.has_new_key(),
                ),
                Err(why) => Route::Rejected(why.reason().to_owned()),
            };
        };
        let (stream, partition) = match selector.choose(item) {
            Choice::Unwanted | Choice::SentByThisRun => return Route::Nowhere,
            Choice::AlreadySent | Choice::Dropped => return Route::LeftOut,
            Choice::Unjournalled => return Route::Found,
            Choice::NoOrigin => return Route::Rejected("nothing names its origin".into()),
            Choice::Send(stream, partition) => (stream, partition),
        };
        let original = match self.originals.of(record) {
            Ok(original) => original,
            Err(reason) => return Route::Rejected(reason.clone()),
        };
        let item = original.unwrap_or(item);
        let payload = match item.sent() {
            Ok(payload) => payload,
            Err(why) => return Route::Rejected(why.reason().to_owned()),
        };
        let Some(index) = self.targets.iter().position(|it| it.target.stream == stream) else {
            return Route::Rejected(format!("its origin {stream} is not in the plan"));
        };
        let earlier = [payload, &item.stored]
            .into_iter()
            .find_map(|it| header_text(it, ATTEMPT)?.parse::<u32>().ok());
        let (mut sent, has_new_key) =
            (selector.as_sent(payload, original.is_some()), item.has_new_key());
        sent.headers.push(header(ATTEMPT, earlier.unwrap_or(0).saturating_add(1).to_string()));
        self.send(record, sent, index, partition, has_new_key)
    }

    fn send(
        &mut self,
        read: &Record,
        mut sent: Record,
        index: usize,
        origin: Option<PartitionId>,
        has_new_key: bool,
    ) -> Route {
        if !matches!(self.operation.purpose, CopyPurpose::Replay { provenance: false, .. }) {
            self.add_provenance(read, &mut sent.headers);
        }
        let open = &self.targets[index];
        if has_new_key && open.rule.is_none() && open.target.keeps_partition {
            return Route::Rejected(
                "its key has changed, and the plan has no rule to place it".into(),
            );
        }
        let outgoing = Outgoing {
            partition: open.place(&sent, origin.filter(|_| !has_new_key)),
            time: sent.time.filter(|_| self.operation.keeps_times()),
            key: sent.key,
            value: sent.value,
            headers: sent.headers,
        };
        open.publisher.validate(&outgoing).map_or(Route::To(index, outgoing), Route::Rejected)
    }

    fn formatted(&mut self, name: &'static str, value: fmt::Arguments) -> Header {
        self.text.clear();
        // Writing to a string cannot fail.
        let _ = self.text.write_fmt(value);
        Header {
            name: Bytes::from_static(name.as_bytes()),
            value: Some(self.arena.copy(self.text.as_bytes())),
        }
    }

    fn add_provenance(&mut self, record: &Record, headers: &mut Vec<Header>) {
        headers.reserve(2 + self.signature.len());
        let Record { stream, partition, position, time, .. } = record;
        headers.push(self.formatted(SOURCE, format_args!("{stream}/{partition}/{position}")));
        headers.extend(time.map(|time| self.formatted(SOURCE_TIME, format_args!("{time}"))));
        headers.extend_from_slice(&self.signature);
    }
}

impl OpenTarget<'_> {
    fn place(&self, record: &Record, origin: Option<PartitionId>) -> Option<PartitionId> {
        let partitions = &self.target.partitions;
        let kept =
            origin.filter(|id| self.target.keeps_partition && partitions.binary_search(id).is_ok());
        kept.or_else(|| {
            let rule = self.rule?;
            let index = match (&record.key, record.partition.as_str()) {
                (Some(key), _) => (rule.place)(key, partitions.len()),
                // Records without keys stay together, and so in order.
                (None, id) => {
                    id.parse().unwrap_or_else(|_| (rule.place)(id.as_bytes(), partitions.len()))
                }
            };
            partitions.get(index % partitions.len()).cloned()
        })
    }
}
