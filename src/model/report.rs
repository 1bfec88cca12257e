//! A poll after judgement: what the commands print and the screens draw.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Backlog, BrokerCluster, Consumer, ConsumerKey, Diagnosis, Event, Expiry, Failure,
    HistoryReport, JobState, Loss, LowPriority, Member, Name, Point, Precision, QueueState,
    Reading, RowKind, Section, Shape, SlotDiagnosis, Stream, Verdict,
};

/// Everything known about one connection at one time.
#[derive(Clone, Debug)]
pub struct Assessment {
    /// When its newest readings were taken.
    pub at: Timestamp,
    /// When its oldest readings were taken.
    pub fully_refreshed_at: Timestamp,
    /// The id that the cluster gives itself, by which a connector names it.
    pub cluster: Option<Name>,
    /// The streams, in name order.
    pub streams: Vec<Arc<StreamReport>>,
    /// The consumers, worst first.
    pub consumers: Vec<Arc<ConsumerReport>>,
    pub brokers: Option<Arc<BrokerCluster>>,
    /// None of the consumers is a slot, an outbox, a connector, a mirror or a job.
    pub has_only_readers: bool,
    pub gaps: Vec<Failure>,
    pub notices: Vec<String>,
    pub dead_ends: Vec<(Name, String)>,
    /// The latest of all that has been seen to happen, oldest first.
    pub events: Vec<Arc<Event>>,
}

impl Assessment {
    pub fn stream(&self, name: &str) -> Option<&Arc<StreamReport>> {
        let found = self.streams.binary_search_by(|report| (*report.stream.name).cmp(name));
        found.ok().map(|index| &self.streams[index])
    }

    /// The runs of rows that have the same section, state and priority, worst first.
    pub fn runs(&self) -> impl Iterator<Item = &[Arc<ConsumerReport>]> {
        let mut rest = &self.consumers[..];
        std::iter::from_fn(move || {
            let class = rest.first()?.class();
            let run;
            (run, rest) = rest.split_at(rest.partition_point(|report| report.class() == class));
            Some(run)
        })
    }
}

#[derive(Clone, Debug)]
pub struct StreamReport {
    pub connection: Name,
    pub stream: Arc<Stream>,
    /// The distance from start to end, over all partitions.
    pub retained: Reading<u64>,
    pub write_rate: Reading<f64>,
    /// The greatest skew of its partitions.
    pub skew: Option<f64>,
    /// One for each of the stream's partitions.
    pub loads: Vec<PartitionLoad>,
    /// The consumers of the stream, worst first.
    pub consumers: Vec<(Name, Verdict)>,
    /// The poll had a gap, which may hide more consumers.
    pub may_have_more_consumers: bool,
    pub recreated_at: Option<Timestamp>,
    /// The Kafka Streams application whose changelog or repartition topic it is.
    pub application: Option<Name>,
}

impl StreamReport {
    pub fn consumer_count(&self) -> Reading<usize> {
        // A queue's one row is the queue itself, and no consumer.
        if self.stream.words.shape == Shape::Queue {
            return Reading::Absent;
        }
        let precision =
            if self.may_have_more_consumers { Precision::AtLeast } else { Precision::Exact };
        Reading::Known(self.consumers.len(), precision)
    }
}

/// A partition with this many times the mean write rate is hot.
pub const HOT_SKEW: f64 = 2.0;

#[derive(Clone, Debug)]
pub struct PartitionLoad {
    pub retained: Reading<u64>,
    pub write_rate: Reading<f64>,
    /// Its write rate as a multiple of the mean over the open partitions.
    pub skew: Option<f64>,
}

/// A console may hold 200,000 of these, so what is rare is boxed.
#[derive(Clone, Debug)]
pub struct ConsumerReport {
    pub connection: Name,
    pub at: Timestamp,
    pub consumer: Consumer,
    pub verdict: Verdict,
    /// The verdict, or for a dormant row the one that `dormant` stands in for.
    pub state: Verdict,
    pub low_priority: Option<LowPriority>,
    pub reason: String,
    pub messages: Reading<u64>,
    pub bytes: Reading<u64>,
    pub age: Reading<Duration>,
    pub expired: Reading<u64>,
    /// The loss that the broker shows now, or showed within the last hour.
    pub loss: Option<Box<Loss>>,
    pub budget: Duration,
    pub write_rate: Reading<f64>,
    pub consume_rate: Reading<f64>,
    pub trend: Option<Trend>,
    /// How long it needs to catch up, at the present trend.
    pub catch_up: Option<Duration>,
    pub expiry: Option<Expiry>,
    /// How long a consumer that is present has stood still, while that is not yet a stall.
    pub idle_for: Option<Duration>,
    /// It has been seen to commit again and again without members, as Flink and Spark do.
    pub keeps_own_checkpoints: bool,
    /// How long weir has watched it.
    pub observed: Duration,
    /// The recent sizes of its backlog, from which its trend comes.
    pub points: Arc<[Point]>,
    pub history: Option<Arc<HistoryReport>>,
    /// Only a row in live trouble has one, or a row that another's trouble holds up.
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// One for each of the consumer's partitions.
    pub statuses: Vec<PartitionStatus>,
    /// The index of the partition that the verdict is about.
    pub worst: Option<usize>,
    pub slot: Option<Box<SlotDiagnosis>>,
    /// What has stopped upstream of a consumer that has nothing to do.
    pub starved_by: Option<Name>,
    /// How many rebalances have been seen lately.
    pub rebalances: u16,
    pub pace: PeakRates,
}

/// The highest rates that have been seen, in messages a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeakRates {
    pub peak_written: Option<f32>,
    /// The rate of one member, while it was behind.
    pub member_speed: Option<f32>,
}

impl ConsumerReport {
    /// Its verdict for people. What is stopped may have failed or have been paused, and those call for
    /// different steps.
    pub fn verdict_word(&self) -> &'static str {
        match &self.consumer.role {
            _ if !matches!(self.verdict, Verdict::Stopped | Verdict::Stalled) => {
                self.verdict.word()
            }
            RowKind::Connector(it) if it.failures().next().is_some() => "failed",
            RowKind::Connector(it) if it.is_paused() => "paused",
            RowKind::Job(it) if it.state == JobState::Failed => "failed",
            RowKind::TaskQueue(it) if it.state == QueueState::Paused => "paused",
            _ => self.verdict.word(),
        }
    }

    /// `connector orders-cdc has failed`
    pub fn verdict_clause(&self) -> String {
        let (word, Consumer { words, name, .. }) = (self.verdict_word(), &self.consumer);
        format!("{} {name} {} {word}", words.consumer, if word == "failed" { "has" } else { "is" })
    }

    pub fn key(&self) -> ConsumerKey {
        let Consumer { name, stream, .. } = &self.consumer;
        ConsumerKey {
            connection: self.connection.clone(),
            name: name.clone(),
            stream: stream.clone(),
        }
    }

    /// The backlog in whichever unit the broker counts.
    pub fn size(&self) -> &Reading<u64> {
        match self.messages {
            Reading::Absent => &self.bytes,
            _ => &self.messages,
        }
    }

    /// Some of the backlog could not be measured.
    pub fn is_partial(&self) -> bool {
        let partitions = &self.consumer.partitions;
        match &self.consumer.role {
            RowKind::Connector(_) | RowKind::Broker(_) => false,
            // Nothing is left of it to be measured.
            RowKind::Slot(slot) if slot.status.is_lost() => false,
            _ => partitions.is_empty() || partitions.iter().any(|it| it.error().is_some()),
        }
    }

    /// The backlog or its age may be greater than is shown.
    pub fn may_be_greater(&self) -> bool {
        let has_gap = |it: &Backlog| it.size().has_gap() || it.age.has_gap();
        self.is_partial() || self.consumer.partitions.iter().any(has_gap)
    }

    /// Its reason says more than that all is well, so a list shows it.
    pub fn is_worth_explaining(&self) -> bool {
        self.verdict != Verdict::Ok
            || self.diagnosis.is_some()
            || self.starved_by.is_some()
            || self.consumer.caveat.is_some()
            || self.waits_for_transaction()
    }

    /// It is held by a transaction that outlasts the brief ones of a healthy producer.
    pub fn waits_for_transaction(&self) -> bool {
        const BRIEF: Duration = Duration::from_secs(15);
        self.consumer.partitions.iter().any(|backlog| match &backlog.transaction {
            Reading::Absent => false,
            Reading::Known(open, _) if open.age(self.at).get() >= Some(BRIEF) => true,
            _ => self.idle_for.is_some(),
        })
    }

    /// The broker no longer shows the loss that makes it `lost`.
    pub fn has_past_loss(&self) -> bool {
        self.loss.as_ref().is_some_and(|loss| loss.seen_at < self.at)
    }

    pub fn section(&self) -> Section {
        // Nothing tells when such a consumer stopped, and a cluster may have hundreds.
        let has_nothing_to_lose =
            || self.consumer.has_no_members() && self.messages.get() == Some(0);
        // Somebody meant to stop it, and each deployment leaves one. Its group ranks by its backlog.
        let is_cancelled =
            self.consumer.role.job().is_some_and(|it| it.state == JobState::Cancelled);
        match (self.low_priority, self.verdict) {
            (Some(LowPriority::Muted), _) => Section::Muted,
            (Some(_), _) => Section::Low,
            _ if self.consumer.role.broker().is_some() => Section::Brokers,
            (_, Verdict::Ok) if self.diagnosis.is_some() => Section::Unsettled,
            (_, Verdict::Ok | Verdict::Dormant) => Section::Healthy,
            (_, Verdict::Unknown | Verdict::CatchingUp) => Section::Unsettled,
            (_, Verdict::Stopped) if is_cancelled => Section::Unsettled,
            (_, Verdict::Lost)
                if self.consumer.words.parts.divide_records() && has_nothing_to_lose() =>
            {
                Section::Unsettled
            }
            _ => Section::Urgent,
        }
    }

    fn class(&self) -> (Section, Verdict, Option<LowPriority>) {
        (self.section(), self.state, self.low_priority)
    }

    pub fn worst_backlog(&self) -> Option<&Backlog> {
        self.worst.map(|index| &self.consumer.partitions[index])
    }

    pub fn owner(&self, backlog: &Backlog) -> Option<&Member> {
        self.consumer.members.value()?.get(backlog.owner?)
    }

    /// Sorts the most urgent first: by section and state, then by the nearest loss or the oldest
    /// backlog. Of those that stopped long ago the latest come first, as the likeliest outages.
    pub fn urgency(&self) -> impl Ord + use<> {
        let loss =
            self.expiry.filter(|_| self.verdict == Verdict::AtRisk).map(|expiry| expiry.within);
        let is_long_stopped = self.low_priority == Some(LowPriority::LongStopped);
        let age = self.seniority().map(|it| if is_long_stopped { it.saturating_neg() } else { it });
        // Healthy rows keep their place by name, since their small backlogs change all the time.
        let size = (self.state != Verdict::Ok).then(|| (age, self.size().get()));
        (self.class(), self.idle_for.is_none(), loss, std::cmp::Reverse(size), self.key())
    }

    /// Ordered as ages are, but the same whenever they were measured.
    fn seniority(&self) -> Option<i128> {
        self.age.get().map(|age| {
            if age.is_zero() { i128::MIN } else { age.as_nanos() as i128 - self.at.as_nanosecond() }
        })
    }
}

/// How a consumer is doing on one partition.
#[derive(Clone, Debug)]
pub struct PartitionStatus {
    pub verdict: Verdict,
    /// How long it has been seen with a backlog and without moving.
    pub unmoved: Duration,
    pub consume_rate: Reading<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trend {
    Growing,
    Steady,
    Shrinking,
}
