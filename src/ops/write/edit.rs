//! One record in a file, for the user's editor. The file stays, so that the plan's command can name
//! it and a mistake loses no work.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::draft::Draft;
use super::intent::Intent;
use crate::config::read_text;
use crate::model::{Failure, Mend, Operation, PartitionId, Remedy};
use crate::payload::{self, Mender};
use crate::text::human::counted;

#[derive(Clone, Debug)]
pub struct Editing {
    path: PathBuf,
    original: String,
    intent: Intent,
}

/// Checks that a file has an edit in it.
pub fn read_edit(path: &Path) -> Result<Mend, Failure> {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mend = Mend::Edit { text: read_text(path)?, path: absolute };
    Mender::new(&mend).map(|_| mend)
}

impl Editing {
    /// `draft` is the plan for sending the record as it is.
    pub fn begin(draft: &Draft) -> Result<Self, Failure> {
        let (plan, mut intent) = (draft.plan(), draft.intent().clone());
        let count = match &plan.operation {
            Operation::Copy(copy) => copy.records.filter(|_| copy.counted),
            _ => Some(plan.sample.len() as u64),
        };
        let ([record], Some(1)) = (&plan.sample[..], count) else {
            let why = plan.findings.iter().find(|it| it.blocks() && it.risk().is_none());
            return Err(match (&plan.sample[..], why) {
                ([], Some(why)) => Failure {
                    remedy: why.remedy,
                    ..Failure::refused("there is no record to edit").then(&why.text)
                },
                ([], None) => Failure::usage("there is no record to edit")
                    .then("No record matches, or it was already redriven or dropped."),
                _ => {
                    let count = count.filter(|_| matches!(plan.operation, Operation::Copy(_)));
                    let found = count
                        .map_or("several records".to_owned(), |count| counted(count, "record"));
                    Failure::usage(format!(
                        "only one record can be edited, and this selects {found}"
                    ))
                    .then("Narrow it to one, or edit them all with a transform.")
                }
            });
        };
        let original = payload::for_editor(&record.json);
        if let (Intent::Redrive(redrive), Operation::QueueScan(_)) = (&mut intent, &plan.operation)
        {
            let place: serde_json::Value = serde_json::from_str(&original).unwrap_or_default();
            let [partition, id] =
                ["partition", "offset"].map(|name| place[name].as_str().unwrap_or_default());
            redrive.only = vec![(PartitionId::new(partition), id.to_owned())];
        }

        let directory = draft.clients().1.session.state.directory.join("edits");
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            let (mut file, path) = tempfile::Builder::new()
                .prefix("record-")
                .suffix(".json")
                .tempfile_in(&directory)?
                .keep()?;
            file.write_all(original.as_bytes()).map(|()| path)
        };
        let path = write().map_err(|error| {
            Failure::other(format!("cannot write in {}: {error}", directory.display()))
        })?;
        Ok(Self { path, original, intent })
    }

    /// Waits for the editor, which has the terminal meanwhile. Gives the intent with the edit.
    pub fn run(&self) -> Result<Intent, Failure> {
        const NOTHING_SENT: &str = "Nothing was sent.";
        let edited = self.open_editor().and_then(|()| read_edit(&self.path));
        if read_text(&self.path).is_ok_and(|text| payload::is_same_json(&text, &self.original)) {
            let _ = std::fs::remove_file(&self.path);
            let failure = edited.err().unwrap_or(Failure::refused("the record was not changed"));
            return Err(failure.then(NOTHING_SENT));
        }
        let kept = format!("{NOTHING_SENT} The edit is kept in {}.", self.path.display());
        let mend = edited.map_err(|failure| failure.then(kept).with_remedy(Remedy::EditAgain))?;
        let mut intent = self.intent.clone();
        intent.copy_mut().into_iter().for_each(|copy| copy.rewrite.mend = Some(mend.clone()));
        Ok(intent)
    }

    pub fn has_edit(&self) -> bool {
        self.path.exists()
    }

    fn open_editor(&self) -> Result<(), Failure> {
        let named = |variable| std::env::var(variable).ok().filter(|it| !it.trim().is_empty());
        let editor = named("VISUAL").or_else(|| named("EDITOR")).unwrap_or("vi".to_owned());
        // As for git, the variable is a command line. The path is an argument, and never part of it.
        let status = Command::new("sh")
            .args(["-c", &format!("{editor} \"$1\""), "sh"])
            .arg(&self.path)
            .status();
        match status {
            Ok(status) if status.success() => Ok(()),
            Ok(status) if status.code() == Some(127) => {
                Err(Failure::other(format!("there is no editor `{editor}`; set EDITOR")))
            }
            Ok(status) => Err(Failure::other(format!("the editor failed ({status})"))),
            Err(error) => Err(Failure::other(format!("the editor could not be started: {error}"))),
        }
    }
}
