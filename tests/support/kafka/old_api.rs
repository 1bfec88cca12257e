//! Edits a broker's answers, so that it offers only what Event Hubs has been reported to offer.

use bytes::Bytes;
use kafka_protocol::messages::ListGroupsResponse;
use kafka_protocol::protocol::{Decodable, Encodable};

const LIST_GROUPS: i16 = 16;
const API_VERSIONS: i16 = 18;

/// Each call with its newest version: Produce, Fetch, ListOffsets, Metadata, OffsetCommit,
/// OffsetFetch, FindCoordinator, DescribeGroups, ListGroups, InitProducerId and CreatePartitions.
const OFFERED: [(i16, i16); 12] = [
    (0, 7),
    (1, 6),
    (2, 2),
    (3, 5),
    (8, 3),
    (9, 3),
    (10, 1),
    (15, 1),
    (LIST_GROUPS, 1),
    (22, 1),
    (37, 1),
    (API_VERSIONS, 3),
];

/// `answer` starts with its correlation id.
pub fn edit(call: i16, answer: &mut Vec<u8>, hides_groups: bool) {
    match call {
        API_VERSIONS => {
            let count = usize::from(answer[6]) - 1;
            for entry in answer[7..].chunks_mut(7).take(count) {
                let key = i16::from_be_bytes([entry[0], entry[1]]);
                match OFFERED.iter().find(|(offered, _)| *offered == key) {
                    Some((_, newest)) => entry[4..6].copy_from_slice(&newest.to_be_bytes()),
                    // No call has a number this high.
                    None => entry[0] = 0x70,
                }
            }
        }
        // Such a broker has no share groups or Streams groups.
        LIST_GROUPS => {
            let mut listed =
                ListGroupsResponse::decode(&mut Bytes::from(answer.split_off(4)), 1).unwrap();
            listed
                .groups
                .retain(|it| !hides_groups && !matches!(&*it.protocol_type, "share" | "streams"));
            listed.encode(answer, 1).unwrap();
        }
        _ => {}
    }
}
