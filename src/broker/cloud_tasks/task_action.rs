//! Runs tasks now, deletes them, or creates deleted ones again. A task is on disk before any of that.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use google_cloud_gax::error::rpc::Code;
use jiff::Timestamp;
use md5::{Digest, Md5};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Task;
use super::client::{Client, LARGEST_PAGE, Write};
use super::task_plan::{self, Facts, MOST_DELETED, TaskOperation};
use super::{listings, retries};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::cloud::google::tolerate;
use crate::config::is_word;
use crate::guard::NewFile;
use crate::model::{
    ActionOperation, Capability, Change, Failure, FailureKind, Name, Operation, Plan, Receipt,
    ReceiptItem, RunStatus, TaskChange, TaskSelection, TasksIntent,
};
use crate::text::human::counted;

const AT_ONCE: usize = 8;
const MOST_SEARCHED: usize = 10 * LARGEST_PAGE;
/// The kind of file, beside the journal, that has the tasks as Google gave them.
const SAVED: &str = "tasks";
/// The key of a line which says that a saved task was not deleted by the run.
const KEPT: &str = "notDeleted";
/// What Cloud Tasks sets itself.
const OUTPUT_ONLY: [&str; 6] =
    ["createTime", "dispatchCount", "responseCount", "firstAttempt", "lastAttempt", "view"];

pub struct TaskAction<'a>(pub &'a Client);

#[async_trait]
impl Action for TaskAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Tasks(TasksIntent { queue, change: own }) = &change else {
            return Err(not_offered(&change));
        };
        let (selection, with): (_, fn(_) -> _) = match own {
            TaskChange::Run(selection) => (selection, TaskChange::Run),
            TaskChange::Delete(selection) => (selection, TaskChange::Delete),
            TaskChange::Restore(run) => {
                let saved = Vec::from_iter(
                    read_saved(&inspector.journal().records_file(run, SAVED))?.into_keys(),
                );
                let found: Vec<Option<Task>> =
                    self.get_each(queue, &saved, false, || inspector.deadline()).await?;
                let tasks = saved
                    .into_iter()
                    .zip(found)
                    .filter(|(_, found)| found.is_none())
                    .map(|(id, _)| id)
                    .collect();
                let operation = TaskOperation {
                    queue: queue.clone(),
                    tasks,
                    attempts: vec![],
                    deleted_by: Some(run.clone()),
                };
                return Ok((task_plan::restore(&operation), change));
            }
            TaskChange::Pause | TaskChange::Resume => return Err(not_offered(&change)),
        };
        let (plan, ids) = task_plan::decide(
            self.inspect(queue, selection, inspector).await?,
            change.capability(),
        );
        // A cause would mean other tasks a moment later.
        let repeatable = if ids.is_empty() { selection.clone() } else { TaskSelection::Only(ids) };
        Ok((plan, Change::Tasks(TasksIntent { queue: queue.clone(), change: with(repeatable) })))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let operation: TaskOperation = run.approved.action()?;
        let Operation::Action(ActionOperation { capability, .. }) = run.approved.plan().operation
        else {
            return Err(Failure::refused("the plan is of another kind"));
        };
        if let Some(deleted_by) = &operation.deleted_by {
            return self.restore(run, &operation, deleted_by).await;
        }
        let TaskOperation { queue, tasks, attempts, .. } = &operation;
        run.say("Saving the tasks.");
        let whole: Vec<Option<Value>> =
            self.get_each(queue, tasks, true, || run.deadline()).await?;
        let path = run.journal.records_file(run.approved.id(), SAVED);
        let mut file = NewFile::create(&path)?;
        file.append(
            String::from_iter(whole.iter().flatten().map(|task| format!("{task}\n"))).as_bytes(),
        )?;
        file.sync()?;

        let runs = capability == Capability::RunTasks;
        run.say(if runs { "Running them." } else { "Deleting them." });
        let one = async |id: &Name, saved: &Option<Value>, attempts: u32| {
            let gone = || Failure::refused("it has run by itself since the plan");
            let saved = Task::deserialize(saved.as_ref().ok_or_else(gone)?).unwrap_or_default();
            if run.is_cancelled() {
                return Err(Failure::refused("the run was cancelled first"));
            } else if runs && saved.dispatch_count != attempts {
                return Err(Failure::refused("it has had another attempt since the plan"));
            }
            let write = if runs { Write::Run(id) } else { Write::Delete(id) };
            match self.0.write(&run.approved, queue, write, run.deadline()).await {
                Err(error) if error.code == Code::NotFound => return Err(gone()),
                Err(error) if error.code == Code::ResourceExhausted => {
                    return Err(Failure::refused(error.failure.cause));
                }
                sent => sent?,
            }
            let unread = |cause: &str| {
                Failure::new(FailureKind::Unreachable, format!("accepted, but {cause}"))
            };
            let now = self.0.task::<Task>(queue, id, false, run.deadline()).await;
            match now.map_err(|it| unread(&format!("not read back: {}", it.cause)))? {
                None => Ok(if runs { "it has run, and has left the queue" } else { "deleted" }),
                Some(_) if runs => Ok("dispatched"),
                Some(_) => Err(unread("it is still in the queue")),
            }
        };
        let each = tasks
            .iter()
            .zip(&whole)
            .zip(attempts)
            .map(|((id, saved), attempts)| one(id, saved, *attempts));
        let outcomes: Vec<_> = stream::iter(Vec::from_iter(each))
            .buffered(if runs { 1 } else { AT_ONCE })
            .collect()
            .await;
        let mut receipt =
            receipt(if runs { "Dispatched" } else { "Deleted" }, &operation, outcomes);
        let kept = receipt.items.iter().filter(|item| !runs && item.status.changed_nothing());
        let kept = String::from_iter(kept.map(|item| format!("{}\n", json!({KEPT: item.subject}))));
        if let Err(failure) = file.append(kept.as_bytes()).and_then(|()| file.sync()) {
            receipt.notes.push(format!(
                "An undo may also create tasks that have run by themselves: {failure}"
            ));
        }
        receipt.notes.push(format!("They are saved in {}.", path.display()));
        receipt.notes.extend(runs.then(|| {
            "`weir tasks show` shows the result of the tasks that failed again.".to_owned()
        }));
        Ok(receipt)
    }

    async fn undo(&self, id: &str, done: &ActionOperation, _: Instant) -> Result<Change, Failure> {
        let TaskOperation { queue, .. } = done.payload()?;
        Ok(Change::Tasks(TasksIntent { queue, change: TaskChange::Restore(id.to_owned()) }))
    }
}

impl TaskAction<'_> {
    async fn inspect(
        &self,
        name: &Name,
        selection: &TaskSelection,
        inspector: &dyn Inspector,
    ) -> Result<Facts, Failure> {
        let (queue, now) = (self.0.queue(name, inspector.deadline()).await?, Timestamp::now());
        let mut facts = Facts {
            queue: name.clone(),
            state: queue.state(),
            now,
            chosen: vec![],
            missing: vec![],
            may_have_more: false,
        };
        if let TaskSelection::Only(ids) = selection {
            let mut ids = ids.clone();
            ids.sort();
            ids.dedup();
            if let Some(id) = ids.iter().find(|id| !is_word(id, "-_")) {
                return Err(Failure::usage(format!("`{id}` is not the id of a task")));
            } else if ids.len() > MOST_DELETED {
                return Err(Failure::usage(format!(
                    "one run takes at most {}",
                    counted(MOST_DELETED, "task")
                )));
            }
            let found = self.get_each(name, &ids, false, || inspector.deadline()).await?;
            for (id, task) in ids.into_iter().zip(found) {
                match task {
                    Some(task) => facts.chosen.push(retries::describe(&task, &queue, now)),
                    None => facts.missing.push(id),
                }
            }
        } else {
            let list = listings::list(self.0, &queue, MOST_SEARCHED, inspector.deadline()).await?;
            facts.may_have_more = !list.listing.is_whole;
            facts.chosen.extend(list.tasks.into_iter().filter(|task| selection.has(task)));
        }
        Ok(facts)
    }

    async fn get_each<T: serde::de::DeserializeOwned + Send>(
        &self,
        queue: &str,
        ids: &[Name],
        is_full: bool,
        deadline: impl Fn() -> Instant + Sync,
    ) -> Result<Vec<Option<T>>, Failure> {
        let deadline = &deadline;
        let each =
            ids.iter().map(|id| async move { self.0.task(queue, id, is_full, deadline()).await });
        stream::iter(Vec::from_iter(each)).buffered(AT_ONCE).try_collect().await
    }

    async fn restore(
        &self,
        run: &RunContext,
        operation: &TaskOperation,
        deleted_by: &str,
    ) -> Result<Receipt, Failure> {
        let (queue, saved) =
            (&operation.queue, read_saved(&run.journal.records_file(deleted_by, SAVED))?);
        let one = async |id: &Name| {
            let task = saved.get(id).and_then(Value::as_object).filter(|_| !run.is_cancelled());
            let mut task = task.cloned().ok_or_else(|| {
                Failure::refused("it is no longer in the saved file, or the run was cancelled")
            })?;
            task.retain(|field, _| !OUTPUT_ONLY.contains(&&**field));
            // The same undo gives the same id, so a second one creates nothing.
            let new = hex::encode(Md5::digest(format!("{deleted_by}/{id}")));
            task.insert(
                "name".into(),
                format!("{}/queues/{queue}/tasks/{new}", self.0.location).into(),
            );
            tolerate(
                Code::AlreadyExists,
                self.0
                    .write(&run.approved, queue, Write::Create(&task.into()), run.deadline())
                    .await,
            )?;
            Ok(format!("created as {new}"))
        };
        let outcomes = stream::iter(Vec::from_iter(operation.tasks.iter().map(one)))
            .buffered(AT_ONCE)
            .collect()
            .await;
        Ok(receipt("Created", operation, outcomes))
    }
}

/// The tasks that a run has saved and may have deleted, by id.
fn read_saved(path: &Path) -> Result<BTreeMap<Name, Value>, Failure> {
    let file = std::fs::File::open(path)
        .map_err(|error| Failure::refused(format!("cannot read {}: {error}", path.display())))?;
    let mut tasks = BTreeMap::new();
    // A run that was killed as it saved leaves half a line, and has deleted nothing.
    for line in serde_json::Deserializer::from_reader(std::io::BufReader::new(file))
        .into_iter::<Value>()
        .map_while(Result::ok)
    {
        match line[KEPT].as_str() {
            Some(id) => tasks.remove(id),
            None => tasks.insert(Task::deserialize(&line).unwrap_or_default().id(), line),
        };
    }
    Ok(tasks)
}

fn receipt(
    done: &str,
    operation: &TaskOperation,
    outcomes: Vec<Result<impl ToString, Failure>>,
) -> Receipt {
    let item = |(id, outcome): (&Name, Result<String, Failure>)| {
        let (status, detail) = match outcome {
            Ok(detail) => (RunStatus::Applied, detail),
            Err(failure) if failure.kind == FailureKind::Unreachable => {
                (RunStatus::Unknown, failure.to_string())
            }
            Err(failure) => (RunStatus::Failed, failure.to_string()),
        };
        ReceiptItem { subject: id.to_string(), status, detail }
    };
    let outcomes = outcomes.into_iter().map(|outcome| outcome.map(|it| it.to_string()));
    let items = Vec::from_iter(operation.tasks.iter().zip(outcomes).map(item));
    let count = |status| items.iter().filter(|item| item.status == status).count();
    let (applied, all, queue) =
        (count(RunStatus::Applied), counted(items.len(), "task"), &operation.queue);
    let (status, summary) = match (applied, count(RunStatus::Unknown)) {
        _ if applied == items.len() => (RunStatus::Applied, format!("{done} {all} of {queue}.")),
        (0, 0) => (RunStatus::Failed, format!("No task of {queue} was changed.")),
        (0, _) => (
            RunStatus::Unknown,
            format!(
                "What happened to the tasks of {queue} is unknown. Check with `weir tasks show`."
            ),
        ),
        _ => (RunStatus::Partial, format!("{done} {applied} of {all} of {queue}.")),
    };
    Receipt { items, ..Receipt::new(status, summary) }
}
