//! Plans a look at the messages of a queue.

use super::plan::{ScanFacts, check_max_held, find, operation};
use crate::model::{Failure, Plan, ScanPurpose};
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::{BrowseIntent, Intent};

const DEFAULT_MAX_HELD: usize = 1000;

pub async fn plan_browse(planner: &Planner<'_>, intent: BrowseIntent) -> Result<Planned, Failure> {
    let plan = decide(&inspect(planner, &intent).await?, &intent);
    Ok(planner.finish(plan, planner.client.cluster().await?, Intent::Browse(Box::new(intent))))
}

async fn inspect(planner: &Planner<'_>, intent: &BrowseIntent) -> Result<ScanFacts, Failure> {
    let (client, request) = (&planner.client, &intent.request);
    planner.say(format!("Asking about {}", request.stream));
    let max_held = check_max_held(intent.hold.unwrap_or(DEFAULT_MAX_HELD))?;
    let (queue, _) = find(client, request, intent.holds_failures).await?;
    let operation = operation(&queue, request, max_held, ScanPurpose::Browse, intent.direct);
    ScanFacts::inspect(client, queue, operation).await
}

fn decide(facts: &ScanFacts, intent: &BrowseIntent) -> Plan {
    let (queue, asked_for) = (&facts.queue.name, &intent.request.stream);
    let is_temporary = facts.operation.is_temporary();
    let (how, rollback) = if is_temporary {
        ("through a temporary subscription", "There is nothing to undo.")
    } else {
        ("by leasing its messages", facts.wording.release)
    };
    let mut plan = facts.plan(format!("Browse {queue}, {how}"));
    plan.subjects.extend((queue != asked_for).then(|| asked_for.clone()));
    plan.rollback = rollback.to_owned();
    if facts.queue.sources.is_empty() && !is_temporary {
        let text = format!(
            "{queue} is not a known dead-letter queue. Its consumers must wait for the messages that weir holds."
        );
        plan.warn("not-a-dead-letter-queue", text);
    }
    plan
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::broker::{DlqSource, SubscriptionFacts};
    use crate::model::{SubscriptionSource, Via};
    use crate::ops::ReadRequest;
    use crate::ops::write::testing::check;

    fn base() -> (ScanFacts, BrowseIntent) {
        let mut facts = ScanFacts::example(ScanPurpose::Browse);
        facts.queue.sources.push(DlqSource { name: "jobs".into(), kind: None, target: None });
        let request = ReadRequest::new("dlq".into());
        (
            facts,
            BrowseIntent {
                request,
                hold: None,
                direct: false,
                holds_failures: true,
                for_causes: false,
            },
        )
    }

    fn unreadable_subscription(facts: &mut ScanFacts, via: Via) {
        let (quiet, no) = (Duration::ZERO, Some("no".to_owned()));
        let source = SubscriptionSource { topic: None, name: None, via, quiet, backlog: None };
        facts.operation.subscription = Some(source.clone());
        facts.queue.subscription_facts = Some(SubscriptionFacts {
            source,
            retention: quiet,
            why_no_temporary: no.clone(),
            no_pull: no,
        });
    }

    #[test]
    fn the_facts_decide_the_findings() {
        check(
            base,
            decide,
            &[
                (|_, _| {}, "holds-messages"),
                (|f, _| f.queue.sources.clear(), "holds-messages not-a-dead-letter-queue"),
                (|f, _| f.queue.ordered = true, "holds-messages hides-later-messages"),
                (
                    |f, _| f.queue.overflow = Some(("x".into(), 3)),
                    "holds-messages !may-dead-letter",
                ),
                (|f, _| unreadable_subscription(f, Via::Direct), "!cannot-pull holds-messages"),
                (|f, _| unreadable_subscription(f, Via::Temporary { days: 1 }), "!cannot-mirror"),
            ],
        );
    }
}
