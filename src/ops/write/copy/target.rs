//! Plans the receiving end of a copy: where records land, and what that does to the target.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::compaction::{self, Rollbacks, SentKeys};
use crate::broker::Partitioner;
use crate::model::{
    CopyTarget, Failure, PartitionId, Plan, PlanFinding, Reading, Remedy, Retention, Shape, Stream,
};
use crate::ops::Client;
use crate::ops::write::CopyIntent;
use crate::ops::write::planner::Planner;
use crate::ops::write::sample::KeySample;
use crate::text::human::{self, counted};

/// In place of a partitioner: each record keeps the number of its partition.
pub const BY_SOURCE: &str = "source";
/// Fewer keys than this prove nothing against the usual rule.
const MIN_TELLING_KEYS: usize = 10;

/// The partitions that the records for one target ask to keep. `None` is a record that asks for none.
pub type WantedPartitions = BTreeSet<Option<PartitionId>>;

pub struct TargetFacts {
    pub stream: Arc<Stream>,
    wanted: WantedPartitions,
    /// What the adapter says of a copy into this stream.
    findings: Vec<PlanFinding>,
    keeps_times: bool,
    appends_in_one_place: bool,
    rules: &'static [Partitioner],
    /// The rule that the user has named.
    asked: Option<&'static Partitioner>,
    /// Empty unless the rule has to be inferred.
    pub keys: Result<KeySample, Failure>,
    pub rollbacks: Result<Rollbacks, Failure>,
}

/// The rule that places records by key, if any does, and a phrase on where they land.
type Placement = (Option<&'static Partitioner>, String);

impl TargetFacts {
    pub async fn inspect(
        planner: &Planner<'_>,
        client: &Arc<Client>,
        stream: Arc<Stream>,
        wanted: WantedPartitions,
        intent: &CopyIntent,
        sent: Option<&SentKeys>,
    ) -> Result<Self, Failure> {
        let publish = client.broker().await?.publish()?;
        let mut findings = publish.findings();
        findings.extend(publish.preflight(&stream, client.deadline()).await?);
        let rules = publish.partitioners(&stream);
        let asked = intent.partitioner.as_deref().filter(|name| *name != BY_SOURCE);
        let mut facts = Self {
            keeps_times: publish.keeps_times(&stream),
            appends_in_one_place: publish.appends_in_one_place(),
            asked: asked.map(|name| named(rules, name)).transpose()?,
            keys: Ok(KeySample::default()),
            rollbacks: compaction::inspect(planner, client, &stream, sent).await,
            stream,
            wanted,
            findings,
            rules,
        };
        if facts.known_placement().is_none() {
            facts.keys = KeySample::take(client, &facts.stream).await;
        }
        Ok(facts)
    }

    pub fn target(&self) -> CopyTarget {
        CopyTarget {
            stream: self.stream.name.clone(),
            unique_id: self.stream.unique_id.clone(),
            partitions: self.partitions(),
            keeps_partition: self.keeps_partition(),
            partitioner: self.placement().0.map(|rule| rule.name.to_owned()),
        }
    }

    /// `is_whole` says whether the plan has scanned every record of the copy.
    pub fn describe(&self, intent: &CopyIntent, is_whole: bool, plan: &mut Plan) {
        let stream = &self.stream;
        let (name, noun) = (&stream.name, stream.words.parts.noun());
        if stream.internal {
            plan.rule_out(
                "internal-target",
                format!("{name} is internal to the broker, and weir does not write to it."),
            );
        }
        match stream.retention.value() {
        Some(Retention { bytes_per_partition: Some(limit), .. }) => plan.warn(
            "size-limited",
            format!(
                "{name} keeps {} in each {noun}, so the copies push its oldest records out sooner.",
                human::bytes(*limit)
            ),
        ),
        Some(_) => {}
        None if !stream.is_log() || stream.retention == Reading::Absent => {}
        None => plan
            .warn("compaction-unknown", format!("Whether {name} is compacted could not be read.")),
    }
        if stream.words.shape == Shape::Topic
            && stream.partitions.is_empty()
            && stream.retention.value().is_none()
        {
            plan.warn(
                "no-subscription",
                format!("{name} has no subscription and no retention, so it drops every message."),
            );
        }
        plan.findings.extend_from_slice(&self.findings);
        if intent.keep_times && !self.keeps_times {
            let text = format!("{name} sets its own timestamps.");
            plan.block_with(Remedy::LeaveOutTimes, "times-not-kept", text);
        }
        if self.known_placement().is_none()
            && let Err(cause) = self.infer_rule()
        {
            let choices = choices(self.rules);
            let text =
                format!("How {name} places its keys is unknown: {cause}. The rules are {choices}.");
            plan.block_with(Remedy::ChoosePartitioner, "partitioner-unknown", text);
        }
        plan.fact("into", format!("{name}, {}", self.placement().1));
        compaction::describe(stream, &self.rollbacks, is_whole, plan);
    }

    fn partitions(&self) -> Vec<PartitionId> {
        let open = self.stream.open_partitions().filter(|_| self.stream.is_log());
        open.map(|partition| partition.id.clone()).collect()
    }

    fn keeps_partition(&self) -> bool {
        self.asked.is_none() && !self.rules.is_empty() && self.wanted.iter().any(Option::is_some)
    }

    /// `None` if it depends on a sample of the target's keys.
    fn known_placement(&self) -> Option<Placement> {
        let (partitions, noun) = (self.partitions(), self.stream.words.parts.noun());
        let has_all =
            self.wanted.iter().all(|id| id.as_ref().is_some_and(|id| partitions.contains(id)));
        Some(match (self.asked, self.rules.first()) {
            (_, None) if self.appends_in_one_place => (None, "at its end".to_owned()),
            (_, None) => (None, "by key, by the broker".to_owned()),
            (Some(rule), _) => (Some(rule), format!("by key with {}, as asked", rule.name)),
            _ if self.keeps_partition() && has_all => {
                (None, format!("each record in the {noun} that it was in"))
            }
            (None, usual) if partitions.len() == 1 => (usual, format!("in its only {noun}")),
            _ => return None,
        })
    }

    fn placement(&self) -> Placement {
        self.known_placement().unwrap_or_else(|| {
            let (rule, basis) = self.infer_rule().unwrap_or((&self.rules[0], "as a guess".into()));
            let first = if self.keeps_partition() {
                format!("in the {} that it was in, or else ", self.stream.words.parts.noun())
            } else {
                String::new()
            };
            (Some(rule), format!("{first}by key with {} ({}), {basis}", rule.name, rule.used_by))
        })
    }

    /// The rule that the target's producers use and a clause on the evidence, or why it is unknown.
    fn infer_rule(&self) -> Result<(&'static Partitioner, String), String> {
        let sample = self.keys.as_ref().map_err(|failure| failure.cause.clone())?;
        let (usual, keys) = (&self.rules[0], counted(sample.keys.len(), "sampled key"));
        match (sample.rule(self.rules, self.stream.partitions.len()), sample.keys.len()) {
            (Some((rule, count)), _) => Ok((rule, format!("which matches {count} of {keys}"))),
            (None, 0) => Ok((usual, "since it has no keys to compare with".to_owned())),
            (None, ..MIN_TELLING_KEYS) => Ok((usual, format!("though no rule matches its {keys}"))),
            (None, _) => Err(format!("no rule matches its {keys}")),
        }
    }

    /// The facts of a topic named `orders`, with nothing in the way of a copy.
    #[cfg(test)]
    pub fn example() -> Self {
        Self {
            stream: Arc::new(crate::ops::write::testing::orders()),
            wanted: [None].into(),
            findings: vec![],
            keeps_times: false,
            appends_in_one_place: false,
            rules: &[Partitioner { name: "first", used_by: "tests", place: |_, _| 0 }],
            asked: None,
            keys: Ok(KeySample::default()),
            rollbacks: Ok(Rollbacks::default()),
        }
    }
}

fn choices(rules: &[Partitioner]) -> String {
    human::list(rules.iter().map(|rule| rule.name).chain([BY_SOURCE]), 8)
}

pub fn named<'r>(rules: &'r [Partitioner], name: &str) -> Result<&'r Partitioner, Failure> {
    let is_meant = |rule: &&Partitioner| {
        [rule.name, rule.used_by].iter().any(|known| known.eq_ignore_ascii_case(name))
    };
    rules.iter().find(is_meant).ok_or_else(|| {
        Failure::usage(format!("`{name}` is not a partitioner"))
            .then(format!("The target has {}.", choices(rules)))
    })
}
