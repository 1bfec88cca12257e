//! The rules for a broker, which has a row only while it is in trouble.
//!
//! One that is down and harms nothing, as in a rolling restart, has none.

use std::sync::Arc;

use crate::model::{
    BROKER_WORDS, BrokerNode, BrokerState, Consumer, LogDirectory, Poll, RowKind, Thresholds,
    Verdict,
};

pub fn add_rows(poll: &mut Poll, thresholds: &Thresholds) {
    for node in poll.brokers.iter_mut().flat_map(|cluster| &mut Arc::make_mut(cluster).brokers) {
        judge_disks(Arc::make_mut(node), thresholds);
    }
    let brokers = poll.brokers.iter().flat_map(|cluster| &cluster.brokers);
    let row = |node: &Arc<BrokerNode>| Consumer {
        role: RowKind::Broker(node.clone()),
        ..Consumer::new(node.name(), None, &BROKER_WORDS)
    };
    poll.consumers.extend(brokers.filter(|node| verdict(node) != Verdict::Ok).map(row));
}

fn judge_disks(node: &mut BrokerNode, thresholds: &Thresholds) {
    let least = f64::from(100 - thresholds.max_disk_percent) / 100.0;
    let free = node.fullest_directory().and_then(LogDirectory::free_share);
    node.is_nearly_full = free.is_some_and(|free| free < least);
}

pub fn verdict(node: &BrokerNode) -> Verdict {
    match node.state {
        _ if node.harms_partitions() => Verdict::Stalled,
        _ if node.nearly_full_directory().is_some() => Verdict::AtRisk,
        // It may be only this machine that cannot reach it.
        BrokerState::Silent if node.leaders > 0 => Verdict::Unknown,
        BrokerState::Down if node.may_be_below_min_isr => Verdict::Unknown,
        _ => Verdict::Ok,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reading;

    #[test]
    fn only_harm_or_doubt_makes_a_row() {
        let (one, down) = (vec![("orders".into(), 0)], BrokerState::Down);
        let node =
            |state| BrokerNode { state, replicas: 9, under_replicated: 9, ..Default::default() };
        let with_free = |free| BrokerNode {
            directories: Reading::exact(Vec::from_iter([900, free].map(|free| LogDirectory {
                path: "/data".into(),
                has_failed: false,
                log_bytes: None,
                total_bytes: Some(1000),
                free_bytes: Some(free),
            }))),
            ..node(BrokerState::Up)
        };
        for (mut node, expected) in [
            (node(down), Verdict::Ok),
            (BrokerNode { offline: one.clone(), ..node(down) }, Verdict::Stalled),
            (BrokerNode { below_min_isr: one, ..node(BrokerState::Up) }, Verdict::Stalled),
            (BrokerNode { may_be_below_min_isr: true, ..node(down) }, Verdict::Unknown),
            (node(BrokerState::Silent), Verdict::Ok),
            (BrokerNode { leaders: 1, ..node(BrokerState::Silent) }, Verdict::Unknown),
            (with_free(100), Verdict::Ok),
            (with_free(99), Verdict::AtRisk),
        ] {
            judge_disks(&mut node, &Thresholds::default());
            assert_eq!(verdict(&node), expected, "{node:?}");
        }
    }
}
