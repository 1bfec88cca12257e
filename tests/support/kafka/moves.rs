//! Edits a broker's answers to those of a moment in which a leader or a coordinator moves.

use bytes::Bytes;
use kafka_protocol::ResponseError::{NotCoordinator, NotLeaderOrFollower};
use kafka_protocol::messages::{
    ApiKey, DescribeGroupsResponse, DescribeTransactionsResponse, ListGroupsResponse,
    ListOffsetsResponse, ListTransactionsResponse, OffsetFetchResponse, ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

/// The call that meets a move, and for how many more answers.
pub struct Move {
    call: ApiKey,
    answers_left: usize,
    /// A broker that has left a name out of its list does not describe it either.
    has_dropped_names: bool,
}

impl Move {
    pub fn new(call: ApiKey, answers_left: usize) -> Self {
        Self { call, answers_left, has_dropped_names: false }
    }

    pub fn edit(&mut self, call: ApiKey, version: i16, answer: &mut Vec<u8>) {
        let is_met = call == self.call && self.answers_left > 0;
        self.answers_left -= usize::from(is_met);
        if call == self.call && matches!(call, ApiKey::ListGroups | ApiKey::ListTransactions) {
            self.has_dropped_names = is_met;
        }
        match call {
            ApiKey::ListGroups if is_met => {
                edit(answer, version, |it: &mut ListGroupsResponse| it.groups.clear());
            }
            ApiKey::DescribeGroups if self.has_dropped_names => {
                edit(answer, version, |it: &mut DescribeGroupsResponse| {
                    it.groups.iter_mut().for_each(|it| it.error_code = NotCoordinator.code());
                });
            }
            ApiKey::ListTransactions if is_met => leave_out_transactions(answer, version),
            ApiKey::DescribeTransactions if self.has_dropped_names => {
                edit(answer, version, |it: &mut DescribeTransactionsResponse| {
                    it.transaction_states
                        .iter_mut()
                        .for_each(|it| it.error_code = NotCoordinator.code());
                });
            }
            ApiKey::OffsetFetch if is_met => {
                edit(answer, version, |it: &mut OffsetFetchResponse| {
                    it.groups.iter_mut().for_each(|it| it.error_code = NotCoordinator.code());
                });
            }
            ApiKey::ListOffsets if is_met => {
                edit(answer, version, |it: &mut ListOffsetsResponse| {
                    let partitions = it.topics.iter_mut().flat_map(|it| &mut it.partitions);
                    partitions.for_each(|it| it.error_code = NotLeaderOrFollower.code());
                });
            }
            _ => {}
        }
    }
}

pub fn leave_out_transactions(answer: &mut Vec<u8>, version: i16) {
    edit(answer, version, |it: &mut ListTransactionsResponse| it.transaction_states.clear());
}

fn edit<R: Decodable + Encodable + HeaderVersion>(
    answer: &mut Vec<u8>,
    version: i16,
    change: impl FnOnce(&mut R),
) {
    let mut bytes = Bytes::from(std::mem::take(answer));
    let header = ResponseHeader::decode(&mut bytes, R::header_version(version)).unwrap();
    let mut body = R::decode(&mut bytes, version).unwrap();
    change(&mut body);
    header.encode(answer, R::header_version(version)).unwrap();
    body.encode(answer, version).unwrap();
}
