//! The members of one consumer, and how each is doing with what it owns.

use std::time::Duration;

use ratatui::layout::Rect;

use super::consumer_rows::{self, ConsumerRow};
use super::screen::{Screen, has_list};
use crate::columns::{ColumnDef, Kind, SortKey, Value, consumer};
use crate::model::{ConsumerKey, Member, Name, Parts, Reading, Unit, Verdict};
use crate::ops::Focus;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, span};

pub struct Members {
    key: ConsumerKey,
    list: List<MemberRow>,
    why_empty: String,
}

struct MemberRow {
    connection: Name,
    member: Member,
    /// The verdict of its worst partition; `None` for a member that owns none.
    verdict: Option<Verdict>,
    /// What it means here that a member is not known to own a partition.
    without_partitions: &'static str,
    partitions: Vec<String>,
    size: Reading<u64>,
    age: Reading<Duration>,
    unit: Unit,
}

impl MemberRow {
    fn new(report: &ConsumerRow, member: &Member, owned: &[usize]) -> Self {
        let backlogs = || owned.iter().map(|index| &report.consumer.partitions[*index]);
        Self {
            connection: report.connection.clone(),
            member: member.clone(),
            verdict: owned.iter().map(|index| report.statuses[*index].verdict).min(),
            without_partitions: match report.consumer.words.parts {
                Parts::SharedPartitions => "sharing",
                _ if report.consumer.caveat.is_some() => "unknown",
                _ => "idle",
            },
            partitions: backlogs().map(|backlog| backlog.partition.to_string()).collect(),
            size: Reading::total(backlogs().map(|backlog| backlog.size().clone())),
            age: Reading::greatest(backlogs().map(|backlog| backlog.age.clone())),
            unit: report.consumer.words.unit,
        }
    }

    fn state(&self) -> &'static str {
        self.verdict.map_or(self.without_partitions, Verdict::word)
    }
}

impl Row for MemberRow {
    type Key = Name;

    fn key(&self) -> Name {
        self.member.id.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![&self.member.label, &self.member.host, &self.member.id, self.state()]
    }

    fn summary(&self) -> String {
        let Member { id, host, .. } = &self.member;
        format!("{id} on {host} is {}, and owns [{}]", self.state(), self.partitions.join(", "))
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.connection)
    }
}

impl Members {
    pub fn new(key: ConsumerKey) -> Self {
        type Col = Column<MemberRow>;
        let columns = vec![
            Col::named("member", Kind::Name(14), |r| &r.member.label),
            Col::named("host", Kind::Word, |r| &r.member.host),
            Col::new("verdict", Kind::Word, |r, canvas| {
                span(r.state(), canvas.theme.verdict(r.verdict.unwrap_or(Verdict::Dormant)))
            })
            .sorted(|r| SortKey::number(r.verdict.map(|verdict| verdict as u8))),
            Col::of(ColumnDef::<MemberRow>::figure(consumer::AGE.title, |r| Value::Age(&r.age))),
            Col::of(ColumnDef::<MemberRow>::figure(consumer::BACKLOG.title, |r| {
                Value::Count(&r.size, r.unit)
            })),
            Col::plain("owns", Kind::Prose(10), |r| r.partitions.join(" "))
                .sorted(|r| SortKey::number(Some(r.partitions.len())))
                .spare(1),
            Col::named("id", Kind::Name(30), |r| {
                if r.member.id == r.member.label { "" } else { &r.member.id }
            })
            .spare(2),
        ];
        Self { key, list: List::new(columns), why_empty: String::new() }
    }
}

impl Screen for Members {
    has_list!();

    fn title(&self) -> String {
        format!("members of {}", self.key.name)
    }

    fn refresh(&mut self, state: &AppState) {
        let report = state.consumer(&self.key);
        let members = report.map(|report| &report.consumer.members);
        self.why_empty = match members {
            None => "This consumer is no longer listed.".to_owned(),
            Some(Reading::Unknown(reason)) => format!("Its members are unknown: {reason}."),
            Some(_) => "No member is reading this stream.".to_owned(),
        };
        let Some((report, members)) = report.zip(members.and_then(Reading::value)) else {
            return self.list.set_rows(vec![]);
        };
        let mut owned = vec![vec![]; members.len()];
        for (index, backlog) in report.consumer.partitions.iter().enumerate() {
            backlog
                .owner
                .and_then(|owner| owned.get_mut(owner))
                .into_iter()
                .for_each(|list| list.push(index));
        }
        let rows =
            members.iter().zip(owned).map(|(member, owned)| MemberRow::new(report, member, &owned));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by_key(|row| row.verdict.unwrap_or(Verdict::Dormant));
        self.list.set_rows(rows);
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect) {
        self.list.draw(canvas, area, &self.why_empty);
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(consumer_rows::command(&self.key, state))
    }

    fn focus(&self) -> Focus {
        Focus::from_iter([self.key.clone()])
    }
}
