//! Checks of brokers' disks, and of transactions that hold consumers back.

use super::audit::Audit;
use crate::model::Severity::{Critical, Warning};
use crate::model::{Rule, Verdict};
use crate::text::{human, transaction};

pub fn check(audit: &mut Audit) {
    let assessment = audit.assessment;
    for node in assessment.brokers.iter().flat_map(|cluster| &cluster.brokers) {
        if let Some(directory) = node.nearly_full_directory() {
            let [free, total] = [directory.free_bytes, directory.total_bytes]
                .map(|it| human::bytes(it.unwrap_or(0)));
            let message = format!("The disk of {} has {free} of {total} left.", directory.path);
            let fix = "Add space, or shorten the retention of the largest topics.";
            audit.add(Critical, Rule::DiskFull, &node.name(), message, fix);
        }
    }
    for report in assessment.consumers.iter().filter(|report| report.state < Verdict::Unknown) {
        if let Some(backlog) =
            report.consumer.partitions.iter().find(|it| it.is_held_by_transaction())
        {
            let stream = report.consumer.stream.as_deref().unwrap_or_default();
            let holding = transaction::holding(&backlog.transaction, report.at);
            let message = format!("On {stream}/{}, {holding}.", backlog.partition);
            let fix = "Have its producer commit, or restart it. `weir transactions` shows how to abort it, and the risk.";
            audit.add(Warning, Rule::OpenTransaction, &report.consumer.name, message, fix);
        }
    }
}
