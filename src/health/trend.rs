//! Which way a backlog is going.
//!
//! A backlog is a sawtooth: it climbs between commits and drops at each. So these compare its
//! troughs, which move only when the consumer really gains or loses.

use std::time::Duration;

use super::clock::elapsed;
use crate::model::{Point, Trend};

/// Less than this says more about when commits happen than about a trend.
const SHORTEST_SPAN: Duration = Duration::from_secs(8);
/// A change smaller than this share of the traffic is noise, unless the points are smoother still.
const NOISE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Slope {
    pub trend: Trend,
    /// The change in the backlog's own unit.
    pub per_second: f64,
}

fn span(points: &[Point]) -> Duration {
    points.first().zip(points.last()).map_or(Duration::ZERO, |(a, b)| elapsed(a.at, b.at))
}

/// The last `window` of the points, and one more so that slow polling still spans it.
pub fn recent(points: &[Point], window: Duration) -> &[Point] {
    let Some(last) = points.last() else { return points };
    let inside = points.partition_point(|point| elapsed(point.at, last.at) >= window);
    &points[inside.saturating_sub(1)..]
}

fn trough(points: &[Point], value: impl Fn(&Point) -> Option<f64>) -> Option<(&Point, f64)> {
    points
        .iter()
        .filter_map(|point| Some((point, value(point)?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
}

/// The change from the first half's trough to the second's, and the seconds that it took.
fn change(points: &[Point], value: impl Fn(&Point) -> Option<f64>) -> Option<(f64, f64)> {
    let span = Some(span(points)).filter(|span| *span >= SHORTEST_SPAN)?;
    let (early, late) = points.split_at(points.len() / 2);
    let ((from, first), (to, second)) = (trough(early, &value)?, trough(late, &value)?);
    Some((second - first, elapsed(from.at, to.at).max(span / 3).as_secs_f64()))
}

/// How far a point typically lies off the line through the two before it.
fn jitter(points: &[Point]) -> f64 {
    let bends = points
        .windows(3)
        .map(|three| (three[0].extent - 2.0 * three[1].extent + three[2].extent).abs());
    bends.sum::<f64>() / points.len().saturating_sub(2).max(1) as f64
}

pub fn slope(points: &[Point], write_rate: f64) -> Option<Slope> {
    let (change, seconds) = change(points, |point| Some(point.extent))?;
    let noise = (NOISE * write_rate * seconds).min(2.0 * jitter(points)).max(1.0);
    Some(Slope { trend: direction(change, noise), per_second: change / seconds })
}

/// The slope of a change from one commit to another, `span` later. Each was seen up to
/// `between_polls` after it was made, and `traffic` a second came in meanwhile.
pub fn over(
    span: Duration,
    per_second: f64,
    traffic: f64,
    between_polls: Duration,
) -> Option<Slope> {
    let seconds = Some(span).filter(|span| *span >= SHORTEST_SPAN)?.as_secs_f64();
    let noise = traffic * (NOISE * seconds + between_polls.as_secs_f64());
    Some(Slope { trend: direction(per_second * seconds, noise.max(1.0)), per_second })
}

fn direction(change: f64, noise: f64) -> Trend {
    if change.abs() <= noise {
        Trend::Steady
    } else if change > 0.0 {
        Trend::Growing
    } else {
        Trend::Shrinking
    }
}

/// How many seconds the oldest unread record ages in each second: 1 for a consumer at a
/// standstill, and below 0 for one that gains.
pub fn ageing(points: &[Point]) -> Option<f64> {
    change(points, |point| Some(point.age?.as_secs_f64())).map(|(change, seconds)| change / seconds)
}

/// Whether each third of `window` has a higher trough than the last, and the backlog never fell
/// back to where it was in the first.
pub fn grows_steadily(points: &[Point], window: Duration, write_rate: f64) -> bool {
    let points = recent(points, window);
    let third = points.len() / 3;
    if span(points) < window || third == 0 {
        return false;
    }
    let (first, rest) = points.split_at(third);
    let (middle, last) = rest.split_at(third);
    let low = |part| trough(part, |point| Some(point.extent)).map_or(0.0, |(_, value)| value);
    let first_peak = first.iter().map(|point| point.extent).fold(0.0, f64::max);
    let noise = (NOISE * write_rate * window.as_secs_f64()).max(10.0);
    low(first) < low(middle)
        && low(middle) < low(last)
        && low(last) > first_peak
        && low(last) - low(first) > noise
}
