//! Chooses the connection of a write, where the command line leaves several.

use futures::future::join_all;

use crate::cli::exit::complain;
use crate::cli::invocation::Invocation;
use crate::model::Failure;
use crate::ops::write::Intent;
use crate::text::human;

/// The invocation with the write's connection first. The others stay, since a plan may consult them.
///
/// A write never guesses where it goes: one connection must have what it is about, and every other
/// must have answered that it does not.
pub async fn choose(invocation: &Invocation, intent: &Intent) -> Result<Invocation, Failure> {
    let mut clients = invocation.clients.clone();
    if clients.len() != 1 && !intent.follows_a_run() {
        let chosen = only_holder(invocation, intent).await?;
        clients[..=chosen].rotate_right(1);
    }
    Ok(Invocation { session: invocation.session.clone(), clients, json: invocation.json })
}

async fn only_holder(invocation: &Invocation, intent: &Intent) -> Result<usize, Failure> {
    let Some(subject) = intent.subject() else { return invocation.only("a write").map(|_| 0) };
    let (clients, what) = (&invocation.clients, human::list(subject.names(), 3));
    let refusal = |cause: String| Failure::usage(cause).then("Choose the connection with -c.");
    let ask = async |index: usize| {
        let client = &clients[index];
        Ok::<_, Failure>(intent.may_be_for(client) && subject.is_on(client).await?)
    };
    let mut holders = vec![];
    for (index, answer) in join_all((0..clients.len()).map(ask)).await.into_iter().enumerate() {
        let name = clients[index].connection();
        let unknown =
            |it: Failure| refusal(format!("whether {name} has {what} is unknown: {}", it.cause));
        holders.extend(answer.map_err(unknown)?.then_some(index));
    }
    let names = human::list(holders.iter().map(|index| clients[*index].connection()), 5);
    match holders[..] {
        [only] => {
            complain(&format!("using {names}, the only connection that has {what}"));
            Ok(only)
        }
        [] => Err(refusal(format!("no connection has {what}"))),
        _ => Err(refusal(format!("a write needs one connection, and {what} is on {names}"))),
    }
}
