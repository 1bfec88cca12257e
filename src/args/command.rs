//! The arguments that apply a plan, not yet quoted for a shell.

use super::positions::format_positions;
use crate::config::Connection;
use crate::model::{
    Change, Decoding, Destination, Mend, PartitionId, PendingChange, PendingIntent, Query,
    Reshaping, Risk, SeekIntent, SplitPoint, TaskChange, TaskSelection, TasksIntent, lsn,
};
use crate::ops::write::{CopyIntent, Draft, Intent};
use crate::ops::{ReadRequest, Session, Start, Visibility};
use crate::text::shell;

/// A longer list is spread over several flags, since an argument has a largest size.
const MAX_IN_A_LIST: usize = 32;

/// The command that shows what a browse has seen, and its flags for that.
pub struct BrowseOutput {
    pub verb: &'static str,
    pub flags: Vec<String>,
}

#[derive(Default)]
struct Flags(Vec<String>);

impl Flags {
    fn value(&mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.0.extend(values.into_iter().flat_map(|value| shell::flag(flag, &value.to_string())));
        self
    }

    fn list(&mut self, flag: &str, values: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        let values = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
        self.value(flag, values.chunks(MAX_IN_A_LIST).map(|part| part.join(",")))
    }

    fn switch(&mut self, flag: &str, is_on: bool) -> &mut Self {
        self.with(is_on.then_some(flag))
    }

    fn with(&mut self, words: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.0.extend(words.into_iter().map(|word| word.to_string()));
        self
    }

    fn seek(&mut self, intent: &SeekIntent) -> &mut Self {
        self.value("--stream", &intent.stream).list("--partition", &intent.partitions);
        match &intent.destination {
            Destination::Time { at, allow_skip } => {
                self.value("--to-time", [at]).switch("--allow-skip", *allow_skip).value(
                    if intent.returns { "--return-after" } else { "--count-until" },
                    intent.count_until,
                )
            }
            Destination::Earliest => self.with(["--to-earliest"]),
            Destination::Latest => self.with(["--to-latest"]),
            Destination::Position(at) => self.value("--to-offset", [at]),
            Destination::Past(at) => self.value("--skip-past", [at]),
            Destination::Shift(by) => self.value("--shift-by", [by]),
            Destination::Snapshot(name) => self.value("--to-snapshot", [name]),
            Destination::File(path) => self.value("--from-file", [path.display()]),
            Destination::Each(each) => self.list("--to-positions", format_positions(each)),
        };
        self.switch("--no-snapshot", intent.no_snapshot).switch("--wait", intent.wait)
    }

    fn reshard(&mut self, change: &Reshaping) -> &mut Self {
        match change {
            Reshaping::To(count) => self.value("--to", [count]),
            Reshaping::Merge(first, second) => {
                self.with(["--merge", first.as_str(), second.as_str()])
            }
            Reshaping::Split(shard, at) => self.value("--split", [shard]).value(
                "--at",
                match at {
                    SplitPoint::Midpoint => None,
                    SplitPoint::Median => Some("median".to_owned()),
                    SplitPoint::Hash(key) => Some(key.to_string()),
                },
            ),
        }
    }

    fn copy(&mut self, copy: &CopyIntent) -> &mut Self {
        self.with(request_flags(&copy.request))
            .value("--limit", copy.request.limit)
            .value("--rate", copy.per_second)
            .value("--partitioner", &copy.partitioner)
            .switch("--keep-times", copy.keep_times)
            .switch("--skip-rejected", copy.skip_rejected);
        match &copy.rewrite.mend {
            Some(Mend::Transform(code)) => self.value("--transform", [code]),
            Some(Mend::Edit { path, .. }) => self.value("--edited", [path.display()]),
            None => self,
        }
    }

    fn places(&mut self, places: &[(PartitionId, String)]) -> &mut Self {
        self.list("--only", places.iter().map(|(partition, at)| format!("{partition}:{at}")))
    }
}

/// A command accepts only what the user has, with one exception: where the plan lists every
/// consumer of its target, the command that applies it is for them all.
pub fn command(draft: &Draft, output: Option<&BrowseOutput>) -> Vec<String> {
    let ((source, target), plan) = (draft.clients(), draft.plan());
    let (session, mut flags) = (&source.session, Flags::default());
    let (verb, operand) = intent_words(
        draft.intent(),
        &target.session.address_of(&target.connection),
        output,
        &mut flags,
    );
    if !draft.intent().follows_a_run() {
        flags.with(connection_flags(session, &source.connection));
    }
    // A URL with a login, a query or a fragment may hold a secret.
    let registry = session.overrides.registry.as_ref().filter(|url| !url.contains(['@', '?', '#']));
    flags
        .value("--registry", registry)
        .value("--config", session.config.unusual_path().map(|path| path.display()));
    for words in overrides(draft) {
        if !flags.0.windows(words.len()).any(|present| present == words) {
            flags.with(words);
        }
    }
    flags.with(["--execute"]).value("--confirm", plan.needs_name().then(|| plan.subject()));
    assemble(verb, operand, flags)
}

fn assemble(verb: &str, operands: Vec<&str>, Flags(flags): Flags) -> Vec<String> {
    let (verb, names) =
        (verb.split(' ').map(str::to_owned), operands.iter().map(|it| (*it).to_owned()));
    if operands.iter().any(|name| name.starts_with('-')) {
        verb.chain(flags).chain(["--".to_owned()]).chain(names).collect()
    } else {
        verb.chain(names).chain(flags).collect()
    }
}

/// Without a connection or consent.
#[cfg(test)]
pub(super) fn of_intent(intent: &Intent, target: &str) -> Vec<String> {
    let mut flags = Flags::default();
    let (verb, operand) = intent_words(intent, target, None, &mut flags);
    assemble(verb, operand, flags)
}

/// Gives the verb and the operands. `target` is the name or URL of the connection that is written to.
fn intent_words<'i>(
    intent: &'i Intent,
    target: &str,
    output: Option<&BrowseOutput>,
    flags: &mut Flags,
) -> (&'static str, Vec<&'i str>) {
    let (verb, operand): (_, Option<&'i str>) = match intent {
        Intent::Seeks(several) => {
            flags.seek(&several.seek);
            return ("seek", several.consumers.iter().map(|name| &**name).collect());
        }
        Intent::Change(Change::PauseConnector { connector }) => {
            ("connectors pause", Some(connector))
        }
        Intent::Change(Change::ResumeConnector { connector }) => {
            ("connectors resume", Some(connector))
        }
        Intent::Change(Change::Pending(PendingIntent { query, change })) => {
            flags
                .value("--stream", &query.stream)
                .value("--from", &query.owners)
                .list("--only", &query.only);
            let PendingChange::Claim { to } = change else {
                return ("pending ack", vec![&query.group]);
            };
            flags.value("--to", [to]);
            ("pending claim", Some(&query.group))
        }
        Intent::Change(Change::Savepoint { job, directory }) => {
            flags.value("--directory", directory);
            ("jobs savepoint", Some(job))
        }
        Intent::Change(Change::Tasks(TasksIntent { queue, change })) => match change {
            TaskChange::Pause => ("tasks pause", Some(queue)),
            TaskChange::Resume => ("tasks resume", Some(queue)),
            TaskChange::Restore(run) => ("undo", Some(run)),
            TaskChange::Run(selection) | TaskChange::Delete(selection) => {
                match selection {
                    TaskSelection::Only(ids) => flags.list("--only", ids),
                    TaskSelection::Cause(text) => flags.value("--cause", [text]),
                };
                (
                    if matches!(change, TaskChange::Run(_)) { "tasks run" } else { "tasks delete" },
                    Some(queue),
                )
            }
        },
        Intent::Drop(drop) => {
            flags
                .value("--consumer", &drop.failed_in)
                .places(&drop.only)
                .with(request_flags(&drop.request))
                .value("--limit", drop.request.limit)
                .value("--hold", drop.hold);
            ("dlq drop", Some(&drop.request.stream))
        }
        Intent::Change(Change::Seek(seek)) => {
            flags.seek(seek);
            ("seek", Some(&seek.consumer))
        }
        Intent::Change(Change::Reshard(reshard)) => {
            flags.reshard(&reshard.change);
            ("reshard", Some(&reshard.stream))
        }
        Intent::Change(Change::AdvanceSlot { slot, to_lsn }) => {
            flags.value("--to-lsn", to_lsn.map(lsn)).switch("--to-latest", to_lsn.is_none());
            ("slots advance", Some(slot))
        }
        Intent::Change(Change::DropSlot { slot }) => ("slots drop", Some(slot)),
        Intent::Change(Change::DropSnapshot { snapshot }) => ("snapshots drop", Some(snapshot)),
        Intent::Change(Change::RestartConnector { connector }) => {
            ("connectors restart", Some(connector))
        }
        Intent::Replay(replay) => {
            flags
                .value("--file", replay.file.as_ref().map(|path| path.display()))
                .value("--into", [&replay.into])
                .value("--into-connection", replay.into_connection.as_ref().map(|_| target))
                .switch("--no-provenance", !replay.provenance)
                .switch("--count", replay.count)
                .copy(&replay.copy);
            ("replay", replay.file.is_none().then_some(&replay.copy.request.stream))
        }
        Intent::Redrive(redrive) => {
            flags
                .value("--into", &redrive.into)
                .value("--consumer", &redrive.failed_in)
                .places(&redrive.only)
                .value("--file", redrive.file.as_ref().map(|path| path.display()))
                .value("--payload", &redrive.copy.rewrite.payload)
                .switch("--again", redrive.again)
                .copy(&redrive.copy)
                .value("--hold", redrive.hold);
            ("dlq redrive", Some(&redrive.copy.request.stream))
        }
        Intent::Browse(browse) => {
            flags
                .with(request_flags(&browse.request))
                .with(output.iter().flat_map(|output| &output.flags))
                .value("--limit", browse.request.limit)
                .value("--hold", browse.hold)
                .switch("--direct", browse.direct);
            let usual = if browse.for_causes {
                "dlq causes"
            } else if browse.holds_failures {
                "dlq show"
            } else {
                "read"
            };
            (output.map_or(usual, |output| output.verb), Some(&browse.request.stream))
        }
        Intent::Undo { id, wait } => {
            flags.switch("--wait", *wait);
            ("undo", Some(id))
        }
        Intent::Resume(resume) => {
            flags
                .value("--rate", resume.per_second)
                .switch("--skip-rejected", resume.skip_rejected);
            ("resume", Some(&resume.id))
        }
    };
    (verb, Vec::from_iter(operand))
}

/// The arguments that accept `risk`.
pub fn override_flag(risk: Risk) -> Vec<&'static str> {
    match risk {
        Risk::SeveralConsumers | Risk::HiddenConsumers => vec!["--all-consumers"],
        Risk::OwnCheckpoints => vec!["--offsets-only"],
        Risk::SkipsUnread => vec!["--allow-skip"],
        risk => vec!["--accept", risk.code()],
    }
}

fn overrides(draft: &Draft) -> Vec<Vec<&'static str>> {
    let (plan, given) = (draft.plan(), draft.accepted());
    let found = Vec::from_iter(plan.findings.iter().filter_map(|finding| finding.risk()));
    let hides_some =
        found.contains(&Risk::HiddenConsumers) && !given.contains(&Risk::HiddenConsumers);
    let words = |risk| match (risk, draft.intent()) {
        // An undo and a resume have these from their run, and take no flag for them.
        (Risk::SeveralConsumers | Risk::HiddenConsumers, Intent::Resume(_))
        | (Risk::OwnCheckpoints, Intent::Undo { .. }) => None,
        (Risk::SeveralConsumers, _) if !hides_some => Some(override_flag(risk)),
        _ if !given.contains(&risk) => None,
        (Risk::SeveralConsumers, _) => Some(vec!["--accept", risk.code()]),
        _ => Some(override_flag(risk)),
    };
    found.into_iter().filter_map(words).collect()
}

/// The flags for a read's range, filters and decoding.
pub fn request_flags(request: &ReadRequest) -> Vec<String> {
    let Decoding { key: key_format, value, proto_files, proto_paths } = &request.decoding;
    let Query { key, headers, texts, patterns, ignore_case, cause, by, jq } = &request.query;
    let mut flags = Flags::default();
    if let Start::Consumer(name) = &request.start {
        flags.value("--consumer", [name]);
    }
    flags
        .value("--from", request.window.from)
        .value("--to", request.window.to)
        .value("--value-format", value)
        .value("--key-format", key_format);
    for range in &request.partitions {
        if range.is_whole() {
            flags.value("--partition", [&range.partition]);
        } else {
            flags.value("--offsets", [range]);
        }
    }
    flags
        .value("--proto", proto_files.iter().map(|path| path.display()))
        .value("--proto-path", proto_paths.iter().map(|path| path.display()))
        .switch("--scan-to-end", request.scan_to_end)
        .switch("--uncommitted", request.visibility != Visibility::default())
        .value("--key", key)
        .value("--header", headers)
        .value("--grep", texts)
        .value("--regex", patterns)
        .value("--cause", cause)
        .value("--by", by)
        .value("--where", jq)
        .switch("--ignore-case", *ignore_case);
    flags.0
}

/// The flags that select `connection`. They hold no secret.
pub fn connection_flags(session: &Session, connection: &Connection) -> Vec<String> {
    let mut flags = Flags::default();
    flags.with(["-c", &session.address_of(connection)]);
    if !session.is_configured(connection) {
        flags
            .value("--properties", connection.properties_file.as_ref().map(|path| path.display()))
            .value("--profile", &connection.profile);
        if let Some(proxy) = &connection.proxy {
            flags.value(&format!("--{}", proxy.setting()), Some(proxy.address()));
        }
    }
    flags.0
}

/// The command line that goes on from the run `id`, under the config of its `command`.
pub fn follow_up(command: &[String], verb: &str, id: &str) -> String {
    let config = command.windows(2).find(|pair| pair[0] == "--config");
    shell::join(
        ["weir", verb, id].into_iter().chain(config.into_iter().flatten().map(String::as_str)),
    )
}
