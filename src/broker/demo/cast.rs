//! The demo's streams and consumers. Times are seconds since the demo opened.

use std::collections::HashMap;
use std::time::Duration;

use crate::broker::Outgoing;
use crate::model::{self, Retention, Unit, Vocabulary};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;
const MIB: f64 = 1024.0 * 1024.0;

static LOG_WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    partition: "partition",
    position: "offset",
    consumer: "group",
    member: "member",
    unit: Unit::Messages,
    shape: model::Shape::Log,
    partition_details: &["leader", "replicas", "in sync"],
};

static SHARD_WORDS: Vocabulary = Vocabulary {
    stream: "stream",
    partition: "shard",
    position: "sequence number",
    consumer: "application",
    member: "worker",
    unit: Unit::Messages,
    shape: model::Shape::Log,
    partition_details: &[],
};

/// The three shapes of stream that weir's model must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Numbered partitions with offsets.
    Log,
    /// Shards with sequence numbers that count nothing. The second has been split.
    Shards,
    /// One write-ahead log, counted in bytes.
    Wal,
}

impl Shape {
    pub fn words(self) -> &'static Vocabulary {
        match self {
            Self::Log => &LOG_WORDS,
            Self::Shards => &SHARD_WORDS,
            Self::Wal => &model::SLOT_WORDS,
        }
    }
}

pub const DEAD_LETTERS: &str = "orders.dlq";
pub const SHIPMENTS: &str = "shipments";
pub const SLOT: &str = "debezium";
pub const SPLIT_AT: f64 = -25.0 * MINUTE;
pub const WAL_LIMIT: u64 = 64 << 30;
/// When the connector that feeds `shipments` failed.
const CONNECTOR_FAILED: f64 = -127.0 * MINUTE;

#[derive(Debug)]
pub struct StreamRole {
    pub name: &'static str,
    pub shape: Shape,
    pub partitions: usize,
    /// For each partition, give or take.
    pub per_second: f64,
    pub hot_partition: Option<usize>,
    pub retention: Retention,
    /// The times between which nothing feeds it.
    pub dry: Option<(f64, f64)>,
    /// When each of the last partitions was added by a reshard.
    pub added: Vec<f64>,
    /// What has been written to each partition by weir, in order.
    pub inserted: HashMap<usize, Vec<Inserted>>,
}

#[derive(Debug)]
pub struct Inserted {
    pub time: f64,
    /// How many records come before it.
    pub count: u64,
    pub record: Outgoing,
}

#[derive(Debug)]
pub struct ConsumerRole {
    pub name: String,
    pub stream: &'static str,
    pub members: usize,
    pub plot: Plot,
    /// Between these times it is scaled to zero.
    pub halt: Option<(f64, f64)>,
    /// The count that a seek has given a partition, and when reading goes on from there.
    pub sought: HashMap<usize, (u64, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Plot {
    Healthy,
    /// One partition has not moved since it reached what was written at `since`.
    Stuck {
        partition: usize,
        since: f64,
    },
    /// `behind` seconds behind at the opening, and gaining `gain` seconds each second.
    Recovering {
        behind: f64,
        gain: f64,
    },
    /// Still reading the split shard, so its children wait.
    BeforeSplit {
        behind: f64,
        gain: f64,
    },
    Gone {
        since: f64,
    },
}

fn kept(seconds: f64) -> Retention {
    Retention { time: Some(Duration::from_secs_f64(seconds)), ..Retention::default() }
}

/// In name order.
pub fn streams() -> Vec<StreamRole> {
    let log = |name, partitions, per_second, retention| StreamRole {
        name,
        shape: Shape::Log,
        partitions,
        per_second,
        hot_partition: None,
        retention,
        dry: None,
        added: vec![],
        inserted: HashMap::new(),
    };
    vec![
        StreamRole { shape: Shape::Shards, ..log("clicks", 4, 400.0, kept(DAY)) },
        log("entries", 48, 66.0, kept(30.0 * DAY)),
        log("inventory", 6, 4.0, Retention { compacted: true, ..Retention::default() }),
        log("orders", 12, 21.0, kept(7.0 * DAY)),
        StreamRole { shape: Shape::Wal, ..log("orders-db", 1, 5.5 * MIB, Retention::default()) },
        log(DEAD_LETTERS, 3, 0.66, kept(14.0 * HOUR)),
        StreamRole { hot_partition: Some(5), ..log("page-views", 24, 310.0, kept(3.0 * DAY)) },
        log("payments", 12, 1.2, kept(7.0 * DAY)),
        StreamRole {
            dry: Some((CONNECTOR_FAILED, f64::INFINITY)),
            ..log(SHIPMENTS, 6, 3.0, kept(7.0 * DAY))
        },
    ]
}

pub fn consumers() -> Vec<ConsumerRole> {
    let role = |name: &str, stream, members, plot| ConsumerRole {
        name: name.to_owned(),
        stream,
        members,
        plot,
        halt: None,
        sought: HashMap::new(),
    };
    let mut roles = vec![
        role("ledger-writer", "entries", 6, Plot::Stuck { partition: 7, since: -12.0 * MINUTE }),
        role("fraud-scoring", "payments", 4, Plot::Recovering { behind: 11.0 * MINUTE, gain: 0.8 }),
        role("click-loader", "clicks", 2, Plot::BeforeSplit { behind: 34.0 * MINUTE, gain: 0.5 }),
        role(SLOT, "orders-db", 0, Plot::Gone { since: CONNECTOR_FAILED }),
        role("audit-export", "entries", 3, Plot::Healthy),
        role("balance-cache", "entries", 8, Plot::Healthy),
        role("click-alerts", "clicks", 1, Plot::Healthy),
        role("fulfilment", "orders", 4, Plot::Healthy),
        role("order-emails", "orders", 2, Plot::Healthy),
        role("receipts", "payments", 2, Plot::Healthy),
        role("search-indexer", "inventory", 3, Plot::Healthy),
        role("search-indexer", "orders", 3, Plot::Healthy),
        role("sessions", "page-views", 12, Plot::Healthy),
        role("settlement", "payments", 3, Plot::Healthy),
        role("tracking-emails", SHIPMENTS, 2, Plot::Healthy),
    ];
    roles.extend((0..37_u32).map(|index| {
        let name = format!("console-consumer-{}", 10_000 + index * 7919 % 89_000);
        let since = -(1.5 + f64::from(index) * 0.159) * DAY;
        role(&name, ["orders", "payments"][index as usize % 2], 0, Plot::Gone { since })
    }));
    roles
}
