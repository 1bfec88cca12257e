//! What every command that talks to a broker is given.

use std::sync::Arc;

use crate::model::Failure;
use crate::ops::{Client, Clients, Resource, Session};

pub struct Invocation {
    pub session: Session,
    pub clients: Vec<Arc<Client>>,
    pub json: bool,
}

impl Invocation {
    pub fn all_clients(&self) -> Clients {
        Clients { session: self.session.clone(), open: self.clients.clone() }
    }

    /// Refuses a command that none of the connections can answer. `things` is in the plural.
    pub fn require(&self, resource: Resource, things: &str) -> Result<(), Failure> {
        if self.clients.iter().any(|client| client.lists(resource)) {
            return Ok(());
        }
        Err(Failure::usage(format!("no connection here shows its {things}"))
            .then("Give one with -c kafka://HOST:9092."))
    }

    /// Without the connections that have none of these, unless that leaves none.
    pub fn narrowed(mut self, wanted: &[Resource]) -> Self {
        let is_kept = |client: &Arc<Client>| wanted.iter().any(|it| client.lists(*it));
        if self.clients.iter().any(is_kept) {
            self.clients.retain(is_kept);
        }
        self
    }
}
