//! Plans the republishing of a window, or of an export file.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::contents::Contents;
use super::target::{self, BY_SOURCE, Kept};
use super::{outline, rollback, source};
use crate::broker::{QueueFacts, Tapping};
use crate::model::provenance::{OPERATOR, RUN, SOURCE, SOURCE_TIME};
use crate::model::{
    Checkpoint, CopyWork, Failure, Name, Plan, Purpose, Risk, Site, Source, Stream, Target, Work,
};
use crate::ops::read::digest;
use crate::ops::write::command::Command;
use crate::ops::write::{Draft, Planner, ReplayIntent, pass, undecided};
use crate::ops::{Progress, Reader};
use crate::registry;
use crate::text::human::grouped;
use crate::text::time;

/// Records a second, so that the target's brokers and consumers are not flooded.
pub const PRODUCTION_REPLAY_RATE: u32 = 1000;
/// How long a plan reads, to count a small window and to time a large one.
const TRIAL: Duration = Duration::from_secs(1);
/// This many records are enough to time a window, if the trial will not reach its end anyway.
const TIMING_SAMPLE: u64 = 20_000;

/// What a trial read has found.
#[derive(Default)]
struct Census {
    progress: Progress,
    took: Duration,
    is_whole: bool,
    /// At most two, which is enough to tell whether they all come from the target.
    streams: BTreeSet<Name>,
    partitions: Kept,
}

pub(in crate::ops::write) async fn plan_replay(
    planner: &Planner<'_>,
    mut intent: ReplayIntent,
) -> Result<Draft, Failure> {
    let reader = planner.links.named(&intent.copy.connection)?;
    let tapped = tapped(&reader, &mut intent).await?;
    let ReplayIntent { copy, file, into, into_connection, provenance, .. } = &intent;
    let request = &copy.request;
    let writer =
        into_connection.as_deref().map_or(Ok(reader.clone()), |name| planner.links.named(name))?;
    planner.say("Finding the window and the target");
    let target = async {
        let publish = writer.broker().await?.publish()?;
        Ok((publish, writer.site().await?, writer.stream(into).await?))
    };
    let (publish, site, stream) =
        target.await.map_err(|failure: Failure| match into_connection {
            Some(_) => failure.about(&format!("the target, {}", writer.connection())),
            None => failure,
        })?;
    let (from, notices) = match file {
        Some(path) => {
            let partitions = request.partitions.iter().map(ToString::to_string).collect();
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            (Source::File { sha256: digest(&path).await?, path, partitions }, vec![])
        }
        None if let Some((_, tapping)) = &tapped => {
            (Source::Tap { site: reader.site().await?, tap: tapping.tap.clone() }, vec![])
        }
        None => source::fix(&reader, request).await?,
    };
    let mut work = CopyWork {
        source: from,
        selection: source::selection(request),
        targets: vec![Target { stream: into.clone(), ..Target::default() }],
        purpose: Purpose::Replay { provenance: *provenance, keep_times: copy.keep_times },
        records: None,
        counted: false,
        per_second: copy
            .per_second
            .or(site.production.then_some(PRODUCTION_REPLAY_RATE))
            .filter(|rate| *rate > 0),
        skip_rejected: copy.skip_rejected,
    };
    let mut contents = Contents::new(publish, stream.is_compacted());
    // A file is read whole, so that a broken line stops the plan and not the copy.
    let census = match tapped {
        Some(_) => Census::default(),
        None => {
            Census::take(planner, &reader, &work, &mut contents, intent.count || file.is_some())
                .await?
        }
    };
    let room = source::room(&source::left(&reader, &work.source, &Checkpoint::default()).await?);
    let reading = census.settle(&mut work, room.filter(|_| tapped.is_none()));

    let (origin, is_own, partitions) = match &work.source {
        Source::Stream { site: own, stream, ranges, .. } => (
            if own.is_same_cluster(&site) {
                stream.to_string()
            } else {
                format!("{stream} of {}", own.connection)
            },
            own.is_same_cluster(&site) && stream == into,
            ranges.iter().map(|range| Some(range.partition.clone())).collect(),
        ),
        Source::Tap { .. } => {
            let name = tapped.as_ref().map_or(&request.stream, |(queue, _)| &queue.name);
            (name.to_string(), false, Kept::new())
        }
        Source::File { path, .. } => (
            path.display().to_string(),
            census.streams.iter().all(|stream| stream == into),
            census.partitions.clone(),
        ),
    };
    let is_abroad =
        matches!(&work.source, Source::Stream { site: own, .. } if !own.is_same_cluster(&site));
    let title = format!("Replay {origin} into {into}");
    let mut plan = Plan::new(title, site, into.clone(), Work::Copy(Box::new(work.clone())));
    plan.fact("records", outline::amount(&work));
    outline::state_selection(&reader.session, &work.selection, &mut plan);
    if let (Some((queue, tapping)), Source::Tap { site, .. }) = (&tapped, &work.source) {
        pass::state_mirror(queue, tapping, &work.selection, &mut plan);
        plan.fact(
            "first",
            "the messages are fetched into a file beside the journal, until the copy is done",
        );
        guard_source(site, &mut plan);
    } else if file.is_none() {
        state_retention(&reader, &work, &mut plan).await?;
    }
    let keeps = is_own || copy.partitioner.as_deref() == Some(BY_SOURCE);
    let kept = if keeps { partitions } else { Kept::from([None]) };
    work.targets = vec![target::plan(&writer, &stream, &kept, copy, &mut plan).await?];
    let is_whole = work.counted && tapped.is_none();
    rollback::check(planner, &writer, &stream, contents.keys_for(into), is_whole, &mut plan).await;
    contents.describe(&reader, &work.selection, &mut plan).await;
    if tapped.is_some() {
        plan.fact("sample", "none, since a topic can be read only through a subscription");
    }
    outline::state_event_times(&work, &mut plan);
    match publish.keeps_headers() {
        true => state_changes(&intent, &stream, &mut plan),
        false => state_losses(into, contents.has_headers, is_whole, &mut plan),
    }
    outline::state_pace(&work, reading, &mut plan);
    target::list_consumers(&writer, &work.targets, &mut plan).await?;
    outline::list_ranges(&work.source, &mut plan);
    outline::state_filter_trouble(&census.progress, &mut plan);
    if !is_whole {
        undecided::warn(&work.selection, "stops the copy", &mut plan);
    }
    notices.into_iter().for_each(|notice| plan.warn("source-notice", notice));
    let registries = match registry::is_shared(&reader.connection, &writer.connection) {
        Some(false) => Some("The two connections have different schema registries"),
        None if is_abroad => Some("The two clusters may have different schema registries"),
        _ => None,
    };
    match registries {
        Some(differ) if contents.names_schemas => plan.risk(
            Risk::OtherRegistry,
            format!("{differ}. These records carry schema ids, which are copied unchanged and may mean other schemas there."),
        ),
        Some(differ) if !is_whole => plan.warn(
            "registries-differ",
            format!("{differ}. No record that was scanned carries a schema id."),
        ),
        _ => {}
    }

    let command = Command::new("replay", file.is_none().then_some(&request.stream))
        .value("--file", file.as_ref().map(|_| origin))
        .value("--into", Some(into))
        .value(
            "--into-connection",
            into_connection.as_ref().map(|_| writer.session.address_of(&writer.connection)),
        )
        .switch("--no-provenance", !provenance);
    outline::finish_command(command, copy, &work).on(&reader).finish(&reader.session, &mut plan);
    plan.work = Work::Copy(Box::new(work));
    Ok(Draft { source: reader, ..Draft::on(writer, plan) })
}

/// The source, where that is a topic. Its window is given an end, since it has no positions.
async fn tapped(
    reader: &Reader,
    intent: &mut ReplayIntent,
) -> Result<Option<(QueueFacts, Tapping)>, Failure> {
    if intent.file.is_some() || !reader.has_queues().await? {
        return Ok(None);
    }
    let (request, now) = (&mut intent.copy.request, Timestamp::now());
    request.window.to = Some(request.window.to.map_or(now, |to| to.min(now)));
    let (queue, _) = pass::find(reader, request, false).await?;
    Ok(queue.tapping.clone().map(|tapping| (queue, tapping)))
}

/// A temporary subscription is a write to the source, so its guards apply too.
pub(super) fn guard_source(source: &Site, plan: &mut Plan) {
    plan.site.production |= source.production;
    if source.read_only && !plan.site.read_only {
        plan.block(
            "source-read-only",
            format!(
                "{} is read-only, and reading it takes a temporary subscription.",
                source.connection
            ),
        );
    }
}

impl Census {
    async fn take(
        planner: &Planner<'_>,
        reader: &Arc<Reader>,
        work: &CopyWork,
        contents: &mut Contents<'_>,
        to_the_end: bool,
    ) -> Result<Self, Failure> {
        let mut scan = source::open(reader, work, &Checkpoint::default(), false).await?;
        let (mut census, started) = (Self::default(), Instant::now());
        // The wait for the first answer is no measure of speed, so the trial starts after it.
        let mut first_answer = None;
        let mut allowance = work.selection.limit.unwrap_or(u64::MAX);
        while to_the_end || first_answer.is_none_or(|at: Instant| at.elapsed() < TRIAL) {
            let Some((records, progress)) = scan.next_whole().await? else {
                census.is_whole = true;
                break;
            };
            for record in records {
                if allowance > 0 {
                    contents.add(&record, &work.targets[0].stream);
                    allowance -= 1;
                }
                census.partitions.insert(Some(record.partition));
                if census.streams.len() < 2 {
                    census.streams.insert(record.stream);
                }
            }
            planner.say(format!("Counting: {} scanned", grouped(progress.scanned)));
            first_answer = first_answer.or((progress.scanned > 0).then(Instant::now));
            let spent = first_answer.map_or(0.0, |at| at.elapsed().div_duration_f64(TRIAL));
            let is_hopeless = progress.scanned >= TIMING_SAMPLE && progress.fraction < Some(spent);
            census.progress = progress;
            if is_hopeless && !to_the_end {
                break;
            }
        }
        Ok(Self { took: started.elapsed(), ..census })
    }

    /// Fills in the count. Gives how long the whole source takes to read.
    fn settle(&self, work: &mut CopyWork, room: Option<u64>) -> Option<Duration> {
        let (matched, limit) = (self.progress.matched, work.selection.limit);
        let has_enough = limit.is_some_and(|limit| matched >= limit);
        work.counted = self.is_whole || has_enough;
        let most = if work.counted { Some(matched) } else { room };
        work.records = most.into_iter().chain(limit).min();
        match room {
            _ if work.counted => Some(self.took),
            Some(room) => {
                Some(self.took.mul_f64(room as f64 / self.progress.scanned.max(1) as f64))
            }
            None => None,
        }
    }
}

async fn state_retention(
    reader: &Arc<Reader>,
    work: &CopyWork,
    plan: &mut Plan,
) -> Result<(), Failure> {
    let (Source::Stream { stream, ranges, .. }, Some(from)) = (&work.source, work.selection.from)
    else {
        return Ok(());
    };
    let stream = reader.stream(stream).await?;
    // Where the window's first record is the oldest kept, older ones of the window may have gone.
    let kept_for = stream.retention.value().and_then(|retention| retention.time);
    let is_too_old =
        kept_for.is_some_and(|kept| Timestamp::now().duration_since(from).unsigned_abs() > kept);
    let is_dated_by_broker = stream.partitions.iter().any(|partition| partition.lineage.is_some());
    let cut = ranges.iter().filter(|range| {
        if is_dated_by_broker {
            return is_too_old;
        }
        let start =
            stream.partition(&range.partition).and_then(|partition| partition.start.value());
        start.is_some_and(|start| start.as_str() == range.from && start.count() != Some(0))
    });
    let cut: Vec<_> = cut.map(|range| format!("{}/{}", stream.name, range.partition)).collect();
    if !cut.is_empty() {
        plan.fact("retention", "may no longer cover the window");
        plan.warn("beyond-retention", format!(
            "Retention may have removed the start of the window: {} kept nothing from before {}.",
            crate::text::human::list(cut, 4),
            time::show(from, &reader.session.timezone)
        ));
    } else if stream.is_compacted() {
        plan.fact(
            "retention",
            "covers the window, but compaction may have removed records from it",
        );
    } else {
        plan.fact("retention", "covers the window");
    }
    Ok(())
}

fn state_changes(intent: &ReplayIntent, target: &Stream, plan: &mut Plan) {
    let headers = match intent.provenance {
        true => [SOURCE, SOURCE_TIME, RUN, OPERATOR].join(", "),
        false => "no header".to_owned(),
    };
    plan.fact("each record", format!("gains {headers}"));
    if intent.copy.keep_times
        && target.retention.value().is_some_and(|retention| retention.time.is_some())
    {
        plan.warn(
            "expires-sooner",
            format!("With their old times, the records expire from {} sooner.", target.name),
        );
    }
}

/// For a target whose records are only a key and a value.
fn state_losses(into: &Name, has_headers: bool, is_whole: bool, plan: &mut Plan) {
    plan.fact("each record", "has no headers, so none that says where it came from");
    if has_headers || !is_whole {
        let have = if has_headers { "have" } else { "may have" };
        plan.warn(
            "headers-dropped",
            format!("The records {have} headers, which {into} cannot hold. They are dropped."),
        );
    }
}
