//! The panel that explains one consumer: its reason, figures, chart and heat strip.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::columns::Notation;
use crate::columns::consumer::{MEMBERS, READ, WRITTEN};
use crate::model::{Clock, ConsumerReport, Reading, RowKind, Verdict};
use crate::text::human::{self};
use crate::text::{broker, phrase, pipeline};
use crate::tui::widgets::{Canvas, chart, heat, history_chart, inset, span, take_top};

/// From here on the words and the chart sit side by side.
pub const WIDE: u16 = 130;

/// The height that suits a screen of this size.
pub fn height(area: Rect) -> u16 {
    match area.height {
        ..13 => 4,
        13..18 => 7,
        height => (height * 3 / 8).clamp(9, 14),
    }
}

/// `pointed` is the partition to pick out in the heat strip.
pub fn draw(canvas: &mut Canvas, mut area: Rect, report: &ConsumerReport, pointed: Option<usize>) {
    canvas.rule(take_top(&mut area, 1), title(canvas, report));
    let mut words = inset(area);
    if let Some(node) = report.consumer.role.broker() {
        let used = canvas.paragraph(words, &report.reason, Style::new());
        take_top(&mut words, used);
        canvas.facts(words, &pipeline::known(broker::facts(node, 0)));
        return;
    }
    let mut pictures = words;
    if area.width >= WIDE {
        [words, pictures] = Layout::horizontal([Constraint::Fill(1); 2]).spacing(4).areas(words);
    }
    let used = canvas.paragraph(
        Rect { height: words.height.min(4), ..words },
        &report.reason,
        Style::new(),
    );
    take_top(&mut words, used + u16::from(area.width >= WIDE));
    let lines = if area.width >= WIDE { 4 } else { 2 };
    let used = canvas.facts(Rect { height: words.height.min(lines), ..words }, &facts(report));
    take_top(&mut words, used);

    let strip = if area.width >= WIDE {
        take_top(&mut words, 1);
        words
    } else {
        let cells = report.consumer.partitions.len();
        let width = if cells < 2 { 0 } else { (cells as u16).max(28).min(words.width * 3 / 8) };
        let strip;
        [pictures, strip] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(width)])
            .spacing(2 * width.min(1))
            .areas(words);
        // Sits on the chart's baseline.
        let needed = (cells.div_ceil(width.max(1).into()) + 1).min(strip.height.into()) as u16;
        Rect { y: strip.bottom() - needed, height: needed, ..strip }
    };
    heat::draw(canvas, strip, report, pointed);
    let since = report.diagnosis.as_ref().and_then(|it| it.since.get());
    match history_chart::of(report).filter(|_| report.slot.is_none()) {
        Some(history) => history_chart::draw(canvas, pictures, report, history, since),
        None => chart::draw(canvas, pictures, report, canvas.theme.chart),
    }
}

/// What leads a title where several systems are watched. A narrow table has no column for it.
pub fn system(canvas: &Canvas, connection: &str) -> Span<'static> {
    let name = canvas.state.system_among_others(connection);
    span(name.map(|it| format!("{it}: ")).unwrap_or_default(), canvas.theme.muted)
}

/// Its verdict and name.
pub fn short_title(canvas: &Canvas, report: &ConsumerReport) -> Vec<Span<'static>> {
    let theme = canvas.theme;
    let verdict = span(report.verdict_word(), theme.verdict(report.verdict));
    let mut spans = vec![system(canvas, &report.connection), verdict, Span::raw(" ")];
    let as_of = format!("as of {} ago ", human::duration(canvas.state.since(report.at)));
    if canvas.state.staleness(&report.connection).is_some() {
        spans.push(span(as_of + "(stale) ", theme.warning));
    } else if canvas.state.missed_last_refresh(report) {
        spans.push(span(as_of, theme.muted));
    }
    spans.push(span(&report.consumer.name, theme.strong));
    spans
}

pub fn title(canvas: &Canvas, report: &ConsumerReport) -> Vec<Span<'static>> {
    let (theme, mut spans) = (canvas.theme, short_title(canvas, report));
    if let Some(stream) = report.consumer.stream.as_ref().filter(|it| **it != report.consumer.name)
    {
        spans.extend([span(" on ", theme.muted), span(stream, Style::new())]);
    }
    if canvas.state.connections.len() > 1 {
        spans.push(span(format!(" at {}", report.connection), theme.muted));
    }
    spans
}

pub fn facts(report: &ConsumerReport) -> Vec<(String, String)> {
    let consumer = &report.consumer;
    if !consumer.role.is_reader() && !matches!(consumer.role, RowKind::Outbox) {
        return pipeline::facts(report);
    }
    let mut facts = vec![];
    let mut add = |label: &str, value: String| facts.push((label.to_owned(), value));
    let worst = report.worst_backlog();
    if let Some(owner) =
        worst.and_then(|backlog| report.owner(backlog)).filter(|_| report.verdict < Verdict::Ok)
    {
        add("owner", format!("{} ({})", owner.label, owner.host));
    }
    for (column, rate) in [(WRITTEN, &report.write_rate), (READ, &report.consume_rate)] {
        if *rate != Reading::Absent {
            add(column.title, column.text(report, Notation::Brief));
        }
    }
    if let Some(expiry) = report.expiry {
        add("unread data", phrase::expiry(expiry));
    }
    if consumer.members != Reading::Absent {
        add(&format!("{}s", consumer.words.member), MEMBERS.text(report, Notation::Brief));
    }
    if report.age != Reading::Absent {
        add("budget", human::setting(report.budget));
    }
    consumer.facts.iter().for_each(|(label, value)| add(label, value.to_string()));
    match worst
        .filter(|backlog| backlog.age.get().is_some_and(|age| !age.is_zero()))
        .map(|b| b.clock)
    {
        Some(Clock::Producer) => add("clock", "producer's".to_owned()),
        Some(Clock::Broker) => add("clock", "broker's".to_owned()),
        Some(Clock::Observed) => add("clock", "observed".to_owned()),
        None => {}
    }
    facts
}
