//! A series with straight lines between its samples.

use crate::model::Series;

/// Times and values, in time order.
#[derive(Clone, Default)]
pub struct Line(pub Vec<(f64, f64)>);

impl Line {
    pub fn of(series: &Series) -> Self {
        let ends = series.samples().iter().flat_map(|it| [(it.at, it.value), (it.until, it.value)]);
        let mut points = Vec::from_iter(ends.map(|(at, value)| (at, value as f64)));
        points.dedup();
        Self(points)
    }

    pub fn start(&self) -> Option<f64> {
        self.0.first().map(|(at, _)| *at)
    }

    pub fn end(&self) -> Option<f64> {
        self.0.last().map(|(at, _)| *at)
    }

    /// `None` before the first sample and after the last.
    pub fn at(&self, time: f64) -> Option<f64> {
        let next = self.0.partition_point(|(at, _)| *at <= time);
        let (from, first) = self.0[next.checked_sub(1)?];
        match self.0.get(next) {
            Some((to, second)) => Some(first + (second - first) * (time - from) / (to - from)),
            None => (time - from < 0.002).then_some(first),
        }
    }

    /// When a line that only rises passed `value`. `None` if that was before it or has yet to be.
    pub fn time_past(&self, value: f64) -> Option<f64> {
        let next = self.0.partition_point(|(_, seen)| *seen <= value);
        let ((from, first), (to, second)) = (self.0[next.checked_sub(1)?], *self.0.get(next)?);
        Some(from + (to - from) * (value - first) / (second - first))
    }

    /// The longest time between two samples that differ, of those that reach into `from..to`.
    pub fn longest_step(&self, from: f64, to: f64) -> f64 {
        let steps =
            self.0.windows(2).filter(|it| it[1].0 > from && it[0].0 < to && it[0].1 != it[1].1);
        steps.map(|it| it[1].0 - it[0].0).fold(0.0, f64::max)
    }
}
