//! Streams that are joined must have as many partitions as each other, or equal keys never meet.

use std::collections::{BTreeMap, BTreeSet};

use super::audit::Audit;
use crate::model::Severity::{Critical, Note, Unchecked, Warning};
use crate::model::{Name, Rule, StreamReport};
use crate::text::human;

const FIX: &str = "Repartition one of them before the join. Adding partitions moves keys, so it is safe only on an empty stream.";
/// Parts of the names that Kafka Streams gives to the stores of a windowed join.
const JOIN_STORES: [&str; 4] = ["JOINTHIS", "JOINOTHER", "-this-join-store", "-other-join-store"];

fn count(report: &StreamReport) -> usize {
    report.stream.open_partitions().count()
}

fn with_counts(streams: &[&StreamReport]) -> String {
    human::list(streams.iter().map(|it| format!("{} ({})", it.stream.name, count(it))), 8)
}

pub fn check(audit: &mut Audit) {
    let (all, requirements) = (&audit.assessment.streams, audit.requirements);
    for names in &requirements.joins {
        let present =
            Vec::from_iter(all.iter().map(|it| &**it).filter(|it| names.contains(&it.stream.name)));
        let missing = Vec::from_iter(
            names.iter().filter(|name| present.iter().all(|it| it.stream.name != **name)),
        );
        let subject = Name::from(names.join("+"));
        if present.iter().any(|it| count(it) != count(present[0])) {
            let counts = with_counts(&present);
            let message = format!("They are joined, but differ in their partitions: {counts}.");
            audit.add(Critical, Rule::Join, &subject, message, FIX);
        } else if !present.is_empty() && !missing.is_empty() {
            let message = format!("This connection does not show {}.", human::list(missing, 5));
            audit.add(Unchecked, Rule::Join, &subject, message, "Check `joins` in the config.");
        }
    }
    let mut applications = BTreeMap::<&Name, Vec<&StreamReport>>::new();
    for report in all {
        if let Some(name) = &report.application {
            applications.entry(name).or_default().push(report);
        }
    }
    for (name, own) in applications {
        let is_input = |it: &&StreamReport| {
            it.application.is_none() && it.consumers.iter().any(|(reader, _)| reader == name)
        };
        let inputs = Vec::from_iter(all.iter().map(|it| &**it).filter(is_input));
        let message = format!("Its own topics, with their partitions: {}.", with_counts(&own));
        audit.add(Note, Rule::StreamsApp, name, message, "");
        let joins =
            own.iter().any(|it| JOIN_STORES.iter().any(|store| it.stream.name.contains(store)));
        let repartitions = own.iter().any(|it| it.stream.name.ends_with("-repartition"));
        // Which of several inputs are joined cannot be seen, so only counts that all differ are sure.
        let counts = BTreeSet::from_iter(inputs.iter().map(|it| count(it)));
        if joins && !repartitions && inputs.len() > 1 && counts.len() == inputs.len() {
            let message = format!(
                "It has the stores of a join, but its inputs differ in their partitions: {}.",
                with_counts(&inputs)
            );
            audit.add(Warning, Rule::Join, name, message, FIX);
        }
    }
}
