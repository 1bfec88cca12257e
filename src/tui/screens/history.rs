//! One row's past in full: its cause with all the evidence, the chart, the events and their sources.

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::consumer_rows::ConsumerRow;
use super::screen::{Screen, has_list};
use super::{consumer_panel, incident_panel};
use crate::columns::{Kind, SortKey};
use crate::model::{ConsumerKey, PastEvent};
use crate::ops::Focus;
use crate::text::{incident, shell};
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, chart, clock_time, history_chart, inset, span, take_top};

pub struct HistoryScreen {
    key: ConsumerKey,
    report: Option<ConsumerRow>,
    list: List<PastEvent>,
}

impl Row for PastEvent {
    type Key = String;

    fn key(&self) -> String {
        self.summary()
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.kind.word(), &self.text]
    }

    fn summary(&self) -> String {
        format!("{:.0} {}", self.at, self.text)
    }

    fn connection(&self) -> Option<&str> {
        None
    }
}

impl HistoryScreen {
    pub fn new(key: ConsumerKey) -> Self {
        let when = Column::new("when", Kind::Figure, |r: &PastEvent, canvas| {
            span(clock_time(Some(r.at), canvas), Style::new())
        });
        let columns = vec![
            when.sorted(|r| SortKey::number(Some(r.at.as_millisecond()))),
            Column::named("event", Kind::Word, |r| r.kind.word()),
            Column::named("what", Kind::Prose(30), |r| &r.text),
        ];
        Self { key, report: None, list: List::new(columns) }
    }
}

impl Screen for HistoryScreen {
    has_list!();

    fn title(&self) -> String {
        format!("history of {}", self.key.name)
    }

    fn refresh(&mut self, state: &AppState) {
        self.report = state.consumer(&self.key).cloned();
        let history = self.report.iter().flat_map(|report| &report.history);
        self.list.set_rows(history.flat_map(|it| it.events.iter().rev().cloned()).collect());
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(report) = &self.report else {
            return canvas.placeholder(area, "This consumer is no longer listed. Esc goes back.");
        };
        let (height, diagnosis) = (area.height, report.diagnosis.as_deref());
        let cause = diagnosis.map(|it| incident_panel::cause_spans(canvas, it)).unwrap_or_default();
        let title = [consumer_panel::title(canvas, report), cause].concat();
        canvas.rule(take_top(&mut area, 1), title);
        let mut inside = inset(area);
        match diagnosis {
            Some(diagnosis) => {
                incident_panel::draw_words(canvas, &mut inside, diagnosis, height * 2 / 5)
            }
            None => {
                let used = canvas.paragraph(
                    Rect { height: inside.height.min(3), ..inside },
                    &report.reason,
                    Style::new(),
                );
                take_top(&mut inside, used);
            }
        }
        let sources =
            report.history.iter().flat_map(|history| &history.sources).map(incident::source);
        let sources = Vec::from_iter(sources).join("; ");
        let sources = if sources.is_empty() {
            "Its history has not been read yet.".to_owned()
        } else {
            format!("From {sources}.")
        };
        let below = textwrap::wrap(&sources, usize::from(inside.width.max(1))).len().min(3) as u16;
        let events = if self.list.is_empty() { 0 } else { self.list.height().min(height / 4) };
        let chart_rows = inside.height.saturating_sub(below + events).min(19);
        let picture = take_top(&mut inside, chart_rows);
        match history_chart::of(report) {
            Some(history) => history_chart::draw(
                canvas,
                picture,
                report,
                history,
                diagnosis.and_then(|it| it.since.get()),
            ),
            None => chart::draw(canvas, picture, report, canvas.theme.chart),
        }
        canvas.paragraph(take_top(&mut inside, below), &sources, canvas.theme.muted);
        self.list.draw(canvas, Rect { x: area.x, width: area.width, ..inside }, "");
    }

    fn command(&self, state: &AppState) -> Option<String> {
        let stream = self.key.stream.as_ref().map(|stream| shell::flag("--stream", stream));
        let mut words = vec!["history"];
        words.extend(stream.iter().flatten().map(String::as_str));
        words.extend(["--", &self.key.name]);
        Some(state.command(&words, Some(&self.key.connection)))
    }

    fn focus(&self) -> Focus {
        Focus::from_iter([self.key.clone()])
    }
}
