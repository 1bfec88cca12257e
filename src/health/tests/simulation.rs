//! Simulates a group second by second, and shows weir only the end, with the history that a broker
//! would have.

use std::collections::HashSet;
use std::ops::Range;

use super::*;
use crate::health::{Focus, Reach};

pub const PARTITIONS: usize = 6;
/// The second at which trouble begins, and that at which weir looks.
pub const BEGINS: u32 = 3000;
pub const LOOKS: u32 = 3600;
const EPOCH: f64 = 1_800_000_000.0;

/// Each function is of the second, and where it has two arguments, of the partition.
#[derive(Clone)]
pub struct Simulation {
    pub writes: fn(u32, usize) -> f64,
    /// How much of the partition it could read.
    pub speed: fn(u32, usize) -> f64,
    pub members: fn(u32) -> usize,
    pub commits_every: u32,
    /// When its positions go back to which second's end.
    pub rewind: Option<(u32, u32)>,
    /// The broker has no commits from before this second.
    pub commits_from: u32,
    /// The commits of these seconds were not read.
    pub unread: Range<u32>,
    pub findings: RecordFindings,
    pub events: Vec<PastEvent>,
    pub edit: fn(&mut Poll),
    pub policy: Policy,
}

pub fn time(second: u32) -> Timestamp {
    from_unix(EPOCH + f64::from(second))
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            writes: |_, _| 100.0,
            speed: |_, _| 150.0,
            members: |_| 3,
            commits_every: 5,
            rewind: None,
            commits_from: 0,
            unread: 0..0,
            findings: RecordFindings::default(),
            events: vec![],
            edit: |_| {},
            policy: Policy::default(),
        }
    }
}

impl Simulation {
    /// A partition's end and its committed position, at each second.
    fn run(&self, partition: usize) -> Vec<(u64, u64)> {
        let (mut end, mut read, mut committed) = (1e6, 1e6, 1e6);
        let mut seconds: Vec<(u64, u64)> = vec![];
        for second in 0..=LOOKS {
            end += (self.writes)(second, partition);
            let is_present = (self.members)(second) > 0;
            read = f64::min(
                end,
                read + if is_present { (self.speed)(second, partition) } else { 0.0 },
            );
            if let Some((_, to)) = self.rewind.filter(|(at, _)| *at == second) {
                read = seconds[to as usize].0 as f64;
            }
            if second % self.commits_every == 0 {
                committed = read;
            }
            seconds.push((end as u64, committed as u64));
        }
        seconds
    }

    fn poll(&self, runs: &[Vec<(u64, u64)>]) -> Poll {
        let count = (self.members)(LOOKS);
        let (mut partitions, mut backlogs) = (vec![], vec![]);
        for (index, run) in runs.iter().enumerate() {
            let (id, (end, committed)) = (PartitionId::new(index), run[LOOKS as usize]);
            let [start, at, last] = [0, committed, end].map(Position::counted);
            let age = run
                .iter()
                .position(|(end, _)| *end > committed)
                .map_or(0.0, |it| (run.len() - it) as f64);
            partitions.push(Partition {
                start: Reading::exact(start.clone()),
                end: Reading::exact(last.clone()),
                ..Partition::new(id.clone())
            });
            backlogs.push(Backlog {
                progress: Progress::between(Reading::exact(at), Some(start), Reading::exact(last)),
                messages: Reading::exact(end - committed),
                age: Reading::exact(seconds(age)),
                owner: index.checked_rem(count),
                ..Backlog::new(id)
            });
        }
        let member = |index: usize| {
            let label = Name::from(format!("app-{index}"));
            Member { id: label.clone(), label, host: format!("192.0.2.{index}").into() }
        };
        let mut poll = Poll::new(time(LOOKS));
        poll.streams.push(Arc::new(Stream { partitions, ..Stream::new("orders".into(), &WORDS) }));
        poll.consumers.push(Consumer {
            members: Reading::exact((0..count).map(member).collect()),
            partitions: backlogs,
            ..Consumer::new("billing".into(), Some("orders".into()), &WORDS)
        });
        (self.edit)(&mut poll);
        poll
    }

    fn history(&self, runs: &[Vec<(u64, u64)>]) -> History {
        let mut history = History { events: self.events.clone(), ..History::default() };
        let at = |second| unix(time(second));
        for (index, run) in runs.iter().enumerate() {
            let partition = history.partition_mut(&PartitionId::new(index));
            // Off the beat, as a real search is.
            for second in (7..LOOKS).step_by(30).chain([LOOKS]) {
                partition.end.record(at(second), run[second as usize].0);
            }
            for second in (self.commits_from..=LOOKS).filter(|it| !self.unread.contains(it)) {
                let record =
                    if second == self.unread.end { Series::record } else { Series::record_change };
                record(&mut partition.position, at(second), run[second as usize].1);
            }
        }
        let changes = (self.commits_from.max(1)..=LOOKS)
            .filter(|it| (self.members)(*it) != (self.members)(it - 1));
        history.rebalances =
            changes.map(|it| Rebalance { at: time(it), members: (self.members)(it) }).collect();
        history.complete_since =
            Some(time(self.commits_from)).filter(|_| self.commits_from <= LOOKS);
        history
    }

    pub fn assessment(&self) -> Assessment {
        let runs = Vec::from_iter((0..PARTITIONS).map(|partition| self.run(partition)));
        let (mut tracker, mut poll) =
            (Tracker::new("prod".into(), Arc::new(self.policy.clone())), self.poll(&runs));
        tracker.look_for_causes(None);
        tracker.track(&mut poll);
        let (first, focus) = (tracker.assess(poll), Focus::default());
        let rows = HashSet::from_iter(first.consumers.iter().map(|row| row.key()));
        while let requests @ [_, ..] =
            &tracker.wanted_history(&first, &focus, Reach::Everything)[..]
        {
            requests.iter().for_each(|request| tracker.add_history(request, self.history(&runs)));
        }
        let second = tracker.reassess(&first, &rows);
        for (row, wanted) in tracker.wanted_records(&second, &focus) {
            tracker.add_records(&row, wanted, self.findings.clone());
        }
        tracker.reassess(&second, &rows)
    }

    pub fn report(&self) -> Arc<ConsumerReport> {
        self.assessment().consumers.into_iter().find(|row| row.consumer.role.is_reader()).unwrap()
    }
}
