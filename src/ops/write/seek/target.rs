//! What planning and applying a seek share.

use std::collections::BTreeSet;

use crate::model::{Destination, Member, Move, SeekTarget};
use crate::text::human;

/// The positions that `moves` lead to, and no others.
pub fn target_of(moves: &[Move]) -> SeekTarget {
    let each = moves.iter().map(|it| ((it.stream.clone(), it.partition.clone()), it.after.clone()));
    let streams = BTreeSet::from_iter(moves.iter().map(|step| step.stream.clone()));
    SeekTarget {
        streams: streams.into_iter().collect(),
        partitions: vec![],
        destination: Destination::Each(each.collect()),
    }
}

pub fn name_members(members: &[Member]) -> String {
    human::list(members.iter().map(|member| format!("{} ({})", member.label, member.host)), 6)
}
