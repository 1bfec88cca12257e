//! The one gate that every write passes, and the journal behind it.

mod clusters;
mod entry;
mod journal;
mod migration;
#[cfg(test)]
mod tests;

use parking_lot::Mutex;

pub use self::clusters::{KnownClusters, file_name, full_address};
pub use self::entry::{Entry, Stage};
use self::journal::RunFile;
pub use self::journal::{Entries, Journal};
use crate::model::{
    Checkpoint, Failure, PassWork, Plan, PlanFinding, Receipt, ReshardWork, RestartWork, SeekWork,
    Selection, SlotWork, Source, Tap, Target, TimeSeekWork, Work,
};

/// A plan that has passed the guards and is on disk. Adapters write for nothing else, and only
/// this module can make one.
pub struct Approved {
    plan: Plan,
    file: RunFile,
    /// In place of the plan's.
    revised_seek: Mutex<Option<SeekWork>>,
    /// What earlier attempts at this run have done.
    pub earlier: Checkpoint,
    pub is_resumed: bool,
}

/// Why the guards would refuse `plan`, whatever is typed.
pub fn blockers(plan: &Plan) -> Vec<PlanFinding> {
    let read_only = plan.site.read_only.then(|| {
        let text = format!(
            "{} is read-only, by --read-only or by the config.{}",
            plan.site.connection,
            plan.site.why_guarded()
        );
        PlanFinding::blocker("read-only", text)
    });
    read_only.into_iter().chain(plan.findings.iter().filter(|it| it.blocks()).cloned()).collect()
}

fn check(plan: &Plan, typed: Option<&str>) -> Result<(), Failure> {
    let blockers: Vec<_> = blockers(plan).into_iter().map(|blocker| blocker.text).collect();
    if !blockers.is_empty() {
        return Err(Failure::refused("nothing was changed").then(blockers.join(" ")));
    }
    let (connection, subject) = (&plan.site.connection, plan.subject());
    match typed {
        Some(typed) if plan.is_confirmed_by(typed) => Ok(()),
        Some(typed) => {
            Err(Failure::refused(format!("this changes \"{subject}\", and not \"{typed}\""))
                .then("Nothing was changed."))
        }
        None if plan.needs_name() => {
            let why = match plan.site.production {
                true => format!("{connection} is production"),
                false => "this loses changes for good".to_owned(),
            };
            Err(Failure::refused(why).then(format!(
                "Nothing was changed. Confirm by name, with --confirm {subject}.{}",
                plan.site.why_guarded()
            )))
        }
        None => Ok(()),
    }
}

/// `typed` is the name that the user gave to confirm the plan.
pub fn approve(plan: Plan, typed: Option<&str>, journal: &Journal) -> Result<Approved, Failure> {
    check(&plan, typed)?;
    Ok(Approved {
        file: journal.begin(&plan)?,
        plan,
        earlier: Checkpoint::default(),
        is_resumed: false,
        revised_seek: Mutex::default(),
    })
}

/// The same for going on with the run `id`.
pub fn approve_again(
    id: &str,
    plan: Plan,
    typed: Option<&str>,
    journal: &Journal,
) -> Result<Approved, Failure> {
    check(&plan, typed)?;
    let (file, earlier) = journal.reopen(id, &plan)?;
    Ok(Approved { plan, file, earlier, is_resumed: true, revised_seek: Mutex::default() })
}

impl Approved {
    pub fn id(&self) -> &str {
        &self.file.id
    }

    pub fn operator(&self) -> &str {
        &self.file.operator
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn seek(&self) -> Result<SeekWork, Failure> {
        match &self.plan.work {
            Work::Seek(work) => Ok(self.revised_seek.lock().as_ref().unwrap_or(work).clone()),
            _ => Err(unplanned("a seek")),
        }
    }

    /// Journals what was found at the commit, from which an undo is planned.
    pub fn revise_seek(&self, work: &SeekWork) -> Result<(), Failure> {
        if self.seek()? != *work {
            self.file.committing(work)?;
            *self.revised_seek.lock() = Some(work.clone());
        }
        Ok(())
    }

    pub fn time_seek(&self) -> Result<&TimeSeekWork, Failure> {
        match &self.plan.work {
            Work::TimeSeek(work) => Ok(work),
            _ => Err(unplanned("a seek")),
        }
    }

    pub fn tap(&self) -> Result<(&Tap, &Selection), Failure> {
        match &self.plan.work {
            Work::Pass(work) if let Some(tap) = &work.tap => Ok((tap, &work.selection)),
            Work::Copy(work) if let Source::Tap { tap, .. } = &work.source => {
                Ok((tap, &work.selection))
            }
            _ => Err(unplanned("pulling messages")),
        }
    }

    pub fn reshard(&self) -> Result<&ReshardWork, Failure> {
        match &self.plan.work {
            Work::Reshard(work) => Ok(work),
            _ => Err(unplanned("a reshard")),
        }
    }

    pub fn pass(&self) -> Result<&PassWork, Failure> {
        match &self.plan.work {
            Work::Pass(work) => Ok(work),
            _ => Err(unplanned("leasing messages")),
        }
    }

    pub fn slot(&self) -> Result<&SlotWork, Failure> {
        match &self.plan.work {
            Work::Slot(work) => Ok(work),
            _ => Err(unplanned("changing a slot")),
        }
    }

    pub fn restart(&self) -> Result<&RestartWork, Failure> {
        match &self.plan.work {
            Work::Restart(work) => Ok(work),
            _ => Err(unplanned("a restart")),
        }
    }

    pub fn target(&self, stream: &str) -> Result<&Target, Failure> {
        let Work::Copy(work) = &self.plan.work else { return Err(unplanned("a copy")) };
        let target = work.targets.iter().find(|target| *target.stream == *stream);
        target.ok_or_else(|| unplanned(&format!("writing to {stream}")))
    }

    pub fn record_progress(&self, change: &Checkpoint) -> Result<(), Failure> {
        self.file.progress(change)
    }

    pub fn conclude(self, receipt: &Receipt) -> Result<(), Failure> {
        self.file.conclude(receipt)
    }
}

fn unplanned(what: &str) -> Failure {
    Failure::refused(format!("{what} is not in the approved plan"))
}
