//! Says in words what is wrong with a slot, and what to do next.

use std::time::Duration;

use super::limits::Limits;
use super::reason::sentence;
use crate::model::{
    ConsumerReport, Expiry, ExpiryBasis, NEGLIGIBLE_WAL, Reading, Slot, SlotCause, SlotDiagnosis,
    TransactionOwner, Unit, Verdict, WalStatus,
};
use crate::text::human::{self, duration, format_reading, roughly};
use crate::text::pipeline;

/// The default of `autovacuum_freeze_max_age`, past which the server fights wraparound.
const OLD_XMIN: u64 = 200_000_000;

pub struct SlotExplainer<'a> {
    pub slot: &'a Slot,
    pub report: &'a ConsumerReport,
    pub diagnosis: &'a SlotDiagnosis,
    /// What the verdict would be if no limit were near.
    pub progress: Verdict,
    pub unmoved: Duration,
    pub silence: Option<Duration>,
    /// What a standstill would be put down to.
    pub unconfirmed: Option<SlotCause>,
}

/// The finding, the remarks and the next step. The last two may be empty.
pub fn explain(explainer: &SlotExplainer, limits: &Limits) -> [String; 3] {
    let (state, next_step) = match explainer.diagnosis.cause {
        Some(cause) => explainer.cause(cause),
        None => (explainer.progress_clause(limits), None),
    };
    let old_xmin = explainer.slot.oldest_xmin_age().filter(|age| *age > OLD_XMIN);
    let vacuum =
        old_xmin.map(|age| format!("it delays vacuum by {} transactions", human::count(age)));
    let rescue = (explainer.slot.status == WalStatus::Unreserved)
        .then(|| "raise max_slot_wal_keep_size and reload now, which still saves it".to_owned());
    let [threat, vacuum, next_step] = [explainer.threat(), vacuum, rescue.or(next_step)]
        .map(|it| it.as_deref().map(sentence).unwrap_or_default());
    [sentence(&state), joined([&threat, &vacuum]), next_step]
}

pub fn joined<const N: usize>(parts: [&str; N]) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
}

fn size(reading: &Reading<u64>) -> String {
    format_reading(reading, |bytes| human::bytes(*bytes))
}

impl SlotExplainer<'_> {
    /// What is wrong, and the next step.
    fn cause(&self, cause: SlotCause) -> (String, Option<String>) {
        let lag = size(&self.report.bytes);
        let client = self.slot.client.as_ref().map(|it| format!("process {}", it.pid));
        let client = client.as_deref().unwrap_or("its client");
        let (unmoved, silence) =
            (duration(self.unmoved), duration(self.silence.unwrap_or_default()));
        let awaited = self.slot.waits_for.as_deref().unwrap_or_default();
        let is_physical = self.slot.decoding.is_none();
        let (state, next_step) = match cause {
            SlotCause::Lost => (
                format!("the server has invalidated it, {}", self.why_lost()),
                if is_physical {
                    "drop it, and restore its standby from the archive or a new backup"
                } else {
                    "unread changes are gone: drop it, and have its consumer take a new snapshot"
                },
            ),
            SlotCause::ConsumerGone if self.slot.is_awaited => (
                "its standby is gone, and failover slots get no changes without it".to_owned(),
                "start the standby, or take the slot out of synchronized_standby_slots",
            ),
            SlotCause::ConsumerGone => (
                "its consumer is gone: no client is connected".to_owned(),
                "start the consumer, or drop the slot if the consumer will never return",
            ),
            SlotCause::ConsumerFrozen => (
                format!("its consumer is frozen: {client} has not replied for {silence}"),
                "restart the consumer",
            ),
            SlotCause::ConsumerBlocked if is_physical => (
                format!("{client} replies, but has replayed nothing for {unmoved}"),
                "look on the standby for paused replay, a conflicting query or a full disk",
            ),
            SlotCause::ConsumerBlocked => (
                format!("{client} replies, but has read nothing for {unmoved}"),
                "look at what the consumer writes to",
            ),
            SlotCause::WaitingForStandby => (
                format!(
                    "it waits for the standby of the slot {awaited}, and has not moved for {unmoved}"
                ),
                "start that standby, or take its slot out of synchronized_standby_slots",
            ),
            SlotCause::IdleDatabase => (
                format!(
                    "its database looks idle, with no heartbeat: {client} has been sent all {lag} \
                     and confirmed none for {unmoved}"
                ),
                "have it write a heartbeat to a published table (Debezium: heartbeat.action.query); \
                 if those tables are busy, it cannot commit",
            ),
            SlotCause::LongTransaction => return self.transaction(),
        };
        (state, Some(next_step.to_owned()))
    }

    fn transaction(&self) -> (String, Option<String>) {
        let Some(writer) = &self.slot.server.oldest_writer else { return (String::new(), None) };
        let next_step = match &writer.holder {
            TransactionOwner::Process { pid, .. } => {
                format!("let it finish, or end it with pg_terminate_backend({pid})")
            }
            TransactionOwner::Prepared(_) => {
                "end it with COMMIT PREPARED or ROLLBACK PREPARED".to_owned()
            }
        };
        (format!("a long transaction holds it: {}", pipeline::transaction(writer)), Some(next_step))
    }

    fn why_lost(&self) -> String {
        let WalStatus::Lost(Some(reason)) = &self.slot.status else {
            return "as its WAL was removed".to_owned();
        };
        match &**reason {
            "wal_removed" => "as its WAL was removed".to_owned(),
            "idle_timeout" => "after idle_replication_slot_timeout".to_owned(),
            "rows_removed" => "as the primary vacuumed rows that it needed".to_owned(),
            other => format!("for the reason {other}"),
        }
    }

    /// How a slot is moving, where there is no cause to name.
    fn progress_clause(&self, limits: &Limits) -> String {
        let (lag, budget) = (size(&self.report.bytes), human::bytes(limits.max_bytes));
        let is_notable = self.report.bytes.get() > Some(NEGLIGIBLE_WAL);
        let unseen = self.slot.client.as_ref().and_then(|client| client.unsent.reason());
        let state = match (self.progress, self.report.catch_up.map(roughly)) {
            _ if self.slot.status == WalStatus::Unused => {
                return "it has never had a client, and retains nothing".to_owned();
            }
            (Verdict::Stalled, _) => {
                let why = unseen
                    .map(|reason| format!("; finding the cause {reason}"))
                    .unwrap_or_default();
                return format!("it has not moved for {}{why}", duration(self.unmoved));
            }
            _ if let Some(reason) = self.report.bytes.reason() => return reason.to_string(),
            (Verdict::Behind, _) if self.report.bytes.get() <= Some(limits.max_bytes) => {
                format!("it moves, but keeps falling behind, to {lag}")
            }
            (Verdict::Ok, _) if self.report.bytes.get() == Some(0) => "caught up".to_owned(),
            (Verdict::Ok, _) => format!("{lag} behind, within its {budget} budget"),
            (_, Some(left)) => {
                format!("{lag} behind, over its {budget} budget, but clear in about {left}")
            }
            _ => format!("{lag} behind, over its {budget} budget"),
        };
        let has_moved = self.report.consume_rate.get() > Some(0.0);
        match self.unconfirmed {
            _ if self.slot.is_synced => format!("{state}; it follows a slot of the primary"),
            _ if let Some(awaited) = &self.slot.waits_for => {
                format!("{state}; it waits for the standby of the slot {awaited}")
            }
            _ if self.slot.client.is_none() => format!("{state}; it is moved without a client"),
            Some(SlotCause::IdleDatabase) if is_notable && !has_moved => format!(
                "{state}; all of it has been sent, and if it stays unconfirmed the database may be \
                 idle with no heartbeat"
            ),
            _ => state,
        }
    }

    /// What it costs, for a slot in trouble.
    fn threat(&self) -> Option<String> {
        let server = &self.slot.server;
        let verdict = self.report.verdict;
        if verdict == Verdict::Lost || verdict > Verdict::Behind {
            return None;
        }
        let growth = self.diagnosis.growth.get().filter(|growth| *growth > 0.0);
        let growth = growth.map(|rate| format!(", growing by {}", human::rate(rate, Unit::Bytes)));
        let budget = human::bytes(server.disk.as_ref().map_or(0, |disk| disk.budget));
        let end = match self.report.expiry {
            Some(Expiry { within, basis: ExpiryBasis::Disk }) if within.is_zero() => {
                format!(", and the {budget} disk budget is used up")
            }
            Some(Expiry { within, basis: ExpiryBasis::Disk }) => {
                format!(", and uses up the {budget} disk budget in about {}", roughly(within))
            }
            Some(Expiry { within, .. })
                if self.slot.idle_time_left == Some(within)
                    && self.slot.status != WalStatus::Unreserved =>
            {
                let when = if within.is_zero() {
                    "at the next checkpoint".to_owned()
                } else {
                    format!("in about {}", roughly(within))
                };
                format!(", and idle_replication_slot_timeout invalidates it {when}")
            }
            Some(Expiry { within, .. }) if within.is_zero() => {
                ", past the server's limit: the next checkpoint invalidates it".to_owned()
            }
            Some(Expiry { within, .. }) => {
                format!(", and is invalidated in about {}", roughly(within))
            }
            None if server.wal_limit.is_none() && server.disk.is_none() => {
                ", with no limit, and free disk is unknown".to_owned()
            }
            None => String::new(),
        };
        let retained = match self.slot.retained.reason() {
            Some(reason) => format!("an unknown amount of WAL, since {reason}"),
            None => format!("{} of WAL", size(&self.slot.retained)),
        };
        Some(format!("it retains {retained}{}{end}", growth.unwrap_or_default()))
    }
}
