//! The command line of a write, and the writes that several adapters have.

use crate::support::records::text;
use crate::support::weir::Weir;

/// A name as one word of a command line.
pub fn quoted(name: &str) -> String {
    shlex::try_quote(name).unwrap().into_owned()
}

/// A command that prints a plan, and applies it with `--execute`.
#[derive(Debug)]
pub struct Write {
    /// The command with its flags.
    command: String,
    /// The argument that is not a flag's, if there is one.
    subject: Option<String>,
    /// The name that `--confirm` must be given.
    confirm: String,
}

impl Write {
    /// A write that is confirmed by the name of its subject.
    pub fn new(command: &str, subject: &str) -> Self {
        Self { command: command.into(), subject: Some(subject.into()), confirm: subject.into() }
    }

    /// The same write, confirmed by another name.
    pub fn confirmed_by(self, name: &str) -> Self {
        Self { confirm: name.into(), ..self }
    }

    /// A copy of a whole stream.
    pub fn replay(source: &str, target: &str) -> Self {
        let command = format!("replay --all-consumers --into={}", quoted(target));
        Self::new(&command, source).confirmed_by(target)
    }

    /// A redrive of a whole dead-letter queue.
    pub fn redrive(queue: &str, target: &str) -> Self {
        Self::new(&format!("dlq redrive --into={}", quoted(target)), queue).confirmed_by(target)
    }

    /// Each way to browse a dead-letter queue, and then its redrive to `origin`.
    pub fn all_of_queue(queue: &str, origin: &str) -> Vec<Self> {
        let browses = ["read", "dlq show", "dlq causes"].map(|verb| Self::new(verb, queue));
        browses.into_iter().chain([Self::new("dlq redrive", queue).confirmed_by(origin)]).collect()
    }

    /// Rewinds the consumer, and gives the write that takes that back.
    pub fn undo(weir: &Weir, consumer: &str) -> Self {
        let seek = weir.run(&format!("seek {consumer} --to-earliest --execute --json")).exits(0);
        Self::new("undo", &text(&seek.json()["receipt"]["id"])).confirmed_by(consumer)
    }

    /// Interrupts a copy of the stream into itself once `has_grown` holds, and gives its resume.
    pub fn resume(weir: &Weir, stream: &str, has_grown: impl FnMut() -> bool) -> Self {
        let line = Self::replay(stream, stream).line("--rate 1 --execute --json");
        let id = text(&weir.interrupt(&line, has_grown).json()["receipt"]["id"]);
        Self::new("resume --rate 0", &id).confirmed_by(stream)
    }

    /// Exports a record of the stream, and gives the write that copies the file into that stream.
    pub fn replay_of_export(weir: &Weir, stream: &str) -> Self {
        let file = weir.home().join("export.jsonl").display().to_string();
        weir.run(&format!("read {stream} --limit 1 --export {file} --execute")).exits(0);
        let command = format!("replay --all-consumers --file {file} --into {stream}");
        Self { command, subject: None, confirm: stream.into() }
    }

    /// Whether it goes on from a run in the journal.
    pub fn follows_a_run(&self) -> bool {
        ["undo", "resume"].iter().any(|verb| self.command.starts_with(verb))
    }

    /// Its arguments, with these flags.
    pub fn line(&self, flags: &str) -> String {
        let subject = self.subject.iter().map(|name| format!(" -- {}", quoted(name)));
        format!("{} {flags}{}", self.command, subject.collect::<String>())
    }

    /// Its arguments, with `--execute`, the right `--confirm` and these flags.
    pub fn confirmed(&self, flags: &str) -> String {
        self.line(&format!("--execute --confirm={} {flags}", quoted(&self.confirm)))
    }
}
