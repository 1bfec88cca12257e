//! One consumer on one stream, partition by partition.

use std::cmp::Reverse;

use ratatui::layout::Rect;

use super::consumer_rows::{self as rows, ConsumerRow};
use super::screen::{Response, Screen, has_list};
use super::{consumer_panel, write};
use crate::columns::backlog::{self, BacklogRow};
use crate::columns::{Kind, SortKey};
use crate::model::{
    ConsumerKey, PartitionId, PartitionStatus, Parts, Position, Verdict, Vocabulary,
};
use crate::ops::Focus;
use crate::text::human::{self, format_reading};
use crate::text::phrase;
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::columns::Column;
use crate::tui::widgets::list::{List, Row};
use crate::tui::widgets::{Canvas, span, take_top};

pub struct OneConsumer {
    key: ConsumerKey,
    report: Option<ConsumerRow>,
    list: List<BacklogRow>,
}

fn owner(row: &BacklogRow) -> &str {
    row.report.owner(row.backlog()).map_or("-", |member| &member.label)
}

fn host(row: &BacklogRow) -> &str {
    row.report.owner(row.backlog()).map_or("-", |member| &member.host)
}

fn note(row: &BacklogRow) -> String {
    let note = phrase::backlog_note(&row.report, row.backlog());
    let PartitionStatus { verdict, unmoved, .. } = row.status();
    if note.is_empty() && *verdict < Verdict::Ok && unmoved.as_secs() >= 10 {
        format!("not moving for {}", human::duration(*unmoved))
    } else {
        note
    }
}

impl Row for BacklogRow {
    type Key = PartitionId;

    fn key(&self) -> PartitionId {
        self.backlog().partition.clone()
    }

    fn terms(&self) -> Vec<&str> {
        vec![self.backlog().partition.as_str(), self.status().verdict.word(), owner(self)]
    }

    fn summary(&self) -> String {
        let (backlog, consumer) = (self.backlog(), &self.report.consumer);
        let (stream, words) = (consumer.stream.as_deref().unwrap_or_default(), consumer.words);
        format!(
            "{} on {stream}/{} is {}: {} {}, end {}, age {}, owner {}",
            consumer.name,
            backlog.partition,
            self.status().verdict.word(),
            words.position,
            format_reading(backlog.position(), Position::to_string),
            format_reading(backlog.end(), Position::to_string),
            format_reading(&backlog.age, |age| human::duration(*age)),
            owner(self)
        )
    }

    fn connection(&self) -> Option<&str> {
        Some(&self.report.connection)
    }
}

fn columns(words: &'static Vocabulary) -> Vec<Column<BacklogRow>> {
    type Col = Column<BacklogRow>;
    let noun = if words.parts == Parts::Whole { "" } else { words.parts.noun() };
    vec![
        Col::of(backlog::PARTITION.titled(noun)),
        Col::new("verdict", Kind::Word, |r, canvas| {
            span(r.status().verdict.word(), canvas.theme.verdict(r.status().verdict))
        })
        .sorted(|r| SortKey::Number(r.status().verdict as u128)),
        Col::of(backlog::AGE),
        Col::of(backlog::BACKLOG),
        Col::of(backlog::POSITION.titled(words.position)).spare(1),
        Col::of(backlog::END).spare(5),
        Col::of(backlog::READ).spare(3),
        Col::named("owner", Kind::Name(11), owner).spare(2),
        Col::named("host", Kind::Word, host).spare(6),
        Col::new("note", Kind::Prose(18), |r, canvas| span(note(r), canvas.theme.muted)).spare(4),
    ]
}

impl OneConsumer {
    pub fn new(key: ConsumerKey) -> Self {
        Self { key, report: None, list: List::new(vec![]) }
    }
}

impl Screen for OneConsumer {
    has_list!();

    fn title(&self) -> String {
        self.key.name.to_string()
    }

    fn refresh(&mut self, state: &AppState) {
        let is_first = self.report.is_none();
        self.report = state.consumer(&self.key).cloned();
        let Some(report) = &self.report else { return self.list.set_rows(vec![]) };
        self.list.ensure_columns(|| columns(report.consumer.words));
        let mut partitions: Vec<_> = BacklogRow::all(report).collect();
        // Those in trouble come first; the healthy keep their order, so they do not dance.
        partitions.sort_by_key(|row| {
            let verdict = row.status().verdict;
            (verdict, Reverse(row.backlog().age.get().filter(|_| verdict <= Verdict::Stopped)))
        });
        self.list.set_rows(partitions);
        if let Some(worst) =
            report.worst_backlog().filter(|_| is_first && report.verdict < Verdict::Ok)
        {
            self.list.select(worst.partition.clone());
        }
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let Some(report) = &self.report else {
            return canvas.placeholder(area, "This consumer is no longer listed. Esc goes back.");
        };
        let height = consumer_panel::height(area);
        consumer_panel::draw(
            canvas,
            take_top(&mut area, height),
            report,
            self.list.selected().map(|row| row.index),
        );
        // A narrow table has no room for the note, so the rule carries the selected row's.
        let note = self.list.selected().map(note).filter(|note| !note.is_empty());
        let note = note.map(|note| span(note, canvas.theme.muted));
        canvas.rule(take_top(&mut area, 1), note.into_iter().collect());
        self.list.draw(canvas, area, "It has no positions to show.");
    }

    fn words(&self, _state: &AppState) -> Option<&'static Vocabulary> {
        self.report.as_ref().map(|report| report.consumer.words)
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        self.report
            .iter()
            .flat_map(rows::actions)
            .filter(|(action, _)| *action != Action::Open)
            .collect()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        action == Action::Seek
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        let action = if action == Action::Open { Action::Messages } else { action };
        let marked: Vec<_> = self.list.marked().map(Row::key).collect();
        self.list.choose();
        let first_marked = self.list.marked().next().filter(|_| action == Action::Seek);
        let backlog = first_marked.or(self.list.selected()).map(BacklogRow::backlog);
        match (&self.report, action) {
            (Some(report), Action::Seek) => write::seek::of_consumer(report, backlog, &marked),
            (Some(report), _) => rows::act(action, report, backlog, state),
            (None, _) => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(rows::command(&self.key, state))
    }

    fn focus(&self) -> Focus {
        Focus::from_iter([self.key.clone()])
    }
}
