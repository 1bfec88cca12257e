//! Who will see the records that a copy or a redrive sends.

use std::collections::BTreeSet;

use crate::model::{Consumer, Failure, Name, Plan, PlanTable, Risk, Scope};
use crate::ops::Client;
use crate::text::human::{self, counted, format_reading};

#[derive(Default)]
pub struct TargetConsumers {
    /// Why the broker may leave consumers out, as a clause.
    pub hidden: Option<String>,
    /// Each target, its consumers, and why some of them may be missing.
    pub targets: Vec<(Name, Vec<Consumer>, Option<Failure>)>,
    notices: BTreeSet<String>,
}

impl TargetConsumers {
    pub async fn inspect(client: &Client, streams: &[Name]) -> Result<Self, Failure> {
        let (broker, mut found) = (client.broker().await?, Self::default());
        if !streams.is_empty() {
            found.hidden = broker.hidden_consumers(client.deadline()).await;
        }
        for stream in streams {
            let scope = Scope { stream: Some(stream.clone()), ..Scope::default() };
            let (mut consumers, gap) = match broker.poll(&scope, client.deadline()).await {
                Ok(poll) => {
                    found.notices.extend(poll.notices);
                    (poll.consumers, poll.gaps.into_iter().next())
                }
                Err(failure) => (vec![], Some(failure)),
            };
            consumers.retain(|it| it.stream.as_ref() == Some(stream));
            consumers.sort_by_key(|it| {
                (it.members.value().is_none_or(|members| members.is_empty()), it.name.clone())
            });
            found.targets.push((stream.clone(), consumers, gap));
        }
        Ok(found)
    }

    pub fn describe(&self, plan: &mut Plan) {
        if let Some(reason) = &self.hidden {
            let names = human::list(self.targets.iter().map(|(stream, ..)| stream), 3);
            plan.risk(
                Risk::HiddenConsumers,
                format!("Other consumers of {names} may get these records too: {reason}."),
            );
        }
        let (mut rows, mut is_whole) = (vec![], self.hidden.is_none());
        for (stream, consumers, gap) in &self.targets {
            for consumer in consumers {
                let members =
                    format_reading(&consumer.members, |members| members.len().to_string());
                rows.push(vec![consumer.name.to_string(), stream.to_string(), members]);
                plan.affected.push(consumer.name.clone());
            }
            if let Some(gap) = gap {
                let text = format!("Not every consumer of {stream} is known: {}.", gap.cause);
                plan.risk(Risk::HiddenConsumers, text);
                is_whole = false;
            } else if consumers.len() > 1 {
                let all = counted(consumers.len(), "consumer");
                let text = format!("All {all} of {stream} will see these records.");
                plan.risk(Risk::SeveralConsumers, text);
            }
        }
        for notice in &self.notices {
            let text = human::capitalised(notice.trim_end_matches('.'));
            plan.warn("target-notice", format!("{text}."));
        }
        plan.affected.sort();
        plan.affected.dedup();
        if !rows.is_empty() {
            plan.tables.push(PlanTable::new(&["seen by", "reading", "members"], rows))
        } else if is_whole && !self.targets.is_empty() {
            plan.fact("seen by", "no consumer that the broker knows of")
        }
    }
}
