//! One stream's partitions or shards, and its key settings.

use ratatui::layout::Rect;

use super::messages::Messages;
use super::streams::{HOT, StreamRow, consumers_of, skew_column};
use super::{Response, Screen, has_list, write};
use crate::model::{
    Name, Partition, PartitionId, PartitionLoad, Position, Reading, StreamReport, Vocabulary,
};
use crate::ops::{PartitionRange, Request};
use crate::text::human::{self, brief, spelled};
use crate::text::phrase;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

const SHARE_WIDTH: usize = 12;

pub struct StreamLayout {
    connection: Name,
    name: Name,
    report: Option<StreamRow>,
    list: List<PartitionRow>,
}

struct PartitionRow {
    report: StreamRow,
    index: usize,
}

impl PartitionRow {
    fn partition(&self) -> &Partition {
        &self.report.stream.partitions[self.index]
    }

    fn load(&self) -> &PartitionLoad {
        &self.report.loads[self.index]
    }

    /// Its writes as a bar, against the busiest partition's.
    fn share(&self) -> String {
        let share = self.load().skew.zip(self.report.skew).map(|(skew, greatest)| skew / greatest);
        "━".repeat(share.map_or(0, |share| (share * SHARE_WIDTH as f64).ceil() as usize))
    }

    /// The part of the hash space that a shard takes.
    fn keys(&self) -> String {
        let Some(lineage) = &self.partition().lineage else { return String::new() };
        let cell = |hash: u128| (hash / (u128::MAX / SHARE_WIDTH as u128 + 1)) as usize;
        let taken =
            cell(lineage.hash_start.saturating_add(SHARE_WIDTH as u128))..=cell(lineage.hash_end);
        let filled = if lineage.open { '█' } else { '░' };
        (0..SHARE_WIDTH).map(|index| if taken.contains(&index) { filled } else { '·' }).collect()
    }
}

impl Row for PartitionRow {
    type Key = PartitionId;

    fn key(&self) -> PartitionId {
        self.partition().id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.partition().id.as_str(), self.partition().warning.as_deref().unwrap_or_default()]
    }

    fn summary(&self) -> String {
        let (stream, partition) = (&self.report.stream, self.partition());
        let details = stream.words.partition_details.iter().zip(&partition.details);
        let mut parts: Vec<_> =
            details.map(|(title, detail)| format!("{title} {}", phrase::detail(detail))).collect();
        parts.push(format!("start {}", spelled(&partition.start, Position::to_string)));
        parts.push(format!("end {}", spelled(&partition.end, Position::to_string)));
        parts.extend(Some(phrase::partition_note(partition)).filter(|note| !note.is_empty()));
        format!("{}/{}: {}", stream.name, partition.id, parts.join(", "))
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.report.connection)
    }
}

fn columns(words: &'static Vocabulary) -> Vec<Column<PartitionRow>> {
    type Col = Column<PartitionRow>;
    let unit = words.unit;
    let position = |title, which: fn(&Partition) -> &Reading<Position>| {
        Col::plain(title, Kind::Figure, move |r| brief(which(r.partition()), human::position))
            .sorted(move |r| {
                which(r.partition()).value().map_or(SortKey::Unknown, |p| SortKey::id(p.as_str()))
            })
    };
    let mut columns = vec![
        Col::plain("id", Kind::Word, |r| r.partition().id.to_string())
            .sorted(|r| SortKey::id(r.partition().id.as_str())),
        Col::new("keys", Kind::Word, |r, canvas| span(r.keys(), canvas.theme.chart)),
    ];
    columns.extend(words.partition_details.iter().enumerate().map(|(index, title)| {
        let text = move |r: &PartitionRow| phrase::detail(&r.partition().details[index]);
        let cell = Col::new(title, Kind::Word, move |r, canvas| {
            span(
                text(r),
                r.partition()
                    .warning
                    .as_ref()
                    .map_or_else(Default::default, |_| canvas.theme.warning),
            )
        });
        cell.sorted(move |r| SortKey::id(&text(r)))
    }));
    columns.extend([
        position("start", |partition| &partition.start).spare(3),
        position("end", |partition| &partition.end),
        Col::plain("retained", Kind::Figure, move |r| {
            brief(&r.load().retained, |size| human::amount(*size, unit))
        })
        .sorted(|r| SortKey::number(r.load().retained.get()))
        .spare(6),
        Col::plain("written", Kind::Figure, move |r| {
            brief(&r.load().write_rate, |rate| human::rate(*rate, unit))
        })
        .sorted(|r| SortKey::fraction(r.load().write_rate.get())),
        skew_column(|r: &PartitionRow| r.load().skew).spare(2),
        Col::new("", Kind::Word, |r, canvas| {
            let is_hot = r.load().skew.is_some_and(|skew| skew >= HOT);
            span(r.share(), if is_hot { canvas.theme.warning } else { canvas.theme.chart })
        })
        .spare(5),
        Col::new("note", Kind::Prose(16), |r, canvas| {
            let style = if r.partition().lineage.is_some() {
                canvas.theme.muted
            } else {
                canvas.theme.warning
            };
            span(phrase::partition_note(r.partition()), style)
        })
        .spare(1),
    ]);
    columns
}

fn figures(report: &StreamReport) -> Vec<(String, String)> {
    let (stream, unit) = (&report.stream, report.stream.words.unit);
    let retention = match stream.retention.reason() {
        Some(reason) => format!("unknown: {reason}"),
        None => brief(&stream.retention, human::retention),
    };
    let count = match stream.words.partition {
        "" => (String::new(), "-".to_owned()),
        noun => (format!("{noun}s"), stream.partitions.len().to_string()),
    };
    let figures = [
        ("written", brief(&report.write_rate, |rate| human::rate(*rate, unit))),
        ("retained", brief(&report.retained, |size| human::amount(*size, unit))),
        ("retention", retention),
        ("consumers", brief(&report.consumer_count(), usize::to_string)),
    ];
    let figures =
        [count].into_iter().chain(figures.map(|(label, value)| (label.to_owned(), value)));
    figures.filter(|(_, value)| value != "-").collect()
}

impl StreamLayout {
    pub fn new(connection: Name, name: Name) -> Self {
        Self { connection, name, report: None, list: List::new(vec![]) }
    }
}

impl Screen for StreamLayout {
    has_list!();

    fn title(&self) -> String {
        self.name.to_string()
    }

    fn refresh(&mut self, estate: &Estate) {
        self.report = estate.stream(&self.connection, &self.name).cloned();
        let Some(report) = &self.report else { return self.list.set_rows(vec![]) };
        self.list.ensure_columns(|| columns(report.stream.words));
        let rows =
            (0..report.loads.len()).map(|index| PartitionRow { report: report.clone(), index });
        self.list.set_rows(rows.collect());
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(report) = &self.report else {
            return canvas
                .placeholder(area, "This stream has been deleted, or can no longer be seen.");
        };
        let theme = canvas.theme;
        let mut title = vec![
            span(format!("{} ", report.stream.words.stream), theme.muted),
            span(&self.name, theme.strong),
        ];
        if let Some(at) = report.recreated_at {
            title.push(span(
                format!(" recreated {} ago", human::duration(canvas.estate.since(at))),
                theme.warning,
            ));
        }
        canvas.rule(take_top(&mut area, 1), title);
        let settings =
            report.stream.settings.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        for facts in [figures(report), settings.collect()] {
            let used = canvas.facts(inset(Rect { height: area.height / 4, ..area }), &facts);
            take_top(&mut area, used);
        }
        canvas.rule(take_top(&mut area, 1), vec![]);
        self.list.draw(canvas, area, "It has no partitions.");
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![
            (Action::Open, "its messages"),
            (Action::Messages, "all messages"),
            (Action::Replay, "replay"),
            (Action::Reshard, "reshard"),
            (Action::Owners, "consumers"),
        ]
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        match (action, &self.report) {
            (Action::Open | Action::Messages, Some(_)) => {
                let chosen = self.list.choose().filter(|_| action == Action::Open);
                let partitions =
                    chosen.map(|row| PartitionRange::whole(row.key())).into_iter().collect();
                Response::Open(Box::new(Messages::newest(&self.connection, &self.name, partitions)))
            }
            (Action::Replay, Some(_)) => {
                let partitions =
                    self.list.marked().map(|row| PartitionRange::whole(row.key())).collect();
                write::replay::open(
                    &self.connection,
                    Request { partitions, ..Request::new(self.name.clone()) },
                    None,
                    estate,
                )
            }
            (Action::Reshard, Some(report)) => write::reshard::open(report),
            (Action::Owners, Some(report)) => consumers_of(report),
            _ => Response::Nothing,
        }
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(estate.command(&["layout", "--", &self.name], Some(&self.connection)))
    }
}
