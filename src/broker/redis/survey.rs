//! The order of a survey's calls: keys, XINFO, and then what each group needs beyond that.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;
use redis::{Cmd, Value, cmd};

use super::backlog::{self, Evidence};
use super::count::Count;
use super::discovery::Keys;
use super::memory::Earlier;
use super::pacer::{BYTES_IN_FLIGHT, fitting, share_of};
use super::state::{Group, State, info};
use super::{Redis, WORDS, whole_stream};
use crate::broker::{Lag, not_found};
use crate::model::{
    Failure, FailureKind, Name, Partition, Position, Reading, Scope, Stream, Survey,
};
use crate::text::human;

/// What a request is worth, for the budget of a watch.
const COMMANDS_A_REQUEST: usize = 10;
/// About the size of one pending entry or one consumer in a list.
const ITEM_BYTES: u64 = 100;
const MOST_ITEMS: u64 = BYTES_IN_FLIGHT / ITEM_BYTES;
/// The groups of one look share this many pending entries.
const PENDING_A_LOOK: u64 = 20_000;
const FEWEST_PENDING: u64 = 100;
/// Where Redis has a lag of its own, entries are counted only as far as both of these.
const CHECKED_BYTES: u64 = 128 << 10;
const CHECKED_ENTRIES: u64 = 1000;

impl Redis {
    /// A survey of the streams alone, and what it was made from.
    pub(super) async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Survey, Vec<State>), Failure> {
        let (mut states, mut keys, spent) = (vec![], Keys::default(), self.pacer.spent());
        match only {
            Some(name) => states.push(self.state(name, deadline).await?),
            None => keys = self.keys(deadline).await?,
        }
        let names = Vec::from_iter(keys.names);
        if only.is_none() {
            self.sizes.keep_only(&names);
        }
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
        let mut survey = Survey {
            streams: states.iter().map(|state| Arc::new(self.stream(state))).collect(),
            gaps: keys.gaps,
            requests: keys.calls + 3 * states.len() / COMMANDS_A_REQUEST,
            ..Survey::new(Timestamp::now())
        };
        survey.requests = survey.requests.max(self.requests_since(spent));
        Ok((survey, states))
    }

    fn stream(&self, state: &State) -> Stream {
        let removed = state.removed().map(human::grouped);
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

    /// What the bytes since `spent` are worth in requests.
    fn requests_since(&self, spent: u64) -> usize {
        self.watch.requests_for(self.pacer.spent() - spent)
    }

    /// Sends commands that each list the given number of items. One that would list none is not sent.
    async fn lists(
        &self,
        kind: &'static str,
        commands: Vec<(Name, Cmd, u64)>,
        deadline: Instant,
    ) -> Vec<Result<Value, Name>> {
        let stop = share_of(deadline, 4);
        let mut answers = Vec::from_iter(commands.iter().map(|(.., items)| match *items {
            ..=MOST_ITEMS => Ok(Value::Nil),
            _ => Err(format!("{} are too many to list", human::grouped(*items)).into()),
        }));
        let is_due = |index: &usize| (1..=MOST_ITEMS).contains(&commands[*index].2);
        let mut due = &Vec::from_iter((0..commands.len()).filter(is_due))[..];
        while !due.is_empty() {
            let sizes = due.iter().map(|index| commands[*index].2 * ITEM_BYTES);
            let (batch, rest) = due.split_at(fitting(sizes));
            let sent = batch.iter().map(|index| &commands[*index]);
            let sent = sent.map(|(key, command, _)| (key.clone(), command.clone())).collect();
            let received = self.ask_optional(kind, sent, stop, deadline).await;
            for (index, answer) in batch.iter().zip(received) {
                answers[*index] = answer.map_err(|failure| failure.cause.into());
            }
            due = rest;
        }
        answers
    }

    /// The count of what a group has not been given, before any call is made for it.
    fn undelivered(&self, state: &State, group: &Group, earlier: Option<&Earlier>) -> Count {
        let checked = (CHECKED_BYTES / state.entry_bytes).min(CHECKED_ENTRIES);
        let own_lag = backlog::sound_lag(state, group);
        let limit = match own_lag {
            // Only a removal can have made it wrong. The first entry is still needed for its age.
            Some(lag) if lag > checked && state.removed() == Some(0) => 0,
            Some(_) => checked.min(self.settings.count_limit),
            None => self.settings.count_limit,
        };
        let count = Count::to_end(state, group.last_delivered.next(), limit);
        match earlier.and_then(|earlier| earlier.count_for(state, group)) {
            Some(earlier) if own_lag.is_some() => count.resuming(earlier),
            Some(earlier) => count.resuming(earlier).with_fresh_limit(),
            None => count,
        }
    }

    async fn evidence<'a>(
        &self,
        groups: Vec<(&'a State, &'a Group)>,
        deadline: Instant,
    ) -> Vec<Evidence<'a>> {
        let with_pending = groups.iter().filter(|(_, group)| group.pending > 0).count() as u64;
        let most = (PENDING_A_LOOK / with_pending.max(1)).clamp(FEWEST_PENDING, MOST_ITEMS);
        let most = most.min(self.settings.count_limit);
        let consumers = groups.iter().map(|(state, group)| {
            let command = info("CONSUMERS", &state.name).arg(&*group.name).to_owned();
            (state.name.clone(), command, group.consumers)
        });
        let consumers = self.lists("XINFO CONSUMERS", consumers.collect(), deadline).await;
        let pending = groups.iter().map(|(state, group)| {
            let mut command = cmd("XPENDING");
            command.arg(&[&*state.name, &*group.name, "-", "+"]).arg(most);
            (state.name.clone(), command, group.pending.min(most))
        });
        let pending = self.lists("XPENDING", pending.collect(), deadline).await;
        let mut all = vec![];
        for (((state, group), pending), consumers) in groups.into_iter().zip(pending).zip(consumers)
        {
            let earlier = self.memory.recall(state, group);
            all.push(Evidence {
                state,
                group,
                undelivered: self.undelivered(state, group, earlier.as_ref()),
                pending: pending.map(backlog::pending_entries),
                consumers: consumers.map(backlog::consumers),
                earlier,
            });
        }
        let counts = all.iter_mut().map(|evidence| &mut evidence.undelivered).collect();
        self.count_within_budget(counts, deadline).await;
        all
    }
}

#[async_trait]
impl Lag for Redis {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let spent = self.pacer.spent();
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
        let evidence = self.evidence(wanted, deadline).await;
        survey.requests += 3 * evidence.len() / COMMANDS_A_REQUEST;
        survey.requests = survey.requests.max(self.requests_since(spent));
        let (poison_after, now) = (self.settings.poison_after, survey.at);
        survey.consumers = evidence.iter().map(|it| it.row(poison_after, now)).collect();
        let undated = evidence.iter().filter(|it| it.removed_unread(now).is_undated);
        if let groups @ [_, ..] = &Vec::from_iter(undated.map(|it| &it.group.name))[..] {
            survey.notices.push(format!(
                "entries were trimmed unread for {}, and Redis does not tell when",
                human::list(groups, 3)
            ));
        }
        self.memory.keep(&evidence);
        Ok(survey)
    }
}
