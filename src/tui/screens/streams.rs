//! Every stream of every connection.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::consumers::Consumers;
use super::messages::messages_of;
use super::route::Route;
use super::screen::{Response, Screen, emptiness, has_list};
use super::{consumer_rows, write};
use crate::columns::{Kind, SortKey, stream};
use crate::model::{HOT_SKEW, Name, StreamReport, Verdict, Vocabulary};
use crate::ops::{Focus, ReadRequest};
use crate::text::human::{self, counted, format_reading};

use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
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
            format_reading(&self.write_rate, |rate| human::rate(*rate, stream.words.unit)),
            format_reading(&stream.retention, human::retention),
            format_reading(&self.consumer_count(), usize::to_string),
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

fn worst(report: &StreamReport) -> Option<Verdict> {
    report.consumers.first().map(|(_, verdict)| *verdict)
}

pub fn skew_style(skew: Option<f64>, canvas: &Canvas) -> Style {
    if skew.is_some_and(|skew| skew >= HOT_SKEW) {
        canvas.theme.warning
    } else {
        canvas.theme.muted
    }
}

pub fn consumers_of(report: &StreamRow) -> Response {
    Response::Open(Box::new(Consumers::new(Some(report.key()))))
}

impl Streams {
    pub fn new() -> Self {
        type Col = Column<StreamRow>;
        let columns = vec![
            Col::of(stream::NAME),
            consumer_rows::connection().spare(3),
            Col::of(stream::PARTITIONS.titled("parts")),
            Col::of(stream::WRITTEN),
            Col::of(stream::SKEW).styled(|r, canvas| skew_style(r.skew, canvas)).spare(5),
            Col::of(stream::RETAINED).spare(4),
            Col::of(stream::RETENTION),
            Col::of(stream::CONSUMERS),
            Col::new("worst", Kind::Word, |r, canvas| {
                span(
                    worst(r).map_or("", Verdict::word),
                    canvas.theme.verdict(worst(r).unwrap_or(Verdict::Ok)),
                )
            })
            .sorted(|r| SortKey::number(worst(r).map(|verdict| verdict as u8)))
            .spare(2),
            Col::of(stream::NOTE).styled(|_, canvas| canvas.theme.warning).spare(1),
        ];
        Self { list: List::new(columns), shows_internal: false }
    }
}

impl Screen for Streams {
    has_list!();

    fn title(&self) -> String {
        "Streams".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        let shown = state.streams().filter(|report| self.shows_internal || !report.stream.internal);
        self.list.feed(Vec::from_iter(shown.cloned()).into_iter());
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.list.draw(canvas, area, &emptiness(canvas.state, "streams"));
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.list.selected().map(|report| report.stream.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let of_row = [
            (Action::Open, "layout"),
            (Action::Messages, "messages"),
            (Action::Replay, "replay"),
            (Action::Reshard, "reshard"),
            (Action::Owners, "consumers"),
            (Action::Path, "path"),
            (Action::Keys, "keys"),
        ];
        let of_row = of_row.into_iter().filter(|_| !self.list.is_empty());
        of_row.chain([(Action::ShowAll, "internal")]).collect()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match (action, self.list.choose()) {
            (Action::ShowAll, _) => {
                self.shows_internal = !self.shows_internal;
                self.refresh(state);
                Response::Nothing
            }
            (Action::Open | Action::Layout, Some(report)) => {
                Response::Go(Route::layout(&report.connection, &report.stream.name))
            }
            (Action::Messages, Some(report)) => {
                messages_of(&report.connection, &report.stream.name, vec![], state)
            }
            (Action::Replay, Some(report)) => write::replay::open(
                &report.connection,
                ReadRequest::new(report.stream.name.clone()),
                None,
                state,
            ),
            (Action::Reshard, Some(report)) => write::reshard::open(report, None, &[]),
            (Action::Owners, Some(report)) => consumers_of(report),
            (Action::Keys, Some(it)) => Response::Go(Route::keys(&it.connection, &it.stream.name)),
            (Action::Path, Some(it)) => {
                Response::Go(Route::stream_path(&it.connection, &it.stream.name))
            }
            _ => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["streams"], None))
    }

    fn focus(&self) -> Focus {
        Focus { streams: self.list.visible().map(Row::key).collect(), ..Focus::default() }
    }
}
