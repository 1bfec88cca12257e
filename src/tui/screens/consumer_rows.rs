//! A consumer as a row: the columns and actions that Triage and Consumers share.

use std::sync::Arc;

use super::messages::Messages;
use super::{Response, consumer, layout, members, path, write};
use crate::model::{
    Backlog, ConsumerKey, ConsumerReport, LowPriority, Reading, Role, Shape, Verdict,
};
use crate::ops::Request;
use crate::text::human::{self, brief, spelled};
use crate::text::phrase;
use crate::text::shell;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::message::Effect;
use crate::tui::widgets::columns::{Column, Kind, SortKey};
use crate::tui::widgets::list::Row;
use crate::tui::widgets::{chart, span};

pub type ConsumerRow = Arc<ConsumerReport>;
type Col = Column<ConsumerRow>;

pub fn actions(report: Option<&ConsumerRow>) -> Vec<(Action, &'static str)> {
    let (details, path) = ((Action::Open, "details"), (Action::Path, "path"));
    let parts = match report.map(|report| report.consumer.words.partition) {
        Some("partition") | None => "partitions",
        Some("shard") => "shards",
        Some(_) => "details",
    };
    let mut actions = match report.map(|report| &report.consumer.role) {
        Some(Role::Slot(_)) => {
            return vec![details, path, (Action::Seek, "advance"), (Action::Drop, "drop")];
        }
        Some(Role::Connector(_)) => {
            vec![(Action::Open, "tasks"), path, (Action::Restart, "restart")]
        }
        Some(Role::Outbox) => vec![details, path],
        Some(Role::Reader) | None => vec![
            (Action::Open, parts),
            (Action::Messages, "messages"),
            (Action::Seek, "seek"),
            (Action::Replay, "replay"),
            path,
            (Action::Layout, "layout"),
            (Action::Owners, "members"),
        ],
    };
    match report.and_then(|report| report.low_priority) {
        Some(LowPriority::Muted) => actions.insert(1, (Action::Mute, "unmute")),
        Some(_) => actions.insert(1, (Action::Mute, "mute")),
        None => actions.push((Action::Mute, "mute")),
    }
    actions
}

/// Mutes the rows, or unmutes them if they all are muted.
pub fn toggle_mute(rows: Vec<ConsumerRow>) -> Response {
    let is_muted = rows.iter().any(|row| row.low_priority != Some(LowPriority::Muted));
    Response::Effect(Effect::Mute { rows, is_muted })
}

fn stream_name(report: &ConsumerRow) -> &str {
    let is_connector = report.consumer.role.connector().is_some();
    report.consumer.stream.as_deref().unwrap_or(if is_connector { "(Connect)" } else { "-" })
}

impl Row for ConsumerRow {
    type Key = ConsumerKey;

    fn key(&self) -> ConsumerKey {
        ConsumerReport::key(self)
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.consumer.name, stream_name(self), self.verdict.word(), &self.connection]
    }

    fn summary(&self) -> String {
        let unit = self.consumer.words.unit;
        format!(
            "{} on {} ({}) is {}: backlog {}, age {}. {}",
            self.consumer.name,
            stream_name(self),
            self.connection,
            self.verdict.word(),
            spelled(self.size(), |size| human::amount_in_words(*size, unit)),
            spelled(&self.age, |age| human::duration(*age)),
            self.reason
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

/// `backlog` is the partition that the action is about.
pub fn act(
    action: Action,
    report: &ConsumerReport,
    backlog: Option<&Backlog>,
    estate: &Estate,
) -> Response {
    let (connection, role) = (&report.connection, &report.consumer.role);
    Response::Open(match (action, &report.consumer.stream, backlog) {
        (Action::Open, ..) => consumer(report.key(), estate),
        (Action::Path, ..) => return path::of_row(report),
        (Action::Mute, ..) => return toggle_mute(vec![Arc::new(report.clone())]),
        _ if !role.is_reader() => return write::pipeline::act(action, report),
        (Action::Owners, ..) => Box::new(members::Members::new(report.key())),
        (Action::Layout, Some(stream), _) => layout(connection.clone(), stream.clone()),
        (Action::Messages, topic, _) if report.consumer.words.shape == Shape::Topic => {
            let name = &report.consumer.name;
            return write::browse::topic(
                connection,
                topic.as_ref().unwrap_or(name),
                Some(name),
                estate,
            );
        }
        (Action::Messages, Some(stream), Some(backlog)) if backlog.position != Reading::Absent => {
            Box::new(Messages::unread(report, stream, backlog))
        }
        (Action::Messages, Some(stream), _) => {
            return super::messages_of(connection, stream, vec![], estate);
        }
        (Action::Seek, ..) => return write::seek::of_consumer(report, backlog, &[]),
        (Action::Replay, Some(stream), _) => {
            return write::replay::open(
                connection,
                Request::new(stream.clone()),
                Some(&report.consumer.name),
                estate,
            );
        }
        (Action::Layout | Action::Messages | Action::Replay, None, _) => {
            return Response::Problem("This consumer has no stream.".to_owned());
        }
        _ => return Response::Nothing,
    })
}

pub fn command(key: &ConsumerKey, estate: &Estate) -> String {
    let mut words = vec!["lag"];
    let stream = key.stream.as_ref().map(|stream| shell::flag("--stream", stream));
    words.extend(stream.iter().flatten().map(String::as_str));
    words.extend(["--", &key.name]);
    estate.command(&words, Some(&key.connection))
}

pub fn verdict() -> Col {
    Col::new("verdict", Kind::Word, |r, canvas| {
        let style = canvas.theme.verdict(r.verdict);
        span(
            r.verdict.word(),
            if r.low_priority.is_some() { style.not_bold().dim() } else { style },
        )
    })
    .sorted(|r| SortKey::Number(r.verdict as u128))
}

pub fn name() -> Col {
    let cell = Col::new("consumer", Kind::Name(20), |r, canvas| {
        let is_low = r.low_priority.is_some();
        span(&r.consumer.name, if is_low { canvas.theme.muted } else { Default::default() })
    });
    cell.sorted(|r| SortKey::text(&r.consumer.name))
}

pub fn stream() -> Col {
    Col::named("stream", Kind::Name(12), stream_name)
}

/// Empty, and so left out, with a single connection.
pub fn connection<R: Row + 'static>() -> Column<R> {
    let cell = Column::new("connection", Kind::Name(8), |row: &R, canvas| {
        let name = row.connection().filter(|_| canvas.estate.links.len() > 1);
        span(name.unwrap_or_default(), canvas.theme.muted)
    });
    cell.sorted(|row| SortKey::text(row.connection().unwrap_or_default()))
}

pub fn age() -> Col {
    Col::plain("behind", Kind::Figure, |r| brief(&r.age, |age| human::duration(*age)))
        .sorted(|r| SortKey::age(&r.age))
}

pub fn backlog() -> Col {
    Col::plain("backlog", Kind::Figure, |r| {
        brief(r.size(), |size| human::amount(*size, r.consumer.words.unit))
    })
    .sorted(|r| SortKey::number(r.size().get()))
}

pub fn rate(title: &str, rate: fn(&ConsumerReport) -> &Reading<f64>) -> Col {
    Col::plain(title, Kind::Figure, move |r| {
        brief(rate(r), |rate| human::rate(*rate, r.consumer.words.unit))
    })
    .sorted(move |r| SortKey::fraction(rate(r).get()))
}

pub fn members() -> Col {
    Col::plain("members", Kind::Figure, |r| {
        brief(&r.consumer.members, |members| members.len().to_string())
    })
    .sorted(|r| SortKey::number(r.consumer.members.value().map(|members| members.len())))
}

pub fn trend() -> Col {
    let cell = Col::new("trend", Kind::Word, |r, canvas| {
        if r.consumer.role.connector().is_some() {
            return span("", canvas.theme.border);
        }
        let is_calm = r.verdict >= Verdict::Ok || r.low_priority.is_some() || r.trend.is_none();
        span(
            chart::spark(r),
            if is_calm { canvas.theme.border } else { canvas.theme.verdict(r.verdict) },
        )
    });
    cell.sorted(|r| SortKey::number(r.trend.map(|trend| trend as u8)))
}

/// A forecast from stale data is none, so its place says how stale.
pub fn outlook() -> Col {
    let cell =
        Col::new("outlook", Kind::Word, |r, canvas| match canvas.estate.staleness(&r.connection) {
            Some(age) => span(format!("stale for {}", human::roughly(age)), canvas.theme.warning),
            None if r.low_priority.is_some() => span(phrase::outlook(r), canvas.theme.muted),
            None if r.verdict <= Verdict::AtRisk => span(phrase::outlook(r), canvas.theme.critical),
            None if r.hesitation.is_some() || r.starved_by.is_some() => {
                span(phrase::outlook(r), canvas.theme.warning)
            }
            None => span(phrase::outlook(r), Default::default()),
        });
    cell.sorted(|r| SortKey::number(r.expiry.map(|expiry| expiry.within.as_secs())))
}
