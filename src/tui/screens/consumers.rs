//! Every consumer by name, dormant ones included, or those of one stream.

use ratatui::layout::Rect;

use super::consumer_rows::{self as rows, ConsumerRow};
use super::{Response, Screen, emptiness, has_list};
use crate::model::Name;
use crate::ops::Focus;
use crate::text::human;
use crate::text::shell;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::{AnyList, List};
use crate::tui::widgets::{Canvas, span};

pub struct Consumers {
    list: List<ConsumerRow>,
    /// A connection and one of its streams.
    only: Option<(Name, Name)>,
}

impl Consumers {
    pub fn new(only: Option<(Name, Name)>) -> Self {
        let budget =
            Column::plain("budget", Kind::Figure, |r: &ConsumerRow| human::setting(r.budget));
        let facts = Column::new("details", Kind::Prose(20), |r: &ConsumerRow, canvas| {
            let values: Vec<_> = r.consumer.facts.iter().map(|(_, value)| &**value).collect();
            span(values.join(", "), canvas.theme.muted)
        });
        let columns = vec![
            rows::name(),
            rows::stream(),
            rows::connection().spare(3),
            rows::verdict(),
            rows::members().spare(1),
            rows::age(),
            rows::backlog(),
            rows::rate("written", |r| &r.write_rate).spare(4),
            rows::rate("read", |r| &r.consume_rate).spare(2),
            budget.sorted(|r| SortKey::Number(r.budget.as_millis())).spare(6),
            rows::trend().spare(5),
            rows::outlook().spare(7),
            facts.spare(8),
        ];
        let by_name = |row: &ConsumerRow| {
            let stream = row.consumer.stream.as_deref().unwrap_or_default();
            SortKey::Text([&row.consumer.name, stream, &row.connection].join("\0").into())
        };
        // One stream's consumers stay worst first.
        let list = List::new(columns);
        Self { list: if only.is_none() { list.ordered_by(by_name) } else { list }, only }
    }
}

impl Screen for Consumers {
    has_list!();

    fn title(&self) -> String {
        self.only
            .as_ref()
            .map_or("Consumers".to_owned(), |(_, stream)| format!("consumers of {stream}"))
    }

    fn refresh(&mut self, estate: &Estate) {
        let Some((connection, stream)) = &self.only else {
            return self.list.feed(estate.worst_first());
        };
        let is_wanted = |report: &&ConsumerRow| {
            report.connection == *connection && report.consumer.stream.as_ref() == Some(stream)
        };
        self.list.set_rows(estate.consumers().filter(is_wanted).cloned().collect());
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.list.draw(canvas, area, &emptiness(canvas.estate, "consumers"));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        rows::actions(self.list.selected())
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        let marked: Vec<_> = self.list.marked().cloned().collect();
        if action == Action::Mute && !marked.is_empty() {
            self.list.clear_marks();
            return rows::toggle_mute(marked);
        }
        self.list.choose().map_or(Response::Nothing, |report| {
            rows::act(action, report, report.worst_backlog(), estate)
        })
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(match &self.only {
            Some((connection, stream)) => {
                let stream = shell::flag("--stream", stream);
                let words = ["lag", "--all"].into_iter().chain(stream.iter().map(String::as_str));
                estate.command(&Vec::from_iter(words), Some(connection))
            }
            None => estate.command(&["lag", "--all"], None),
        })
    }

    fn focus(&self) -> Focus {
        self.list.visible().map(|report| report.key()).collect()
    }
}
