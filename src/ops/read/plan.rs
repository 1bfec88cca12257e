//! Turns a request into a concrete span of each partition.

use std::cmp::{max_by, min_by};
use std::collections::HashMap;

use futures::future::OptionFuture;

use super::request::{Cursor, PartitionRange, ReadRequest, Span, Start};
use super::window::{self, MARGIN, SpanDraft};
use crate::broker::{PartitionWatermarks, Read, Watermarks};
use crate::model::{Failure, FailureKind, Name, PartitionId, Position, Reading, Scope};
use crate::ops::Client;
use crate::text::human;
use crate::text::time::Window;

pub struct ReadPlan {
    pub cursor: Cursor,
    pub notices: Vec<String>,
    pub gaps: Vec<Failure>,
}

type Commits = HashMap<PartitionId, Reading<Position>>;

pub async fn plan(
    client: &Client,
    read: &dyn Read,
    request: &ReadRequest,
) -> Result<ReadPlan, Failure> {
    let commits = match &request.start {
        Start::Resume(cursor) => {
            return Ok(ReadPlan { cursor: cursor.clone(), notices: vec![], gaps: vec![] });
        }
        // Commits are read before the ends, or a busy consumer would seem to be past them.
        Start::Consumer(name) => Some(commits(client, name, &request.stream).await?),
        _ => None,
    };
    let streams = [request.stream.clone()];
    let watermarks_of =
        |window| read.watermarks(&streams, window, request.visibility, client.deadline());
    let may_be_disordered = read.has_producer_times() && !request.window.is_open();
    let margin_end = request.window.to.filter(|_| may_be_disordered && !request.scan_to_end);
    let margin_end = margin_end.and_then(|to| to.checked_add(MARGIN).ok());
    let margins =
        OptionFuture::from(margin_end.map(|to| watermarks_of(Window { from: None, to: Some(to) })));
    let (watermarks, margins) = tokio::join!(watermarks_of(request.window), margins);
    let watermarks = watermarks?;
    // These only save reading, so the plan does without any that are unknown.
    let margins = margins.and_then(Result::ok).into_iter().flatten();
    let margins =
        margins.filter_map(|it| Some((it.partition, it.bounds.ok()?.window_end))).collect();
    check_partitions(read, request, &watermarks)?;

    let mut planner = Planner { read, request, commits, margins, remarks: vec![] };
    let (mut drafts, mut left_out) = (vec![], vec![]);
    let mut unknown: Vec<(Name, PartitionId)> = vec![];
    for PartitionWatermarks { partition, bounds, .. } in watermarks {
        let whole = request.partitions.is_empty().then(|| PartitionRange::whole(partition.clone()));
        let asked = request.partitions.iter().find(|range| range.partition == partition);
        let Some(range) = whole.as_ref().or(asked) else { continue };
        let commit = planner.commits.as_ref().and_then(|commits| commits.get(&partition)?.reason());
        let draft = match bounds.and_then(|bounds| commit.cloned().map_or(Ok(bounds), Err)) {
            Ok(bounds) => planner.draft(range, bounds)?,
            Err(reason) => {
                unknown.push((reason, partition.clone()));
                None
            }
        };
        match draft {
            Some(draft) => drafts.push(draft),
            None => left_out.push(partition),
        }
    }
    let (spans, window_notices) = if may_be_disordered {
        window::widen_spans(client, read, request, drafts).await?
    } else {
        (drafts.into_iter().map(|draft| draft.span).collect(), vec![])
    };
    let noun = read.words(&request.stream).parts.noun();
    let gaps = grouped(noun, unknown).map(|(reason, partitions)| {
        Failure::new(FailureKind::Unreachable, format!("{partitions} cannot be read: {reason}"))
    });
    let notices = grouped(noun, planner.remarks)
        .map(|(remark, partitions)| format!("In {partitions}, {remark}."));
    Ok(ReadPlan {
        cursor: Cursor { spans, backwards: request.start == Start::Newest, left_out },
        notices: notices.chain(window_notices).collect(),
        gaps: gaps.collect(),
    })
}

struct Planner<'a> {
    read: &'a dyn Read,
    request: &'a ReadRequest,
    commits: Option<Commits>,
    /// Each partition's first record past the window's margin.
    margins: HashMap<PartitionId, Position>,
    remarks: Vec<(Name, PartitionId)>,
}

impl Planner<'_> {
    fn draft(
        &mut self,
        range: &PartitionRange,
        bounds: Watermarks,
    ) -> Result<Option<SpanDraft>, Failure> {
        let positions = self.read.positions();
        let noun = self.read.words(&self.request.stream).position;
        let order = |a: &Position, b: &Position| positions.compare(a, b);
        let parse = |text: &Option<String>| {
            let invalid = |text| Failure::usage(format!("`{text}` is not a valid {noun}"));
            text.as_ref().map(|text| positions.parse(text).ok_or_else(|| invalid(text))).transpose()
        };
        let asked_from = parse(&range.from)?;
        let asked_to = match &asked_from {
            Some(from) if range.single => Some(positions.after(from)),
            _ => parse(&range.to)?,
        };
        if asked_from.as_ref().zip(asked_to.as_ref()).is_some_and(|(a, b)| order(a, b).is_gt()) {
            return Err(Failure::usage(format!("the range {range} ends before it starts")));
        }
        let mut remark = |text: String| self.remarks.push((text.into(), range.partition.clone()));
        let committed = match self.commits.as_ref().map(|commits| commits.get(&range.partition)) {
            Some(Some(Reading::Known(position, _)))
                if let Some(unread) = positions.unread_from(position.as_str()) =>
            {
                Some(unread)
            }
            Some(_) => {
                remark(format!("the consumer has no {noun}, so nothing is read"));
                return Ok(None);
            }
            None => None,
        };
        let at_end = (self.request.start == Start::End).then(|| bounds.end.clone());
        let wanted = [asked_from, committed, at_end].into_iter().flatten().max_by(order);
        match &wanted {
            Some(from) if order(from, &bounds.start).is_lt() => {
                remark(format!("the records before {noun} {} have been removed", bounds.start));
            }
            Some(from) if from.count().is_some() && order(from, &bounds.end).is_gt() => {
                remark(format!("the log ends at {noun} {}", bounds.end));
            }
            _ => {}
        }
        // An end that was asked for is read up to, so that a plan's command repeats the plan.
        let is_searched = self.read.has_producer_times();
        let is_whole = self.request.scan_to_end || (is_searched && asked_to.is_some());
        let limit = asked_to.into_iter().fold(bounds.end.clone(), |a, b| min_by(a, b, order));
        let to =
            if is_whole { limit.clone() } else { min_by(limit.clone(), bounds.window_end, order) };
        if bounds.held_back && to == bounds.end && !self.request.follow {
            remark("the newest records are left out until an open transaction ends".to_owned());
        }
        let from = wanted.into_iter().fold(bounds.window_start, |a, b| max_by(a, b, order));
        let from = min_by(from, if is_searched { &limit } else { &to }.clone(), order);
        let to = max_by(to, from.clone(), order);
        let beyond_margin = self.margins.get(&range.partition).unwrap_or(&to).clone();
        let span = Span { partition: range.partition.clone(), from, to };
        Ok(Some(SpanDraft { span, start: bounds.start, beyond_margin, limit }))
    }
}

fn check_partitions(
    read: &dyn Read,
    request: &ReadRequest,
    watermarks: &[PartitionWatermarks],
) -> Result<(), Failure> {
    let noun = read.words(&request.stream).parts.noun();
    for (index, PartitionRange { partition, .. }) in request.partitions.iter().enumerate() {
        if watermarks.iter().all(|found| found.partition != *partition) {
            let known = human::list(watermarks.iter().map(|found| &found.partition), 8);
            let cause = format!("{} has no {noun} {partition}", request.stream);
            return Err(Failure::new(FailureKind::NotFound, cause).then(format!("It has {known}.")));
        }
        if request.partitions[..index].iter().any(|earlier| earlier.partition == *partition) {
            return Err(Failure::usage(format!("{noun} {partition} is named twice")));
        }
    }
    Ok(())
}

async fn commits(client: &Client, name: &Name, stream: &Name) -> Result<Commits, Failure> {
    let scope =
        Scope { consumer: Some(name.clone()), stream: Some(stream.clone()), ..Scope::default() };
    let poll = client.broker().await?.poll(&scope, client.deadline()).await?;
    let consumers = poll.consumers.iter().filter(|found| found.stream.as_ref() == Some(stream));
    let backlogs = consumers.flat_map(|consumer| &consumer.partitions);
    let commits: Commits = backlogs
        // Where nothing failed to answer, an unknown position is one that was never committed.
        .filter(|backlog| backlog.position().value().is_some() || !poll.gaps.is_empty())
        .map(|backlog| (backlog.partition.clone(), backlog.position().clone()))
        .collect();
    match poll.gaps.into_iter().next() {
        _ if !commits.is_empty() => Ok(commits),
        Some(gap) => Err(gap),
        None => {
            Err(Failure::new(FailureKind::NotFound, format!("{name} has no position in {stream}"))
                .then(format!("`weir lag {name}` shows what it reads.")))
        }
    }
}

/// Each distinct text with its partitions, as `partitions 1, 2 and 7`.
fn grouped(
    noun: &str,
    mut items: Vec<(Name, PartitionId)>,
) -> impl Iterator<Item = (Name, String)> {
    items.sort();
    let groups = items.chunk_by(|a, b| a.0 == b.0).map(|group| {
        let ids = human::list(group.iter().map(|(_, id)| id), 5);
        (group[0].0.clone(), format!("{noun}{} {ids}", if group.len() == 1 { "" } else { "s" }))
    });
    groups.collect::<Vec<_>>().into_iter()
}
