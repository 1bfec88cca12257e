//! Asks where a consumer is to go.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Questions, ask, required, required_number, ungrouped};
use crate::config::expand_home;
use crate::model::{
    Backlog, Capability, ConsumerKey, ConsumerReport, Destination, Failure, Name, PartitionId,
    Parts, Position, Record, SeekIntent, Shape,
};
use crate::ops::write::Intent;
use crate::text::human;
use crate::text::time::{self, Window};
use crate::tui::screens::range::TIME_HINT;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

pub(super) const CONSUMER: &str = "Consumer";
pub(super) const PARTITIONS: &str = "Partitions";
const TO: &str = "To";
const TIME: &str = "Time";
const RETURN_AFTER: &str = "Return after";
const ALLOW_SKIP: &str = "Allow skip";
const PARTITION: &str = "Partition";
const OFFSET: &str = "Offset";
const BY: &str = "By";
const FILE: &str = "File";
const STREAM: &str = "Stream";
const SNAPSHOT: &str = "Snapshot";
const UNDOABLE: &str = "Undoable";

struct SeekQuestions {
    connection: Name,
    shape: Shape,
    /// The marked consumers, in place of the form's one.
    several: Vec<Name>,
    /// The consumer's one partition, which is not asked for if its kind of stream has no others.
    whole: Option<PartitionId>,
    is_partitioned: bool,
}

struct Subject<'a> {
    connection: &'a Name,
    stream: &'a str,
    place: Option<(&'a PartitionId, Option<&'a Position>)>,
    marked: &'a [PartitionId],
    shape: Shape,
    partition_word: &'static str,
    has_offsets: bool,
    is_partitioned: bool,
    several: Vec<Name>,
}

/// `backlog` is the partition in view, which an offset is taken to be about.
pub fn of_consumer(
    report: &ConsumerReport,
    backlog: Option<&Backlog>,
    marked: &[PartitionId],
) -> Response {
    let subject = Subject {
        connection: &report.connection,
        stream: report.consumer.stream.as_deref().unwrap_or_default(),
        has_offsets: has_offsets(report),
        is_partitioned: report.consumer.words.parts != Parts::Whole,
        place: backlog.map(|backlog| (&backlog.partition, backlog.position().value())),
        marked,
        shape: report.consumer.words.shape,
        partition_word: report.consumer.words.parts.noun(),
        several: vec![],
    };
    open(&subject, consumer_field(std::slice::from_ref(&report.consumer.name), ""), "time", TIME)
}

/// Whether its positions count records, so that it can be moved by a number of them.
fn has_offsets(report: &ConsumerReport) -> bool {
    let mut positions = report.consumer.partitions.iter().filter_map(|it| it.position().value());
    report.consumer.words.parts != Parts::Shards && positions.all(|it| it.count().is_some())
}

/// One plan for all the marked rows.
pub fn of_marked(rows: &[Arc<ConsumerReport>]) -> Response {
    let first = &rows[0];
    if let Some(row) = rows.iter().find(|row| !row.consumer.words.can(Capability::Seek)) {
        return Response::Problem(format!(
            "{} is marked, and has no position that weir can move.",
            row.consumer.name
        ));
    } else if rows.iter().any(|row| row.connection != first.connection) {
        return Response::Problem(
            "One plan is for one connection, and the marked rows are on several.".to_owned(),
        );
    }
    let several =
        Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|row| row.consumer.name.clone())));
    let stream = first
        .consumer
        .stream
        .as_deref()
        .filter(|_| rows.iter().all(|row| row.consumer.stream == first.consumer.stream));
    let consumers = Field::choice(
        CONSUMER,
        &[human::list(&several, 4)],
        "",
        "They are moved in one plan, with one undo.",
    );
    let words = first.consumer.words;
    let subject = Subject {
        connection: &first.connection,
        stream: stream.unwrap_or_default(),
        place: None,
        marked: &[],
        shape: words.shape,
        partition_word: words.parts.noun(),
        has_offsets: has_offsets(first),
        is_partitioned: words.parts != Parts::Whole,
        several,
    };
    open(&subject, consumers, "time", TIME)
}

/// `reader` is the consumer whose backlog is being browsed.
pub fn past_record(
    connection: &Name,
    record: &Record,
    reader: Option<&Name>,
    state: &AppState,
) -> Response {
    if state.shape_of(connection, &record.stream) != Shape::Log {
        return Response::Problem(
            "Only a consumer of a log can be moved past one record.".to_owned(),
        );
    }
    let can_seek = |name: &&Name| {
        let (connection, stream) = (connection.clone(), Some(record.stream.clone()));
        let report = state.consumer(&ConsumerKey { connection, name: (*name).clone(), stream });
        report.is_none_or(|report| report.consumer.words.can(Capability::Seek))
    };
    let consumers = match reader {
        Some(_) => reader.filter(can_seek).cloned().into_iter().collect(),
        None => seekable_consumers(connection, &record.stream, state),
    };
    if consumers.is_empty() {
        return Response::Problem(match reader {
            Some(reader) => format!("{reader} has no position that weir can move."),
            None => format!("No consumer of {} that weir can move is known.", record.stream),
        });
    }
    let place = Some((&record.partition, Some(&record.position)));
    let subject = Subject {
        connection,
        stream: &record.stream,
        place,
        marked: &[],
        shape: Shape::Log,
        partition_word: state.partition_word(connection, &record.stream),
        has_offsets: record.position.count().is_some(),
        is_partitioned: state.is_partitioned(connection, &record.stream),
        several: vec![],
    };
    open(
        &subject,
        consumer_field(&consumers, ""),
        "past",
        if consumers.len() > 1 { CONSUMER } else { OFFSET },
    )
}

/// The consumers of a stream that can be moved, worst first.
pub(super) fn seekable_consumers(connection: &str, stream: &str, state: &AppState) -> Vec<Name> {
    let reports = state.consumers().filter(|report| *report.connection == *connection);
    let seekable: HashSet<_> = reports
        .map(|report| &report.consumer)
        .filter(|it| it.stream.as_deref() == Some(stream) && it.words.can(Capability::Seek))
        .map(|consumer| &consumer.name)
        .collect();
    let mut names = consumers_of(connection, stream, state);
    names.retain(|name| seekable.contains(name));
    names
}

/// The consumers of a stream, worst first.
pub(super) fn consumers_of(connection: &str, stream: &str, state: &AppState) -> Vec<Name> {
    let consumers =
        state.stream(connection, stream).into_iter().flat_map(|report| &report.consumers);
    consumers.map(|(name, _)| name.clone()).collect()
}

pub(super) fn consumer_field(consumers: &[Name], chosen: &str) -> Field {
    Field::choice(
        CONSUMER,
        consumers,
        chosen,
        "Only this one is moved. The plan says whether it has to be stopped.",
    )
}

pub(super) fn partitions_field(value: String, word: &str) -> Field {
    Field::text(PARTITIONS, value, "Empty for all. Such as 0, 3.").captioned(&format!("{word}s"))
}

/// The console waits for the members to leave, which the plan and its button say.
pub(super) fn intent(form: &Form, destination: Destination) -> SeekIntent {
    let partitions = form.value(PARTITIONS).split([',', ' ']).filter(|id| !id.is_empty());
    SeekIntent {
        partitions: partitions.map(PartitionId::new).collect(),
        wait: true,
        ..SeekIntent::new(Name::default(), destination)
    }
}

/// `seek` for `several`, or else for the form's consumer.
pub(super) fn for_consumers(
    seek: SeekIntent,
    connection: &Name,
    several: &[Name],
    form: &Form,
    state: &AppState,
) -> Result<Intent, Failure> {
    let consumers =
        if several.is_empty() { vec![required(form, CONSUMER)?.into()] } else { several.to_vec() };
    let checkpointing =
        state.consumers().filter(|row| row.connection == *connection && row.keeps_own_checkpoints);
    Ok(Intent::seek(consumers, seek, checkpointing.map(|row| row.consumer.name.clone()).collect()))
}

fn open(subject: &Subject, consumer: Field, to: &str, focus: &str) -> Response {
    let (partition, position) = subject.place.unzip();
    let marked: Vec<_> = subject.marked.iter().map(PartitionId::as_str).collect();
    let fields = vec![
        consumer,
        match subject.shape {
            Shape::Topic => Field::choice(
                TO,
                &["time", "earliest", "purge", "snapshot"],
                to,
                "A purge skips the whole backlog.",
            ),
            _ if !subject.has_offsets => Field::choice(
                TO,
                &["time", "earliest", "latest", "record", "past"],
                to,
                "Record names the next one to read. Past skips a record, and lists and saves every skipped record.",
            ),
            _ => Field::choice(
                TO,
                &["time", "earliest", "latest", "offset", "past", "shift", "file"],
                to,
                "Offset is the next record to read. Past skips a record, and lists and saves every skipped record.",
            ),
        },
        Field::text(SNAPSHOT, "", "Its name. The topic's layout lists them."),
        Field::text(TIME, "", format!("{TIME_HINT} ↑ for somewhere other than a time.")),
        Field::text(
            RETURN_AFTER,
            "",
            "A time. Once the consumer has read that far, it returns to its original position.",
        ),
        Field::text(
            OFFSET,
            position.flatten().map(Position::to_string).unwrap_or_default(),
            "The next record to read. With past, the last one to skip.",
        )
        .captioned(if subject.has_offsets { OFFSET } else { "Position" }),
        Field::text(BY, "", "The number of records to move forward, or back if negative."),
        Field::text(
            FILE,
            "",
            "The CSV that kafka-consumer-groups exports, on the machine that weir runs on.",
        ),
        Field::text(STREAM, subject.stream, "Empty for every stream that it reads."),
        Field::text(
            PARTITION,
            partition.map_or("", PartitionId::as_str),
            "The one that the record is in.",
        )
        .captioned(subject.partition_word),
        partitions_field(marked.join(", "), subject.partition_word),
        Field::toggle(ALLOW_SKIP, false, "Also skip unread records from before that time."),
        Field::toggle(UNDOABLE, true, "Take a snapshot first, so that this can be undone."),
    ];
    let form = Form::new("Seek", fields, &["Show the plan"]).focused_on(focus);
    ask(
        "seek",
        subject.connection,
        form,
        SeekQuestions {
            connection: subject.connection.clone(),
            shape: subject.shape,
            several: subject.several.clone(),
            whole: partition.filter(|_| !subject.is_partitioned).cloned(),
            is_partitioned: subject.is_partitioned,
        },
    )
}

impl Questions for SeekQuestions {
    fn adjust(&self, form: &mut Form) {
        let to = form.value(TO).to_owned();
        let is_exact = matches!(&*to, "offset" | "record" | "past");
        form.show(&[TIME, ALLOW_SKIP], to == "time");
        form.show(&[OFFSET], is_exact);
        form.show(&[PARTITION], is_exact && self.whole.is_none());
        let is_log = self.shape == Shape::Log;
        form.show(&[PARTITIONS], !is_exact && is_log && self.is_partitioned);
        form.show(&[STREAM], is_log);
        form.show(&[RETURN_AFTER], is_log && to == "time");
        form.show(&[UNDOABLE], self.shape == Shape::Topic);
        form.show(&[SNAPSHOT], to == "snapshot");
        form.show(&[BY], to == "shift");
        form.show(&[FILE], to == "file");
    }

    fn intent(&self, form: &Form, _: usize, state: &AppState) -> Result<Intent, Failure> {
        let destination = match form.value(TO) {
            "time" => Destination::Time {
                at: time::parse(required(form, TIME)?, state.now, &state.timezone)?,
                allow_skip: form.is_on(ALLOW_SKIP) && form.filled(RETURN_AFTER).is_none(),
            },
            "earliest" => Destination::Earliest,
            "latest" | "purge" => Destination::Latest,
            "snapshot" => Destination::Snapshot(required(form, SNAPSHOT)?.to_owned()),
            "offset" | "record" => Destination::Position(ungrouped(required(form, OFFSET)?)),
            "past" => Destination::Past(ungrouped(required(form, OFFSET)?)),
            "shift" => Destination::Shift(required_number(form, BY)?),
            _ => Destination::File(expand_home(required(form, FILE)?.as_ref())),
        };
        let mut intent = intent(form, destination);
        if let Some(until) = form.filled(RETURN_AFTER) {
            intent.count_until =
                Window::parse(form.filled(TIME), Some(until), state.now, &state.timezone)?.to;
            intent.returns = true;
        }
        intent.stream = form.filled(STREAM).map(Name::from);
        intent.no_snapshot = form.value(UNDOABLE) == "no";
        if form.filled(OFFSET).is_some() {
            let typed = || required(form, PARTITION).map(PartitionId::new);
            intent.partitions = vec![self.whole.clone().map_or_else(typed, Ok)?];
        }
        for_consumers(intent, &self.connection, &self.several, form, state)
    }
}
