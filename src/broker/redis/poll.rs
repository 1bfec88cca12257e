//! The order of a poll's calls: keys, XINFO, and then what each group needs beyond that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use redis::{Cmd, Value, cmd};

use super::adapter::{Redis, WORDS, whole_stream};
use super::backlog::{self, Evidence};
use super::budget::{BYTES_IN_FLIGHT, fitting};
use super::count::{Count, count_within_budget};
use super::discovery::Keys;
use super::last_poll::LastPoll;
use super::pending::owners;
use super::xinfo::{GroupInfo, StreamInfo, xinfo_command};
use crate::broker::{Lag, not_found};
use crate::model::{
    Failure, FailureKind, Histories, HistoryRequest, Name, Partition, Poll, Position, Reading,
    Scope, Stream,
};
use crate::net::partway_to;
use crate::text::human;

/// This many commands count as one request in the budget of a watch.
const COMMANDS_PER_REQUEST: usize = 10;
/// About the size of one pending entry or one consumer in a list.
const ITEM_BYTES: u64 = 100;
const MAX_ITEMS: u64 = BYTES_IN_FLIGHT / ITEM_BYTES;
/// The groups of one poll share this many pending entries.
const PENDING_PER_POLL: u64 = 20_000;
const MIN_PENDING: u64 = 100;
/// Where Redis has a lag of its own, entries are counted only as far as both of these.
const CHECKED_BYTES: u64 = 128 << 10;
const CHECKED_ENTRIES: u64 = 1000;
/// A group that has not been seen for this long is forgotten.
const KEPT_FOR: Duration = Duration::from_secs(600);

impl Redis {
    /// A poll of the streams without their groups, and the XINFO answers behind it.
    pub async fn streams(
        &self,
        only: Option<&Name>,
        deadline: Instant,
    ) -> Result<(Poll, Vec<StreamInfo>), Failure> {
        let spent = self.budget.spent();
        let (mut infos, mut keys) = match only {
            Some(name) => (vec![self.describe(name, deadline).await?], Keys::default()),
            None => (vec![], self.discovery.keys(deadline).await?),
        };
        if only.is_none() {
            self.info_sizes.lock().retain(|name, _| keys.names.contains(name));
        }
        let names = Vec::from_iter(keys.names);
        let mut missing = Vec::<(Failure, Vec<&Name>)>::new();
        for (name, info) in names.iter().zip(self.describe_all(&names, deadline).await) {
            match info {
                Ok(info) => infos.push(info),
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
        for (mut failure, names) in missing {
            if failure.kind == FailureKind::NotFound {
                failure.kind = FailureKind::Other;
            }
            keys.gaps.push(failure.about(&format!("{} cannot be shown", human::list(names, 3))));
        }
        let requests = keys.calls + 3 * infos.len() / COMMANDS_PER_REQUEST;
        let poll = Poll {
            streams: infos.iter().map(|info| Arc::new(self.stream(info))).collect(),
            gaps: keys.gaps,
            requests: requests.max(self.requests_since(spent)),
            ..Poll::new(Timestamp::now())
        };
        Ok((poll, infos))
    }

    fn stream(&self, info: &StreamInfo) -> Stream {
        let is_trimmed = info.added > Some(info.length);
        let origin = self.settings.dead_letters.get(&info.name).map(|it| &it.from);
        let settings = [
            ("first id", info.first.map(|id| id.to_string())),
            ("last id", Some(info.last_added.to_string())),
            ("trimmed or deleted", info.removed().map(human::grouped)),
            ("groups", Some(info.groups.len().to_string())),
        ];
        let settings =
            settings.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into())));
        let partition = Partition {
            start: Reading::exact(info.start().position()),
            end: Reading::exact(Position::with_text(info.last_added, info.added)),
            ..Partition::new(whole_stream())
        };
        Stream {
            depth: Reading::exact(info.length),
            trimmed_to: info.first.filter(|_| is_trimmed).and_then(|id| id.time()),
            settings: settings.collect(),
            note: origin.map(|origin| format!("dead letters of {origin}").into()),
            partitions: vec![partition],
            ..Stream::new(info.name.clone(), &WORDS)
        }
    }

    /// What the bytes since `spent` are worth in requests.
    fn requests_since(&self, spent: u64) -> usize {
        self.watch.requests_for(self.budget.spent() - spent)
    }

    /// Sends commands that each list the given number of items. One that would list none is not sent.
    async fn fetch_lists(
        &self,
        kind: &'static str,
        commands: Vec<(Name, Cmd, u64)>,
        deadline: Instant,
    ) -> Vec<Result<Value, Name>> {
        let stop = partway_to(deadline, 4);
        let mut answers = Vec::from_iter(commands.iter().map(|(.., items)| match *items {
            ..=MAX_ITEMS => Ok(Value::Nil),
            _ => Err(format!("{} are too many to list", human::grouped(*items)).into()),
        }));
        let is_due = |index: &usize| (1..=MAX_ITEMS).contains(&commands[*index].2);
        let mut due = &Vec::from_iter((0..commands.len()).filter(is_due))[..];
        while !due.is_empty() {
            let sizes = due.iter().map(|index| commands[*index].2 * ITEM_BYTES);
            let (batch, rest) = due.split_at(fitting(sizes));
            let sent = batch.iter().map(|index| &commands[*index]);
            let sent = sent.map(|(key, command, _)| (key.clone(), command.clone())).collect();
            let received = self.budget.ask_optional(kind, sent, stop, deadline).await;
            for (index, answer) in batch.iter().zip(received) {
                answers[*index] = answer.map_err(|failure| failure.cause.into());
            }
            due = rest;
        }
        answers
    }

    /// The count of what a group has not been given, before any call is made for it.
    fn undelivered(
        &self,
        info: &StreamInfo,
        group: &GroupInfo,
        last_poll: Option<&LastPoll>,
    ) -> Count {
        let checked = (CHECKED_BYTES / info.entry_bytes).min(CHECKED_ENTRIES);
        let trusted_lag = backlog::trusted_lag(info, group);
        let limit = match trusted_lag {
            // Only a removal can have made it wrong. The first entry is still needed for its age.
            Some(lag) if lag > checked && info.removed() == Some(0) => 0,
            Some(_) => checked.min(self.settings.count_limit),
            None => self.settings.count_limit,
        };
        let count = Count::to_end(info, group.last_delivered.next(), limit);
        match last_poll.and_then(|last_poll| last_poll.count_for(info, group)) {
            Some(earlier) if trusted_lag.is_some() => count.resuming(earlier),
            Some(earlier) => count.resuming(earlier).with_fresh_limit(),
            None => count,
        }
    }

    async fn evidence<'a>(
        &self,
        groups: Vec<(&'a StreamInfo, &'a GroupInfo)>,
        deadline: Instant,
    ) -> Vec<Evidence<'a>> {
        let with_pending = groups.iter().filter(|(_, group)| group.pending > 0).count() as u64;
        let limit = (PENDING_PER_POLL / with_pending.max(1)).clamp(MIN_PENDING, MAX_ITEMS);
        let limit = limit.min(self.settings.count_limit);
        let consumers = groups.iter().map(|(info, group)| {
            let command = xinfo_command("CONSUMERS", &info.name).arg(&*group.name).to_owned();
            (info.name.clone(), command, group.consumers)
        });
        let consumers = self.fetch_lists("XINFO CONSUMERS", consumers.collect(), deadline).await;
        let pending = groups.iter().map(|(info, group)| {
            let mut command = cmd("XPENDING");
            command.arg(&[&*info.name, &*group.name, "-", "+"]).arg(limit);
            (info.name.clone(), command, group.pending.min(limit))
        });
        let pending = self.fetch_lists("XPENDING", pending.collect(), deadline).await;
        let mut all = vec![];
        for (((info, group), pending), consumers) in groups.into_iter().zip(pending).zip(consumers)
        {
            let last_poll =
                self.last_polls.lock().get(&(info.name.clone(), group.name.clone())).cloned();
            all.push(Evidence {
                info,
                group,
                undelivered: self.undelivered(info, group, last_poll.as_ref()),
                pending: pending.map(backlog::pending_entries),
                consumers: consumers.map(owners),
                last_poll,
            });
        }
        let counts = all.iter_mut().map(|evidence| &mut evidence.undelivered).collect();
        count_within_budget(&self.budget, counts, deadline).await;
        all
    }

    fn remember(&self, all: &[Evidence]) {
        let mut last_polls = self.last_polls.lock();
        last_polls.retain(|_, last| last.at.elapsed() < KEPT_FOR);
        for evidence in all {
            let key = (evidence.info.name.clone(), evidence.group.name.clone());
            last_polls.insert(key, evidence.for_next_poll());
        }
    }
}

#[async_trait]
impl Lag for Redis {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        self.histories(requests, deadline).await
    }

    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let spent = self.budget.spent();
        let (mut poll, infos) = self.streams(scope.stream.as_ref(), deadline).await?;
        let all = infos.iter().flat_map(|info| info.groups.iter().map(move |group| (info, group)));
        let all = Vec::from_iter(all);
        let mut wanted = all.clone();
        wanted.retain(|(_, group)| scope.has_consumer(&group.name));
        if let Some(name) = &scope.consumer
            && wanted.is_empty()
            && poll.gaps.is_empty()
        {
            let known = all.iter().map(|(_, group)| &group.name);
            return Err(not_found("group", name, known, "weir lag"));
        }
        let evidence = self.evidence(wanted, deadline).await;
        poll.requests += 3 * evidence.len() / COMMANDS_PER_REQUEST;
        poll.requests = poll.requests.max(self.requests_since(spent));
        let now = poll.at;
        poll.consumers =
            evidence.iter().map(|it| it.row(self.settings.poison_after, now)).collect();
        let undated = evidence.iter().filter(|it| it.removed_unread(now).is_undated);
        if let groups @ [_, ..] = &Vec::from_iter(undated.map(|it| &it.group.name))[..] {
            poll.notices.push(format!(
                "entries were trimmed unread for {}, and Redis does not report when",
                human::list(groups, 3)
            ));
        }
        self.remember(&evidence);
        Ok(poll)
    }
}
