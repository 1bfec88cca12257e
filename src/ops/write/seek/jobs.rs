//! A job ignores its group's offsets. So a seek finds the job, and says how to rewind it instead.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::plan::goal;
use crate::broker::{ConsumerPositions, Resource, Visibility, not_found};
use crate::model::{
    Capability, Checkpoint, Consumer, Destination, Failure, Job, Name, OffsetMatch, Operation,
    PipelineLink, Plan, PlanTable, Scope, SeekIntent, SourceStream,
};
use crate::ops::Client;
use crate::ops::write::planner::Planner;
use crate::text::time::{self, Window};
use crate::text::{human, shell};

/// A job, and what it could be started from.
pub struct Rewind {
    pub name: Name,
    /// The group may be another job's.
    pub is_guess: bool,
    /// The time that the user asked for.
    wanted: Option<Timestamp>,
    /// Newest first, each with whether the streams still hold what was written since.
    points: Vec<(Checkpoint, Holds)>,
    checkpoints_outlive_it: bool,
}

enum Holds {
    Yes,
    /// This partition has removed records, and has none from before the point.
    No(String),
    Unknown(String),
}

/// The job that commits to a group, if a connection shows one. It fails if one could not be asked.
pub async fn of_group(
    planner: &Planner<'_>,
    intent: &SeekIntent,
    group: &ConsumerPositions,
) -> Result<Option<Rewind>, Failure> {
    let ask = async |client: &Arc<Client>| {
        let poll =
            async { client.broker().await?.poll(&Scope::default(), client.deadline()).await };
        poll.await.map_err(|failure| failure.about(client.connection()))
    };
    let clients = planner.clients.listing(Resource::Jobs);
    let polls = join_all(Vec::from_iter(clients.iter().map(ask))).await;
    let links = &planner.client.session.config.links;
    // `None` ranks first, and is for a job that has the group's name or is linked to it.
    let candidate = |row: &Consumer| {
        let is_end = |typed: &str, name: &str| {
            typed == name || typed.split_once(':').is_some_and(|(_, rest)| rest == name)
        };
        let is_linked = |link: &PipelineLink| {
            is_end(&link.from, &group.consumer) && is_end(&link.to, &row.name)
        };
        if row.name == group.consumer || links.iter().any(is_linked) {
            return Some(None);
        }
        let pairs = row.role.job()?.streams().flat_map(|own| {
            group.streams.iter().filter(|name| own.is(name)).map(move |name| (own, name))
        });
        pairs
            .filter_map(|(own, name)| own.offset_match(|id| group.position(name, id)?.count()))
            .min()
            .map(Some)
    };
    let rows = polls.iter().flatten().flat_map(|poll| &poll.consumers);
    let mut found = Vec::from_iter(rows.filter_map(|row| Some((candidate(row)?, row))));
    found.sort_by_key(|(rank, _)| *rank);
    let Some(&(rank, row)) = found.first() else {
        return polls.into_iter().find_map(Result::err).map_or(Ok(None), Err);
    };
    let is_guess =
        rank == Some(OffsetMatch::Later) || found.get(1).is_some_and(|(next, _)| *next == rank);
    let streams =
        Vec::from_iter(group.streams.iter().map(|name| (planner.client.clone(), name.clone())));
    Ok(inspect(row, intent, Ok(streams)).await.map(|rewind| Rewind { is_guess, ..rewind }))
}

/// The plan for a seek of a job itself, which is always blocked.
pub async fn plan(planner: &Planner<'_>, intent: &SeekIntent) -> Result<Plan, Failure> {
    let (client, name) = (&planner.client, &intent.consumer);
    let rows = client.broker().await?.poll(&Scope::default(), client.deadline()).await?.consumers;
    let missing = || not_found("job", name, rows.iter().map(|row| &row.name), "weir jobs");
    let row = rows.iter().find(|row| row.name == *name).ok_or_else(missing)?;
    let streams = streams_of(planner, row.role.job().ok_or_else(missing)?).await;
    let rewind = inspect(row, intent, streams).await.ok_or_else(missing)?;
    let zone = &client.session.timezone;
    let operation = Operation::action(Capability::Seek, serde_json::json!({"job": name}), name);
    let mut plan =
        Plan::new(format!("Seek {name} {}", goal(intent, zone)), name.clone(), operation);
    plan.rollback = "There is nothing to undo.".to_owned();
    let how = rewind.describe(zone, &mut plan);
    plan.rule_out(
        "job-keeps-positions",
        format!("A job keeps its positions in its checkpoints, which weir cannot change. {how}"),
    );
    Ok(plan)
}

/// Each of a job's streams on its connection, or a clause on why one is not known.
async fn streams_of(planner: &Planner<'_>, job: &Job) -> Result<Vec<(Arc<Client>, Name)>, String> {
    let names = async |client: Arc<Client>| {
        let names =
            client.broker().await.ok()?.read().ok()?.stream_names(client.deadline()).await.ok()?;
        Some((client, names))
    };
    let all =
        join_all(Vec::from_iter(planner.clients.listing(Resource::Streams).into_iter().map(names)))
            .await;
    let all = Vec::from_iter(
        all.iter()
            .flatten()
            .flat_map(|(client, names)| names.iter().map(move |name| (client, name))),
    );
    let find = |own: &SourceStream| match Vec::from_iter(
        all.iter().filter(|(_, name)| own.is(name)),
    )[..]
    {
        [(client, name)] => Ok(((*client).clone(), (*name).clone())),
        [] => Err(format!("no connection has {}", own.name)),
        _ => Err(format!("several streams may be {}", own.name)),
    };
    let found = job.streams().map(find).collect::<Result<Vec<_>, _>>()?;
    Some(found).filter(|it| !it.is_empty()).ok_or_else(|| "its metrics name no stream".to_owned())
}

async fn inspect(
    row: &Consumer,
    intent: &SeekIntent,
    streams: Result<Vec<(Arc<Client>, Name)>, String>,
) -> Option<Rewind> {
    let checkpoints = row.role.job()?.checkpoints.value();
    let check = async |point: &Checkpoint| {
        let holds = match &streams {
            Ok(streams) => {
                holds_since(streams, point.at).await.unwrap_or_else(|it| Holds::Unknown(it.cause))
            }
            Err(why) => Holds::Unknown(why.clone()),
        };
        (point.clone(), holds)
    };
    Some(Rewind {
        name: row.name.clone(),
        is_guess: false,
        wanted: if let Destination::Time { at, .. } = intent.destination { Some(at) } else { None },
        points: join_all(Vec::from_iter(
            checkpoints.into_iter().flat_map(|it| &it.restorable).map(check),
        ))
        .await,
        checkpoints_outlive_it: checkpoints.is_some_and(|it| it.outlive_the_job),
    })
}

async fn holds_since(streams: &[(Arc<Client>, Name)], time: Timestamp) -> Result<Holds, Failure> {
    for (client, name) in streams {
        let read = client.broker().await?.read()?;
        if read.expires_by_age(name) {
            let retention = client.stream(name).await?.retention.get().and_then(|it| it.time);
            if time
                + retention
                    .ok_or_else(|| Failure::other(format!("the retention of {name} is unknown")))?
                < Timestamp::now()
            {
                return Ok(Holds::No(name.to_string()));
            }
            continue;
        }
        let window = Window { from: Some(time), to: None };
        for it in read
            .watermarks(
                std::slice::from_ref(name),
                window,
                Visibility::Everything,
                client.deadline(),
            )
            .await?
        {
            let bounds = it.bounds.map_err(|why| Failure::other(&*why))?;
            if bounds.window_start == bounds.start && bounds.start.count() != Some(0) {
                return Ok(Holds::No(format!("{name}/{}", it.partition)));
            }
        }
    }
    Ok(Holds::Yes)
}

impl Rewind {
    /// Adds its points to the plan as a table, and gives sentences on how to rewind it.
    pub fn describe(&self, zone: &TimeZone, plan: &mut Plan) -> String {
        let path = |point: &Checkpoint| point.path.as_deref().unwrap_or_default().to_owned();
        let row = |(point, holds): &(Checkpoint, Holds)| {
            let holds = match holds {
                Holds::Yes => "yes",
                Holds::No(_) => "no",
                Holds::Unknown(_) => "unknown",
            };
            vec![point.kind().to_owned(), time::show(point.at, zone), holds.to_owned(), path(point)]
        };
        if !self.points.is_empty() {
            plan.tables.insert(
                0,
                PlanTable::new(
                    &["start from", "taken", "stream holds it", "path"],
                    self.points.iter().map(row),
                ),
            );
        }
        const WITHOUT_STATE: &str = "stop it with a savepoint, seek its group, and start it without the source's state \
            (a new operator uid, and `flink run -n`). Its other state is not rewound.";
        let Some((point, holds)) =
            self.points.iter().find(|(point, _)| Some(point.at) <= self.wanted)
        else {
            return match (self.wanted, self.points.len()) {
                (None, _) => format!("To move it, {WITHOUT_STATE}"),
                (Some(_), count) => {
                    let known = if count == 0 {
                        "none".to_owned()
                    } else {
                        format!("only {}", human::counted(count, "later one"))
                    };
                    format!(
                        "To rewind it, start it from a savepoint taken before that time; Flink knows of {known}. Or {WITHOUT_STATE}"
                    )
                }
            };
        };
        let holds = match holds {
            Holds::Yes => "Its streams still hold everything written since. If it was behind then, it needs older records too.".to_owned(),
            Holds::No(place) => format!("But {place} no longer reaches back that far, so records may be missing."),
            Holds::Unknown(why) => format!("Whether its streams still reach back that far is unknown: {why}."),
        };
        let fleeting = match (point.is_savepoint, self.checkpoints_outlive_it) {
            (true, _) => "",
            (false, true) => " A running job deletes that checkpoint as it takes newer ones.",
            (false, false) => {
                " Flink deletes that checkpoint when the job is cancelled, so copy it first."
            }
        };
        let command = shell::join(["flink", "run", "-s", &path(point)]);
        format!(
            "To rewind it, cancel it and start it from the {} of {}: `{command} …`.{fleeting} {holds}",
            point.kind(),
            time::show(point.at, zone)
        )
    }
}
