//! Which rows keep a history, and which to ask the broker about next.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::{Fetched, LONGEST_SPAN, RecordsRead, RowHistory, USUAL_SPAN};
use crate::health::clock::elapsed;
use crate::health::verdict::IDLE_AFTER;
use crate::health::{Focus, RowKey, Tracker, row_key};
use crate::model::{
    Assessment, ConsumerReport, History, HistoryRequest, RecordFindings, RecordsWanted, Section,
    Urgency, Verdict,
};

/// The worst rows come before those that are in view, and are a round of their own.
const WORST_ROWS: usize = 20;
const ROWS_A_ROUND: usize = 100;
const PARTITIONS_A_ROUND: usize = 500;
/// How many partitions may have a history before no more healthy rows get one, and troubled ones.
const HEALTHY_PARTITIONS: usize = 2_000;
const TROUBLED_PARTITIONS: usize = 8_000;
/// Beyond those, a healthy row keeps its history for this long after it was last in view.
const OUT_OF_VIEW_FOR: Duration = Duration::from_secs(300);
/// Each row's records are read by a client of their own.
const RECORD_READS_A_ROUND: usize = 4;
const PROVISIONAL_FOR: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(30);
const KEYS_GOOD_FOR: Duration = Duration::from_secs(300);

/// Whose history the broker is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The rows that are in trouble or in view, or that may be stalled.
    Trouble,
    /// Then the rest.
    Everything,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Worst,
    InView,
    Troubled,
    Waiting,
    Healthy,
}

impl Priority {
    fn urgency(self) -> Urgency {
        match self {
            Self::Worst | Self::InView | Self::Troubled => Urgency::Needed,
            Self::Waiting => Urgency::Waiting,
            Self::Healthy => Urgency::Healthy,
        }
    }
}

fn is_in_trouble(row: &ConsumerReport) -> bool {
    row.diagnosis.is_some() || (row.verdict == Verdict::CatchingUp && row.low_priority.is_none())
}

fn ranked<'a>(
    assessment: &'a Assessment,
    focus: &Focus,
) -> Vec<(Priority, &'a Arc<ConsumerReport>)> {
    let mut worst = 0;
    let rank = |row: &'a Arc<ConsumerReport>| {
        let may_be_stalled =
            row.age.get().map_or(row.size().get() > Some(0), |age| age >= IDLE_AFTER);
        worst += usize::from(is_in_trouble(row));
        let priority = match row.section() {
            _ if is_in_trouble(row) && worst <= WORST_ROWS => Priority::Worst,
            _ if !focus.rows.is_empty() && focus.rows.contains(&row.key()) => Priority::InView,
            _ if is_in_trouble(row) => Priority::Troubled,
            Section::Low | Section::Muted => Priority::Healthy,
            _ if may_be_stalled || row.rebalances > 0 || row.slot.is_some() => Priority::Waiting,
            _ => Priority::Healthy,
        };
        (priority, row)
    };
    let rows = assessment.consumers.iter().filter(|row| !row.consumer.partitions.is_empty());
    let mut rows = Vec::from_iter(rows.map(rank));
    rows.sort_by_key(|(priority, row)| {
        (*priority, Reverse(row.age.get().filter(|_| *priority == Priority::Waiting)))
    });
    rows
}

impl Tracker {
    /// The next round of requests, which is empty once there is nothing more to ask. This also
    /// settles which rows keep a history at all.
    pub fn wanted_history(
        &mut self,
        assessment: &Assessment,
        focus: &Focus,
        reach: Reach,
    ) -> Vec<HistoryRequest> {
        let (mut requests, mut kept, mut asked) = (Vec::<HistoryRequest>::new(), 0, 0);
        let mut first_priority = None;
        for (priority, row) in ranked(assessment, focus) {
            let (key, size) = (row_key(&row.consumer), row.consumer.partitions.len());
            let room = match priority {
                Priority::Worst | Priority::InView => usize::MAX,
                Priority::Troubled | Priority::Waiting => TROUBLED_PARTITIONS,
                Priority::Healthy => HEALTHY_PARTITIONS,
            };
            // One that has it may keep it a while longer, so that it is not fetched again and again.
            if kept + size > room {
                let Some(history) = self.histories.get_mut(&key) else { continue };
                let has_expired = history.kept_until.is_some_and(|until| until < row.at);
                if has_expired || kept > TROUBLED_PARTITIONS + HEALTHY_PARTITIONS {
                    self.histories.remove(&key);
                } else {
                    history.urgency = Urgency::Healthy;
                    kept += size;
                }
                continue;
            }
            kept += size;
            let history = self.histories.entry(key).or_insert_with(|| {
                let stream = row.consumer.stream.as_ref().and_then(|name| assessment.stream(name));
                let mut history = RowHistory::default();
                history.record(&row.consumer, stream.map(|it| &*it.stream), row.at);
                history
            });
            history.urgency = priority.urgency();
            // A consumer that runs in batches waits now and then, and its history explains that.
            let may_recur = is_in_trouble(row) || priority == Priority::Waiting;
            let kept_for = if may_recur { LONGEST_SPAN } else { OUT_OF_VIEW_FOR };
            history.kept_until = history.kept_until.max(Some(row.at + kept_for));
            let is_urgent = history.urgency > Urgency::Healthy;
            let is_due = history.fetched.is_none_or(|last| {
                let is_stale =
                    history.past.is_provisional && elapsed(last.at, row.at) >= PROVISIONAL_FOR;
                let may_get_more = last.urgency == Urgency::Healthy || history.past.is_provisional;
                (history.urgency > last.urgency && may_get_more)
                    || (is_in_trouble(row)
                        && (is_stale
                            || !last.was_in_trouble && last.at + PROVISIONAL_FOR <= row.at))
            });
            let is_full = requests.len() >= ROWS_A_ROUND || asked >= PARTITIONS_A_ROUND;
            if is_due && !is_full && (is_urgent || reach == Reach::Everything) {
                // The worst do not wait for the others' answers, nor any for the healthy ones'.
                let class = (priority == Priority::Worst, is_urgent);
                if *first_priority.get_or_insert(class) == class {
                    let lag =
                        row.age.get().filter(|_| row.low_priority.is_none()).unwrap_or_default();
                    let span = lag.saturating_mul(3).clamp(USUAL_SPAN, LONGEST_SPAN);
                    let from = row.at - self.span.map_or(span, |asked| asked.max(span));
                    requests.push(HistoryRequest {
                        row: row.clone(),
                        from,
                        urgency: history.urgency,
                    });
                    asked += size;
                }
            }
        }
        requests
    }

    /// The rows whose records may tell more, among the worst and those in view.
    pub fn wanted_records(
        &self,
        assessment: &Assessment,
        focus: &Focus,
    ) -> Vec<(Arc<ConsumerReport>, RecordsWanted)> {
        let troubled = assessment.consumers.iter().take_while(|row| row.section() < Section::Low);
        let rows = troubled
            .enumerate()
            .filter(|(rank, row)| *rank < WORST_ROWS || focus.rows.contains(&row.key()));
        let wanted = rows.filter_map(|(_, row)| {
            let key = row_key(&row.consumer);
            let wanted = self.consumers.get(&key)?.records_wanted.as_deref()?;
            let is_current = |read: &RecordsRead| {
                // The time at which it slowed is an estimate, which moves a little from poll to poll.
                (&read.wanted.stuck, &read.wanted.hot) == (&wanted.stuck, &wanted.hot)
                    && (read.wanted.slowed.is_some() || wanted.slowed.is_none())
                    && (!read.findings.ran_out_of_time || elapsed(read.at, row.at) < RETRY_AFTER)
                    && (wanted.hot.is_none() || elapsed(read.at, row.at) < KEYS_GOOD_FOR)
            };
            let history = self.histories.get(&key).filter(|it| it.fetched.is_some())?;
            (!history.records.as_ref().is_some_and(is_current))
                .then(|| (row.clone(), wanted.clone()))
        });
        wanted.take(RECORD_READS_A_ROUND).collect()
    }

    pub fn add_history(&mut self, request: &HistoryRequest, answer: History) {
        let HistoryRequest { row, from, urgency } = request.clone();
        if let Some(history) = self.histories.get_mut(&row_key(&row.consumer)) {
            let was_in_trouble = is_in_trouble(&row);
            history.merge(answer, Fetched { at: row.at, from, urgency, was_in_trouble });
        }
    }

    pub fn add_records(
        &mut self,
        row: &ConsumerReport,
        wanted: RecordsWanted,
        findings: RecordFindings,
    ) {
        if let Some(history) = self.histories.get_mut(&row_key(&row.consumer)) {
            history.records = Some(RecordsRead { wanted, findings, at: row.at });
            history.reviewed_at = None;
        }
    }

    /// Takes in what earlier runs of weir have seen. Call it before the first poll is assessed.
    pub fn add_cached(&mut self, rows: impl IntoIterator<Item = (RowKey, History)>) {
        for (key, past) in rows {
            self.histories.entry(key).or_insert_with(|| RowHistory::new(past));
        }
    }

    /// Every row's history, those in trouble first.
    pub fn histories(&self) -> Vec<(&RowKey, &History)> {
        let mut all = Vec::from_iter(&self.histories);
        all.sort_by_key(|(key, history)| (Reverse(history.urgency), *key));
        all.into_iter().map(|(key, history)| (key, &history.past)).collect()
    }
}
