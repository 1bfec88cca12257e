//! Plans a pass. Planning leases nothing, so how many messages match is not known until it runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::mirror;
use crate::broker::{QueueFacts, Vetting, Wanted};
use crate::model::{Failure, Name, PassWork, Plan, QueueRedrive, Reading, Tap, Target, Work};
use crate::ops::write::command::Command;
use crate::ops::write::copy::{list_consumers, selection, state_selection};
use crate::ops::write::undecided;
use crate::ops::write::{BrowseIntent, Draft, PRODUCTION_RATE, Planner, RedriveIntent};
use crate::ops::{Reader, Request, Start};
use crate::text::human::{self, counted, grouped, spelled};
use crate::text::shell;

const HELD_BY_A_BROWSE: usize = 1000;
const HELD_BY_A_REDRIVE: usize = 10_000;
/// SQS lets a queue have 120,000 in flight.
const MOST_HELD: usize = 100_000;

struct Subject {
    queue: QueueFacts,
    gaps: Vec<Failure>,
    work: PassWork,
}

/// The queue that a request means, and what could not be found out about it.
pub(in crate::ops::write) async fn find(
    reader: &Reader,
    request: &Request,
    holds_failures: bool,
) -> Result<(QueueFacts, Vec<Failure>), Failure> {
    if request.partitions.iter().any(|range| !range.is_whole()) {
        return Err(Failure::usage(format!("{} has no offsets", request.stream))
            .then("Narrow it by time, or with a filter."));
    }
    let consumer = match &request.start {
        Start::Consumer(name) => Some(name.clone()),
        _ => None,
    };
    let wanted = Wanted { name: request.stream.clone(), consumer, holds_failures };
    reader.lease().await?.find(&wanted, reader.deadline()).await
}

impl Subject {
    async fn find(
        reader: &Reader,
        request: &Request,
        most_held: usize,
        holds_failures: bool,
    ) -> Result<Self, Failure> {
        if !(1..=MOST_HELD).contains(&most_held) {
            return Err(Failure::usage(format!("--hold takes 1 to {}", grouped(MOST_HELD as u64))));
        }
        let (queue, gaps) = find(reader, request, holds_failures).await?;
        let work = PassWork {
            queue: request.stream.clone(),
            incarnation: queue.incarnation.clone(),
            selection: selection(request),
            most_held,
            redrive: None,
            tap: queue.tapping.as_ref().map(|it| Tap { mirror_days: None, ..it.tap.clone() }),
        };
        Ok(Self { queue, gaps, work })
    }

    async fn plan(&self, reader: &Reader, title: String) -> Result<Plan, Failure> {
        let (lease, releases) = (reader.lease().await?, self.work.releases());
        let (queue, name) = (&self.queue, &self.queue.name);
        let work = Work::Pass(Box::new(self.work.clone()));
        let mut plan = Plan::new(title, reader.site().await?, name.clone(), work);
        let [waiting, in_flight] = [&queue.messages, &queue.in_flight]
            .map(|count| spelled(count, |count| grouped(*count)));
        match (&queue.messages, &queue.in_flight) {
            (Reading::Absent, _) => {}
            (Reading::Unknown(reason), _) => plan.fact("messages", format!("unknown: {reason}")),
            (_, Reading::Absent | Reading::Known(0, _)) => {
                plan.fact("messages", format!("{waiting} waiting"))
            }
            _ => plan.fact(
                "messages",
                format!("{waiting} waiting, and {in_flight} in flight, which are out of reach"),
            ),
        }
        if !queue.feeders.is_empty() {
            plan.fact("failures of", human::list(&queue.feeders, 6));
        }
        state_selection(&reader.session, &self.work.selection, &mut plan);
        if let Some(limit) = self.work.selection.limit {
            plan.fact("stops", format!("after {}", counted(limit, "message")));
        }
        match &queue.tapping {
            Some(tapping) if self.work.is_mirrored() => {
                mirror::state(queue, tapping, &self.work.selection, &mut plan);
                return Ok(plan);
            }
            Some(tapping) => {
                mirror::state_end(&tapping.tap, &mut plan);
                tapping.no_pull.iter().for_each(|reason| plan.block("cannot-pull", reason));
            }
            None => {}
        }
        if releases {
            let most = counted(self.work.most_held, "message");
            plan.fact("holds", format!("up to {most} until the pass ends; --hold changes that"));
            plan.warn("holds-messages", lease.terms().holding);
        }
        if releases && queue.ordered {
            plan.warn(
                "hides-later-messages",
                "Holding a message hides the later ones of its key, so those may not be reached.",
            );
            if queue.tapping.is_some() {
                plan.warn("repeats-later-messages", "Releasing one delivers the later ones of its key again, even those that were acknowledged.");
            }
        }
        if let Some((next, most)) = &queue.overflow {
            let risk =
                format!("{name} moves a message to {next} after {}", counted(*most, "receive"));
            if releases {
                plan.block(
                    "may-dead-letter",
                    format!("{risk}, so taking one and giving it back could dead-letter it."),
                );
            } else {
                plan.warn("counts-as-receive", format!("{risk}, and this pass is one more."));
            }
        }
        let Vetting { facts, findings } = lease.vet(&self.work, reader.deadline()).await?;
        facts.into_iter().for_each(|(label, text)| plan.fact(label, text));
        plan.findings.extend(findings);
        Ok(plan)
    }
}

pub(in crate::ops::write) async fn plan_browse(
    planner: &Planner<'_>,
    intent: BrowseIntent,
) -> Result<Draft, Failure> {
    let BrowseIntent { connection, request, hold, direct, verb, flags } = intent;
    let (reader, name) = (planner.links.named(&connection)?, &request.stream);
    planner.say(format!("Asking about {name}"));
    let most_held = hold.unwrap_or(HELD_BY_A_BROWSE);
    let mut subject = Subject::find(&reader, &request, most_held, verb.starts_with("dlq")).await?;
    if let Some(tapping) = subject.queue.tapping.as_ref().filter(|_| !direct) {
        subject.work.tap = Some(tapping.tap.clone());
    }
    let (queue, is_mirrored) = (&subject.queue.name, subject.work.is_mirrored());
    let how =
        if is_mirrored { "through a temporary subscription" } else { "by leasing its messages" };
    let mut plan = subject.plan(&reader, format!("Browse {queue}, {how}")).await?;
    plan.subjects.extend((queue != name).then(|| name.clone()));
    if subject.queue.feeders.is_empty() && !is_mirrored {
        plan.warn(
            "not-a-dead-letter-queue",
            format!(
                "{queue} is no known dead-letter queue. Its consumers will wait for what is held."
            ),
        );
    }
    plan.way_back = match is_mirrored {
        true => "None is needed.",
        false => reader.lease().await?.terms().release,
    }
    .to_owned();
    let command = Command::new(verb, Some(name)).with(request.arguments()).with(flags);
    command
        .value("--limit", request.limit)
        .value("--hold", hold)
        .switch("--direct", direct)
        .on(&reader)
        .finish(&reader.session, &mut plan);
    Ok(Draft::on(reader, plan))
}

pub(in crate::ops::write) async fn plan_redrive(
    reader: Arc<Reader>,
    intent: RedriveIntent,
) -> Result<Draft, Failure> {
    let RedriveIntent { copy, into, only, hold, .. } = &intent;
    let (request, name) = (&copy.request, &copy.request.stream);
    if intent.failed_in.is_some() || copy.partitioner.is_some() || copy.skip_rejected {
        return Err(Failure::usage(
            "--consumer, --partitioner and --skip-rejected are not for a queue",
        )
        .then("--cause, or --where on .dead_letter, picks the messages of one source."));
    }
    let mut subject =
        Subject::find(&reader, request, hold.unwrap_or(HELD_BY_A_REDRIVE), true).await?;
    let fed_by = subject.queue.feeders.iter().filter_map(|feeder| feeder.target.clone());
    let sources = BTreeSet::from_iter(fed_by.chain(subject.queue.other_origins.clone()));
    let targets = into.clone().map_or_else(|| Vec::from_iter(sources), |into| vec![into]);
    let is_production = reader.site().await?.production;
    let per_second =
        copy.per_second.or(is_production.then_some(PRODUCTION_RATE)).filter(|rate| *rate > 0);
    let ids = only.iter().map(|(_, id)| id.clone()).collect();
    subject.work.redrive =
        Some(QueueRedrive { into: into.clone(), targets: targets.clone(), only: ids, per_second });

    let is_filtered = subject.work.releases();
    let title = match targets.len() {
        0 => format!("Redrive {name}"),
        1 | 2 => format!("Redrive {name} to {}", human::list(&targets, 2)),
        _ => format!("Redrive {name} to the origin of each message"),
    };
    let mut plan = subject.plan(&reader, title).await?;
    plan.subjects.splice(..0, targets.first().filter(|_| targets.len() == 1).cloned());
    if !only.is_empty() {
        plan.fact("only", human::list(only.iter().map(|(_, id)| id), 3));
    }
    if is_filtered {
        plan.fact("matches", "unknown until it runs, since planning leases nothing");
    }
    undecided::warn(&subject.work.selection, "makes the run partial", &mut plan);
    if plan.facts.iter().all(|(label, _)| label != "sample") {
        let look = shell::join(["weir", "dlq", "show", name]);
        plan.fact("sample", format!("none, since planning leases nothing. To look first: {look}"));
    }
    state_origins(&subject, into.is_some(), &targets, &mut plan);
    let terms = reader.lease().await?.terms();
    plan.fact("each message", terms.forwarding);
    plan.fact("event times", terms.times);
    plan.fact(
        "rate",
        per_second
            .map_or("no limit".to_owned(), |rate| format!("{} a second", grouped(rate.into()))),
    );
    plan.way_back = "Messages that are sent cannot be taken back. A stop between a send and its delete leaves that message in both queues.".to_owned();
    match &subject.work.tap {
        Some(tap) => state_topics(&reader, tap, &targets, &mut plan).await?,
        None => state_queues(&reader, &subject.queue, into.as_ref(), &targets, &mut plan).await?,
    }
    Command::new("dlq redrive", Some(name))
        .value("--into", into.as_ref())
        .list("--only", only.iter().map(|(partition, id)| format!("{partition}:{id}")))
        .with(request.arguments())
        .value("--limit", request.limit)
        .value("--rate", per_second.or(copy.per_second))
        .value("--hold", *hold)
        .on(&reader)
        .finish(&reader.session, &mut plan);
    Ok(Draft::on(reader, plan))
}

async fn state_queues(
    reader: &Reader,
    queue: &QueueFacts,
    into: Option<&Name>,
    targets: &[Name],
    plan: &mut Plan,
) -> Result<(), Failure> {
    let name = &queue.name;
    plan.affected = targets.to_vec();
    // The possible origins have just been listed, and are of the same kind as the queue.
    let mut is_ordered = queue.ordered;
    if let Some(target) = into {
        let wanted = Wanted::queue(target);
        is_ordered = reader.lease().await?.find(&wanted, reader.deadline()).await?.0.ordered;
        if is_ordered && !queue.ordered {
            plan.block(
                "needs-group",
                format!("{target} is FIFO, and the messages of {name} have no order or group."),
            );
        }
    }
    if targets.contains(name) {
        plan.block("into-itself", format!("The messages would go back into {name} itself."));
    } else if is_ordered && queue.ordered {
        plan.fact("deduplication", "each gets a new id, so that SQS cannot drop it as a repeat");
        plan.warn("out-of-order", "The messages land after newer ones of the same group.");
    }
    Ok(())
}

async fn state_topics(
    reader: &Reader,
    tap: &Tap,
    topics: &[Name],
    plan: &mut Plan,
) -> Result<(), Failure> {
    for topic in topics {
        reader.stream(topic).await?;
        if Some(topic) == tap.topic.as_ref() {
            plan.block("into-itself", format!("The messages would go back into {topic} itself."));
        }
    }
    let target = |name: &Name| Target { stream: name.clone(), ..Target::default() };
    list_consumers(reader, &Vec::from_iter(topics.iter().map(target)), plan).await
}

fn state_origins(subject: &Subject, has_into: bool, targets: &[Name], plan: &mut Plan) {
    let (name, feeders) = (&subject.queue.name, &subject.queue.feeders);
    let is_of_lambda =
        feeders.iter().any(|feeder| feeder.kind.is_some_and(|kind| kind.contains("Lambda")));
    if is_of_lambda {
        plan.warn("no-payload", format!(
            "Lambda's failure records hold no payload. `weir dlq show {name} --originals --export \
             FILE` saves the records that they point to, for `weir replay --file`."
        ));
    }
    if has_into {
        return;
    }
    if targets.is_empty() {
        let why = match subject.gaps.first() {
            Some(gap) => {
                format!("No origin of the messages in {name} is known, since {}.", gap.cause)
            }
            None => format!("Nothing that takes messages back sends its failures to {name}."),
        };
        return plan.block("no-target", format!("{why} Name a target with --into."));
    }
    let among = human::list(targets, 6);
    let which = if targets.len() == 1 { among } else { format!("one of {among}") };
    plan.fact(
        "back to",
        format!("the origin that a message names, if that is {which}. Any other stays"),
    );
    if let Some(gap) = subject.gaps.first() {
        plan.warn("source-unknown", format!("Some origins may be missing, since {}.", gap.cause));
    }
}
