//! What stands between a database and a stream: outbox tables and connectors.

use std::sync::Arc;

use jiff::Timestamp;

use super::{BrokerNode, Capability, Job, Name, Parts, Shape, Slot, TaskQueue, Unit, Vocabulary};

pub static CONNECTOR_WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Whole,
    position: "",
    consumer: "connector",
    member: "task",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: &[
        Capability::RestartConnector,
        Capability::PauseConnector,
        Capability::ResumeConnector,
    ],
    partition_details: &[],
};

/// What kind of thing a row is.
#[derive(Clone, Debug, Default)]
pub enum RowKind {
    #[default]
    Reader,
    /// A reader that copies its stream to another cluster.
    Mirror(Arc<MirrorTarget>),
    Slot(Arc<Slot>),
    /// Its stream is its table.
    Outbox,
    Connector(Arc<Connector>),
    Job(Arc<Job>),
    TaskQueue(Arc<TaskQueue>),
    /// A broker has a row only while it is in trouble.
    Broker(Arc<BrokerNode>),
}

impl RowKind {
    pub fn is_reader(&self) -> bool {
        matches!(self, Self::Reader | Self::Mirror(_))
    }

    pub fn mirror(&self) -> Option<&MirrorTarget> {
        match self {
            Self::Mirror(mirror) => Some(mirror),
            _ => None,
        }
    }

    pub fn slot(&self) -> Option<&Slot> {
        match self {
            Self::Slot(slot) => Some(slot),
            _ => None,
        }
    }

    pub fn broker(&self) -> Option<&BrokerNode> {
        match self {
            Self::Broker(broker) => Some(broker),
            _ => None,
        }
    }

    pub fn job(&self) -> Option<&Job> {
        match self {
            Self::Job(job) => Some(job),
            _ => None,
        }
    }

    pub fn task_queue(&self) -> Option<&TaskQueue> {
        match self {
            Self::TaskQueue(queue) => Some(queue),
            _ => None,
        }
    }

    pub fn connector(&self) -> Option<&Connector> {
        match self {
            Self::Connector(connector) => Some(connector),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct MirrorTarget {
    /// The alias by which the mirror knows the cluster that it writes to.
    pub target: Name,
    /// When it last reported progress on this stream.
    pub synced_at: Option<Timestamp>,
}

/// A connector, with only what links it to other things, so that no password of its is kept.
#[derive(Clone, Debug, Default)]
pub struct Connector {
    pub class: Name,
    pub is_sink: bool,
    pub instance: Instance,
    pub tasks: Vec<(u32, Instance)>,
    /// The id of the cluster that its topics are on. `None` is its own connection.
    pub cluster: Option<Name>,
    pub topics: Vec<Name>,
    pub slot: Option<SlotAddress>,
    /// The tables whose rows it routes as events.
    pub outbox_tables: Vec<Name>,
    pub group: Option<Name>,
    pub dead_letters: Option<Name>,
    /// The alias of the cluster that it mirrors topics to.
    pub mirrors_to: Option<Name>,
}

/// A connector or one of its tasks, on a worker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    pub state: InstanceState,
    pub worker: Name,
    /// The stack trace of its failure, with secrets taken out.
    pub trace: Option<Name>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum InstanceState {
    #[default]
    Running,
    Paused,
    Stopped,
    Failed,
    Restarting,
    Unassigned,
}

#[derive(Clone, Debug, Default)]
pub struct SlotAddress {
    pub name: Name,
    pub database: Option<Name>,
    /// `host:port`
    pub server: Option<String>,
}

impl InstanceState {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Instance {
    pub fn has_failed(&self) -> bool {
        self.state == InstanceState::Failed
    }

    pub fn root_cause(&self) -> Option<&str> {
        root_exception(self.trace.as_deref()?)
    }
}

/// The innermost exception of a Java trace that has a message, without its package. One that has
/// none, such as a bare `EOFException`, says less than the one around it.
pub fn root_exception(trace: &str) -> Option<&str> {
    let inner = trace.lines().rev().filter_map(|line| line.strip_prefix("Caused by: "));
    let mut exceptions = inner.chain(trace.lines().next());
    let has_message = |line: &&str| {
        line.split_once(": ").is_some_and(|(_, it)| !matches!(it.trim(), "" | "null"))
    };
    let line = exceptions.clone().find(has_message).or_else(|| exceptions.next())?;
    let class = line.split([':', ' ']).next().unwrap_or_default();
    Some(line[class.rfind('.').map_or(0, |dot| dot + 1)..].trim())
}

impl Connector {
    pub fn direction(&self) -> &'static str {
        if self.is_sink { "sink" } else { "source" }
    }

    /// Itself, which has no number, and then its tasks.
    pub fn instances(&self) -> impl Iterator<Item = (Option<u32>, &Instance)> {
        let tasks = self.tasks.iter().map(|(id, task)| (Some(*id), task));
        [(None, &self.instance)].into_iter().chain(tasks)
    }

    pub fn failures(&self) -> impl Iterator<Item = (Option<u32>, &Instance)> {
        self.instances().filter(|(_, instance)| instance.has_failed())
    }

    /// Kafka Connect's "stopped" is a pause that also frees the tasks.
    pub fn is_paused(&self) -> bool {
        matches!(self.instance.state, InstanceState::Paused | InstanceState::Stopped)
    }

    pub fn running_tasks(&self) -> usize {
        self.tasks.iter().filter(|(_, task)| task.state == InstanceState::Running).count()
    }
}

/// A step of a path that weir is told of, since it cannot be discovered. Each end is a name, which
/// may follow a connection and a colon.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineLink {
    pub from: String,
    pub to: String,
}

#[cfg(test)]
mod tests {
    use super::Instance;

    #[test]
    fn the_root_cause_is_the_innermost_exception_that_says_something() {
        let outer = "a.ConnectException: An exception occurred\n\tat a.B.c(B.java:1)\n";
        for (inner, expected) in [
            ("", "ConnectException: An exception occurred"),
            (
                "Caused by: a.B: wrapped\nCaused by: java.io.IOException: disk full",
                "IOException: disk full",
            ),
            (
                "Caused by: o.PSQLException: no slot\nCaused by: java.io.EOFException",
                "PSQLException: no slot",
            ),
        ] {
            let failed =
                Instance { trace: Some([outer, inner].concat().into()), ..Instance::default() };
            assert_eq!(failed.root_cause(), Some(expected));
        }
    }
}
