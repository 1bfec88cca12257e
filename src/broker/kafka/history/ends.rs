//! Where partitions ended in the past, by searching for the first record from each of some times on.
//!
//! A request can ask for one time in each partition. The times are asked coarse to fine, and one
//! that lies in a stretch without writes is left out, so an idle partition costs a look-up or two.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use futures::future::join_all;
use jiff::Timestamp;

use crate::broker::kafka::admin::{BrokerId, Found, OffsetSpec, PartitionKey};
use crate::broker::kafka::context::PollContext;
use crate::model::{
    ConsumerReport, History, HistoryRequest, Name, PartitionId, Position, Series, unix,
};

/// A record dated further ahead than this says nothing about when it was written.
const CLOCK_SKEW: f64 = 60.0;
const STEPS_BEYOND_THE_HOUR: u32 = 16;

pub struct Ends {
    /// The times that may be asked for, oldest first.
    times: Vec<f64>,
    partitions: BTreeMap<PartitionKey, Search>,
    pub lookups: usize,
}

struct Search {
    leader: BrokerId,
    /// The index of its oldest time.
    first: usize,
    /// One in how many of the times it needs.
    finest: usize,
    end: Option<u64>,
    /// By the index of the time: the first record from then on, or the end if there is none.
    found: BTreeMap<usize, Found>,
    last_write: Option<f64>,
    problem: Option<Name>,
}

/// Every 10 seconds for 2 minutes, every 30 for a quarter of an hour, and every 2 minutes for an hour.
fn times(now: f64, span: f64) -> Vec<f64> {
    let hour = (10..120).step_by(10).chain((120..960).step_by(30)).chain((960..=3600).step_by(120));
    let steps = if span > 3660.0 { STEPS_BEYOND_THE_HOUR } else { 0 };
    let beyond =
        (1..=steps).map(|step| 3600.0 * (span / 3600.0).powf(f64::from(step) / f64::from(steps)));
    let mut times = Vec::from_iter(hour.map(f64::from).chain(beyond).map(|ago| now - ago));
    times.reverse();
    times
}

fn key(row: &ConsumerReport, partition: &PartitionId) -> Option<PartitionKey> {
    Some((row.consumer.stream.clone()?, partition.as_str().parse().ok()?))
}

pub async fn search(
    context: &PollContext<'_>,
    requests: &[HistoryRequest],
    deadline: Instant,
) -> Ends {
    let now = requests.iter().map(|it| unix(it.row.at)).fold(0.0, f64::max);
    let span = requests.iter().map(|it| now - unix(it.from)).fold(0.0, f64::max);
    let mut ends = Ends { times: times(now, span), partitions: BTreeMap::new(), lookups: 0 };
    for request in requests {
        let first =
            ends.times.partition_point(|at| *at <= unix(request.from) + 60.0).saturating_sub(1);
        let finest = if request.is_urgent() { 1 } else { 2 };
        for key in
            request.row.consumer.partitions.iter().filter_map(|it| key(&request.row, &it.partition))
        {
            let leader = context.metadata.partition(&key).and_then(|it| it.leader);
            let Some(leader) = leader.filter(|it| !context.is_unresponsive(*it)) else { continue };
            let blank = Search {
                leader,
                first,
                finest,
                end: None,
                found: BTreeMap::new(),
                last_write: None,
                problem: None,
            };
            let search = ends.partitions.entry(key).or_insert(blank);
            (search.first, search.finest) = (search.first.min(first), search.finest.min(finest));
        }
    }
    ends.ask(context, deadline, |_| vec![Question::End]).await;
    ends.ask(context, deadline, |search| vec![Question::Time(search.first)]).await;
    let (times, newest) = (ends.times.clone(), ends.times.len() - 1);
    for step in [64, 32, 16, 8, 4, 2, 1] {
        let questions = |search: &Search| {
            let due = (search.first..=newest).rev().step_by(step).filter(|_| step >= search.finest);
            due.filter(|index| search.needs(*index, times[*index])).map(Question::Time).collect()
        };
        ends.ask(context, deadline, questions).await;
    }
    let is_silent = |search: &Search| {
        let offsets = || search.found.values().map(|found| Some(found.offset));
        offsets().next() != Some(search.end) && offsets().next_back() == Some(search.end)
    };
    ends.ask(
        context,
        deadline,
        |it| if is_silent(it) { vec![Question::LastWrite] } else { vec![] },
    )
    .await;
    ends
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    End,
    /// The first record from the time with this index on.
    Time(usize),
    LastWrite,
    /// The end once more.
    Growth,
}

impl Search {
    fn needs(&self, index: usize, time: f64) -> bool {
        let Some((_, before)) = self.found.range(..=index).next_back() else { return false };
        let after = self.found.range(index..).next().map_or(self.end, |(_, it)| Some(it.offset));
        after > Some(before.offset) && before.time.is_none_or(|next| (next as f64) / 1000.0 < time)
    }

    fn note(&mut self, question: Question, found: Found, now: f64) {
        let written = found.time.map(|time| time as f64 / 1000.0);
        match (question, self.end) {
            _ if written > Some(now + CLOCK_SKEW) => {
                self.problem = Some("some records are dated in the future".into())
            }
            (Question::End, _) => self.end = Some(found.offset),
            (Question::Time(index), Some(end)) => {
                self.found.insert(index, Found { offset: found.offset.min(end), ..found });
            }
            // A broker that does not know this question answers with its first record.
            (Question::LastWrite, Some(end)) => {
                let earlier = self.found.values().map(|it| it.offset).filter(|it| *it < end).max();
                self.last_write = written.filter(|_| Some(found.offset) >= earlier);
            }
            (Question::Growth, Some(end)) if found.offset > end => {
                self.problem = Some("new records have earlier timestamps than older ones".into());
            }
            _ => {}
        }
    }
}

impl Ends {
    async fn ask(
        &mut self,
        context: &PollContext<'_>,
        deadline: Instant,
        questions: impl Fn(&Search) -> Vec<Question>,
    ) {
        let mut calls = HashMap::<_, Vec<PartitionKey>>::new();
        for (key, search) in self.partitions.iter().filter(|(_, it)| it.problem.is_none()) {
            for question in questions(search) {
                calls.entry((search.leader, question)).or_default().push(key.clone());
                self.lookups += 1;
            }
        }
        let times = &self.times;
        let asks = calls.iter().map(|((leader, question), keys)| {
            let spec = match question {
                Question::End | Question::Growth => OffsetSpec::End,
                Question::Time(index) => OffsetSpec::Time((times[*index].max(0.0) * 1000.0) as i64),
                Question::LastWrite => OffsetSpec::LatestTime,
            };
            context.admin.find_offsets(*leader, keys, spec, deadline)
        });
        let answers = join_all(Vec::from_iter(asks)).await;
        let now = unix(Timestamp::now());
        for (((leader, question), keys), answer) in calls.iter().zip(answers) {
            let answers = answer.unwrap_or_else(|error| {
                keys.iter().map(|key| (key.clone(), Err(error.clone()))).collect()
            });
            for (key, found) in answers {
                let Some(search) = self.partitions.get_mut(&key) else { continue };
                match found {
                    Ok(found) => search.note(*question, found, now),
                    Err(_) if matches!(question, Question::LastWrite | Question::Growth) => {}
                    Err(error) => search.problem = Some(context.cause_of(*leader, &error).text),
                }
            }
        }
    }

    /// A partition that grows, though none of its records is recent, is being given old times.
    pub async fn drop_backdated(&mut self, context: &PollContext<'_>, deadline: Instant) {
        let long_ago =
            self.times.partition_point(|at| *at < self.times[self.times.len() - 1] - CLOCK_SKEW);
        let question = |search: &Search| {
            let last = search.found.range(..=long_ago).next_back();
            let is_silent =
                last.is_some_and(|(_, it)| Some(it.offset) == search.end && it.time.is_none());
            if is_silent { vec![Question::Growth] } else { vec![] }
        };
        self.ask(context, deadline, question).await;
    }

    /// Gives a clause on why some partition has no past ends, if one has none.
    pub fn fill(&self, history: &mut History, row: &ConsumerReport) -> Option<Name> {
        let (mut problem, polled_at) = (None, unix(row.at));
        for backlog in &row.consumer.partitions {
            let search = key(row, &backlog.partition).and_then(|key| self.partitions.get(&key));
            let end = backlog.end().value().and_then(Position::count);
            let Some((search, end)) = search.filter(|it| it.problem.is_none()).zip(end) else {
                let own = search.and_then(|it| it.problem.as_ref()).or(backlog.end().reason());
                problem = problem.or(own.cloned());
                continue;
            };
            let start = backlog.start().and_then(Position::count).unwrap_or_default();
            let mut points = vec![];
            for (index, found) in &search.found {
                // What has been removed may have been written at any time before the first that is left.
                let is_known = found.offset > start || start == 0;
                points.extend(is_known.then_some((self.times[*index], found.offset)));
                points.extend(found.time.map(|time| (time as f64 / 1000.0, found.offset)));
            }
            points.extend(search.last_write.zip(search.end));
            points.retain(|(at, offset)| *at < polled_at && *offset <= end);
            points.sort_by(|a, b| a.1.cmp(&b.1).then(a.0.total_cmp(&b.0)));
            history.partition_mut(&backlog.partition).end =
                Series::from_iter(points.into_iter().chain([(polled_at, end)]));
        }
        problem
    }
}
