//! The demo's way from database to topic: a slot, and a connector that has failed.

use super::adapter::Demo;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::scenario::{
    Behaviour, DemoConsumer, DemoStream, SHIPMENTS, SLOT, StreamKind, WAL_LIMIT,
};
use super::world::Scenario;
use crate::broker::connect::pause::PauseOperation;
use crate::broker::connect::restart::RestartOperation;
use crate::broker::connect::workers::{Answer, Workers};
use crate::guard::Approved;
use crate::model::{
    CONNECTOR_WORDS, Connector, Consumer, Failure, Instance, InstanceState, LogicalDecoding,
    Reading, RowKind, Server, Slot, SlotAddress, SlotClient, SlotOwner, WalStatus,
};

#[cfg(feature = "postgres")]
use crate::broker::postgres::slot_action::{SlotChange, SlotOperation, SlotServer};

const SERVER: &str = "orders-db.example:5432";
const TRACE: &str = "\
org.apache.kafka.connect.errors.ConnectException: Unrecoverable exception from producer send callback
\tat org.apache.kafka.connect.runtime.WorkerSourceTask.maybeThrowProducerSendException(WorkerSourceTask.java:340)
\tat org.apache.kafka.connect.runtime.WorkerTask.run(WorkerTask.java:281)
Caused by: org.apache.kafka.common.errors.TimeoutException: Expiring 12 record(s) for shipments-3
";

impl DemoConsumer {
    pub fn row_kind(&self, stream: &DemoStream, now: f64) -> RowKind {
        if stream.kind != StreamKind::Wal {
            return RowKind::Reader;
        }
        let head = stream.written(0, now);
        let retained = head.saturating_sub(self.progress(stream, 0, now).0);
        let (addresses, wal_limit) = (vec![SERVER.to_owned()], Some(WAL_LIMIT));
        let server = Server { addresses, head, retained, wal_limit, ..Server::default() };
        let client = SlotClient {
            pid: 48_113,
            application: "Debezium Streaming".into(),
            user: "cdc".into(),
            polls: false,
            address: Reading::exact("192.0.2.11".into()),
            unsent: Reading::exact(retained),
            reply_stamp: Reading::Absent,
            silence: None,
        };
        let headroom = WAL_LIMIT.checked_sub(retained);
        RowKind::Slot(Arc::new(Slot {
            decoding: Some(LogicalDecoding { database: "shop".into(), plugin: "pgoutput".into() }),
            status: if headroom.is_some() { WalStatus::Extended } else { WalStatus::Unreserved },
            retained: Reading::exact(retained),
            catalog_xmin_age: Some(retained / 9000),
            client: (self.members > 0).then_some(client),
            owner: Some(SlotOwner { name: "Debezium".into(), is_guess: true }),
            headroom,
            ..Slot::on(Arc::new(server))
        }))
    }
}

impl Scenario {
    fn slot(&self) -> Option<&DemoConsumer> {
        self.consumers.iter().find(|it| it.name == SLOT)
    }

    pub fn oldest_wal(&self, wal: &DemoStream, now: f64) -> u64 {
        self.slot().map_or(wal.written(0, now), |slot| slot.progress(wal, 0, now).0)
    }

    pub fn connector(&self) -> Consumer {
        let state =
            if self.is_connector_paused { InstanceState::Paused } else { InstanceState::Running };
        let running = Instance { state, worker: "192.0.2.11:8083".into(), ..Instance::default() };
        let task = if self.slot().is_some_and(|slot| slot.members > 0) {
            running.clone()
        } else {
            Instance { state: InstanceState::Failed, trace: Some(TRACE.into()), ..running.clone() }
        };
        let connector = Connector {
            class: "io.debezium.connector.postgresql.PostgresConnector".into(),
            instance: running,
            tasks: vec![(0, task)],
            topics: vec![SHIPMENTS.into()],
            slot: Some(SlotAddress {
                name: SLOT.into(),
                database: None,
                server: Some(SERVER.to_owned()),
            }),
            ..Connector::default()
        };
        let row = Consumer::new("shipments-cdc".into(), None, &CONNECTOR_WORDS);
        Consumer { role: RowKind::Connector(Arc::new(connector)), ..row }
    }
}

#[cfg(feature = "postgres")]
#[async_trait]
impl SlotServer for Demo {
    async fn change(
        &self,
        approved: &Approved,
        _: Instant,
        _: BoxFuture<'_, ()>,
    ) -> Result<(), Failure> {
        let operation = approved.action::<SlotOperation>()?;
        let now = self.world.now();
        let consumers = &mut self.world.scenario.write().consumers;
        let index = consumers.iter().position(|it| it.name == *operation.slot && it.members == 0);
        let index = index.ok_or(Failure::refused("the slot is in use, or gone"))?;
        match operation.change {
            SlotChange::AdvanceTo(target) => _ = consumers[index].seeks.insert(0, (target, now)),
            SlotChange::Drop => _ = consumers.remove(index),
        }
        Ok(())
    }
}

#[async_trait]
impl Workers for Demo {
    /// The demo's connector is shown as paused, and its slot goes on as it was.
    async fn set_paused(&self, approved: &Approved, _: Instant) -> Result<Answer, Failure> {
        self.world.scenario.write().is_connector_paused =
            approved.action::<PauseOperation>()?.paused;
        Ok(Answer::Accepted)
    }

    /// Without its slot the task fails again.
    async fn restart(&self, approved: &Approved, _: Instant) -> Result<Answer, Failure> {
        approved.action::<RestartOperation>()?;
        let now = self.world.now();
        let Scenario { streams, consumers, .. } = &mut *self.world.scenario.write();
        let wal = streams.iter().find(|stream| stream.kind == StreamKind::Wal);
        if let Some((slot, wal)) = consumers.iter_mut().find(|it| it.name == SLOT).zip(wal) {
            slot.seeks.insert(0, (slot.progress(wal, 0, now).0, now));
            slot.behaviour = Behaviour::Healthy;
            slot.members = 1;
            for (_, to) in streams.iter_mut().filter_map(|stream| stream.outage.as_mut()) {
                *to = now;
            }
        }
        Ok(Answer::Accepted)
    }
}
