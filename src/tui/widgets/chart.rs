//! A consumer's backlog over time: a chart, and a sparkline for a table cell.

use std::time::Duration;

use jiff::Timestamp;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Sparkline, Widget};

use super::{Canvas, span};
use crate::model::{ConsumerReport, Point, Reading, Trend, Verdict};
use crate::text::human;

/// Short of a full cell, so that the lines of neighbouring rows do not touch.
const BARS: [char; 6] = ['▁', '▂', '▃', '▄', '▅', '▆'];
const SPARK_CELLS: usize = 6;
const SPARK_WINDOW: Duration = Duration::from_secs(300);
const SHORTEST_CHART: Duration = Duration::from_secs(60);
const AXIS_WIDTH: u16 = 9;

/// The bar for a share between 0 and 1.
fn bar(share: f64) -> char {
    BARS[((share * 5.0).round() as usize).min(5)]
}

fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

fn span_seconds(points: &[Point]) -> f64 {
    points
        .first()
        .zip(points.last())
        .map_or(0.0, |(first, last)| seconds_between(first.at, last.at))
}

/// The value at each of `cells` even steps through the last `seconds`, or `None` before the first
/// point and in a stretch that was not measured.
fn resample(points: &[Point], seconds: f64, cells: usize) -> Vec<Option<f64>> {
    let Some(last) = points.last() else { return vec![None; cells] };
    let ago = |point: &Point| seconds_between(point.at, last.at);
    let longest_step = (4.0 * span_seconds(points) / points.len() as f64).max(15.0);
    let sample = |cell: usize| {
        let wanted = seconds * (cells - 1 - cell) as f64 / (cells - 1).max(1) as f64;
        let before = points.partition_point(|point| ago(point) >= wanted - 0.001).checked_sub(1)?;
        (ago(&points[before]) - wanted <= longest_step).then_some(points[before].extent)
    };
    (0..cells).map(sample).collect()
}

/// A backlog on the move is stretched to show its direction. A healthy one is drawn against its
/// budget, so that its noise looks flat.
pub fn spark(report: &ConsumerReport) -> String {
    let Some(trend) = report.trend else { return "·".repeat(SPARK_CELLS) };
    let seconds = span_seconds(&report.points).min(SPARK_WINDOW.as_secs_f64());
    let values = resample(&report.points, seconds, SPARK_CELLS);
    let known = || values.iter().flatten().copied();
    let (low, high) = (known().fold(f64::INFINITY, f64::min), known().fold(0.0, f64::max));
    let per_second = if *report.size() == Reading::Absent {
        1.0
    } else {
        report.write_rate.get().unwrap_or(0.0)
    };
    let (floor, ceiling) = match trend {
        _ if report.verdict == Verdict::Ok => {
            (0.0, high.max(per_second * report.budget.as_secs_f64()))
        }
        Trend::Steady => (0.0, high * 2.0),
        Trend::Growing | Trend::Shrinking => (low, high),
    };
    let range = (ceiling - floor).max(f64::EPSILON);
    values.iter().map(|value| value.map_or(' ', |value| bar((value - floor) / range))).collect()
}

/// The value at a chart's foot, and its peak. A backlog that stays large is drawn from its lowest
/// value, or it would be a solid block.
pub fn backlog_scale(values: &[Option<f64>]) -> (f64, f64) {
    let known = || values.iter().flatten().copied();
    let peak = known().fold(0.0, f64::max);
    let low = known().fold(peak, f64::min);
    (if low > peak / 2.0 { low } else { 0.0 }, peak)
}

/// Bars with their range on the axis, and the time span underneath.
pub fn draw(canvas: &mut Canvas, area: Rect, report: &ConsumerReport, style: Style) {
    if area.height < 2 || area.width < AXIS_WIDTH + 10 || report.points.is_empty() {
        return;
    }
    let muted = canvas.theme.muted;
    let plot = Rect::new(area.x + AXIS_WIDTH, area.y, area.width - AXIS_WIDTH, area.height - 1);
    let seconds = span_seconds(&report.points).max(SHORTEST_CHART.as_secs_f64());
    let values = resample(&report.points, seconds, plot.width.into());
    let (floor, peak) = backlog_scale(&values);
    // A single line has no room to name its foot.
    let floor = if plot.height > 1 { floor } else { 0.0 };
    let above = Vec::from_iter(values.iter().map(|value| value.map(|it| it - floor)));
    bars(canvas, plot, &above, peak - floor, style);

    let label = |value: f64| match report.size() {
        _ if report.slot.is_some() => ("retained", human::bytes(value as u64)),
        Reading::Absent => ("age", human::duration(Duration::from_secs_f64(value))),
        _ => ("backlog", human::amount(value as u64, report.consumer.words.unit)),
    };
    let (title, top) = label(peak);
    let axis = Rect { width: AXIS_WIDTH - 1, height: 1, ..area };
    if floor < peak || plot.height == 1 || peak == 0.0 {
        canvas.line_right(axis, vec![span(top, muted)]);
    }
    if plot.height > 1 && peak > 0.0 {
        let bottom = if floor > 0.0 { label(floor).1 } else { "0".to_owned() };
        canvas.line_right(Rect { y: plot.bottom() - 1, ..axis }, vec![span(bottom, muted)]);
    }
    let times = Rect { y: plot.bottom(), height: 1, ..plot };
    let end = report.points.last().map(|point| canvas.state.since(point.at)).unwrap_or_default();
    let latest =
        if end.as_secs() < 10 { "now".to_owned() } else { format!("{} ago", human::roughly(end)) };
    let room = canvas.line_right(times, vec![span(latest, muted)]);
    let earliest = human::roughly(end + Duration::from_secs_f64(seconds));
    canvas.line(room, vec![span(format!("{earliest} ago"), muted)]);
    canvas.line_right(Rect { y: times.y, ..axis }, vec![span(title, muted)]);
}

/// Each value shows at least a sliver, so that it differs from none.
pub fn bars(canvas: &mut Canvas, plot: Rect, values: &[Option<f64>], peak: f64, style: Style) {
    let steps = f64::from(plot.height) * 8.0;
    let heights = values
        .iter()
        .map(|value| value.map(|value| (value / peak * steps).round().max(1.0) as u64));
    Sparkline::default().data(heights).max(steps as u64).style(style).render(plot, canvas.buffer);
}

/// Counts over time for a table cell, in a third of the cells.
pub fn small_histogram(counts: &[u64]) -> String {
    let sums: Vec<u64> = counts.chunks(3).map(|chunk| chunk.iter().sum()).collect();
    let peak = sums.iter().copied().max().unwrap_or(0) as f64;
    sums.iter().map(|sum| if *sum == 0 { '·' } else { bar(*sum as f64 / peak) }).collect()
}

/// Counts over time, with the times of the two `ends` underneath.
pub fn histogram(canvas: &mut Canvas, area: Rect, counts: &[u64], ends: [String; 2]) {
    let each = usize::from(area.width.saturating_sub(AXIS_WIDTH)) / counts.len().max(1);
    if area.height < 2 || each == 0 {
        return;
    }
    let muted = canvas.theme.muted;
    let plot =
        Rect::new(area.x + AXIS_WIDTH, area.y, (each * counts.len()) as u16, area.height - 1);
    let widened = counts.iter().flat_map(|count| {
        (0..each).map(move |cell| {
            let is_gap = each > 1 && cell == each - 1;
            (*count > 0 && !is_gap).then_some(*count as f64)
        })
    });
    let peak = counts.iter().copied().max().unwrap_or(0);
    bars(canvas, plot, &widened.collect::<Vec<_>>(), peak as f64, canvas.theme.chart);
    canvas.line_right(
        Rect { width: AXIS_WIDTH - 1, height: 1, ..area },
        vec![span(human::count(peak), muted)],
    );
    let [first, last] = ends;
    let room =
        canvas.line_right(Rect { y: plot.bottom(), height: 1, ..plot }, vec![span(last, muted)]);
    canvas.line(room, vec![span(first, muted)]);
}
