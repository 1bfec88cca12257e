//! The replication slots of every server, worst first.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout, Rect};

use super::consumer_panel;
use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen, emptiness, has_list};
use crate::columns::{consumer, slot};
use crate::model::Vocabulary;
use crate::ops::Resource;
use crate::text::pipeline;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::List;
use crate::tui::widgets::{Canvas, inset, span, take_top};

type Col = Column<ConsumerRow>;

const SERVERS_SHOWN: usize = 3;

pub struct Slots {
    list: List<ConsumerRow>,
}

impl Slots {
    pub fn new() -> Self {
        let columns = vec![
            rows::verdict(),
            Col::of(slot::NAME),
            rows::connection().spare(4),
            Col::of(slot::DATABASE).spare(6),
            Col::of(slot::RETAINED),
            Col::of(slot::LAG),
            Col::of(consumer::AGE).spare(2),
            Col::of(slot::GROWTH).spare(2),
            rows::trend().spare(9),
            Col::of(slot::WAL).spare(3),
            Col::of(slot::XMIN_AGE).spare(7),
            rows::outlook().spare(1),
            Col::of(slot::OWNER).spare(5),
            Col::of(slot::CLIENT).spare(8),
        ];
        Self { list: List::new(columns) }
    }

    fn draw_servers(&self, canvas: &mut Canvas, area: &mut Rect) {
        let present = self.list.rows().iter().filter(|row| row.slot.is_some());
        let mut servers: BTreeMap<_, _> = present
            .filter_map(|row| Some((&row.connection, &row.consumer.role.slot()?.server)))
            .collect();
        if servers.len() > SERVERS_SHOWN {
            servers
                .retain(|name, _| self.list.selected().is_some_and(|row| row.connection == **name));
        }
        for (connection, server) in servers {
            let words = format!("  {}", pipeline::server(server));
            let line = vec![span(connection, canvas.theme.strong), span(words, canvas.theme.muted)];
            canvas.line(inset(take_top(area, 1)), line);
        }
    }
}

impl Screen for Slots {
    has_list!();

    fn title(&self) -> String {
        "Slots".to_owned()
    }

    fn is_relevant(&self, state: &AppState) -> bool {
        state.lists(Resource::Slots)
    }

    fn refresh(&mut self, state: &AppState) {
        let slots = state.consumers().filter(|report| report.consumer.role.slot().is_some());
        let mut slots: Vec<_> = slots.cloned().collect();
        slots.sort_by_cached_key(|report| report.urgency());
        self.list.set_rows(slots);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        self.draw_servers(canvas, &mut area);
        let selected = self.list.selected();
        let panel = Constraint::Length(selected.map_or(0, |_| consumer_panel::height(area)));
        let [table, panel] = Layout::vertical([Constraint::Fill(1), panel]).areas(area);
        let empty = if self.is_relevant(canvas.state) {
            emptiness(canvas.state, "replication slots")
        } else {
            "There are no slots. :connect postgres://HOST/DATABASE adds a server.".to_owned()
        };
        self.list.draw(canvas, table, &empty);
        selected.into_iter().for_each(|report| consumer_panel::draw(canvas, panel, report, None));
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.list.selected().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.list.selected().map(rows::actions).unwrap_or_default()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        self.list
            .choose()
            .map_or(Response::Nothing, |report| rows::act(action, report, None, state))
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["slots"], None))
    }
}
