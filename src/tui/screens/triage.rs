//! Every consumer of every connection, worst first, with the reason for the selected one.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows as rows;
use super::triage_rows::{self, Concern};
use super::{Response, Screen, dead_letters, emptiness, has_list, standing};
use crate::model::{Name, Verdict};
use crate::ops::Focus;
use crate::text::human::grouped;
use crate::tui::action::Action;
use crate::tui::estate::Estate;

use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub struct Triage {
    list: List<Concern>,
    shows_dormant: bool,
    counts: BTreeMap<(Verdict, Name), u64>,
}

impl Triage {
    pub fn new() -> Self {
        Self {
            list: List::new(triage_rows::columns()),
            shows_dormant: false,
            counts: BTreeMap::new(),
        }
    }

    /// `2 critical   1 recovering   214 ok   37 dormant`. Stale verdicts are counted apart.
    fn draw_counts(&self, canvas: &mut Canvas, area: Rect) {
        let theme = canvas.theme;
        let mut classes: Vec<(&str, Style, u64)> = vec![];
        for ((verdict, connection), count) in &self.counts {
            let (word, style) = match verdict {
                _ if canvas.estate.staleness(connection).is_some() => ("stale", theme.warning),
                _ if *verdict <= Verdict::Stopped => ("critical", theme.critical),
                Verdict::CatchingUp => ("recovering", theme.recovering),
                _ => (verdict.word(), theme.verdict(*verdict)),
            };
            match classes.iter_mut().find(|(known, ..)| *known == word) {
                Some((.., total)) => *total += count,
                None => classes.push((word, style, *count)),
            }
        }
        let growing = canvas.estate.queues().filter(|queue| queue.is_growing()).count() as u64;
        if growing > 0 {
            let place = classes
                .iter()
                .take_while(|(word, ..)| matches!(*word, "critical" | "behind"))
                .count();
            let word = if growing == 1 { "growing queue" } else { "growing queues" };
            classes.insert(place, (word, theme.warning, growing));
        }
        let mut spans = vec![];
        if canvas.estate.has_gaps() && !classes.is_empty() {
            spans.push(span("at least  ", theme.warning));
        }
        for (word, style, count) in classes {
            spans.extend([
                span(grouped(count), style.bold()),
                span(format!(" {word}   "), style.not_bold()),
            ]);
        }
        canvas.line(area, spans);
    }

    fn folded(&self) -> u64 {
        let dormant = self.counts.iter().filter(|((verdict, _), _)| *verdict == Verdict::Dormant);
        dormant.map(|(_, count)| count).sum::<u64>() * u64::from(self.folds())
    }

    /// A search finds dormant consumers too.
    fn folds(&self) -> bool {
        !self.shows_dormant && self.list.filter().is_empty()
    }
}

impl Screen for Triage {
    has_list!();

    fn title(&self) -> String {
        "Triage".to_owned()
    }

    fn refresh(&mut self, estate: &Estate) {
        self.counts.clear();
        for link in &estate.links {
            let tally = link.snapshot.iter().flat_map(|snapshot| snapshot.tally());
            self.counts.extend(tally.map(|(verdict, n)| ((verdict, link.name.clone()), n as u64)));
        }
        let folds = self.folds();
        let shown = estate.worst_first();
        let mut shown =
            shown.take_while(move |it| !folds || it.verdict != Verdict::Dormant).peekable();
        let growing: Vec<_> = estate.queues().filter(|queue| queue.is_growing()).cloned().collect();
        let mut growing = growing.into_iter().map(Concern::Queue);
        self.list.feed(std::iter::from_fn(move || {
            let ahead = shown.next_if(|report| report.verdict <= Verdict::Behind);
            let next = ahead.map(Concern::Consumer).or_else(|| growing.next());
            next.or_else(|| shown.next().map(Concern::Consumer))
        }));
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let breathing = u16::from(area.height >= 30);
        take_top(&mut area, breathing);
        self.draw_counts(canvas, inset(take_top(&mut area, 1 + breathing)));
        let selected = self.list.selected();
        let panel = selected.map_or(0, |_| standing::height(area));
        let [mut table, mut panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        let key = canvas.keymap.labels(Action::ShowAll).next().unwrap_or(":show-all".into());
        let folded = match self.folded() {
            0 => None,
            count => Some(format!(
                "{} dormant: abandoned or muted. Press {key} to list them.",
                grouped(count)
            )),
        };
        let empty = folded.clone().unwrap_or_else(|| emptiness(canvas.estate, "consumers"));
        let height = if self.list.is_empty() { table.height } else { self.list.height() };
        self.list.draw(canvas, take_top(&mut table, height), &empty);
        canvas.line(
            table,
            folded.iter().map(|text| span(format!("   {text}"), canvas.theme.muted)).collect(),
        );
        match selected {
            Some(Concern::Consumer(report)) => standing::draw(canvas, panel, report, None),
            Some(Concern::Queue(queue)) => {
                let title = [
                    span("growing ", canvas.theme.warning),
                    span(&queue.queue.name, canvas.theme.strong),
                ];
                canvas.rule(take_top(&mut panel, 1), title.into());
                canvas.paragraph(inset(panel), &queue.summary(), Style::new());
            }
            None => {}
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let own = match self.list.selected() {
            Some(Concern::Queue(_)) => dead_letters::ACTIONS.to_vec(),
            Some(Concern::Consumer(report)) => rows::actions(Some(report)),
            None => rows::actions(None),
        };
        [own, vec![(Action::Timeline, "timeline"), (Action::ShowAll, "dormant")]].concat()
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        if action == Action::ShowAll {
            self.shows_dormant = !self.shows_dormant;
            self.refresh(estate);
            return Response::Nothing;
        }
        match self.list.choose() {
            Some(Concern::Consumer(report)) => {
                rows::act(action, report, report.worst_backlog(), estate)
            }
            Some(Concern::Queue(queue)) => dead_letters::act(action, queue, estate),
            None => Response::Nothing,
        }
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(match self.list.selected() {
            Some(Concern::Consumer(report)) => rows::command(&Row::key(report), estate),
            Some(Concern::Queue(row)) => {
                estate.command(&["dlq", "causes", "--", &row.queue.name], Some(&row.connection))
            }
            None => estate.command(&["lag"], None),
        })
    }

    fn focus(&self) -> Focus {
        self.list
            .visible()
            .map(Row::key)
            .filter_map(|(is_consumer, key)| is_consumer.then_some(key))
            .collect()
    }
}
