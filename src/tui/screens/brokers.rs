//! The brokers of every cluster, with its controller and reassignments.

use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows;
use super::route::Route;
use super::screen::{Response, Screen, emptiness, has_list};
use crate::columns::{ColumnDef, broker};
use crate::model::{BrokerNode, BrokerState, ConsumerKey, Name};
use crate::ops::Resource;
use crate::text;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub struct Brokers {
    list: List<BrokerRow>,
}

struct BrokerRow {
    connection: Name,
    name: Name,
    node: Arc<BrokerNode>,
}

impl Row for BrokerRow {
    type Key = ConsumerKey;

    fn key(&self) -> ConsumerKey {
        ConsumerKey { connection: self.connection.clone(), name: self.name.clone(), stream: None }
    }

    fn terms(&self) -> Vec<&str> {
        let places = self.node.address.iter().chain(&self.node.rack).map(|it| &**it);
        [&*self.name, self.node.state.word(), &self.connection].into_iter().chain(places).collect()
    }

    fn summary(&self) -> String {
        let trouble = text::broker::trouble(&self.node).unwrap_or_else(|| "It is up.".to_owned());
        format!("{} ({}): {trouble}", self.name, self.connection)
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

fn state_style(node: &BrokerNode, canvas: &Canvas) -> Style {
    match node.state {
        _ if node.harms_partitions() => canvas.theme.critical,
        BrokerState::Down | BrokerState::Silent => canvas.theme.warning,
        BrokerState::Up => canvas.theme.ok,
    }
}

impl Brokers {
    pub fn new() -> Self {
        let column = |it: ColumnDef<BrokerNode>| Column::of_part(it, |row: &BrokerRow| &*row.node);
        let critical_if = |definition, is_bad: fn(&BrokerNode) -> bool| {
            column(definition).styled(move |row, canvas| {
                if is_bad(&row.node) { canvas.theme.critical } else { Style::new() }
            })
        };
        let columns = vec![
            column(broker::ID),
            column(broker::STATE).styled(|row, canvas| state_style(&row.node, canvas)),
            consumer_rows::connection().spare(1),
            column(broker::ADDRESS).spare(4),
            column(broker::RACK).spare(5),
            column(broker::LEADERS),
            column(broker::SKEW).spare(2),
            column(broker::REPLICAS),
            critical_if(broker::OUT_OF_SYNC, |node| !node.below_min_isr.is_empty()),
            critical_if(broker::OFFLINE, |node| !node.offline.is_empty()),
            column(broker::LOGS).spare(3),
            critical_if(broker::DISK_USED, |node| node.nearly_full_directory().is_some()),
        ];
        Self { list: List::new(columns) }
    }
}

fn draw_panel(
    canvas: &mut Canvas,
    mut area: Rect,
    BrokerRow { connection, name, node }: &BrokerRow,
) {
    let state = span(node.state.word(), state_style(node, canvas));
    canvas.rule(take_top(&mut area, 1), vec![state, span(format!(" {name}"), canvas.theme.strong)]);
    let trouble = text::broker::trouble(node).unwrap_or_default();
    canvas.take_paragraph(&mut area, 4, &trouble, Style::new());
    let assessment = canvas.state.connection(connection).and_then(|it| it.assessment.as_ref());
    let cluster = assessment.and_then(|it| it.brokers.as_deref()).map(text::broker::cluster);
    canvas.take_paragraph(&mut area, 3, &cluster.unwrap_or_default().join(" "), canvas.theme.muted);
    canvas.facts(inset(area), &text::pipeline::known(text::broker::facts(node, 0)));
}

impl Screen for Brokers {
    has_list!();

    fn title(&self) -> String {
        "Brokers".to_owned()
    }

    fn is_relevant(&self, state: &AppState) -> bool {
        state.lists(Resource::Brokers)
    }

    fn refresh(&mut self, state: &AppState) {
        let rows = state.connections.iter().flat_map(|connection| {
            let cluster = connection.assessment.iter().filter_map(|it| it.brokers.as_deref());
            cluster.flat_map(|cluster| &cluster.brokers).map(|node| BrokerRow {
                connection: connection.name.clone(),
                name: node.name(),
                node: node.clone(),
            })
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|row| (!row.node.harms_partitions(), row.node.state));
        self.list.set_rows(rows);
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        let panel = self.list.selected().map_or(0, |_| (area.height / 2).min(11));
        let [table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        let empty = if self.is_relevant(canvas.state) {
            emptiness(canvas.state, "brokers")
        } else {
            "No connection here shows its brokers.".to_owned()
        };
        self.list.draw(canvas, table, &empty);
        self.list.selected().inspect(|row| draw_panel(canvas, panel, row));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let is_harmful = self.list.selected().is_some_and(|row| row.node.harms_partitions());
        let details = is_harmful.then_some((Action::Open, "details"));
        details.into_iter().chain([(Action::Transactions, "transactions")]).collect()
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        match self.list.choose().map(Row::key) {
            Some(key) if action == Action::Open && state.consumer(&key).is_some() => {
                Response::Go(Route::Consumer(key))
            }
            _ => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(state.command(&["brokers"], None))
    }
}
