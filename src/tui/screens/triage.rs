//! Every consumer of every connection, worst first, with those that share a cause as one row.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::consumer_rows::{self as rows, ConsumerRow};
use super::dead_letters::{self, QueueRow};
use super::incident::IncidentScreen;
use super::screen::{Response, Screen, emptiness, has_list};
use super::triage_rows::{self, TriageRow};
use super::{consumer_panel, incident_panel};
use crate::model::{ConsumerKey, Incident, LowPriority, Name, Section, Verdict, Vocabulary};
use crate::ops::Focus;
use crate::text::human::grouped;
use crate::text::low_priority::{self, LowPriorityCounts};
use crate::tui::action::Action;
use crate::tui::state::AppState;
use crate::tui::widgets::list::{AnyList, List, Row};
use crate::tui::widgets::{Canvas, inset, span, take_top};

/// This many of an incident's rows count as in view, since its start and its chart come from them.
const MEMBERS_IN_VIEW: usize = 4;

/// Below this width the counts are in fewer words.
const NARROW: u16 = 90;

/// The rows of one connection that are counted together, in the order of the counts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    low_priority: Option<LowPriority>,
    /// Its verdict is grave, but it needs nobody now: a cancelled job, say.
    is_demoted: bool,
    verdict: Verdict,
    connection: Name,
}

impl Class {
    fn of(report: &ConsumerRow) -> Self {
        Self {
            low_priority: report.low_priority,
            is_demoted: report.verdict <= Verdict::Stopped
                && report.section() == Section::Unsettled,
            verdict: report.verdict,
            connection: report.connection.clone(),
        }
    }
}

pub struct Triage {
    list: List<TriageRow>,
    shows_all: bool,
    counts: BTreeMap<Class, u64>,
    folded: LowPriorityCounts,
    /// How many rows the table had room for: in the last frame, and at the last refresh.
    room: Cell<usize>,
    room_filled: usize,
}

impl Triage {
    pub fn new() -> Self {
        Self {
            list: List::new(triage_rows::columns()),
            shows_all: false,
            counts: BTreeMap::new(),
            folded: LowPriorityCounts::default(),
            room: Cell::new(0),
            room_filled: 0,
        }
    }

    /// `2 critical   214 ok   37 stopped long ago`. Stale verdicts are counted apart.
    fn draw_counts(&self, canvas: &mut Canvas, area: Rect) {
        let theme = canvas.theme;
        let mut classes: Vec<(&str, Style, u64)> = vec![];
        for (Class { low_priority, is_demoted, verdict, connection }, count) in &self.counts {
            let (word, style) = match (low_priority, verdict) {
                _ if canvas.state.staleness(connection).is_some() => ("stale", theme.warning),
                (Some(why), _) => (low_priority::label(*why), theme.muted),
                (_, Verdict::Stopped) if *is_demoted => ("cancelled", theme.muted),
                _ if *is_demoted => (verdict.word(), theme.warning),
                _ if *verdict <= Verdict::Stopped => ("critical", theme.critical),
                (_, Verdict::CatchingUp) => ("recovering", theme.recovering),
                _ => (verdict.word(), theme.verdict(*verdict)),
            };
            match classes.iter_mut().find(|(known, ..)| *known == word) {
                Some((.., total)) => *total += count,
                None => classes.push((word, style, *count)),
            }
        }
        let growing = canvas.state.queues().filter(|queue| queue.is_growing()).count() as u64;
        if growing > 0 {
            let place = classes
                .iter()
                .take_while(|(word, ..)| matches!(*word, "critical" | "behind"))
                .count();
            let word = match growing {
                _ if area.width < NARROW => "growing",
                1 => "growing queue",
                _ => "growing queues",
            };
            classes.insert(place, (word, theme.warning, growing));
        }
        let mut spans = vec![];
        if canvas.state.has_gaps() && !classes.is_empty() {
            spans.push(span("at least  ", theme.warning));
        }
        for (word, style, count) in classes {
            let gap = if spans.len() > 1 { "   " } else { "" };
            spans.extend([
                span(format!("{gap}{}", grouped(count)), style.bold()),
                span(format!(" {word}"), style.not_bold()),
            ]);
        }
        canvas.line(area, spans);
    }

    /// A search finds folded rows too.
    fn folds(&self) -> bool {
        !self.shows_all && self.list.filter().is_empty()
    }

    /// Each kind has a line of its own, so that a narrow screen cuts off no worst state.
    fn folded_lines(&self, canvas: &Canvas) -> Vec<String> {
        if !self.folds() {
            return vec![];
        }
        let kinds = self.folded.describe_each_kind();
        let mut lines = Vec::from_iter(kinds.iter().map(|kind| format!("Not listed: {kind}.")));
        if let Some(last) = lines.last_mut() {
            let key = canvas.keymap.labels(Action::ShowAll).next().unwrap_or(":show-all".into());
            *last += &format!(" {key} lists all.");
        }
        lines
    }

    /// Counts the rows, and gives those of low priority that fit under live trouble and `queues`.
    /// Incidents have saved `spared` lines.
    fn count_and_fold(
        &mut self,
        state: &AppState,
        queues: &[QueueRow],
        spared: usize,
    ) -> HashSet<ConsumerKey> {
        self.counts.clear();
        self.folded = LowPriorityCounts::default();
        self.room_filled = self.room.get();
        let mut room = (self.room_filled + spared).saturating_sub(queues.len());
        let mut candidates: Vec<&ConsumerRow> = vec![];
        for run in state.assessments().flat_map(|assessment| assessment.runs()) {
            let first = &run[0];
            *self.counts.entry(Class::of(first)).or_default() += run.len() as u64;
            self.folded.add(first, run.len());
            match first.section() {
                Section::Brokers | Section::Urgent | Section::Unsettled => {
                    room = room.saturating_sub(run.len())
                }
                Section::Low => candidates.extend(run.iter().take(self.room_filled + queues.len())),
                Section::Healthy | Section::Muted => {}
            }
        }
        candidates.sort_by_cached_key(|report| report.urgency());
        let has_a_row_already = |report: &&ConsumerRow| {
            let is_it = |row: &QueueRow| {
                row.connection == report.connection && row.queue.name == report.consumer.name
            };
            report.verdict == Verdict::Dormant && queues.iter().any(is_it)
        };
        let (listed, mut shown): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(has_a_row_already);
        shown.truncate(room);
        listed.iter().chain(&shown).for_each(|report| self.folded.remove(report));
        shown.into_iter().map(Row::key).collect()
    }
}

impl Screen for Triage {
    has_list!();

    fn title(&self) -> String {
        "Triage".to_owned()
    }

    fn refresh(&mut self, state: &AppState) {
        let queues = state.queues().filter(|queue| queue.has_recent_letters());
        let mut queues: Vec<_> = queues.cloned().collect();
        queues.sort_by_key(|queue| queue.urgency());
        let folds = self.folds();
        let shared = state.incidents().into_iter().filter(|it| folds && it.rows.len() > 1);
        let shared = Vec::from_iter(shared.map(Arc::new));
        let spared = shared.iter().map(|incident| incident.rows.len() - 1).sum();
        let unfolded = self.count_and_fold(state, &queues, spared);
        let members =
            shared.iter().flat_map(|it| it.rows.iter().map(|row| (Row::key(row), it.clone())));
        let incidents = HashMap::<ConsumerKey, Arc<Incident>>::from_iter(members);
        // An incident takes the place of its most urgent row.
        let place = move |report: ConsumerRow| {
            let section = report.section();
            match report.diagnosis.as_ref().and_then(|_| incidents.get(&Row::key(&report))) {
                Some(it) => Arc::ptr_eq(it.most_urgent(), &report)
                    .then(|| (section, TriageRow::Incident(it.clone()))),
                None => Some((section, TriageRow::Consumer(report))),
            }
        };
        let is_shown = move |report: &ConsumerRow| {
            !folds || report.low_priority.is_none() || unfolded.contains(&Row::key(report))
        };
        let mut consumers = state.worst_first().filter(is_shown).filter_map(place).peekable();
        let mut queues = queues.into_iter().peekable();
        self.list.feed(std::iter::from_fn(move || {
            let last_ahead = match queues.peek() {
                Some(queue) if queue.is_growing() => Section::Urgent,
                Some(_) => Section::Unsettled,
                None => Section::Muted,
            };
            let ahead = consumers.next_if(|(section, _)| *section <= last_ahead);
            ahead.map(|(_, row)| row).or_else(|| queues.next().map(TriageRow::Queue))
        }));
    }

    fn needs_refresh(&self) -> bool {
        self.room.get() != self.room_filled
    }

    fn draw(&self, canvas: &mut Canvas, mut area: Rect) {
        let breathing = u16::from(area.height >= 30);
        take_top(&mut area, breathing);
        self.draw_counts(canvas, inset(take_top(&mut area, 1 + breathing)));
        let selected = self.list.selected();
        let panel_height = consumer_panel::height(area);
        // The table has a heading, and a line for each kind of row that may be folded.
        let kinds = BTreeSet::from_iter(self.counts.keys().filter_map(|it| it.low_priority)).len();
        let rows = usize::from(area.height.saturating_sub(panel_height + 1));
        self.room.set(rows.saturating_sub(kinds.max(1)));
        let panel = selected.map_or(0, |_| panel_height);
        let [mut table, mut panel] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(panel)]).areas(area);
        let folded = self.folded_lines(canvas);
        let empty =
            if folded.is_empty() { emptiness(canvas.state, "consumers") } else { folded.join(" ") };
        let height = if self.list.is_empty() {
            table.height
        } else {
            self.list.height().min(table.height.saturating_sub(folded.len() as u16))
        };
        self.list.draw(canvas, take_top(&mut table, height), &empty);
        let style =
            if self.folded.has_losses() { canvas.theme.warning } else { canvas.theme.muted };
        for (row, text) in table.rows().zip(&folded) {
            canvas.line(row, vec![span(format!("   {text}"), style)]);
        }
        match selected {
            Some(TriageRow::Consumer(report)) => match &report.diagnosis {
                Some(diagnosis) => incident_panel::draw_row(canvas, panel, report, diagnosis),
                None => consumer_panel::draw(canvas, panel, report, None),
            },
            Some(TriageRow::Incident(incident)) => incident_panel::draw(canvas, panel, incident),
            Some(TriageRow::Queue(queue)) => {
                let title = [
                    consumer_panel::system(canvas, &queue.connection),
                    dead_letters::state_span(queue, canvas),
                    span(" ", Style::new()),
                    span(&queue.queue.name, canvas.theme.strong),
                ];
                canvas.rule(take_top(&mut panel, 1), title.into());
                canvas.paragraph(inset(panel), &queue.summary(), Style::new());
            }
            None => {}
        }
    }

    fn words(&self, state: &AppState) -> Option<&'static Vocabulary> {
        match self.list.selected()? {
            TriageRow::Consumer(report) => Some(report.consumer.words),
            TriageRow::Incident(incident) => Some(incident.lead().consumer.words),
            TriageRow::Queue(row) => state.words_of(&row.connection, &row.queue.name),
        }
    }

    fn actions(&self) -> Vec<(Action, &'static str)> {
        let own = match self.list.selected() {
            Some(TriageRow::Queue(row)) => dead_letters::actions(row.queue.shape),
            Some(TriageRow::Consumer(report)) => rows::actions(report),
            Some(TriageRow::Incident(incident)) => incident_actions(incident),
            None => vec![],
        };
        [
            own,
            vec![
                (Action::Timeline, "timeline"),
                (Action::ShowAll, if self.shows_all { "fold" } else { "all" }),
            ],
        ]
        .concat()
    }

    fn takes_marked_rows(&self, action: Action) -> bool {
        rows::is_for_marked(action, self.list.marked().flat_map(TriageRow::consumers).count())
    }

    fn act(&mut self, action: Action, state: &AppState) -> Response {
        if action == Action::ShowAll {
            self.shows_all = !self.shows_all;
            self.refresh(state);
            return Response::Nothing;
        }
        if let Some(response) = rows::act_on_marked(action, &mut self.list, TriageRow::consumers) {
            return response;
        }
        match self.list.choose() {
            Some(TriageRow::Consumer(report)) => {
                rows::act(action, report, report.worst_backlog(), state)
            }
            Some(TriageRow::Incident(incident)) if action == Action::Open => {
                Response::Open(Box::new(IncidentScreen::new(incident.clone())))
            }
            Some(TriageRow::Incident(incident)) => {
                let lead = incident.lead();
                let is_in = |actions: Vec<(Action, _)>| actions.iter().any(|it| it.0 == action);
                if is_in(rows::actions(lead)) && !is_in(incident_actions(incident)) {
                    let why = "This row stands for several. Open it, and choose one.";
                    return Response::Problem(why.to_owned());
                }
                rows::act(action, lead, lead.worst_backlog(), state)
            }
            Some(TriageRow::Queue(queue)) => dead_letters::act(action, queue, state),
            None => Response::Nothing,
        }
    }

    fn command(&self, state: &AppState) -> Option<String> {
        Some(match self.list.selected() {
            Some(TriageRow::Consumer(report)) => rows::command(&Row::key(report), state),
            Some(TriageRow::Incident(incident)) => {
                state.command(&["why", "--", &incident.lead().consumer.name], None)
            }
            Some(TriageRow::Queue(row)) => {
                state.command(&["dlq", "causes", "--", &row.queue.name], Some(&row.connection))
            }
            None => state.command(&["lag"], None),
        })
    }

    fn focus(&self) -> Focus {
        let in_view =
            self.list.visible().flat_map(|row| row.consumers().iter().take(MEMBERS_IN_VIEW));
        in_view.map(Row::key).collect()
    }
}

/// A write about one of several rows would be a surprise, so only the row that is the cause offers any.
fn incident_actions(incident: &Incident) -> Vec<(Action, &'static str)> {
    let mut actions = rows::actions(incident.lead());
    actions.retain(|(action, _)| match action {
        Action::Open | Action::Mute => false,
        _ if incident.is_led() => true,
        _ => matches!(
            action,
            Action::History | Action::Path | Action::Layout | Action::Keys | Action::Transactions
        ),
    });
    [vec![(Action::Open, "who is affected")], actions].concat()
}
