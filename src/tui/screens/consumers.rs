//! Every consumer by name, dormant ones included, or those of one stream.

use ratatui::layout::Rect;

use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen, emptiness, has_list};
use crate::columns::{Kind, SortKey, consumer};
use crate::model::{Name, Vocabulary};
use crate::ops::Focus;
use crate::text::{human, shell};
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::List;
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
            Column::of(consumer::MEMBERS).spare(1),
            Column::of(consumer::AGE),
            Column::of(consumer::BACKLOG),
            Column::of(consumer::WRITTEN).spare(4),
            Column::of(consumer::READ).spare(2),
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

    fn refresh(&mut self, state: &AppState) {
        let Some((connection, stream)) = &self.only else {
            return self.list.feed(state.worst_first());
        };
        let is_wanted = |report: &&ConsumerRow| {
            report.connection == *connection && report.consumer.stream.as_ref() == Some(stream)
        };
        self.list.set_rows(state.consumers().filter(is_wanted).cloned().collect());
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.list.draw(canvas, area, &emptiness(canvas.state, "consumers"));
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.list.selected().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.list.selected().map(rows::actions).unwrap_or_default()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        rows::is_for_marked(action, self.list.marked().count())
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        if let Some(response) = rows::act_on_marked(action, &mut self.list, std::slice::from_ref) {
            return response;
        }
        self.list.choose().map_or(Response::Nothing, |report| {
            rows::act(action, report, report.worst_backlog(), state)
        })
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(match &self.only {
            Some((connection, stream)) => {
                let stream = shell::flag("--stream", stream);
                let words = ["lag", "--all"].into_iter().chain(stream.iter().map(String::as_str));
                state.command(&Vec::from_iter(words), Some(connection))
            }
            None => state.command(&["lag", "--all"], None),
        })
    }

    fn focus(&self) -> Focus {
        self.list.visible().map(|report| report.key()).collect()
    }
}
