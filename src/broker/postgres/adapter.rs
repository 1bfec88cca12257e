//! Polls a server over one connection, which is opened again when it breaks.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::client::Client;
use super::config::PostgresConfig;
use super::history::{self, WalFiles};
use super::outbox::Outboxes;
use super::rows;
use super::settings::Settings;
use super::slot_action::SlotAction;
use super::state::ServerState;
use crate::broker::{Action, Broker, Doctor, Lag, Seek, ServerInfo, not_found};
use crate::config::Connection;
use crate::model::{
    Capability, Failure, FailureKind, Histories, HistoryRequest, NO_REWIND, Name, Poll, Scope,
};
use crate::net::{Network, TtlCache};

pub struct Postgres {
    pub settings: Settings,
    pub config: PostgresConfig,
    /// Every poll goes through this one connection.
    client: Mutex<Option<Client>>,
    outboxes: Outboxes,
    wal_files: TtlCache<(), Arc<WalFiles>>,
}

impl Postgres {
    pub async fn open(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        Ok(Self {
            settings: Settings::of(connection, network).await?,
            config: PostgresConfig::read(&connection.table)?,
            client: Mutex::default(),
            outboxes: Outboxes::default(),
            wal_files: TtlCache::for_seconds(5),
        })
    }

    async fn connected<'a>(
        &self,
        client: &'a mut Option<Client>,
        deadline: Instant,
    ) -> Result<&'a mut Client, Failure> {
        let usable = match client.take().filter(Client::is_usable) {
            Some(usable) => usable,
            None => Client::open(&self.settings, None, deadline).await?,
        };
        Ok(client.insert(usable))
    }

    async fn poll_server(&self, with_outboxes: bool, deadline: Instant) -> Result<Poll, Failure> {
        let mut current = self.client.lock().await;
        let measures_wal = self.config.disk_budget.is_some();
        let was_open = current.is_some();
        let client = self.connected(&mut current, deadline).await?;
        let mut state = ServerState::read(client, measures_wal, deadline).await;
        // A connection that a restart or a firewall has ended shows that only when it is used.
        let was_dropped = state.as_ref().is_err_and(|it| it.kind == FailureKind::Unreachable);
        if was_open && was_dropped && Instant::now() < deadline {
            let client = self.connected(&mut current, deadline).await?;
            state = ServerState::read(client, measures_wal, deadline).await;
        }
        let state = state?;
        let mut poll = Poll { requests: 1, ..Poll::new(Timestamp::now()) };
        if let Some(client) = current.as_mut() {
            client.is_fallback = !self.settings.is_preferred(state.is_standby);
            rows::fill(&mut poll, &state, &client.host, &self.config);
            for outbox in self.config.outboxes.iter().filter(|_| with_outboxes) {
                poll.consumers.push(self.outboxes.row(outbox, client, deadline).await);
                poll.requests += 1;
            }
        }
        Ok(poll)
    }
}

#[async_trait]
impl Broker for Postgres {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        if let Some(name) = scope.stream.as_deref().filter(|name| *name != rows::WAL) {
            return Err(not_found("stream", name, [].iter(), "weir streams"));
        }
        Ok(Poll { consumers: vec![], ..self.poll_server(false, deadline).await? })
    }

    /// A standby has the id of its primary.
    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        let mut current = self.client.lock().await;
        let client = self.connected(&mut current, deadline).await?;
        let query = "SELECT to_json(system_identifier::text) FROM pg_catalog.pg_control_system()";
        match client.query_json::<Name>(query, deadline).await {
            Err(failure) if failure.kind != FailureKind::Unreachable => Ok(None),
            id => id.map(Some),
        }
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    async fn server_info(&self, deadline: Instant) -> ServerInfo {
        let mut current = self.client.lock().await;
        let query = "SELECT to_json(pg_catalog.inet_server_port())";
        let port = async {
            self.connected(&mut current, deadline).await?.query_json(query, deadline).await
        };
        ServerInfo { ports: port.await.into_iter().collect(), ..Default::default() }
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused(NO_REWIND).then(
            "Replay the topic that it feeds, or take a new snapshot. `weir slots advance` skips ahead.",
        ))
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        matches!(capability, Capability::AdvanceSlot | Capability::DropSlot)
            .then(|| Box::new(SlotAction(self)) as _)
    }
}

#[async_trait]
impl Lag for Postgres {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        let read = async {
            let mut current = self.client.lock().await;
            let client = self.connected(&mut current, deadline).await?;
            WalFiles::read(client, deadline).await.map(Arc::new)
        };
        let files = self.wal_files.get((), read);
        let has_slots = requests.iter().any(|request| request.row.slot.is_some());
        let files =
            if has_slots { files.await } else { Err(Failure::other("they were not asked for")) };
        Histories {
            each: requests.iter().map(|request| history::of(request, &files)).collect(),
            requests: 2,
        }
    }

    async fn poll(&self, _: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        self.poll_server(true, deadline).await
    }
}
