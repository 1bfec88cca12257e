//! What every command that talks to a broker is given.

use std::sync::Arc;

use futures::future::join_all;

use super::exit::complain;
use crate::model::{Failure, FailureKind};
use crate::ops::{Client, Clients, Resource, Session};
use crate::text::human;
use crate::text::phrase::about_connection;

pub struct Invocation {
    pub session: Session,
    pub clients: Vec<Arc<Client>>,
    pub json: bool,
}

impl Invocation {
    pub fn all_clients(&self) -> Clients {
        Clients { session: self.session.clone(), open: self.clients.clone() }
    }

    /// The one connection that has this stream.
    pub async fn with_stream(&self, stream: &str) -> Result<Arc<Client>, Failure> {
        let clients = self.clients.clone();
        if let [only] = &clients[..] {
            return Ok(only.clone());
        }

        let answers = join_all(clients.iter().map(|client| client.has_stream(stream))).await;
        let mut holders = vec![];
        for (client, answer) in clients.into_iter().zip(answers) {
            match answer {
                Ok(true) => holders.push(client),
                Ok(false) => {}
                Err(failure) => complain(&about_connection(client.connection(), failure)),
            }
        }
        match &holders[..] {
            [only] => Ok(only.clone()),
            [] => Err(Failure::new(FailureKind::NotFound, format!("found no stream \"{stream}\""))
                .then("`weir streams` lists the streams of every connection.")),
            _ => {
                let names = human::list(holders.iter().map(|client| client.connection()), 5);
                Err(Failure::usage(format!("\"{stream}\" exists on {names}"))
                    .then("Choose one with -c."))
            }
        }
    }

    /// The one connection, for a command about `thing`, such as "a queue".
    pub fn only(&self, thing: &str) -> Result<&Arc<Client>, Failure> {
        let [only] = &self.clients[..] else {
            let names = human::list(self.clients.iter().map(|client| client.connection()), 5);
            return Err(Failure::usage(format!(
                "{thing} needs one connection, and there are {names}"
            ))
            .then("Choose with -c."));
        };
        Ok(only)
    }

    /// Refuses a command that none of the connections can answer. `things` is in the plural.
    pub fn require(&self, resource: Resource, things: &str, example: &str) -> Result<(), Failure> {
        if self.clients.iter().any(|client| client.lists(resource)) {
            return Ok(());
        }
        Err(Failure::usage(format!("no connection here shows its {things}"))
            .then(format!("Give one with -c {example}.")))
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
