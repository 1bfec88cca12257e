//! Recognises a consumer that keeps its own checkpoints, as Flink and Spark do, and so ignores a seek.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::jobs::{self, Rewind};
use crate::broker::ConsumerPositions;
use crate::guard::Stage;
use crate::health::checkpoint_interval;
use crate::model::{Failure, Name, Plan, Risk, SeekIntent, SeekTarget};
use crate::ops::Client;
use crate::ops::write::planner::Planner;
use crate::text::human;

/// How long a consumer without members is watched for commits.
const OBSERVATION: Duration = Duration::from_millis(1500);
/// A commit this close to the end of a seek is that seek's.
const SAME_MOMENT: SignedDuration = SignedDuration::from_secs(2);

/// What shows whether a consumer keeps its own checkpoints.
pub enum Evidence {
    None,
    /// A connection shows the job that commits to it.
    Job(Rewind),
    JobsUnknown(Failure),
    Config,
    Name,
    /// It has been seen to commit without having members.
    Seen,
    /// The times of its recent commits, oldest first, and the time now.
    Commits(Vec<Timestamp>, Timestamp),
    CommitsUnknown(Failure),
}

pub async fn inspect(
    planner: &Planner<'_>,
    intent: &SeekIntent,
    target: &SeekTarget,
    current: &ConsumerPositions,
) -> Result<Evidence, Failure> {
    let job = async {
        if current.never_joined { jobs::of_group(planner, intent, current).await } else { Ok(None) }
    };
    let (job, own) = tokio::join!(job, of_the_broker(&planner.client, intent, target, current));
    Ok(match (job, own?) {
        (Ok(Some(job)), _) => Evidence::Job(job),
        (Err(failure), own) if own.clause().is_none() => Evidence::JobsUnknown(failure),
        (_, own) => own,
    })
}

async fn of_the_broker(
    client: &Client,
    intent: &SeekIntent,
    target: &SeekTarget,
    current: &ConsumerPositions,
) -> Result<Evidence, Failure> {
    let (seek, consumer) = (client.broker().await?.seek()?, &intent.consumer);
    let budget = |stream: &Name| {
        client.session.config.policy.budget_for(client.connection(), consumer, stream)
    };
    if target.streams.iter().filter_map(budget).any(|budget| budget.own_checkpoints) {
        return Ok(Evidence::Config);
    } else if seek.keeps_own_checkpoints(consumer) {
        return Ok(Evidence::Name);
    } else if intent.seen_checkpointing {
        return Ok(Evidence::Seen);
    } else if !current.members.is_empty() {
        return Ok(Evidence::None);
    }
    let (past, ()) = tokio::join!(
        seek.commits_without_joining(consumer, client.deadline()),
        tokio::time::sleep(OBSERVATION)
    );
    let later =
        seek.consumer_positions(consumer, target.streams.first(), client.deadline()).await?;
    Ok(match past {
        _ if later.members.is_empty() && later.positions != current.positions => Evidence::Seen,
        Ok(times) => Evidence::Commits(not_by_weir(client, consumer, times), Timestamp::now()),
        Err(failure) => Evidence::CommitsUnknown(failure),
    })
}

impl Evidence {
    /// What shows that the consumer keeps its own checkpoints, if this does.
    fn clause(&self) -> Option<String> {
        Some(match self {
            Self::Job(job) if job.is_guess => {
                format!("judging by its offsets, it may be the group of the job {}", job.name)
            }
            Self::Job(job) => format!("it is the group of the job {}", job.name),
            Self::Config => "the config says so".to_owned(),
            Self::Name => "its name says so".to_owned(),
            Self::Seen => "it commits without having members".to_owned(),
            Self::Commits(times, now) => format!(
                "it commits every {} without having members",
                human::duration(checkpoint_interval(times, *now)?)
            ),
            Self::None | Self::CommitsUnknown(_) | Self::JobsUnknown(_) => return None,
        })
    }
}

pub fn describe(evidence: &Evidence, consumer: &Name, zone: &TimeZone, plan: &mut Plan) {
    let unknown = match evidence {
        Evidence::CommitsUnknown(failure) => Some(("When it commits", failure)),
        Evidence::JobsUnknown(failure) => Some(("Whether a job commits to it", failure)),
        _ => None,
    };
    if let Some((what, Failure { cause, .. })) = unknown {
        return plan.warn("may-ignore-seek", format!("No member has joined {consumer}. If it is a Flink or Spark job, it ignores a seek. {what} is unknown: {cause}."));
    }
    let Some(clause) = evidence.clause() else { return };
    let how = match evidence {
        Evidence::Job(job) => job.describe(zone, plan),
        _ => "To move a Flink job, stop it with a savepoint and start it without the source's state (a new \
              operator uid); for Spark, start it with a new checkpoint location. The broker's offsets count \
              only for such a start.".to_owned(),
    };
    plan.risk(
        Risk::OwnCheckpoints,
        format!("{consumer} keeps its own checkpoints ({clause}), so it ignores a seek. {how}"),
    );
}

/// A seek is a commit too.
fn not_by_weir(client: &Client, consumer: &Name, mut times: Vec<Timestamp>) -> Vec<Timestamp> {
    let entries = client.session.state.journal.entries().unwrap_or_default();
    for run in
        entries.runs.iter().filter(|run| run.plan.undoable && run.plan.affected.contains(consumer))
    {
        if let Stage::Ended(ended, _) = run.stage {
            times.retain(|at| at.duration_since(ended).abs() > SAME_MOMENT);
        }
    }
    times
}
