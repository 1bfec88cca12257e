//! `weir transactions`.

use std::io::{self, Write};

use futures::future::join_all;
use serde_json::json;

use super::exit::{Exit, Outcome, complain};
use super::invocation::Invocation;
use super::output::{self, Document, ErrorEntry, brokers as entries};
use super::table::{Table, write_wrapped};
use crate::columns::transaction::{self as columns, TransactionRow};
use crate::ops::Resource;
use crate::text::escape;
use crate::text::phrase::about_connection;
use crate::text::transaction::ABORT_RISK;

/// The oldest transaction is the one that holds readers back, so only a few get their commands.
const COMMANDS_SHOWN: usize = 3;

pub async fn run(invocation: &Invocation) -> Outcome {
    invocation.require(Resource::Transactions, "transactions", "kafka://HOST:9092")?;
    let answers = join_all(invocation.clients.iter().map(|client| client.transactions())).await;
    let (mut lists, mut errors) = (vec![], vec![]);
    for (client, answer) in invocation.clients.iter().zip(&answers) {
        let failures = answer.as_ref().map_or_else(std::slice::from_ref, |list| &list.gaps);
        errors.extend(failures.iter().map(|failure| (client.connection(), failure)));
        lists.extend(answer.as_ref().ok().map(|list| (client.connection(), list)));
    }
    let rows = TransactionRow::all(lists.iter().copied());
    output::print(|out| {
        if invocation.json {
            let errors = errors
                .iter()
                .map(|(connection, it)| ErrorEntry { connection, message: it.to_string() });
            let transactions = Vec::from_iter(rows.iter().map(entries::transaction));
            output::json(&Document::new(json!({"transactions": transactions}), errors.collect()))
        } else if !rows.is_empty() {
            write_table(out, &rows, lists.len() > 1)
        } else if errors.is_empty() {
            writeln!(out, "No open transactions that these credentials can see.")
        } else {
            Ok(())
        }
    })?;
    errors
        .iter()
        .for_each(|(connection, failure)| complain(&about_connection(connection, failure)));
    Ok(match errors.first() {
        None => Exit::Done,
        Some(_) if !lists.is_empty() => Exit::Partial,
        Some((_, failure)) => failure.kind.into(),
    })
}

fn write_table(out: &mut dyn Write, rows: &[TransactionRow], has_several: bool) -> io::Result<()> {
    Table::<TransactionRow>::new()
        .with_if(has_several, columns::CONNECTION)
        .with(columns::ID)
        .with(columns::PRODUCER)
        .with(columns::STATE)
        .with(columns::AGE)
        .with(columns::TIMEOUT)
        .with(columns::PARTITIONS)
        .spare(&["state", "producer"])
        .footnote(|row| row.transaction.id.reason().map(|reason| &**reason))
        .write(out, rows)?;
    writeln!(out)?;
    let which =
        if rows.len() > COMMANDS_SHOWN { "the oldest, and --json has the rest" } else { "each" };
    write_wrapped(
        out,
        &format!("{ABORT_RISK} weir does not abort. Kafka's own tool ends {which}:"),
    )?;
    let mut commands =
        rows.iter().take(COMMANDS_SHOWN).flat_map(|row| &row.transaction.abort_commands);
    commands.try_for_each(|command| writeln!(out, "  {}", escape(command)))
}
