//! The replication slots of every server, worst first.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout, Rect};

use super::consumer_rows::{self as rows, ConsumerRow};
use super::{Response, Screen, emptiness, has_list, standing};
use crate::model::{Reading, Slot};
use crate::text::human::{self, brief};
use crate::text::pipeline;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::List;
use crate::tui::widgets::{Canvas, inset, span, take_top};

type Col = Column<ConsumerRow>;

const SERVERS_SHOWN: usize = 3;

pub struct Slots {
    list: List<ConsumerRow>,
}

fn of_slot(title: &str, kind: Kind, text: fn(&Slot) -> String) -> Col {
    let text = move |row: &ConsumerRow| row.consumer.role.slot().map(text).unwrap_or_default();
    Col::plain(title, kind, text).sorted(move |row| SortKey::text(&text(row)))
}

fn bytes(title: &str, size: fn(&ConsumerRow) -> &Reading<u64>) -> Col {
    Col::plain(title, Kind::Figure, move |row| brief(size(row), |bytes| human::bytes(*bytes)))
        .sorted(move |row| SortKey::number(size(row).get()))
}

impl Slots {
    pub fn new() -> Self {
        let growth = Col::plain("growth", Kind::Figure, |row| pipeline::growth(row))
            .sorted(|row| SortKey::fraction(row.slot.as_ref().and_then(|it| it.growth.get())));
        let xmin_age = of_slot("xmin age", Kind::Figure, pipeline::xmin_age).sorted(|row| {
            SortKey::number(row.consumer.role.slot().and_then(Slot::oldest_xmin_age))
        });
        let columns = vec![
            rows::verdict(),
            Col::named("slot", Kind::Name(16), |row| &row.consumer.name),
            rows::connection().spare(4),
            of_slot("database", Kind::Name(10), |it| it.database().unwrap_or("(physical)").into())
                .spare(6),
            bytes("retained", |row| {
                row.consumer.role.slot().map_or(&Reading::Absent, |it| &it.retained)
            }),
            bytes("lag", |row| &row.bytes),
            growth.spare(2),
            rows::trend().spare(9),
            Col::named("WAL", Kind::Word, |row| pipeline::status(row)).spare(3),
            xmin_age.spare(7),
            rows::outlook().spare(1),
            of_slot("owner", Kind::Name(10), pipeline::owner).spare(5),
            of_slot("client", Kind::Prose(18), |it| {
                it.client.as_ref().map_or("-".into(), pipeline::client)
            })
            .spare(8),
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

    fn refresh(&mut self, estate: &Estate) {
        let slots = estate.consumers().filter(|report| report.consumer.role.slot().is_some());
        let mut slots: Vec<_> = slots.cloned().collect();
        slots.sort_by_cached_key(|report| report.urgency());
        self.list.set_rows(slots);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        self.draw_servers(canvas, &mut area);
        let selected = self.list.selected();
        let panel = Constraint::Length(selected.map_or(0, |_| standing::height(area)));
        let [table, panel] = Layout::vertical([Constraint::Fill(1), panel]).areas(area);
        let has_server =
            canvas.estate.links.iter().any(|link| link.address.starts_with("postgres"));
        let empty = match has_server {
            true => emptiness(canvas.estate, "replication slots"),
            false => {
                "There are no slots. :connect postgres://HOST/DATABASE adds a server.".to_owned()
            }
        };
        self.list.draw(canvas, table, &empty);
        selected.into_iter().for_each(|report| standing::draw(canvas, panel, report, None));
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.list.selected().map_or(vec![], |report| rows::actions(Some(report)))
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        self.list
            .choose()
            .map_or(Response::Nothing, |report| rows::act(action, report, None, estate))
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(estate.command(&["slots"], None))
    }
}
