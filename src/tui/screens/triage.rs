//! Every consumer of every connection, worst first, with the reason for the selected one.

use std::collections::BTreeMap;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows::{self as rows, ConsumerRow};
use super::{Response, Screen, emptiness, has_list, standing};
use crate::model::{Name, Verdict};
use crate::ops::Focus;
use crate::text::human::grouped;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::widgets::columns::{Column, Kind};
use crate::tui::widgets::list::{AnyList, List};
use crate::tui::widgets::{Canvas, inset, span, take_top};

pub struct Triage {
    list: List<ConsumerRow>,
    shows_dormant: bool,
    counts: BTreeMap<(Verdict, Name), u64>,
}

impl Triage {
    pub fn new() -> Self {
        let reason = Column::new("why", Kind::Prose(40), |r: &ConsumerRow, canvas| {
            span(if r.verdict == Verdict::Ok { "" } else { &r.reason }, canvas.theme.muted)
        });
        let columns = vec![
            rows::verdict(),
            rows::name(),
            rows::stream(),
            rows::connection().spare(3),
            rows::age(),
            rows::backlog(),
            rows::rate("written", |r| &r.write_rate).spare(5),
            rows::rate("read", |r| &r.consume_rate).spare(4),
            rows::trend().spare(2),
            rows::outlook().spare(1),
            reason.spare(6),
        ];
        Self { list: List::new(columns), shows_dormant: false, counts: BTreeMap::new() }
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
        for report in estate.consumers() {
            *self.counts.entry((report.verdict, report.connection.clone())).or_default() += 1;
        }
        let shown =
            estate.consumers().filter(|report| !self.folds() || report.verdict != Verdict::Dormant);
        let mut shown: Vec<_> = shown.cloned().collect();
        if estate.links.len() > 1 {
            shown.sort_by_cached_key(|report| report.urgency());
        }
        self.list.set_rows(shown);
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        self.draw_counts(canvas, inset(take_top(&mut area, 1)));
        let selected = self.list.selected();
        let panel = selected.map_or(0, |_| standing::height(area));
        let [mut table, panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        let key = canvas.keymap.labels(Action::ShowAll).next().unwrap_or(":show-all".into());
        let folded = match self.folded() {
            0 => None,
            count => {
                Some(format!("{} dormant: abandoned or muted. {key} shows them.", grouped(count)))
            }
        };
        let empty = folded.clone().unwrap_or_else(|| emptiness(canvas.estate, "consumers"));
        let height = if self.list.is_empty() { table.height } else { self.list.height() };
        self.list.draw(canvas, take_top(&mut table, height), &empty);
        canvas.line(
            table,
            folded.iter().map(|text| span(format!("   {text}"), canvas.theme.muted)).collect(),
        );
        if let Some(report) = selected {
            standing::draw(canvas, panel, report, None);
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        rows::ACTIONS.into_iter().chain([(Action::ShowAll, "dormant")]).collect()
    }

    fn act(&mut self, action: Action, estate: &Estate) -> Response {
        if action == Action::ShowAll {
            self.shows_dormant = !self.shows_dormant;
            self.refresh(estate);
            return Response::Nothing;
        }
        self.list.choose().map_or(Response::Nothing, |report| rows::act(action, report))
    }

    fn command(&self, estate: &Estate) -> Option<String> {
        Some(match self.list.selected() {
            Some(report) => rows::command(&report.key(), estate),
            None => estate.command(&["lag"], None),
        })
    }

    fn focus(&self) -> Focus {
        self.list.visible().map(|report| report.key()).collect()
    }
}
