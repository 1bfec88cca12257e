//! Requests that no client library would send.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::Bytes;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    GroupId, JoinGroupRequest, RequestHeader, ResponseHeader, SyncGroupRequest,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::Cluster;

/// A version of both calls in which a member joins in one step.
const VERSION: i16 = 2;
/// As an assignment, it claims two billion topics.
const JUNK: Bytes = Bytes::from_static(b"\0\0\x7f\xff\xff\xff");

impl Cluster {
    /// Adds a member whose assignment is junk. It stays for five minutes.
    pub fn join_with_junk(&self, group: &str, protocol: &'static str) {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let group = GroupId(group.to_owned().into());
        let offer = JoinGroupRequestProtocol::default().with_name("own".into()).with_metadata(JUNK);
        let join = JoinGroupRequest::default()
            .with_group_id(group.clone())
            .with_session_timeout_ms(300_000)
            .with_rebalance_timeout_ms(300_000)
            .with_protocol_type(protocol.into())
            .with_protocols(vec![offer]);
        let joined = exchange(&mut socket, &join);
        let share = SyncGroupRequestAssignment::default().with_member_id(joined.member_id.clone());
        let sync = SyncGroupRequest::default()
            .with_group_id(group)
            .with_generation_id(joined.generation_id)
            .with_member_id(joined.member_id)
            .with_assignments(vec![share.with_assignment(JUNK)]);
        assert_eq!([joined.error_code, exchange(&mut socket, &sync).error_code], [0, 0]);
    }
}

fn exchange<R: Request>(socket: &mut TcpStream, request: &R) -> R::Response {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(VERSION)
        .with_client_id(Some("odd".into()));
    let mut frame = vec![];
    header.encode(&mut frame, R::header_version(VERSION)).unwrap();
    request.encode(&mut frame, VERSION).unwrap();
    socket.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()).unwrap();

    let mut size = [0; 4];
    socket.read_exact(&mut size).unwrap();
    let mut answer = vec![0; u32::from_be_bytes(size) as usize];
    socket.read_exact(&mut answer).unwrap();
    let mut answer = Bytes::from(answer);
    ResponseHeader::decode(&mut answer, R::Response::header_version(VERSION)).unwrap();
    R::Response::decode(&mut answer, VERSION).unwrap()
}
