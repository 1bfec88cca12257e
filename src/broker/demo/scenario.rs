//! The demo's streams and consumers. Times are seconds since the demo opened.

use std::collections::HashMap;
use std::time::Duration;

use crate::broker::Outgoing;
use crate::model::{self, Capability, Parts, Retention, Unit, Vocabulary};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;
const MIB: f64 = 1024.0 * 1024.0;

static LOG_WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Partitions,
    position: "offset",
    consumer: "group",
    member: "member",
    unit: Unit::Messages,
    shape: model::Shape::Log,
    capabilities: Capability::OF_LOG,
    partition_details: &["leader", "replicas", "in sync"],
};

static SHARD_WORDS: Vocabulary = Vocabulary {
    stream: "stream",
    parts: Parts::Shards,
    position: "sequence number",
    consumer: "application",
    member: "worker",
    unit: Unit::Messages,
    shape: model::Shape::Log,
    capabilities: &[Capability::Read, Capability::Replay, Capability::Seek],
    partition_details: &[],
};

/// The three kinds of stream that weir's model must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// Numbered partitions with offsets.
    Log,
    /// Shards with sequence numbers that count nothing. The second has been split.
    Shards,
    /// One write-ahead log, counted in bytes.
    Wal,
}

impl StreamKind {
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
pub struct DemoStream {
    pub name: &'static str,
    pub kind: StreamKind,
    pub partitions: usize,
    /// About how much is written to each partition in a second.
    pub per_second: f64,
    pub hot_partition: Option<usize>,
    pub retention: Retention,
    /// The times between which nothing is written to it.
    pub outage: Option<(f64, f64)>,
    /// Since when it has taken how many times its usual writes.
    pub surge: Option<(f64, f64)>,
    /// When each of the last partitions was added by a reshard.
    pub added: Vec<f64>,
    /// What has been written to each partition by weir, in order.
    pub inserted: HashMap<usize, Vec<Inserted>>,
}

/// A record that weir has written.
#[derive(Debug)]
pub struct Inserted {
    pub time: f64,
    /// How many records come before it.
    pub count: u64,
    pub record: Outgoing,
}

#[derive(Debug)]
pub struct DemoConsumer {
    pub name: String,
    pub stream: &'static str,
    pub members: usize,
    pub behaviour: Behaviour,
    /// Between these times it is scaled to zero.
    pub stopped: Option<(f64, f64)>,
    /// The count that a seek has given a partition, and when reading goes on from there.
    pub seeks: HashMap<usize, (u64, f64)>,
}

/// What a consumer does until a seek moves it.
#[derive(Clone, Copy, Debug)]
pub enum Behaviour {
    /// It keeps up.
    Healthy,
    /// One partition has not moved since it reached what was written at `since`.
    Stuck { partition: usize, since: f64 },
    /// `behind` seconds behind at the opening, and gaining `gain` seconds each second.
    Recovering { behind: f64, gain: f64 },
    /// Still reading the split shard, so its children wait.
    BeforeSplit { behind: f64, gain: f64 },
    /// It can read only this share of its stream's surge.
    Outrun { share: f64 },
    /// It stopped for good at `since`.
    Gone { since: f64 },
}

fn kept(seconds: f64) -> Retention {
    Retention { time: Some(Duration::from_secs_f64(seconds)), ..Retention::default() }
}

/// The demo's streams, in name order.
pub fn streams() -> Vec<DemoStream> {
    let log = |name, partitions, per_second, retention| DemoStream {
        name,
        kind: StreamKind::Log,
        partitions,
        per_second,
        hot_partition: None,
        retention,
        outage: None,
        surge: None,
        added: vec![],
        inserted: HashMap::new(),
    };
    vec![
        DemoStream { kind: StreamKind::Shards, ..log("clicks", 4, 400.0, kept(DAY)) },
        log("entries", 48, 66.0, kept(30.0 * DAY)),
        DemoStream {
            surge: Some((-26.0 * MINUTE, 5.0)),
            ..log("impressions", 24, 16.7, kept(3.0 * DAY))
        },
        log("inventory", 6, 4.0, Retention { compacted: true, ..Retention::default() }),
        log("orders", 12, 21.0, kept(7.0 * DAY)),
        DemoStream {
            kind: StreamKind::Wal,
            ..log("orders-db", 1, 5.5 * MIB, Retention::default())
        },
        log(DEAD_LETTERS, 3, 0.66, kept(14.0 * HOUR)),
        DemoStream { hot_partition: Some(5), ..log("page-views", 24, 310.0, kept(3.0 * DAY)) },
        log("payments", 12, 1.2, kept(7.0 * DAY)),
        DemoStream {
            outage: Some((CONNECTOR_FAILED, f64::INFINITY)),
            ..log(SHIPMENTS, 6, 3.0, kept(7.0 * DAY))
        },
    ]
}

pub fn consumers() -> Vec<DemoConsumer> {
    let consumer = |name: &str, stream, members, behaviour| DemoConsumer {
        name: name.to_owned(),
        stream,
        members,
        behaviour,
        stopped: None,
        seeks: HashMap::new(),
    };
    let mut consumers = vec![
        consumer(
            "ledger-writer",
            "entries",
            6,
            Behaviour::Stuck { partition: 7, since: -12.0 * MINUTE },
        ),
        consumer(
            "fraud-scoring",
            "payments",
            4,
            Behaviour::Recovering { behind: 11.0 * MINUTE, gain: 0.8 },
        ),
        consumer(
            "click-loader",
            "clicks",
            2,
            Behaviour::BeforeSplit { behind: 34.0 * MINUTE, gain: 0.5 },
        ),
        consumer(SLOT, "orders-db", 0, Behaviour::Gone { since: CONNECTOR_FAILED }),
        consumer("ad-billing", "impressions", 3, Behaviour::Outrun { share: 0.395 }),
        consumer("ad-reports", "impressions", 4, Behaviour::Outrun { share: 0.7 }),
        consumer("audit-export", "entries", 3, Behaviour::Healthy),
        consumer("balance-cache", "entries", 8, Behaviour::Healthy),
        consumer("click-alerts", "clicks", 1, Behaviour::Healthy),
        consumer("fulfilment", "orders", 4, Behaviour::Healthy),
        consumer("order-emails", "orders", 2, Behaviour::Healthy),
        consumer("receipts", "payments", 2, Behaviour::Healthy),
        consumer("search-indexer", "inventory", 3, Behaviour::Healthy),
        consumer("search-indexer", "orders", 3, Behaviour::Healthy),
        consumer("sessions", "page-views", 12, Behaviour::Healthy),
        consumer("settlement", "payments", 3, Behaviour::Healthy),
        consumer("tracking-emails", SHIPMENTS, 2, Behaviour::Healthy),
    ];
    consumers.extend((0..37_u32).map(|index| {
        let name = format!("console-consumer-{}", 10_000 + index * 7919 % 89_000);
        let since = -(1.5 + f64::from(index) * 0.159) * DAY;
        consumer(&name, ["orders", "payments"][index as usize % 2], 0, Behaviour::Gone { since })
    }));
    consumers
}
