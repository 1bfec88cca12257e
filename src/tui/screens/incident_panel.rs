//! The panel that explains an incident: since when, the evidence, the next step and the chart.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::consumer_panel::{self, WIDE};
use crate::model::{ConsumerReport, Diagnosis, Incident};
use crate::text::{human, incident as words};
use crate::tui::widgets::{Canvas, chart, heat, history_chart, inset, span, take_top};

/// Three strips and their axis.
const CHART_ROWS: u16 = 4;

/// The cause and its start, to follow a title.
pub fn cause_spans(canvas: &Canvas, diagnosis: &Diagnosis) -> Vec<Span<'static>> {
    let since = words::since_briefly(&diagnosis.since, canvas.state.now, &canvas.state.timezone);
    let since = since.map(|it| format!(" {it}"));
    let cause = span(diagnosis.cause.word(), canvas.theme.warning);
    vec![span(": ", canvas.theme.muted), cause, span(since.unwrap_or_default(), Style::new())]
}

pub fn draw_row(
    canvas: &mut Canvas,
    mut area: Rect,
    report: &ConsumerReport,
    diagnosis: &Diagnosis,
) {
    let (mut title, cause) =
        (consumer_panel::title(canvas, report), cause_spans(canvas, diagnosis));
    // The cause and its start matter more than the stream and the connection, which the row has.
    let width: usize = title.iter().chain(&cause).map(Span::width).sum();
    if width + 4 > usize::from(area.width) {
        title = consumer_panel::short_title(canvas, report);
    }
    title.extend(cause);
    canvas.rule(take_top(&mut area, 1), title);
    draw_body(canvas, inset(area), report, diagnosis, true);
}

pub fn draw(canvas: &mut Canvas, mut area: Rect, incident: &Incident) {
    let (theme, verdict) = (canvas.theme, incident.verdict());
    let subject = [
        consumer_panel::system(canvas, &incident.lead().connection),
        span(verdict.word(), theme.verdict(verdict)),
        Span::raw(" "),
        span(&incident.subject, theme.strong),
    ];
    let title = [subject.into(), cause_spans(canvas, &incident.diagnosis)].concat();
    canvas.rule(take_top(&mut area, 1), title);
    let charted = incident.rows.iter().find(|row| history_chart::of(row).is_some());
    draw_body(canvas, inset(area), charted.unwrap_or(incident.lead()), &incident.diagnosis, false);
}

/// The evidence and then the next step, which keeps its lines however long the evidence is.
pub fn draw_words(canvas: &mut Canvas, area: &mut Rect, diagnosis: &Diagnosis, rows: u16) {
    let quote = diagnosis
        .quoting_summary
        .as_ref()
        .map(|it| format!("{}.", human::capitalised(it.trim_end_matches('.'))));
    let evidence = Vec::from_iter(
        quote
            .iter()
            .chain(diagnosis.evidence.iter().skip(quote.iter().count()))
            .map(String::as_str),
    )
    .join(" ");
    let rows = rows.min(area.height);
    let step_rows =
        textwrap::wrap(&diagnosis.next_step, usize::from(area.width.max(1))).len() as u16;
    let step_rows = if diagnosis.next_step.is_empty() { 0 } else { step_rows.min(rows / 2) };
    let used =
        canvas.paragraph(Rect { height: rows - step_rows, ..*area }, &evidence, Style::new());
    take_top(area, used);
    if step_rows > 0 {
        let used = canvas.paragraph(
            Rect { height: rows - used, ..*area },
            &diagnosis.next_step,
            canvas.theme.accent,
        );
        take_top(area, used);
    }
}

fn draw_body(
    canvas: &mut Canvas,
    mut area: Rect,
    report: &ConsumerReport,
    diagnosis: &Diagnosis,
    has_facts: bool,
) {
    let history = history_chart::of(report);
    let has_chart = history.is_some() || !report.points.is_empty();
    let pictures = if area.width + 2 >= WIDE && has_chart {
        let [mut words, pictures] =
            Layout::horizontal([Constraint::Fill(1); 2]).spacing(4).areas(area);
        draw_words(canvas, &mut words, diagnosis, area.height);
        take_top(&mut words, 1);
        if has_facts {
            let used = canvas.facts(
                Rect { height: words.height.min(3), ..words },
                &consumer_panel::facts(report),
            );
            take_top(&mut words, used + 1);
            let used = heat::draw(canvas, words, report, None);
            take_top(&mut words, used);
            // The verdict's reason has what the figures rest on.
            if report.reason != diagnosis.evidence.join(" ") {
                canvas.paragraph(words, &report.reason, canvas.theme.muted);
            }
        }
        pictures
    } else {
        let rows =
            if has_chart { area.height.saturating_sub(CHART_ROWS).max(3) } else { area.height };
        draw_words(canvas, &mut area, diagnosis, rows);
        if !has_chart {
            canvas.facts(area, &consumer_panel::facts(report));
        }
        area
    };
    match history {
        Some(history) => {
            history_chart::draw(canvas, pictures, report, history, diagnosis.since.get())
        }
        None => chart::draw(canvas, pictures, report, canvas.theme.chart),
    }
}
