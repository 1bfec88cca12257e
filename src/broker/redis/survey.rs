//! The order of a survey's calls: keys, XINFO, and then what each group needs beyond that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use redis::{Value, cmd};

use super::backlog::{self, Evidence};
use super::discovery::Keys;
use super::state::{Count, Group, State, info};
use super::{Redis, WORDS, whole_stream};
use crate::broker::{Lag, not_found};
use crate::model::{
    Consumer, Failure, FailureKind, Name, Partition, Position, Reading, Scope, Stream, Survey,
};
use crate::text::human;

const LOSS_SHOWN: Duration = Duration::from_secs(600);
/// What a request is worth, for the budget of a watch.
const COMMANDS_A_REQUEST: usize = 10;
const ENTRIES_A_REQUEST: u64 = 100;

/// By stream and group: how many were seen trimmed unread, and when.
#[derive(Default)]
pub struct Losses(Mutex<HashMap<(Name, Name), (u64, Instant)>>);

impl Redis {
    /// A survey of the streams alone, and what it was made from.
    pub(super) async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Survey, Vec<State>), Failure> {
        let (mut states, mut keys) = (vec![], Keys::default());
        match only {
            Some(name) => states.push(self.state(name, deadline).await?),
            None => keys = self.keys(deadline).await?,
        }
        let names = Vec::from_iter(keys.names);
        let mut missing = Vec::<(Failure, Vec<&Name>)>::new();
        for (name, state) in names.iter().zip(self.states(&names, deadline).await) {
            match state {
                Ok(state) => states.push(state),
                Err(gone)
                    if gone.kind == FailureKind::NotFound && self.settings.streams.is_none() => {}
                Err(failure) => {
                    match missing.iter_mut().find(|(other, _)| other.kind == failure.kind) {
                        Some((_, names)) => names.push(name),
                        None => missing.push((failure, vec![name])),
                    }
                }
            }
        }
        let gap = |(failure, names): (Failure, Vec<_>)| {
            let kind = if failure.kind == FailureKind::NotFound {
                FailureKind::Other
            } else {
                failure.kind
            };
            Failure { kind, ..failure.about(&format!("{} cannot be shown", human::list(names, 3))) }
        };
        keys.gaps.extend(missing.into_iter().map(gap));
        let survey = Survey {
            streams: states.iter().map(|state| Arc::new(self.stream(state))).collect(),
            gaps: keys.gaps,
            requests: keys.calls + 2 * states.len() / COMMANDS_A_REQUEST,
            ..Survey::new(Timestamp::now())
        };
        Ok((survey, states))
    }

    fn stream(&self, state: &State) -> Stream {
        let removed = state.added.map(|added| human::grouped(added.saturating_sub(state.length)));
        let origin = self.settings.dead_letters.get(&state.name).map(|it| &it.from);
        let settings = [
            ("first id", state.first.map(|id| id.to_string())),
            ("last id", Some(state.last_added.to_string())),
            ("trimmed or deleted", removed),
            ("groups", Some(state.groups.len().to_string())),
        ];
        let partition = Partition {
            start: Reading::exact(state.start().position()),
            end: Reading::exact(Position::spelled(state.last_added, state.added)),
            ..Partition::new(whole_stream())
        };
        Stream {
            depth: Reading::exact(state.length),
            trimmed_to: state
                .first
                .filter(|_| state.added > Some(state.length))
                .and_then(|id| id.time()),
            settings: settings
                .into_iter()
                .filter_map(|(name, it)| Some((name.into(), it?.into())))
                .collect(),
            note: origin.map(|origin| format!("dead letters of {origin}").into()),
            partitions: vec![partition],
            ..Stream::new(state.name.clone(), &WORDS)
        }
    }

    async fn evidence<'a>(
        &self,
        groups: Vec<(&'a State, &'a Group)>,
        deadline: Instant,
    ) -> Vec<Evidence<'a>> {
        let mut commands = vec![];
        for (state, group) in &groups {
            let mut pending = cmd("XPENDING");
            pending.arg(&[&*state.name, &*group.name, "-", "+"]).arg(self.settings.count_limit);
            let consumers = info("CONSUMERS", &state.name).arg(&*group.name).to_owned();
            let wanted = [(group.pending, pending), (group.consumers, consumers)].into_iter();
            commands.extend(
                wanted.filter(|(count, _)| *count > 0).map(|(_, it)| (state.name.clone(), it)),
            );
        }
        let mut answers = self.nodes.ask_all(commands, deadline).await.into_iter();
        let mut answer = |count: u64| {
            let answer = (count > 0).then(|| answers.next()).flatten().unwrap_or(Ok(Value::Nil));
            answer.map_err(|failure| Name::from(failure.cause))
        };
        let evidence = |(state, group): (&'a State, &'a Group)| Evidence {
            state,
            group,
            undelivered: Count::to_end(state, group.last_delivered.next()),
            pending: answer(group.pending).map(backlog::pending_entries),
            consumers: answer(group.consumers).map(backlog::consumers),
        };
        groups.into_iter().map(evidence).collect()
    }

    fn rows(&self, evidence: &[Evidence], now: Timestamp) -> Vec<Consumer> {
        let mut losses = self.losses.0.lock();
        losses.retain(|_, (_, seen)| seen.elapsed() < LOSS_SHOWN);
        let row = |evidence: &Evidence| {
            let key = (evidence.state.name.clone(), evidence.group.name.clone());
            if let Some(lost @ 1..) = evidence.trimmed_unread() {
                losses.insert(key.clone(), (lost, Instant::now()));
            }
            evidence.row(losses.get(&key).map(|(lost, _)| *lost), self.settings.poison_after, now)
        };
        evidence.iter().map(row).collect()
    }
}

#[async_trait]
impl Lag for Redis {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let (mut survey, states) = self.streams(scope.stream.as_ref(), deadline).await?;
        let mut all = vec![];
        for state in &states {
            all.extend(state.groups.iter().map(|group| (state, group)));
        }
        let wanted =
            Vec::from_iter(all.iter().copied().filter(|(_, it)| scope.has_consumer(&it.name)));
        if let Some(name) =
            scope.consumer.as_ref().filter(|_| wanted.is_empty() && survey.gaps.is_empty())
        {
            return Err(not_found(
                "group",
                name,
                all.iter().map(|(_, group)| &group.name),
                "weir lag",
            ));
        }
        let mut evidence = self.evidence(wanted, deadline).await;
        let counted =
            self.count(evidence.iter_mut().map(|it| &mut it.undelivered).collect(), deadline).await;
        let listed: usize = evidence.iter().flat_map(|it| &it.pending).map(Vec::len).sum();
        survey.requests += 3 * evidence.len() / COMMANDS_A_REQUEST;
        survey.requests += ((counted + listed as u64) / ENTRIES_A_REQUEST) as usize;
        survey.consumers = self.rows(&evidence, survey.at);
        Ok(survey)
    }
}
