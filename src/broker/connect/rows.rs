//! Turns what a worker says of a connector into a row. Its settings go no further than here.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::model::{
    CONNECTOR_WORDS, Connector, Consumer, Instance, InstanceState, Member, Name, Reading, RowKind,
    SlotAddress,
};
use crate::secrets::redact;

#[derive(Deserialize)]
pub struct ListedConnector {
    #[serde(default)]
    info: Info,
    /// Missing until the connector has first been started.
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
struct Info {
    config: BTreeMap<String, Option<String>>,
    #[serde(rename = "type")]
    direction: Option<String>,
}

#[derive(Deserialize)]
pub struct Status {
    connector: InstanceStatus,
    tasks: Vec<InstanceStatus>,
}

impl Status {
    pub fn has_connector_failed(&self) -> bool {
        self.connector.state == "FAILED"
    }
}

#[derive(Deserialize)]
struct InstanceStatus {
    #[serde(default)]
    id: u32,
    state: String,
    worker_id: Option<Name>,
    trace: Option<String>,
}

impl ListedConnector {
    pub fn row(self, name: Name, active_topics: Vec<Name>, cluster: Option<Name>) -> Consumer {
        let Self { info, status } = self;
        let unstarted = Instance { state: InstanceState::Unassigned, ..Instance::default() };
        let tasks = status.iter().flat_map(|status| &status.tasks);
        let is_sink = info.direction.as_deref() == Some("sink");
        let group =
            info.get("consumer.override.group.id").map_or(format!("connect-{name}"), str::to_owned);
        let dead_letters = info.get("errors.deadletterqueue.topic.name").map(Name::from);
        let mut topics: Vec<_> =
            info.list(if is_sink { "topics" } else { "topic" }).chain(active_topics).collect();
        topics.retain(|topic| !topic.starts_with("__debezium-heartbeat"));
        topics.sort();
        topics.dedup();
        let routes_events =
            info.config.values().flatten().any(|it| it.ends_with("outbox.EventRouter"));
        let tables = info.list("table.include.list").filter(|_| routes_events);
        let connector = Connector {
            class: info.get("connector.class").unwrap_or_default().into(),
            instance: status.as_ref().map_or(unstarted, |status| info.instance(&status.connector)),
            tasks: tasks.map(|task| (task.id, info.instance(task))).collect(),
            // Without an id, its topics must not be taken for those of any cluster.
            cluster: Some(cluster.unwrap_or_default()),
            slot: info.slot(),
            outbox_tables: tables.map(|pattern| pattern.replace('\\', "").into()).collect(),
            group: is_sink.then(|| group.into()),
            is_sink,
            topics,
            dead_letters,
            mirrors_to: info
                .get("connector.class")
                .filter(|class| class.ends_with("MirrorSourceConnector"))
                .map(|_| info.get("target.cluster.alias").unwrap_or("target").into()),
        };
        let running =
            connector.tasks.iter().filter(|(_, task)| task.state == InstanceState::Running);
        let member = |(id, task): &(u32, Instance)| Member {
            id: id.to_string().into(),
            label: format!("task {id}").into(),
            host: task.worker.clone(),
        };
        Consumer {
            members: Reading::exact(running.map(member).collect()),
            role: RowKind::Connector(Arc::new(connector)),
            ..Consumer::new(name, None, &CONNECTOR_WORDS)
        }
    }
}

impl Info {
    /// A value that the worker fills in, such as `${file:…}`, is not known here.
    fn get(&self, key: &str) -> Option<&str> {
        let value = self.config.get(key)?.as_deref()?.trim();
        Some(value).filter(|value| !value.is_empty() && !value.contains("${"))
    }

    fn list(&self, key: &str) -> impl Iterator<Item = Name> {
        let items = self.get(key).into_iter().flat_map(|list| list.split(','));
        items.map(str::trim).filter(|item| !item.is_empty()).map(Name::from)
    }

    fn slot(&self) -> Option<SlotAddress> {
        let is_debezium = self.get("connector.class")?.contains("PostgresConnector");
        let default = (is_debezium && !self.config.contains_key("slot.name")).then_some("debezium");
        let port = self.get("database.port").unwrap_or("5432");
        Some(SlotAddress {
            name: self.get("slot.name").or(default)?.into(),
            database: self.get("database.dbname").map(Name::from),
            server: self
                .get("database.hostname")
                .map(|host| format!("{}:{port}", host.to_lowercase())),
        })
    }

    fn instance(&self, state: &InstanceStatus) -> Instance {
        let settings = self.config.iter().filter_map(|(name, it)| Some((&**name, it.as_deref()?)));
        Instance {
            state: match &*state.state {
                "RUNNING" => InstanceState::Running,
                "PAUSED" => InstanceState::Paused,
                "STOPPED" => InstanceState::Stopped,
                "FAILED" => InstanceState::Failed,
                "RESTARTING" => InstanceState::Restarting,
                _ => InstanceState::Unassigned,
            },
            worker: state.worker_id.clone().unwrap_or_default(),
            trace: state.trace.as_ref().map(|trace| redact(trace, settings).into()),
        }
    }
}
