//! The demo's way from database to topic: a slot, and a connector that has failed.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::Demo;
use super::cast::{ConsumerRole, Plot, SHIPMENTS, SLOT, Shape, StreamRole, WAL_LIMIT};
use super::world::Cast;
use crate::broker::{ChangeSlot, Restart, RestartAnswer};
use crate::guard::Approved;
use crate::model::{
    CONNECTOR_WORDS, Connector, Consumer, Failure, Instance, InstanceState, LogicalDecoding,
    Reading, Role, Server, Slot, SlotAddress, SlotClient, SlotOwner, WalStatus, parse_lsn,
};

const SERVER: &str = "orders-db.example:5432";
const TRACE: &str = "\
org.apache.kafka.connect.errors.ConnectException: Unrecoverable exception from producer send callback
\tat org.apache.kafka.connect.runtime.WorkerSourceTask.maybeThrowProducerSendException(WorkerSourceTask.java:340)
\tat org.apache.kafka.connect.runtime.WorkerTask.run(WorkerTask.java:281)
Caused by: org.apache.kafka.common.errors.TimeoutException: Expiring 12 record(s) for shipments-3
";

impl ConsumerRole {
    pub fn role(&self, stream: &StreamRole, now: f64) -> Role {
        if stream.shape != Shape::Wal {
            return Role::Reader;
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
        Role::Slot(Arc::new(Slot {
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

impl Cast {
    fn slot(&self) -> Option<&ConsumerRole> {
        self.consumers.iter().find(|role| role.name == SLOT)
    }

    pub fn oldest_wal(&self, wal: &StreamRole, now: f64) -> u64 {
        self.slot().map_or(wal.written(0, now), |slot| slot.progress(wal, 0, now).0)
    }

    pub fn connector(&self) -> Consumer {
        let running = Instance { worker: "192.0.2.11:8083".into(), ..Instance::default() };
        let task = match self.slot().is_some_and(|slot| slot.members > 0) {
            true => running.clone(),
            false => Instance {
                state: InstanceState::Failed,
                trace: Some(TRACE.into()),
                ..running.clone()
            },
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
        Consumer { role: Role::Connector(Arc::new(connector)), ..row }
    }
}

#[async_trait]
impl ChangeSlot for Demo {
    async fn change(
        &self,
        approved: &Approved,
        _: Instant,
        _: BoxFuture<'_, ()>,
    ) -> Result<(), Failure> {
        let (work, now, mut cast) = (approved.slot()?, self.world.now(), self.world.cast.write());
        let index =
            cast.consumers.iter().position(|role| role.name == *work.slot && role.members == 0);
        let index = index.ok_or(Failure::refused("the slot is in use, or gone"))?;
        match &work.advance_to {
            Some(target) => _ = cast.consumers[index].sought.insert(0, (parse_lsn(target)?, now)),
            None => _ = cast.consumers.remove(index),
        }
        Ok(())
    }
}

#[async_trait]
impl Restart for Demo {
    /// Without its slot the task fails again.
    async fn restart(&self, approved: &Approved, _: Instant) -> Result<RestartAnswer, Failure> {
        approved.restart()?;
        let (now, mut cast) = (self.world.now(), self.world.cast.write());
        let Cast { streams, consumers } = &mut *cast;
        let wal = streams.iter().find(|stream| stream.shape == Shape::Wal);
        if let Some((slot, wal)) = consumers.iter_mut().find(|role| role.name == SLOT).zip(wal) {
            slot.sought.insert(0, (slot.progress(wal, 0, now).0, now));
            (slot.plot, slot.members) = (Plot::Healthy, 1);
            streams
                .iter_mut()
                .filter_map(|stream| stream.dry.as_mut())
                .for_each(|(_, to)| *to = now);
        }
        Ok(RestartAnswer::Accepted)
    }
}
