//! Every stream of every connection.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::consumers::Consumers;
use super::messages_of;
use super::{Response, Screen, consumer_rows, emptiness, has_list, layout, write};
use crate::model::{HOT_SKEW, Name, StreamReport, Verdict};
use crate::ops::{Focus, Request};
use crate::text::human::{self, brief, counted, spelled};
use crate::text::phrase;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, span};

pub type StreamRow = Arc<StreamReport>;

pub struct Streams {
    list: List<StreamRow>,
    shows_internal: bool,
}

impl Row for StreamRow {
    type Key = (Name, Name);

    fn key(&self) -> (Name, Name) {
        (self.connection.clone(), self.stream.name.clone())
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.stream.name, &self.connection]
    }

    fn summary(&self) -> String {
        let stream = &self.stream;
        format!(
            "{} ({}): {}, written {}, retention {}, consumers {}",
            stream.name,
            self.connection,
            counted(stream.partitions.len(), "partition"),
            spelled(&self.write_rate, |rate| human::rate(*rate, stream.words.unit)),
            spelled(&stream.retention, human::retention),
            spelled(&self.consumer_count(), usize::to_string),
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

fn worst(report: &StreamReport) -> Option<Verdict> {
    report.consumers.first().map(|(_, verdict)| *verdict)
}

pub fn skew_column<R: 'static>(skew: fn(&R) -> Option<f64>) -> Column<R> {
    let cell = Column::new("skew", Kind::Figure, move |row: &R, canvas| {
        let is_hot = skew(row).is_some_and(|skew| skew >= HOT_SKEW);
        span(
            phrase::skew(skew(row)),
            if is_hot { canvas.theme.warning } else { canvas.theme.muted },
        )
    });
    cell.sorted(move |row| SortKey::fraction(skew(row)))
}

pub fn consumers_of(report: &StreamRow) -> Response {
    Response::Open(Box::new(Consumers::new(Some(report.key()))))
}

impl Streams {
    pub fn new() -> Self {
        type Col = Column<StreamRow>;
        let columns = vec![
            Col::named("stream", Kind::Name(18), |r| &r.stream.name),
            consumer_rows::connection().spare(3),
            Col::plain("parts", Kind::Figure, |r| phrase::partition_count(&r.stream))
                .sorted(|r| SortKey::number(Some(r.stream.open_partitions().count()))),
            Col::plain("written", Kind::Figure, |r| {
                brief(&r.write_rate, |rate| human::rate(*rate, r.stream.words.unit))
            })
            .sorted(|r| SortKey::fraction(r.write_rate.get())),
            skew_column(|r: &StreamRow| r.skew).spare(5),
            Col::plain("retained", Kind::Figure, |r| {
                brief(&r.retained, |size| human::amount(*size, r.stream.words.unit))
            })
            .sorted(|r| SortKey::number(r.retained.get()))
            .spare(4),
            Col::plain("retention", Kind::Prose(9), |r| {
                brief(&r.stream.retention, human::retention)
            })
            .sorted(|r| {
                SortKey::number(
                    r.stream
                        .retention
                        .value()
                        .map(|kept| kept.time.map_or(u64::MAX, |time| time.as_secs())),
                )
            }),
            Col::plain("consumers", Kind::Figure, |r| brief(&r.consumer_count(), usize::to_string))
                .sorted(|r| SortKey::number(Some(r.consumers.len()))),
            Col::new("worst", Kind::Word, |r, canvas| {
                span(
                    worst(r).map_or("", Verdict::word),
                    canvas.theme.verdict(worst(r).unwrap_or(Verdict::Ok)),
                )
            })
            .sorted(|r| SortKey::number(worst(r).map(|verdict| verdict as u8)))
            .spare(2),
            Col::new("note", Kind::Prose(12), |r, canvas| {
                span(phrase::stream_note(r), canvas.theme.warning)
            })
            .spare(1),
        ];
        Self { list: List::new(columns), shows_internal: false }
    }
}

impl Screen for Streams {
    has_list!();

    fn title(&self) -> String {
        "Streams".to_owned()
    }

    fn refresh(&mut self, estate: &Estate) {
        let shown =
            estate.streams().filter(|report| self.shows_internal || !report.stream.internal);
        self.list.feed(Vec::from_iter(shown.cloned()).into_iter());
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.list.draw(canvas, area, &emptiness(canvas.estate, "streams"));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        vec![
            (Action::Open, "layout"),
            (Action::Messages, "messages"),
            (Action::Replay, "replay"),
            (Action::Reshard, "reshard"),
            (Action::Owners, "consumers"),
            (Action::Path, "path"),
            (Action::ShowAll, "internal"),
        ]
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        match (action, self.list.choose()) {
            (Action::ShowAll, _) => {
                self.shows_internal = !self.shows_internal;
                self.refresh(estate);
                Response::Nothing
            }
            (Action::Open | Action::Layout, Some(report)) => {
                Response::Open(layout(report.connection.clone(), report.stream.name.clone()))
            }
            (Action::Messages, Some(report)) => {
                messages_of(&report.connection, &report.stream.name, vec![], estate)
            }
            (Action::Replay, Some(report)) => write::replay::open(
                &report.connection,
                Request::new(report.stream.name.clone()),
                None,
                estate,
            ),
            (Action::Reshard, Some(report)) => write::reshard::open(report, None, &[]),
            (Action::Owners, Some(report)) => consumers_of(report),
            (Action::Path, Some(it)) => super::path::of_stream(&it.connection, &it.stream.name),
            _ => Response::Nothing,
        }
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(estate.command(&["streams"], None))
    }

    fn focus(&self) -> Focus {
        Focus { streams: self.list.visible().map(Row::key).collect(), ..Focus::default() }
    }
}
