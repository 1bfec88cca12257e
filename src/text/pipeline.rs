//! Words about slots, connectors and paths, for either front end.

use super::human::{self, brief, format_reading};
use crate::model::{
    Connector, ConsumerReport, DatabaseTransaction, Instance, InstanceState, Name, Reading,
    RowKind, Server, Slot, SlotClient, TransactionOwner, Unit,
};

pub fn instance_name(task: Option<u32>) -> String {
    task.map_or("the connector".to_owned(), |id| format!("task {id}"))
}

pub fn instance(task: Option<u32>, instance: &Instance) -> String {
    let worker = Some(&instance.worker).filter(|worker| !worker.is_empty());
    let worker = worker.map(|worker| format!(" on {worker}")).unwrap_or_default();
    format!("{}: {}{worker}", human::capitalised(&instance_name(task)), instance.state.word())
}

pub fn trace(trace: Option<&Name>) -> impl Iterator<Item = String> {
    trace.into_iter().flat_map(|trace| trace.lines()).map(|line| line.replace('\t', "  "))
}

/// What is wrong with a connector's tasks. Empty while all is well.
pub fn tasks(connector: &Connector) -> String {
    let failed = connector.tasks.iter().filter(|(_, task)| task.has_failed()).count();
    match connector.instance.state {
        _ if failed > 0 => format!("{failed}/{} failed", connector.tasks.len()),
        InstanceState::Running => String::new(),
        state => state.word().to_owned(),
    }
}

pub fn transaction(writer: &DatabaseTransaction) -> String {
    let who = match &writer.holder {
        TransactionOwner::Process { pid, application } if application.is_empty() => {
            format!("process {pid}")
        }
        TransactionOwner::Process { pid, application } => format!("process {pid} ({application})"),
        TransactionOwner::Prepared(name) => format!("the prepared transaction '{name}'"),
    };
    let age = match writer.age.reason() {
        Some(reason) => format!("whose age {reason}"),
        None => format!("open for {}", format_reading(&writer.age, |age| human::duration(*age))),
    };
    format!("{who} of {} in {}, {age}", writer.user, writer.database)
}

pub fn client(client: &SlotClient) -> String {
    let from = match &client.address {
        Reading::Known(address, _) => format!(" at {address}"),
        Reading::Unknown(reason) => format!("; its address {reason}"),
        Reading::Absent => String::new(),
    };
    let name = if client.application.is_empty() { "a client" } else { &client.application };
    format!("{name} (process {}, {}{from})", client.pid, client.user)
}

/// The name of a slot's owner. A guess ends in a question mark.
pub fn owner(slot: &Slot) -> String {
    let owner = slot.owner.as_ref();
    owner.map_or("-".to_owned(), |it| format!("{}{}", it.name, if it.is_guess { "?" } else { "" }))
}

pub fn kind(slot: &Slot) -> String {
    let traits = [(slot.is_temporary, ", temporary"), (slot.is_synced, ", synced")];
    let traits: String = traits.iter().filter(|(is_so, _)| *is_so).map(|(_, word)| *word).collect();
    format!("{}{traits}", slot.kind())
}

pub fn growth(report: &ConsumerReport) -> String {
    let growth = report.slot.as_deref().map_or(&Reading::Absent, |finding| &finding.growth);
    brief(growth, |rate| {
        let sign = if *rate > 0.0 {
            "+"
        } else if *rate < 0.0 {
            "-"
        } else {
            ""
        };
        format!("{sign}{}", human::rate(rate.abs(), Unit::Bytes))
    })
}

/// A slot's WAL status, or `-` for a slot that has vanished.
pub fn status(report: &ConsumerReport) -> &'static str {
    let slot = report.consumer.role.slot().filter(|_| report.consumer.problem.is_none());
    slot.map_or("-", |slot| slot.status.word())
}

pub fn xmin_age(slot: &Slot) -> String {
    slot.oldest_xmin_age().map_or("-".to_owned(), human::count)
}

/// A server's WAL in one line. The slots share one log, so their figures are not added up.
pub fn server(server: &Server) -> String {
    let role = if server.is_standby { "standby" } else { "primary" };
    let limit =
        server.wal_limit.map_or("no limit".to_owned(), |it| format!("limit {}", human::bytes(it)));
    let disk = server.disk.as_ref().map_or("free disk unknown".to_owned(), |disk| {
        let used = format_reading(&disk.used, |used| human::bytes(*used));
        format!("{used} of a {} disk budget", human::bytes(disk.budget))
    });
    let retained = server.measured_retained().map_or("unknown WAL".to_owned(), human::bytes);
    format!("{role}, {retained} retained, {limit}, {disk}")
}

/// A row's details as labels and texts, the most useful first.
pub fn facts(report: &ConsumerReport) -> Vec<(String, String)> {
    let mut facts = match &report.consumer.role {
        _ if report.consumer.problem.is_some() => vec![],
        RowKind::Slot(slot) => slot_facts(slot, report),
        RowKind::Connector(connector) => connector_facts(connector),
        RowKind::Broker(node) => super::broker::facts(node, 200),
        RowKind::Job(job) => super::job::facts(job, report),
        RowKind::TaskQueue(queue) => super::tasks::facts(queue),
        RowKind::Outbox | RowKind::Reader | RowKind::Mirror(_) => vec![],
    };
    facts
        .extend(report.consumer.facts.iter().map(|(label, text)| (*label, Some(text.to_string()))));
    known(facts)
}

/// The facts that have a text.
pub fn known(facts: Vec<(&str, Option<String>)>) -> Vec<(String, String)> {
    let known = facts.into_iter().filter_map(|(label, text)| Some((label.to_owned(), text?)));
    known.filter(|(_, text)| text != "-" && !text.is_empty()).collect()
}

fn slot_facts(slot: &Slot, report: &ConsumerReport) -> Vec<(&'static str, Option<String>)> {
    let size = |reading: &Reading<u64>| Some(brief(reading, |bytes| human::bytes(*bytes)));
    let within = |left| format!("~{}", human::roughly(left));
    let finding = report.slot.as_deref();
    let unsent = slot.client.as_ref().map(|client| &client.unsent);
    let position = report.worst_backlog().and_then(|backlog| backlog.position().value());
    vec![
        ("retained", size(&slot.retained)),
        ("lag", size(&report.bytes)),
        ("growth", Some(growth(report))),
        ("WAL", Some(slot.status.word().to_owned())),
        ("invalidated in", finding.and_then(|it| it.invalidated_in).map(within)),
        ("disk budget spent in", finding.and_then(|it| it.budget_spent_in).map(within)),
        ("owner", Some(owner(slot))),
        ("client", Some(slot.client.as_ref().map_or("none".to_owned(), client))),
        ("unsent", unsent.and_then(|it| it.reason().map(Name::to_string).or_else(|| size(it)))),
        ("type", Some(kind(slot))),
        ("database", slot.database().map(str::to_owned)),
        ("plugin", slot.decoding.as_ref().map(|decoding| decoding.plugin.to_string())),
        ("LSN", position.map(ToString::to_string)),
        ("xmin age", slot.xmin_age.map(human::grouped)),
        ("catalog xmin age", slot.catalog_xmin_age.map(human::grouped)),
        ("server", Some(server(&slot.server))),
    ]
}

fn connector_facts(connector: &Connector) -> Vec<(&'static str, Option<String>)> {
    let tasks = format!("{} of {} running", connector.running_tasks(), connector.tasks.len());
    vec![
        ("state", Some(connector.instance.state.word().to_owned())),
        ("tasks", Some(tasks)),
        ("type", Some(connector.direction().to_owned())),
        ("slot", connector.slot.as_ref().map(|slot| slot.name.to_string())),
        ("topics", Some(human::list(&connector.topics, 4))),
        ("group", connector.group.as_ref().map(Name::to_string)),
        ("dead letters", connector.dead_letters.as_ref().map(Name::to_string)),
        ("class", Some(connector.class.to_string())),
    ]
}
