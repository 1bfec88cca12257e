//! Moves a group. Its position is the last entry that it was given, so it reads on from the next.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use redis::{Value, cmd};

use super::adapter::{Redis, whole_stream};
use super::count::Count;
use super::id::Id;
use super::xinfo::{GroupInfo, StreamInfo, xinfo_command};
use super::{backlog, pending, reply};
use crate::broker::{ConsumerPositions, Resolution, Seek, log_seek, not_found};
use crate::guard::Approved;
use crate::model::{
    Destination, Failure, FailureKind, Member, Move, Name, PlanFinding, Remedy, SeekTarget,
};
use crate::text::human;

/// A consumer that has asked this recently is running.
const ACTIVE_WITHIN: Duration = Duration::from_secs(10);

/// CLIENT LIST gives whole seconds, from a clock that the server updates ten times a second.
const SAME_WAIT: Duration = Duration::from_secs(2);

/// WATCH does not notice XREADGROUP, so only a script can compare and set.
const COMPARE_AND_SET: &str = "
for _, group in ipairs(redis.call('XINFO', 'GROUPS', KEYS[1])) do
  local field = {}
  for i = 1, #group, 2 do field[group[i]] = group[i + 1] end
  if field['name'] == ARGV[1] and field['last-delivered-id'] == ARGV[2] then
    redis.call('XGROUP', 'SETID', KEYS[1], ARGV[1], unpack(ARGV, 3))
    return 1
  end
end
return 0";

fn parse_id(text: Option<&String>) -> Result<Id, Failure> {
    let text = text.ok_or(Failure::refused("a group cannot be left without a position"))?;
    pending::parse_id(text)
}

#[async_trait]
impl Seek for Redis {
    async fn consumer_positions(
        &self,
        consumer: &Name,
        stream: Option<&Name>,
        deadline: Instant,
    ) -> Result<ConsumerPositions, Failure> {
        let mut keys = self.discovery.keys(deadline).await?;
        if let Some(gap) = keys.gaps.pop().filter(|_| stream.is_none()) {
            return Err(gap.with_remedy(Remedy::ChooseStream));
        }
        keys.names.extend(stream.cloned());
        let names = Vec::from_iter(keys.names);
        let mut found = ConsumerPositions { consumer: consumer.clone(), ..Default::default() };
        let mut others = vec![];
        for (name, info) in names.iter().zip(self.describe_all(&names, deadline).await) {
            let is_wanted = stream.is_none_or(|stream| stream == name);
            let (groups, last_added) = match info {
                Ok(info) => (info.groups, info.last_added),
                Err(failure) if failure.kind == FailureKind::NotFound || !is_wanted => continue,
                Err(failure) => return Err(failure),
            };
            others.extend(groups.iter().map(|group| group.name.clone()));
            let Some(group) = groups.iter().find(|group| group.name == *consumer) else { continue };
            found.streams.insert(name.clone());
            found.positions.insert((name.clone(), whole_stream()), group.last_delivered.position());
            // Groups of one name on other streams may be other programs.
            if is_wanted {
                let is_at_end = group.last_delivered >= last_added;
                let running = self.running_members(name, consumer, is_at_end, deadline).await?;
                found.members.extend(running);
            }
        }
        if found.streams.is_empty() {
            return Err(not_found("group", consumer, others.iter(), "weir lag"));
        }
        Ok(found)
    }

    async fn resolve(
        &self,
        target: &SeekTarget,
        current: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        let mut resolution = match &target.destination {
            Destination::Each(each) => {
                let mut moves = vec![];
                for ((stream, partition), after) in each {
                    moves.push(Move {
                        stream: stream.clone(),
                        partition: partition.clone(),
                        before: current.position(stream, partition).map(ToString::to_string),
                        after: Some(parse_id(after.as_ref())?.to_string()),
                        repeated: None,
                        skipped: None,
                    });
                }
                Resolution { moves, ..Resolution::default() }
            }
            _ => {
                let mut unread = current.clone();
                unread.positions.values_mut().for_each(|at| *at = Id::of(at).next().position());
                let mut resolution = log_seek::resolve(self, target, &unread, deadline).await?;
                resolution.moves.retain(|step| step.before != step.after);
                for step in &mut resolution.moves {
                    step.before = Some(parse_id(step.before.as_ref())?.previous().to_string());
                    let after =
                        self.id_before(&step.stream, parse_id(step.after.as_ref())?, deadline);
                    step.after = Some(after.await?.to_string());
                }
                resolution
            }
        };
        resolution.moves.retain(|step| step.before != step.after);
        for step in &mut resolution.moves {
            let info = self.describe(&step.stream, deadline).await?;
            self.count_move(step, &info, deadline).await?;
            let Some(group) = info.groups.iter().find(|it| it.name == current.consumer) else {
                continue;
            };
            resolution.findings.extend(pending_warning(&info.name, group));
            resolution.findings.extend(self.blocked_warning(&info, group, deadline).await);
        }
        Ok(Resolution { has_opaque_positions: true, ..resolution })
    }

    async fn commit(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let operation = approved.seek()?;
        let mut scripts = vec![];
        for step in &operation.moves {
            let (before, after) = (parse_id(step.before.as_ref())?, parse_id(step.after.as_ref())?);
            let mut script = cmd("EVAL");
            script.arg(COMPARE_AND_SET).arg(1).arg(&[&*step.stream, &*operation.consumer]);
            script.arg(before.to_string()).arg(after.to_string());
            if let Some(read) = self.entries_up_to(&step.stream, after, deadline).await? {
                script.arg("ENTRIESREAD").arg(read);
            }
            scripts.push((step.stream.clone(), script));
        }
        let outcome = |answer| match answer? {
            Value::Int(1) => Ok(()),
            _ => Err(Failure::refused("a consumer has read further since the plan")),
        };
        Ok(self.nodes.write_all(scripts, deadline).await.into_iter().map(outcome).collect())
    }
}

impl Redis {
    async fn running_members(
        &self,
        stream: &Name,
        group: &str,
        is_at_end: bool,
        deadline: Instant,
    ) -> Result<Vec<Member>, Failure> {
        let command = xinfo_command("CONSUMERS", stream).arg(group).to_owned();
        let all = pending::owners(self.nodes.ask(stream, command, deadline).await?);
        // A consumer blocks only when it has nothing to read.
        let may_block = is_at_end && !all.is_empty();
        let waits = if may_block { self.blocked_reads(stream, deadline).await } else { vec![] };
        let is_running =
            |idle| idle < ACTIVE_WITHIN || waits.iter().any(|it| it.abs_diff(idle) < SAME_WAIT);
        Ok(all.iter().filter(|it| is_running(it.idle)).map(backlog::member).collect())
    }

    /// For how long each client of the stream's server has been blocked in XREADGROUP. Redis does
    /// not say on what, but a consumer that is blocked has been idle for just as long.
    async fn blocked_reads(&self, stream: &Name, deadline: Instant) -> Vec<Duration> {
        let list =
            self.nodes.ask_text(stream, &["CLIENT", "LIST", "TYPE", "normal"], deadline).await;
        let wait = |line: &str| {
            let field = |name| line.split(' ').find_map(|pair| pair.strip_prefix(name));
            let is_blocked = field("cmd=")? == "xreadgroup" && field("flags=")?.contains('b');
            is_blocked.then_some(Duration::from_secs(field("idle=")?.parse().ok()?))
        };
        list.unwrap_or_default().lines().filter_map(wait).collect()
    }

    /// Before 7.2 a read that finds nothing leaves a consumer's idle time running, and CLIENT LIST
    /// may be denied. A consumer can then be blocked without a sign, and a seek does not wake it.
    async fn blocked_warning(
        &self,
        info: &StreamInfo,
        group: &GroupInfo,
        deadline: Instant,
    ) -> Option<PlanFinding> {
        if group.last_delivered < info.last_added {
            return None;
        }
        let (name, group) = (&info.name, &group.name);
        let clients = self.nodes.ask_text(name, &["INFO", "clients"], deadline).await;
        let text = format!(
            "If a consumer of {group} is still blocked in XREADGROUP, it gets nothing until it reads \
             again or an entry is added to {name}."
        );
        let is_ruled_out =
            clients.is_ok_and(|it| reply::info_field(&it, "blocked_clients") == Some("0"));
        (!is_ruled_out).then(|| PlanFinding::warning("may-be-blocked", text))
    }

    /// Where a group must be to read on from `next`. Any id in the gap would do, but people know
    /// those of entries, and 0-0.
    async fn id_before(&self, stream: &Name, next: Id, deadline: Instant) -> Result<Id, Failure> {
        let info = self.describe(stream, deadline).await?;
        let last = next.previous();
        if next <= info.start() {
            let is_untrimmed = info.added.is_none_or(|added| added == info.length);
            return Ok(if is_untrimmed { Id::ZERO } else { last });
        }
        let ask =
            cmd("XREVRANGE").arg(&[&**stream, &last.to_string(), "-", "COUNT", "1"]).to_owned();
        Ok(reply::id(&self.nodes.ask(stream, ask, deadline).await?).unwrap_or(last))
    }

    /// Fills in how many entries the move repeats or skips. It refuses a move past the end.
    async fn count_move(
        &self,
        step: &mut Move,
        info: &StreamInfo,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let (before, after) = (parse_id(step.before.as_ref())?, parse_id(step.after.as_ref())?);
        if after > info.last_added {
            let (stream, newest) = (&step.stream, info.last_added);
            return Err(Failure::refused(format!(
                "{after} is beyond the newest entry of {stream}, {newest}"
            ))
            .then("The group would miss entries that are added before that id. ")
            .with_remedy(Remedy::SeekToEnd));
        }
        let (from, to) = (before.min(after).next(), before.max(after).next());
        let count = Count::new(info, from, to, self.settings.count_limit);
        let passed = count.finish(&self.nodes, deadline).await;
        (step.repeated, step.skipped) =
            if after < before { (passed, Some(0)) } else { (Some(0), passed) };
        Ok(())
    }

    /// The value for ENTRIESREAD, on which Redis bases its own lag, if it is known exactly.
    async fn entries_up_to(
        &self,
        stream: &Name,
        id: Id,
        deadline: Instant,
    ) -> Result<Option<u64>, Failure> {
        let info = self.describe(stream, deadline).await?;
        let is_past_a_loss = id.next() < info.start() && info.added != Some(info.length);
        if !info.is_whole_after(id) || is_past_a_loss {
            return Ok(None);
        }
        let later = Count::to_end(&info, id.next(), self.settings.count_limit);
        let later = later.finish(&self.nodes, deadline).await;
        Ok(info.added.zip(later).and_then(|(added, later)| added.checked_sub(later)))
    }
}

fn pending_warning(stream: &Name, group: &GroupInfo) -> Option<PlanFinding> {
    let pending = human::grouped(group.pending);
    let text = format!(
        "Pending entries in {stream} stay pending ({pending}). An entry that is read again restarts its delivery count."
    );
    (group.pending > 0).then(|| PlanFinding::warning("pending-stays", text))
}
