//! What had been written and read at any time, over some or all of a row's partitions.

use super::is_counted;
use super::line::Line;
use super::rhythm::{is_well_timed, usual_step};
use crate::model::{Backlog, Consumer, History, Position, Series};

/// Reading is known once the positions are, on partitions that take this share of the writes.
const ENOUGH_TRAFFIC: f64 = 0.9;
/// One of weir's own seeks is noted this soon after its commit.
const SEEK_DELAY: f64 = 5.0;

pub struct Flow {
    parts: Vec<Part>,
    /// Empty where the backlog is what lies between the ends and the positions.
    backlog: Line,
    age: Line,
    /// The times between which reading is known.
    reading: Option<(f64, f64)>,
}

#[derive(Default)]
struct Part {
    written: Line,
    position: Line,
    /// The running total of what was read, which a seek does not change.
    read: Line,
    /// What has been removed unread is no longer backlog.
    removed_before: f64,
}

impl Part {
    /// A consumer reads between its commits, so a position is drawn straight from one to the next.
    fn new(end: &Series, positions: &Series, sought_at: Option<f64>) -> Self {
        let step = usual_step(positions);
        let samples = match positions.samples() {
            // The first may have been committed up to an interval before it was seen.
            [first, rest @ ..]
                if rest.len() > 1 && first.held() <= step && is_well_timed(first, &rest[0]) =>
            {
                rest
            }
            all => all,
        };
        let mut part = Self { written: Line::of(end), ..Self::default() };
        let mut total = 0.0;
        for (index, sample) in samples.iter().enumerate() {
            let next = samples.get(index + 1);
            let is_jump = next.is_some_and(|next| {
                let was_sought = |at| (sample.until..=next.at + SEEK_DELAY).contains(&at);
                next.value < sample.value || sought_at.is_some_and(was_sought)
            });
            let rests_until = match next {
                Some(next) if is_jump => next.at,
                _ if sample.held() <= 2.0 * step => sample.at,
                Some(next) => sample.until.min(next.at - step),
                None => sample.until,
            };
            for at in [sample.at, rests_until] {
                part.position.0.push((at, sample.value as f64));
                part.read.0.push((at, total));
            }
            total += next.filter(|_| !is_jump).map_or(0, |next| next.value - sample.value) as f64;
        }
        part
    }

    /// Before its first known position, a partition with few writes is taken to have been current.
    fn position_at(&self, time: f64) -> Option<f64> {
        let (first, last) = (self.position.0.first(), self.position.0.last());
        match first.zip(last) {
            Some((_, (at, last))) if time >= *at => Some(*last),
            Some(((at, first), _)) if time < *at => Some(self.written.at(time)?.min(*first)),
            Some(_) => self.position.at(time),
            None => self.written.at(time),
        }
    }

    fn read_at(&self, time: f64) -> f64 {
        let within = self.read.start().zip(self.read.end()).map(|(from, to)| time.clamp(from, to));
        within.and_then(|time| self.read.at(time)).unwrap_or_default()
    }

    /// Each partition counts a little, so that one without writes is not left out of an idle stream.
    fn traffic(&self) -> f64 {
        let ends = self.written.0.first().zip(self.written.0.last());
        ends.map_or(0.0, |(first, last)| (last.1 - first.1).max(0.0)) + 0.001
    }
}

impl Flow {
    /// The flow through those of the consumer's partitions that `is_included` picks by index.
    pub fn of(
        history: &History,
        consumer: &Consumer,
        sought_at: Option<f64>,
        is_included: impl Fn(usize) -> bool,
    ) -> Self {
        let totals = &history.totals;
        let age = Line::of(&totals.age_seconds);
        let parts = if is_counted(consumer) {
            let part = |backlog: &Backlog| {
                let past = history.partition(&backlog.partition);
                let part = past
                    .map_or_else(Part::default, |it| Part::new(&it.end, &it.position, sought_at));
                let start =
                    backlog.start().and_then(Position::count).filter(|_| backlog.has_lost_data());
                Part { removed_before: start.unwrap_or_default() as f64, ..part }
            };
            let included = consumer.partitions.iter().enumerate().filter(|it| is_included(it.0));
            included.map(|(_, backlog)| part(backlog)).collect()
        } else {
            let (written, read) = (Line::of(&totals.written), Line::of(&totals.read));
            // Where only the age is known, it had read what had been written that long before.
            let mut times = Vec::from_iter(age.0.iter().chain(&written.0).map(|(at, _)| *at));
            times.sort_by(f64::total_cmp);
            times.dedup();
            let reached = times.iter().filter_map(|at| Some((*at, written.at(at - age.at(*at)?)?)));
            let position = Line(reached.filter(|_| totals.backlog.is_empty()).collect());
            let read = if read.0.is_empty() { position.clone() } else { read };
            vec![Part { written, position, read, removed_before: 0.0 }]
        };
        let reading = reading(&parts);
        Self { parts, backlog: Line::of(&totals.backlog), age, reading }
    }

    pub fn reading(&self) -> Option<(f64, f64)> {
        self.reading
    }

    /// The times between which writes are known.
    pub fn writing(&self) -> Option<(f64, f64)> {
        let mut spans = self.parts.iter().map(|part| part.written.start().zip(part.written.end()));
        let first = spans.next()??;
        spans.try_fold(first, |(from, to), span| Some((from.max(span?.0), to.min(span?.1))))
    }

    pub fn written(&self, time: f64) -> Option<f64> {
        self.parts.iter().map(|part| part.written.at(time)).sum()
    }

    pub fn write_rate(&self, from: f64, to: f64) -> Option<f64> {
        (to > from).then_some((self.written(to)? - self.written(from)?).max(0.0) / (to - from))
    }

    pub fn read_rate(&self, from: f64, to: f64) -> Option<f64> {
        let (first, last) = self.reading?;
        let read = self.parts.iter().map(|part| part.read_at(to) - part.read_at(from));
        (first <= from && from < to && to <= last).then(|| read.sum::<f64>().max(0.0) / (to - from))
    }

    /// The backlog without the rise and fall between commits.
    pub fn backlog(&self, time: f64) -> Option<f64> {
        if !self.backlog.0.is_empty() {
            return self.backlog.at(time);
        }
        let unread = |part: &Part| {
            Some(
                (part.written.at(time)? - part.position_at(time)?.max(part.removed_before))
                    .max(0.0),
            )
        };
        self.reading.filter(|(from, _)| time >= *from)?;
        self.parts.iter().map(unread).sum()
    }

    pub fn age_seconds(&self, time: f64) -> Option<f64> {
        self.age.at(time)
    }

    /// When the stream took its first record, if that was within the history.
    pub fn first_write(&self) -> Option<f64> {
        self.writing().filter(|(from, _)| self.written(*from) == Some(0.0))?;
        self.parts.iter().filter_map(|part| part.written.time_past(0.0)).reduce(f64::min)
    }

    /// The longest time in which it is not known how writes were spread.
    pub fn write_resolution(&self, from: f64, to: f64) -> f64 {
        self.parts.iter().map(|part| part.written.longest_step(from, to)).fold(0.0, f64::max)
    }

    /// The same for the backlog.
    pub fn resolution(&self, from: f64, to: f64) -> f64 {
        let lines = self.parts.iter().map(|part| &part.position).chain([&self.backlog, &self.age]);
        let steps = lines.map(|line| line.longest_step(from, to));
        steps.fold(self.write_resolution(from, to), f64::max)
    }
}

fn reading(parts: &[Part]) -> Option<(f64, f64)> {
    let needed = ENOUGH_TRAFFIC * parts.iter().map(Part::traffic).sum::<f64>();
    let known =
        parts.iter().filter_map(|it| Some((it.read.start()?, it.read.end()?, it.traffic())));
    let mut known = Vec::from_iter(known);
    known.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut traffic = 0.0;
    let (from, ..) = *known.iter().find(|(.., own)| {
        traffic += own;
        traffic >= needed
    })?;
    Some((from, known.iter().map(|(_, end, _)| *end).fold(f64::INFINITY, f64::min)))
}
