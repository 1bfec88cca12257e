//! Replication slots, and the server whose write-ahead log they pin.

use std::sync::Arc;
use std::time::Duration;

use super::{Capability, Failure, Name, Parts, Position, Reading, Shape, Unit, Vocabulary};

pub static SLOT_WORDS: Vocabulary = Vocabulary {
    stream: "log",
    parts: Parts::Whole,
    position: "LSN",
    consumer: "slot",
    member: "client",
    unit: Unit::Bytes,
    shape: Shape::Log,
    capabilities: &[Capability::AdvanceSlot, Capability::DropSlot],
    partition_details: &[],
};

pub const NO_REWIND: &str = "a slot cannot be rewound: the server may remove the WAL and the \
    catalog rows that lie before it";

/// A server writes a little WAL by itself, which a client with nothing to read never confirms.
pub const NEGLIGIBLE_WAL: u64 = 1 << 20;

/// What a slot has beside its backlog, which is how far its consumer is behind.
#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub server: Arc<Server>,
    /// `None` for a physical slot.
    pub decoding: Option<LogicalDecoding>,
    pub status: WalStatus,
    /// The WAL that the server must keep for it.
    pub retained: Reading<u64>,
    /// How much more may be written before the server gives it up.
    pub headroom: Option<u64>,
    /// How much longer it may be without a client before the server gives it up.
    pub idle_time_left: Option<Duration>,
    /// The age of its `xmin`, in transactions. Vacuum cannot remove what is newer.
    pub xmin_age: Option<u64>,
    pub catalog_xmin_age: Option<u64>,
    pub client: Option<SlotClient>,
    pub owner: Option<SlotOwner>,
    pub is_temporary: bool,
    /// A standby's copy of a slot of its primary, which no client uses.
    pub is_synced: bool,
    /// `synchronized_standby_slots` names it, so failover slots get only what its standby has.
    pub is_awaited: bool,
    /// The slot of that setting for which the server is holding this one's changes back.
    pub waits_for: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct LogicalDecoding {
    pub database: Name,
    pub plugin: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum WalStatus {
    /// A physical slot that has never had a client, and so keeps nothing.
    Unused,
    #[default]
    Reserved,
    Extended,
    /// Past the limit. The next checkpoint makes it lost.
    Unreserved,
    /// With the server's reason, if it gives one.
    Lost(Option<Name>),
}

impl WalStatus {
    pub fn word(&self) -> &'static str {
        self.into()
    }

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost(_))
    }
}

#[derive(Clone, Debug)]
pub struct SlotClient {
    pub pid: u32,
    pub application: Name,
    pub user: Name,
    /// It reads with SQL, and so holds the slot only for the length of a call.
    pub polls: bool,
    pub address: Reading<Name>,
    /// How much of the log the server has not sent it yet.
    pub unsent: Reading<u64>,
    /// The time on its last reply. The client sets it, so only a change of it is sure evidence.
    pub reply_stamp: Reading<Name>,
    /// The time since that reply, where its time is plausible.
    pub silence: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlotOwner {
    pub name: Name,
    pub is_guess: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Server {
    /// Each `host:port` that is known to lead to it.
    pub addresses: Vec<String>,
    pub is_standby: bool,
    pub head: u64,
    /// The most WAL that any slot retains, since they share one log.
    pub retained: u64,
    /// The server has refused to tell what `head` and `retained` need, so they mean nothing.
    pub is_unmeasured: bool,
    /// What it keeps with no slot at all.
    pub kept_anyway: u64,
    pub wal_limit: Option<u64>,
    pub disk: Option<Disk>,
    pub oldest_writer: Option<DatabaseTransaction>,
    /// Why this login cannot advance or drop a slot, as a sentence.
    pub missing_right: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Disk {
    pub budget: u64,
    pub used: Reading<u64>,
}

/// An open transaction that has written, and so holds back every logical slot.
#[derive(Clone, Debug)]
pub struct DatabaseTransaction {
    pub holder: TransactionOwner,
    pub user: Name,
    pub database: Name,
    pub age: Reading<Duration>,
}

#[derive(Clone, Debug)]
pub enum TransactionOwner {
    Process { pid: u32, application: Name },
    Prepared(Name),
}

impl Server {
    pub fn measured_retained(&self) -> Option<u64> {
        (!self.is_unmeasured).then_some(self.retained)
    }
}

impl Slot {
    /// A slot of which nothing is known yet, for an adapter to fill in.
    pub fn on(server: Arc<Server>) -> Self {
        Self { server, ..Self::default() }
    }

    pub fn kind(&self) -> &'static str {
        if self.decoding.is_some() { "logical" } else { "physical" }
    }

    pub fn database(&self) -> Option<&str> {
        self.decoding.as_ref().map(|decoding| &*decoding.database)
    }

    pub fn oldest_xmin_age(&self) -> Option<u64> {
        self.xmin_age.max(self.catalog_xmin_age)
    }
}

/// A log sequence number counts the bytes before it.
pub fn lsn(bytes: u64) -> Position {
    Position::with_text(format!("{:X}/{:X}", bytes >> 32, bytes as u32), Some(bytes))
}

pub fn parse_lsn(text: &str) -> Result<u64, Failure> {
    let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
    let halves = text.trim().split_once('/').and_then(|(high, low)| half(high).zip(half(low)));
    halves.map(|(high, low)| high << 32 | low).ok_or_else(|| {
        Failure::usage(format!("`{text}` is not an LSN")).then("Write it like 16/B374D848.")
    })
}

/// What the rules make of a slot.
#[derive(Clone, Debug, Default)]
pub struct SlotDiagnosis {
    pub cause: Option<SlotCause>,
    /// The growth of the retained WAL, in bytes a second. Below zero while it shrinks.
    pub growth: Reading<f64>,
    pub invalidated_in: Option<Duration>,
    pub budget_spent_in: Option<Duration>,
    /// The parts of its reason, in sentences: how it is doing, what that threatens, and what to do.
    pub finding: String,
    pub remarks: String,
    pub next_step: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlotCause {
    Lost,
    ConsumerGone,
    ConsumerFrozen,
    /// It replies, but takes no more.
    ConsumerBlocked,
    /// The server sends it nothing that a standby has not confirmed.
    WaitingForStandby,
    IdleDatabase,
    LongTransaction,
}

impl SlotCause {
    /// The others hold WAL while every change still gets through.
    pub fn stops_changes(self) -> bool {
        !matches!(self, Self::IdleDatabase | Self::LongTransaction)
    }
}
