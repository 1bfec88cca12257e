//! When a backlog began to grow, and whether writing or reading changed then.

use crate::health::history::Flow;

/// A read rate over less than this is mostly the luck of when commits fell.
const SHORTEST_READING: f64 = 15.0;
const SHORTEST_BASELINE: f64 = 12.0;
const BASELINE: f64 = 300.0;
const RECENT: f64 = 60.0;
/// One side must account for this share of the growth to be the cause.
const DOMINANT_SHARE: f64 = 0.8;
/// Writes that differ by less than this factor are steady.
pub const NOTABLE_RISE: f64 = 1.2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Writing,
    Reading,
    Both,
}

/// The rates are for each second.
#[derive(Debug)]
pub struct Shift {
    pub onset: f64,
    /// The onset lies before the first known position, and follows from the present read rate.
    pub is_extrapolated: bool,
    pub side: Side,
    /// Until the onset it kept up, so this is also what it read.
    pub written_before: f64,
    /// These two are the rates while the backlog grew.
    pub written_after: f64,
    pub read_after: f64,
    pub written_now: f64,
    pub read_now: f64,
}

impl Shift {
    pub fn of(flow: &Flow) -> Option<Self> {
        let ((read_from, read_to), (written_from, written_to)) = (flow.reading()?, flow.writing()?);
        let end = read_to.min(written_to);
        let known_from = read_from.max(written_from);
        let read_rate =
            flow.read_rate(known_from, end).filter(|_| end - known_from >= SHORTEST_READING)?;
        let backlog = |time: f64| {
            if time >= known_from {
                return flow.backlog(time);
            }
            let written_since = flow.written(known_from)? - flow.written(time)?;
            Some(flow.backlog(known_from)? - written_since + read_rate * (known_from - time))
        };
        let (onset, grown_at) = growth(backlog, end)?;
        let is_extrapolated = onset < known_from - SHORTEST_READING;

        // The onset is an estimate, so the rates keep clear of it.
        let margin = (grown_at - onset) / 10.0;
        let first = flow.first_write().unwrap_or(written_from);
        let baseline_from = first.max(onset - BASELINE.max(end - onset));
        let before = onset - margin;
        if before - baseline_from < SHORTEST_BASELINE
            || flow.resolution(baseline_from, end) > BASELINE.max((end - onset) / 3.0)
        {
            return None;
        }
        let written_after = flow.write_rate(onset + margin, grown_at)?;
        let read_after =
            flow.read_rate(known_from.max(onset + margin), grown_at).unwrap_or(read_rate);
        let written_before = flow.write_rate(baseline_from, before)?;
        let just_before = flow.write_rate(baseline_from.max(before - RECENT), before)?;
        let [long, short] =
            [written_before, just_before].map(|it| side(it, written_after, read_after));
        let recent = known_from.max(end - RECENT).max(onset + margin);
        Some(Self {
            onset,
            is_extrapolated,
            // Writes that changed shortly before the onset leave it open which rate was usual.
            side: if long == short { long } else { Side::Both },
            written_before,
            written_after,
            read_after,
            written_now: flow.write_rate(recent, end)?,
            read_now: flow.read_rate(recent, end)?,
        })
    }
}

/// When the present backlog began to grow, and when it had reached most of its size. The line through
/// the times at which it passed a fifth and a half of that size is followed back to its base.
fn growth(backlog: impl Fn(f64) -> Option<f64>, end: f64) -> Option<(f64, f64)> {
    let size = backlog(end).filter(|size| *size > 0.0)?;
    let last_below = |share: f64, mut later: f64| loop {
        let earlier = later - ((end - later) / 40.0).max(1.0);
        let (low, high) = (backlog(earlier)?, backlog(later)?);
        if low <= share * size {
            let part = if high > low { (share * size - low) / (high - low) } else { 0.0 };
            return Some(earlier + (later - earlier) * part.min(1.0));
        }
        later = earlier;
    };
    let most = last_below(0.8, end)?;
    let half = last_below(0.5, most)?;
    let fifth = last_below(0.2, half)?;
    let seconds_a_tenth = (half - fifth) / 3.0;
    let earlier =
        (0..=12).filter_map(|step| backlog(fifth - f64::from(step) / 3.0 * seconds_a_tenth));
    let base = earlier.fold(0.2 * size, f64::min).max(0.0);
    Some((fifth - seconds_a_tenth * (2.0 - 10.0 * base / size), most))
}

fn side(written_before: f64, written: f64, read: f64) -> Side {
    let growth = written - read;
    if growth <= 0.0 {
        Side::Both
    } else if written >= NOTABLE_RISE * written_before
        && written - written_before >= DOMINANT_SHARE * growth
    {
        Side::Writing
    } else if read * NOTABLE_RISE <= written_before
        && written_before - read >= DOMINANT_SHARE * growth
    {
        Side::Reading
    } else {
        Side::Both
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_side_is_named_only_if_it_accounts_for_most_of_the_growth() {
        // Writes before, writes after and reads after.
        for (rates, expected) in [
            ([400.0, 2000.0, 790.0], Side::Writing),
            ([400.0, 2000.0, 390.0], Side::Writing),
            ([0.0, 2000.0, 790.0], Side::Writing),
            ([400.0, 410.0, 100.0], Side::Reading),
            ([400.0, 300.0, 100.0], Side::Reading),
            ([400.0, 700.0, 100.0], Side::Both),
            ([400.0, 420.0, 400.0], Side::Both),
            ([400.0, 400.0, 390.0], Side::Both),
            ([400.0, 400.0, 500.0], Side::Both),
        ] {
            assert_eq!(side(rates[0], rates[1], rates[2]), expected, "{rates:?}");
        }
    }
}
