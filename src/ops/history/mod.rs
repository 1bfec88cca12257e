//! Fetches rows' histories and telling records in the background, a round at a time.

mod cache;
mod records;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use super::Client;
use crate::config::Watch;
use crate::guard::JournalEntry;
use crate::health::{Focus, Reach, Tracker};
use crate::model::{
    Assessment, ConsumerKey, ConsumerReport, EventKind, Histories, History, HistoryRequest,
    PastEvent, RecordFindings, RecordsWanted,
};

pub use self::cache::SampleCache;

/// Like the byte budget, that for requests starts with this many seconds' worth.
const BURST: Duration = Duration::from_secs(4);
/// A round has a moment past its deadline to hand over what it has.
const GRACE: Duration = Duration::from_millis(300);

enum Round {
    Histories(Vec<HistoryRequest>, Histories),
    Records(Vec<(Arc<ConsumerReport>, RecordsWanted, RecordFindings)>, u64),
}

pub struct HistoryLoader {
    reach: Reach,
    running: Option<(AbortOnDropHandle<Round>, Instant)>,
    /// When the requests that have been made are paid for, and the records that have been read.
    requests_paid_at: Instant,
    records_paid_at: Instant,
    limits: Watch,
}

impl HistoryLoader {
    pub fn new(reach: Reach, limits: Watch) -> Self {
        let now = Instant::now();
        Self { reach, running: None, requests_paid_at: now, records_paid_at: now, limits }
    }

    /// Starts a round, unless one is running or there is nothing to ask. Each source in it stops at
    /// `limit`, or after the timeout.
    pub fn start(
        &mut self,
        client: &Arc<Client>,
        tracker: &mut Tracker,
        last: &Assessment,
        focus: &Focus,
        limit: Option<Instant>,
    ) {
        if self.running.is_some() {
            return;
        }
        let (client, now) = (client.clone(), Instant::now());
        let records = tracker.wanted_records(last, focus);
        let requests = if records.is_empty() {
            tracker.wanted_history(last, focus, self.reach)
        } else {
            vec![]
        };
        let paid_at = if records.is_empty() { self.requests_paid_at } else { self.records_paid_at };
        let begin = paid_at.checked_sub(BURST).map_or(now, |at| at.max(now));
        let deadline = limit.unwrap_or(begin + client.session.timeout);
        if (records.is_empty() && requests.is_empty()) || begin >= deadline {
            return;
        }
        let round = async move {
            tokio::time::sleep_until(begin.into()).await;
            if records.is_empty() {
                // A busy offsets topic would leave a command no time for the records.
                let spared = limit.map_or(Duration::ZERO, |limit| (limit - begin) / 4);
                histories(&client, requests, deadline - spared).await
            } else {
                read(&client, records, deadline).await
            }
        };
        self.running = Some((AbortOnDropHandle::new(tokio::spawn(round)), deadline + GRACE));
    }

    /// Waits for the round until `until`, hands it to the tracker, and gives the rows that it was about.
    pub async fn finish(
        &mut self,
        tracker: &mut Tracker,
        until: Instant,
    ) -> Option<HashSet<ConsumerKey>> {
        let (task, overdue_at) = self.running.as_mut()?;
        let outcome = tokio::time::timeout_at(until.min(*overdue_at).into(), task).await;
        if outcome.is_ok() || Instant::now() >= *overdue_at {
            self.running = None;
        }
        // History takes up to half as much as polls and ages may.
        let pay = |paid_at: &mut Instant, cost: u64, per_second: u64| {
            let seconds = 2.0 * cost as f64 / per_second.max(1) as f64;
            *paid_at = Instant::now().max(*paid_at) + Duration::from_secs_f64(seconds);
        };
        Some(match outcome.ok()?.ok()? {
            Round::Histories(requests, answer) => {
                pay(
                    &mut self.requests_paid_at,
                    answer.requests as u64,
                    self.limits.max_requests_per_second.into(),
                );
                requests
                    .iter()
                    .zip(answer.each)
                    .for_each(|(request, it)| tracker.add_history(request, it));
                requests.iter().map(|request| request.row.key()).collect()
            }
            Round::Records(found, bytes) => {
                pay(&mut self.records_paid_at, bytes, self.limits.age_bytes_per_second);
                let rows = found.iter().map(|(row, ..)| row.key()).collect();
                found.into_iter().for_each(|(row, wanted, findings)| {
                    tracker.add_records(&row, wanted, findings)
                });
                rows
            }
        })
    }

    /// The latest time to which [`Self::finish`] may have to wait for a round that ends at `deadline`.
    pub fn with_grace(deadline: Instant) -> Instant {
        deadline + GRACE
    }
}

async fn histories(
    client: &Arc<Client>,
    requests: Vec<HistoryRequest>,
    deadline: Instant,
) -> Round {
    let mut answer = match client.broker().await {
        Ok(broker) => broker.history(&requests, deadline).await,
        Err(_) => Histories::default(),
    };
    answer.each.resize_with(requests.len(), History::default);
    if requests.iter().any(HistoryRequest::is_urgent) {
        let state = client.session.state.clone();
        let journal = tokio::task::spawn_blocking(move || state.journal.entries()).await;
        let runs = journal.ok().and_then(Result::ok).unwrap_or_default().runs;
        for (request, history) in requests.iter().zip(&mut answer.each) {
            history.events.extend(runs.iter().filter_map(|run| own_write(run, request)));
        }
    }
    Round::Histories(requests, answer)
}

/// A run that changed the row's consumer or its stream.
fn own_write(run: &JournalEntry, request: &HistoryRequest) -> Option<PastEvent> {
    let (row, plan) = (&request.row, &run.plan);
    let is_about_it = plan.cluster().connection == row.connection
        && plan
            .subjects
            .iter()
            .any(|name| *name == row.consumer.name || Some(name) == row.consumer.stream.as_ref());
    let at = run.took_effect_at();
    (is_about_it && run.may_have_changed_something() && at >= request.from).then(|| PastEvent {
        at,
        kind: EventKind::Write,
        text: format!("{}, by {} with weir (run {}).", plan.title, run.operator, run.id),
    })
}

async fn read(
    client: &Arc<Client>,
    wanted: Vec<(Arc<ConsumerReport>, RecordsWanted)>,
    deadline: Instant,
) -> Round {
    let read = async |(row, wanted): (Arc<ConsumerReport>, RecordsWanted)| {
        let (findings, bytes) = records::examine(client, &row, &wanted, deadline).await;
        ((row, wanted, findings), bytes)
    };
    let (found, bytes): (Vec<_>, Vec<_>) =
        join_all(Vec::from_iter(wanted.into_iter().map(read))).await.into_iter().unzip();
    let bytes = bytes.into_iter().sum();
    tracing::debug!(rows = found.len(), bytes, "read records for causes");
    Round::Records(found, bytes)
}
