//! Links a job to the groups that it commits to, or else to the streams that it reads. Flink names
//! neither its groups nor their clusters, so the evidence is in names and offsets.

use std::sync::Arc;

use super::graph::{Graph, Node};
use crate::model::{ConsumerReport, Job, PartitionId, SourceStream};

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
    let has_commits = |group: &ConsumerReport, stream: &SourceStream| {
        let position = |id: &PartitionId| {
            group
                .consumer
                .partitions
                .iter()
                .find(|it| it.partition == *id)?
                .position()
                .value()?
                .count()
        };
        group.consumer.stream.as_ref().is_some_and(|name| stream.is(name))
            && stream.is_committed_to(position)
    };
    let is_named_for_another = |group: &ConsumerReport| {
        others.iter().any(|(other, _)| other.consumer.name == group.consumer.name)
    };
    let fits_another = |group: &ConsumerReport| {
        others.iter().any(|(_, other)| other.streams().any(|it| has_commits(group, it)))
    };
    let those = |holds: &dyn Fn(&ConsumerReport) -> bool| {
        let on_stream = groups
            .iter()
            .filter(|(_, it)| it.consumer.stream.as_ref().is_some_and(|name| stream.is(name)));
        Vec::from_iter(on_stream.filter(|(_, it)| holds(it)))
    };
    let named = those(&|group| group.consumer.name == job.consumer.name);
    let same = those(&|group| !is_named_for_another(group) && has_commits(group, stream));
    // The job's figures may be ten seconds older than those of a group that commits often.
    let active = those(&|group| {
        group.keeps_own_checkpoints
            && !stream.commits.is_empty()
            && !is_named_for_another(group)
            && !fits_another(group)
    });
    let (found, is_sure) = match (named.is_empty(), same.is_empty()) {
        (false, _) => (named, true),
        (_, false) => (same.clone(), !same.iter().any(|(_, group)| fits_another(group))),
        _ => (active, false),
    };
    (found.iter().map(|(node, _)| *node).collect(), !is_sure || found.len() > 1)
}
