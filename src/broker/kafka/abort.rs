//! The commands of Kafka's own tool that abort a transaction. weir only prints them.

use super::settings::Settings;
use crate::model::{Transaction, TransactionPartition};
use crate::text::shell;

/// Through its coordinator, a transaction is aborted whole. `abort` marks one partition only.
pub fn commands(transaction: &Transaction, settings: &Settings) -> Vec<String> {
    let servers = settings.get("bootstrap.servers").unwrap_or_default();
    let mut tool = vec!["kafka-transactions.sh", "--bootstrap-server", servers];
    if settings.get("security.protocol") != Some("PLAINTEXT") {
        tool.extend(["--command-config", "client.properties"]);
    }
    let command = |words: &[&str]| shell::join(tool.iter().chain(words).copied());
    if let Some(id) = transaction.id.value() {
        return vec![command(&["forceTerminateTransaction", &format!("--transactionalId={id}")])];
    }
    let abort = |it: &TransactionPartition| {
        let (topic, offset) = (format!("--topic={}", it.stream), it.first_offset?.to_string());
        let partition = it.partition.to_string();
        Some(command(&["abort", &topic, "--partition", &partition, "--start-offset", &offset]))
    };
    transaction.partitions.iter().filter_map(abort).collect()
}
