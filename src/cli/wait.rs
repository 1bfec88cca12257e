//! `weir lag --wait-until-caught-up`.

use std::time::{Duration, Instant};

use super::exit::complain;
use super::gather::{Gathered, Watchers};
use super::invocation::Invocation;
use crate::model::{ConsumerReport, Failure, Scope};
use crate::ops::{CatchUpGoals, Depth, Inquiry};
use crate::text::human;
use crate::text::low_priority::LowPriorityCounts;

const PROGRESS_EVERY: Duration = Duration::from_secs(30);
const NAMES_SHOWN: usize = 10;

/// Gives the last poll, and a failure if not every consumer had caught up by then.
pub async fn until_caught_up(
    invocation: &Invocation,
    scope: &Scope,
    timeout: Duration,
) -> (Gathered, Option<Failure>) {
    let mut watchers = Watchers::new(invocation, scope, Depth::Ages(Inquiry::BRIEF));
    let (mut line, started, mut said) = (CatchUpGoals::default(), Instant::now(), None::<Instant>);
    let mut passed_over = 0;
    loop {
        let gathered = watchers.poll(Duration::ZERO).await;
        let (mut reports, low): (Vec<_>, Vec<_>) = (gathered.reports().into_iter())
            .filter(|it| it.consumer.role.broker().is_none())
            .partition(|it| scope.consumer.is_some() || it.low_priority.is_none());
        // Ages come in over several polls, so more may turn out to have stopped long ago.
        if low.len() > passed_over {
            passed_over = low.len();
            complain(&not_waited_for(&low));
        }
        // A name or a password that is wrong at the start will not come right.
        if reports.is_empty() && said.is_none() {
            return (gathered, Some(Failure::other("there is no consumer to wait for")));
        }
        let is_blind = reports.is_empty() || gathered.has_gaps();
        reports.retain(|report| !line.is_passed_by(report));
        let late = reports.iter().map(|it| {
            format!(
                "{} ({})",
                it.consumer.name,
                human::format_reading(it.size(), |n| human::amount_in_words(
                    *n,
                    it.consumer.words.unit
                ))
            )
        });
        let late = match (reports.is_empty(), is_blind) {
            (true, false) => return (gathered, None),
            (true, true) => "what could not be measured".to_owned(),
            (false, _) => human::list(late, 3),
        };
        if started.elapsed() >= timeout {
            return (
                gathered,
                Some(Failure::other(format!(
                    "gave up after {}, still waiting for {late}",
                    human::setting(timeout)
                ))),
            );
        }
        if said.is_none_or(|at| at.elapsed() >= PROGRESS_EVERY) {
            complain(&format!("waiting for {late}"));
            said = Some(Instant::now());
        }
        tokio::time::sleep_until(watchers.next_poll().min(started + timeout).into()).await;
    }
}

fn not_waited_for(reports: &[&ConsumerReport]) -> String {
    let counts = LowPriorityCounts::from_iter(reports.iter().copied()).describe();
    let names = human::list(reports.iter().map(|it| &it.consumer.name), NAMES_SHOWN);
    format!("not waiting for {counts}: {names}")
}
