//! Links a job to the groups that it commits to, or else to the streams that it reads. Flink names
//! neither its groups nor their clusters, so the evidence is in names and offsets.

use std::sync::Arc;

use super::graph::{Graph, Node};
use crate::model::{ConsumerReport, Job, OffsetMatch, PartitionId, SourceStream};

type Row = (usize, Arc<ConsumerReport>);

impl Graph {
    pub(super) fn link_jobs(&mut self) {
        let jobs = self.rows(|row| row.consumer.role.job().is_some());
        if jobs.is_empty() {
            return;
        }
        let groups = self.rows(|row| row.consumer.never_joined && row.consumer.has_no_members());
        let all = Vec::from_iter(
            jobs.iter().filter_map(|(node, row)| Some((*node, &**row, row.consumer.role.job()?))),
        );
        for (node, row, job) in &all {
            // A job that has failed has no metrics, which leaves only its name.
            for (group, _) in groups
                .iter()
                .filter(|(_, it)| job.sources.is_empty() && it.consumer.name == row.consumer.name)
            {
                self.add_edge(*group, *node, false);
            }
            for stream in job.streams() {
                let others = all.iter().filter(|(other, _, it)| {
                    other != node && it.streams().any(|it| it.name == stream.name)
                });
                let (found, is_guess) = groups_of(
                    row,
                    stream,
                    &groups,
                    &Vec::from_iter(others.map(|(_, row, job)| (*row, *job))),
                );
                if found.is_empty() {
                    self.link_stream(*node, stream);
                }
                found.into_iter().for_each(|group| self.add_edge(group, *node, is_guess));
            }
        }
    }

    fn link_stream(&mut self, job: usize, stream: &SourceStream) {
        let is_it = |node: &Node| matches!(node, Node::Stream(it) if it.stream.is_log() && stream.is(&it.stream.name));
        let mut found = Vec::from_iter((0..self.nodes.len()).filter(|at| is_it(&self.nodes[*at])));
        if found.is_empty() {
            found.push(self.add_unwatched("stream", stream.name.clone()));
        }
        found.iter().for_each(|from| self.add_edge(*from, job, found.len() > 1));
    }
}

/// The groups that may be the job's on one stream, and whether that is a guess. `others` are the
/// other jobs that read it.
fn groups_of(
    job: &ConsumerReport,
    stream: &SourceStream,
    groups: &[Row],
    others: &[(&ConsumerReport, &Job)],
) -> (Vec<usize>, bool) {
    let offset_match = |group: &ConsumerReport, stream: &SourceStream| {
        let position = |id: &PartitionId| {
            let own = group.consumer.partitions.iter().find(|it| it.partition == *id)?;
            own.position().value()?.count()
        };
        group.consumer.stream.as_ref().filter(|name| stream.is(name))?;
        stream.offset_match(position)
    };
    let on_stream = groups
        .iter()
        .filter(|(_, it)| it.consumer.stream.as_ref().is_some_and(|name| stream.is(name)));
    let named = Vec::from_iter(
        on_stream
            .clone()
            .filter(|(_, it)| it.consumer.name == job.consumer.name)
            .map(|(node, _)| *node),
    );
    if !named.is_empty() {
        let is_guess = named.len() > 1;
        return (named, is_guess);
    }
    // Each candidate, how well it matches, and whether it matches another job as well.
    let candidate = |(node, group): &Row| {
        let is_named_for_another =
            others.iter().any(|(other, _)| other.consumer.name == group.consumer.name);
        let own = offset_match(group, stream).filter(|_| !is_named_for_another)?;
        let rival = others
            .iter()
            .flat_map(|(_, other)| other.streams())
            .filter_map(|it| offset_match(group, it))
            .min();
        rival.is_none_or(|rival| own <= rival).then_some((*node, own, rival == Some(own)))
    };
    let mut found = Vec::from_iter(on_stream.filter_map(candidate));
    let best = found.iter().map(|(_, own, _)| *own).min();
    found.retain(|(_, own, _)| Some(*own) == best);
    let is_sure = matches!(found[..], [(_, OffsetMatch::Same | OffsetMatch::AlreadyRead, false)]);
    (found.iter().map(|(node, ..)| *node).collect(), !is_sure)
}
