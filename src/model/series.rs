//! A count over time, such as a partition's end or a consumer's position.

use jiff::Timestamp;

/// However irregular a series is, it keeps no more samples than this.
const MOST_SAMPLES: usize = 512;
/// Thinning leaves the newest samples alone, since the commit interval comes from them.
const NEWEST_KEPT: usize = 12;

/// A time as seconds since 1970, which suits arithmetic on rates.
pub fn unix(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

pub fn from_unix(seconds: f64) -> Timestamp {
    Timestamp::from_millisecond((seconds * 1000.0).round() as i64).unwrap_or_default()
}

/// A value, and the times between which it is known to have held. Between two samples it changed,
/// at a time that is not known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub at: f64,
    pub until: f64,
    pub value: u64,
}

impl Sample {
    pub fn held(&self) -> f64 {
        self.until - self.at
    }
}

/// The samples are in time order, and no two neighbours have the same value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series(Vec<Sample>);

impl Series {
    pub fn samples(&self) -> &[Sample] {
        &self.0
    }

    pub fn last(&self) -> Option<&Sample> {
        self.0.last()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes the value at a time. One from before the latest is ignored.
    pub fn record(&mut self, at: f64, value: u64) {
        match self.0.last_mut() {
            Some(last) if at < last.until => {}
            Some(last) if last.value == value => last.until = at,
            _ => self.0.push(Sample { at, until: at, value }),
        }
    }

    /// Notes a value that took the place of the last one at this very time.
    pub fn record_change(&mut self, at: f64, value: u64) {
        if let Some(last) = self.0.last().copied() {
            self.record(at, last.value);
        }
        self.record(at, value);
    }

    /// The running total of amounts that each cover `period` seconds, up to their time.
    pub fn of_amounts(amounts: impl IntoIterator<Item = (f64, f64)>, period: f64) -> Self {
        let (mut series, mut total) = (Self::default(), 0.0);
        for (at, amount) in amounts {
            series.record(at - period, total as u64);
            total += amount;
            series.record(at, total as u64);
        }
        series
    }

    /// Takes `other` for the time that it covers, and keeps the rest.
    pub fn splice(&mut self, other: &Self) {
        let (Some(first), Some(last)) = (other.0.first(), other.0.last()) else { return };
        let own = std::mem::take(&mut self.0);
        let before = own.iter().filter(|it| it.at < first.at);
        let before = before.map(|it| Sample { until: it.until.min(first.at), ..*it });
        let after = own.iter().filter(|it| it.until > last.until);
        let after = after.map(|it| Sample { at: it.at.max(last.until), ..*it });
        self.extend(before.chain(other.0.iter().copied()).chain(after));
    }

    pub fn forget_before(&mut self, time: f64) {
        let old = self.0.partition_point(|sample| sample.until < time);
        self.0.drain(..old);
    }

    /// Leaves samples further apart the older they are: about `detail` of them in each stretch of
    /// time that is as long as their age. A long standstill and a step back always stay.
    pub fn thin(&mut self, detail: f64) {
        let Some(now) = self.last().map(|last| last.until) else { return };
        let all = std::mem::take(&mut self.0);
        for (index, sample) in all.iter().enumerate() {
            let spacing = (now - sample.at) / detail;
            let is_edge =
                |pair: &[Sample]| pair[1].value < pair[0].value || pair[0].held() >= spacing;
            let is_kept = index + NEWEST_KEPT >= all.len()
                || self.last().is_none_or(|kept| sample.at - kept.at >= spacing)
                || all[index - 1..=index + 1].windows(2).any(is_edge);
            if is_kept {
                self.extend([*sample]);
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_SAMPLES));
        self.0.shrink_to_fit();
    }
}

impl Extend<Sample> for Series {
    fn extend<Samples: IntoIterator<Item = Sample>>(&mut self, samples: Samples) {
        for Sample { at, until, value } in samples {
            self.record(at, value);
            self.record(until, value);
        }
    }
}

impl FromIterator<(f64, u64)> for Series {
    fn from_iter<Points: IntoIterator<Item = (f64, u64)>>(points: Points) -> Self {
        let mut series = Self::default();
        points.into_iter().for_each(|(at, value)| series.record(at, value));
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn triples(series: &Series) -> Vec<(f64, f64, u64)> {
        series.0.iter().map(|it| (it.at, it.until, it.value)).collect()
    }

    #[test]
    fn a_splice_keeps_what_lies_on_either_side() {
        let mut own = Series::from_iter([(0.0, 1), (15.0, 1), (18.0, 2), (25.0, 9), (40.0, 9)]);
        own.splice(&Series::from_iter([(10.0, 1), (20.0, 5), (30.0, 9)]));
        assert_eq!(triples(&own), [(0.0, 10.0, 1), (20.0, 20.0, 5), (30.0, 40.0, 9)]);
    }

    #[test]
    fn a_period_without_an_amount_adds_nothing() {
        let series = Series::of_amounts([(60.0, 5.0), (240.0, 7.0)], 60.0);
        assert_eq!(triples(&series), [(0.0, 0.0, 0), (60.0, 180.0, 5), (240.0, 240.0, 12)]);
    }

    #[test]
    fn thinning_keeps_a_standstill_and_a_step_back_to_the_second() {
        let mut series = Series::default();
        for second in (0..3600).filter(|second| !(1001..1200).contains(second)) {
            series.record_change(second as f64, if second < 2000 { second } else { second - 500 });
        }
        series.thin(30.0);
        let kept = triples(&series);
        assert!(kept.len() < 200, "{}", kept.len());
        for sample in [(1000.0, 1200.0, 1000), (1999.0, 2000.0, 1999), (2000.0, 2001.0, 1500)] {
            assert!(kept.contains(&sample), "{sample:?}");
        }
    }
}
