//! The rules for a connector, which has states and no backlog.

use super::reason::sentence;
use crate::model::{Connector, ConsumerReport, InstanceState, Verdict};
use crate::text::human::{self, counted};
use crate::text::pipeline::instance_name;

const LONGEST_CAUSE: usize = 160;

pub fn judge(connector: &Connector, report: &mut ConsumerReport) {
    let (verdict, state, next_step) = describe(connector);
    report.verdict = verdict;
    report.reason = Vec::from_iter([&*state].into_iter().chain(next_step).map(sentence)).join(" ");
}

/// Its verdict, and clauses on its state and on what to do.
pub fn describe(connector: &Connector) -> (Verdict, String, Option<&'static str>) {
    let (running, all) = (connector.running_tasks(), connector.tasks.len());
    let some_or_all = if running > 0 { Verdict::Stalled } else { Verdict::Stopped };
    if let Some((_, first)) = connector.failures().next() {
        let failed: Vec<_> = connector.failures().map(|(id, _)| instance_name(id)).collect();
        let verb = if failed.len() == 1 { "has" } else { "have" };
        let cause = first.root_cause().unwrap_or("no trace was kept").trim_end_matches('.');
        let mut shown: String = cause.chars().take(LONGEST_CAUSE).collect();
        shown.extend((shown.len() < cause.len()).then_some('…'));
        let failed = human::list(failed, 3);
        let state = format!("{failed} {verb} failed: {shown}");
        return (some_or_all, state, Some("fix that, then restart it"));
    }
    let not_running = connector.instances().find(|(_, it)| it.state != InstanceState::Running);
    let not_running = not_running.map(|(id, it)| (instance_name(id), it.state));
    match (connector.instance.state, not_running) {
        (state @ (InstanceState::Paused | InstanceState::Stopped), _) => {
            (Verdict::Stopped, format!("it has been {}", state.word()), Some("resume it"))
        }
        (_, Some((name, InstanceState::Unassigned))) => (
            some_or_all,
            format!("{name} is on no worker"),
            Some("if that continues after a rebalance, check the workers"),
        ),
        (_, Some((name, state))) => (Verdict::Unknown, format!("{name} is {}", state.word()), None),
        _ if all == 0 => (
            Verdict::Stopped,
            "it runs, but has no tasks".to_owned(),
            Some("the worker's log says why"),
        ),
        _ => (Verdict::Ok, format!("running, with {}", counted(all, "task")), None),
    }
}
