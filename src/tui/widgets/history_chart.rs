//! Writes, reads and the backlog over time, one above the other, with events marked on the axis.

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, chart, span, take_top};
use crate::model::{ConsumerReport, HistoryPoint, HistoryReport, Reading, unix};
use crate::text::{human, incident};

const LABEL_WIDTH: u16 = 8;
const VALUE_WIDTH: u16 = 11;

/// The row's history, if it has rates to show.
pub fn of(report: &ConsumerReport) -> Option<&HistoryReport> {
    let has_rates =
        |it: &&HistoryReport| it.points.iter().any(|it| it.written.or(it.read).is_some());
    report.history.as_deref().filter(has_rates)
}

/// The mean of the points that fall in each of `cells` columns.
fn resample(
    points: &[HistoryPoint],
    cells: usize,
    of: fn(&HistoryPoint) -> Option<f64>,
) -> Vec<Option<f64>> {
    let mean = |cell: usize| {
        let from = cell * points.len() / cells;
        let to = ((cell + 1) * points.len() / cells).max(from + 1);
        let known = Vec::from_iter(points.get(from..to)?.iter().filter_map(of));
        (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
    };
    (0..cells).map(mean).collect()
}

/// `since` is the start of its incident.
pub fn draw(
    canvas: &mut Canvas,
    mut area: Rect,
    report: &ConsumerReport,
    history: &HistoryReport,
    since: Option<Timestamp>,
) {
    if area.height < 2 || area.width < LABEL_WIDTH + VALUE_WIDTH + 10 {
        return;
    }
    let (theme, unit) = (canvas.theme, report.consumer.words.unit);
    let plot = |row: Rect| Rect {
        x: row.x + LABEL_WIDTH,
        width: row.width - LABEL_WIDTH - VALUE_WIDTH,
        ..row
    };
    let values = |of| resample(&history.points, plot(area).width.into(), of);
    let has_size = *report.size() != Reading::Absent;
    let (written, read) = (values(|it| it.written), values(|it| it.read));
    let backlog = if has_size { values(|it| it.backlog) } else { values(|it| it.age_seconds) };
    let amount = |value: f64| {
        if has_size {
            human::amount(value as u64, unit)
        } else {
            human::roughly(std::time::Duration::from_secs(value as u64))
        }
    };
    // The two rates share a scale.
    let fastest = written.iter().chain(&read).flatten().copied().fold(0.0, f64::max);
    let (floor, high) = chart::backlog_scale(&backlog);
    let rate =
        |values: &[Option<f64>], live: &Reading<f64>| match values.iter().rev().flatten().next() {
            Some(last) if live.value().is_none() => format!("~{}", human::rate(*last, unit)),
            _ => human::brief(live, |it| human::rate(*it, unit)),
        };
    let size = match report.age.get() {
        _ if has_size => human::brief(report.size(), |size| human::amount(*size, unit)),
        age => age.map_or("?".to_owned(), human::roughly),
    };
    let floor_note = (floor > 0.0).then(|| format!("drawn from {} ", amount(floor)));
    let rows = area.height - 1;
    let each = (rows / 3).max(u16::from(rows > 1));
    let strips = [
        (
            "written",
            rate(&written, &report.write_rate),
            &written,
            (0.0, fastest),
            each,
            theme.accent,
        ),
        ("read", rate(&read, &report.consume_rate), &read, (0.0, fastest), each, theme.ok),
        (
            if has_size { "backlog" } else { "behind" },
            size,
            &backlog,
            (floor, high),
            rows - 2 * each,
            theme.chart,
        ),
    ];
    for (label, figure, values, (floor, peak), height, style) in strips {
        let strip = take_top(&mut area, height);
        let Some(last) = strip.rows().next_back() else { continue };
        let above = Vec::from_iter(values.iter().map(|it| it.map(|it| it - floor)));
        // A single line stops short of its top, so that it does not run into the one above.
        let headroom = if height == 1 { 4.0 / 3.0 } else { 1.0 + 0.25 / f64::from(height) };
        chart::bars(canvas, plot(strip), &above, (peak - floor) * headroom, style.not_bold());
        if values.iter().all(Option::is_none) {
            canvas.line(plot(last), vec![span("no history", theme.muted)]);
        }
        canvas.line(Rect { width: LABEL_WIDTH, ..last }, vec![span(label, theme.muted)]);
        canvas.line_right(
            Rect { x: plot(last).right(), width: VALUE_WIDTH, ..last },
            vec![span(figure, Style::new())],
        );
    }
    axis(canvas, area, plot(area), history, since, floor_note);
}

/// The times of both ends lie outside the plot, which leaves the line under it to the marks.
fn axis(
    canvas: &mut Canvas,
    line: Rect,
    plot: Rect,
    history: &HistoryReport,
    since: Option<Timestamp>,
    note: Option<String>,
) {
    let (Some(first), Some(last)) = (history.points.first(), history.points.last()) else { return };
    let (theme, state) = (canvas.theme, canvas.state);
    let clock = |time| incident::brief_since(&Reading::exact(time), state.now, &state.timezone);
    canvas.line(Rect { width: LABEL_WIDTH, ..line }, vec![span(clock(first.at), theme.muted)]);
    let end = if state.since(last.at).as_secs() < 70 { "now".to_owned() } else { clock(last.at) };
    canvas.line_right(
        Rect { x: plot.right(), width: VALUE_WIDTH, ..line },
        vec![span(end, theme.muted)],
    );
    canvas.buffer.set_string(plot.x, plot.y, "╌".repeat(plot.width.into()), theme.border);

    let column = |time: Timestamp| {
        let share = (unix(time) - unix(first.at)) / (unix(last.at) - unix(first.at));
        (share >= 0.0)
            .then(|| ((share * f64::from(plot.width)) as usize).min(usize::from(plot.width) - 1))
    };
    let start = since.and_then(|at| Some((column(at)?, "▲", clock(at), theme.warning)));
    let events = history
        .events
        .iter()
        .filter_map(|it| Some((column(it.at)?, "△", it.kind.word().to_owned(), theme.muted)));
    let mut is_taken = vec![false; plot.width.into()];
    let marks = Vec::from_iter(
        start
            .into_iter()
            .chain(events)
            .filter(|(at, ..)| !std::mem::replace(&mut is_taken[*at], true)),
    );
    if let Some(note) = note
        && let Some(free) = is_taken.windows(note.width()).position(|cells| !cells.contains(&true))
    {
        is_taken[free..free + note.width()].fill(true);
        canvas.buffer.set_string(plot.x + free as u16, plot.y, note, theme.muted);
    }
    let mut named = vec![];
    for (at, mark, word, style) in marks {
        canvas.buffer.set_string(plot.x + at as u16, plot.y, mark, style);
        let places = [Some(at + 1), at.checked_sub(word.width())].into_iter().flatten();
        let is_free = |from: &usize| {
            is_taken.get(*from..from + word.width()).is_some_and(|cells| !cells.contains(&true))
        };
        if let Some(from) = places.into_iter().find(is_free).filter(|_| !named.contains(&word)) {
            is_taken[from..from + word.width()].fill(true);
            canvas.buffer.set_string(plot.x + from as u16, plot.y, &word, style);
            named.push(word);
        }
    }
}
