//! The servers of a cluster that replicates partitions, and the state of their replicas and disks.

use std::sync::Arc;
use std::time::Duration;

use super::{Name, Parts, Reading, Shape, Unit, Vocabulary};

pub static BROKER_WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Whole,
    position: "",
    consumer: "broker",
    member: "",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[],
    partition_details: &[],
};

#[derive(Clone, Debug)]
pub struct BrokerCluster {
    /// The brokers, in id order.
    pub brokers: Vec<Arc<BrokerNode>>,
    pub controller: Reading<Controller>,
    pub reassignments: Reading<Vec<Reassignment>>,
}

#[derive(Clone, Debug)]
pub enum Controller {
    /// One of the brokers, elected through ZooKeeper.
    Broker(i32),
    Quorum(Quorum),
}

#[derive(Clone, Debug)]
pub struct Quorum {
    pub leader: i32,
    pub voters: Vec<Voter>,
}

#[derive(Clone, Debug)]
pub struct Voter {
    pub id: i32,
    /// How many records of the metadata log it lacks.
    pub lag: Option<u64>,
    /// The time since it last fetched from the leader.
    pub silent_for: Option<Duration>,
}

/// A partition whose replicas are being moved.
#[derive(Clone, Debug)]
pub struct Reassignment {
    pub stream: Name,
    pub partition: i32,
    pub adding: Vec<i32>,
    pub removing: Vec<i32>,
}

#[derive(Clone, Debug, Default)]
pub struct BrokerNode {
    pub id: i32,
    /// `host:port`. An old cluster forgets that of a broker which is down.
    pub address: Option<Name>,
    pub rack: Option<Name>,
    pub state: BrokerState,
    pub leaders: usize,
    /// Its leaders as a multiple of the mean over the brokers that are not down.
    pub leader_skew: Option<f64>,
    /// How many partitions have it as their preferred leader.
    pub preferred_leaders: usize,
    pub replicas: usize,
    /// How many of its replicas are out of sync with a leader.
    pub under_replicated: usize,
    /// The partitions that have no leader for want of it, each as its topic and number.
    pub offline: Vec<(Name, i32)>,
    /// The partitions that have too few replicas in sync for want of it, and so refuse writes.
    pub below_min_isr: Vec<(Name, i32)>,
    /// The minimum of some partition that it is missing from could not be read.
    pub may_be_below_min_isr: bool,
    /// Some of those partitions store the commits of groups.
    pub blocks_commits: bool,
    /// The consumers that cannot read, get nothing new or cannot commit because of it.
    pub held_up: Vec<Name>,
    /// It does harm, and not every consumer could be seen.
    pub may_hold_up_more: bool,
    pub directories: Reading<Vec<LogDirectory>>,
    /// Its fullest disk is past the config's limit. The adapter leaves this to `health`.
    pub is_nearly_full: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum BrokerState {
    /// The cluster has given up on it.
    Down,
    /// The cluster counts it as live, but it does not answer weir.
    Silent,
    #[default]
    Up,
}

#[derive(Clone, Debug)]
pub struct LogDirectory {
    pub path: Name,
    pub has_failed: bool,
    /// The size of its logs, if that was asked for.
    pub log_bytes: Option<u64>,
    /// The size of its volume and the space left there, which older brokers do not give.
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
}

impl BrokerState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl LogDirectory {
    pub fn free_share(&self) -> Option<f64> {
        Some(self.free_bytes? as f64 / self.total_bytes? as f64)
    }
}

impl BrokerNode {
    pub fn name(&self) -> Name {
        format!("broker {}", self.id).into()
    }

    /// Whether partitions cannot be read or written because of it.
    pub fn harms_partitions(&self) -> bool {
        !self.offline.is_empty() || !self.below_min_isr.is_empty()
    }

    /// The directory with the least share of its volume left.
    pub fn fullest_directory(&self) -> Option<&LogDirectory> {
        let shares = self.directories.value()?.iter().filter_map(|it| Some((it, it.free_share()?)));
        shares.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(directory, _)| directory)
    }

    pub fn nearly_full_directory(&self) -> Option<&LogDirectory> {
        self.fullest_directory().filter(|_| self.is_nearly_full)
    }

    /// The sum of one figure over the directories that work.
    pub fn disk(&self, figure: fn(&LogDirectory) -> Option<u64>) -> Reading<u64> {
        let Some(directories) = self.directories.value() else {
            return self.directories.map(|_| 0);
        };
        let figures = directories.iter().filter(|it| !it.has_failed).map(figure);
        Reading::total(figures.map(|it| it.map_or(Reading::Absent, Reading::exact)))
    }
}
