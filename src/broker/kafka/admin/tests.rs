//! The client against a broker in the test, for what a real one cannot be made to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsResponse, CreatePartitionsRequest, ListGroupsRequest, ListGroupsResponse,
    MetadataRequest,
};
use kafka_protocol::protocol::Encodable;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::connection::MAX_ANSWER_BYTES;
use super::{Admin, Code, Error, Symptom, parse_assignment};
use crate::broker::kafka::settings::tests::resolve;
use crate::model::Name;

enum Reply {
    /// The body of an answer.
    Answer(BytesMut),
    /// The start of a frame, whose rest never comes.
    Length(u32),
    HangUp,
}

fn answer(message: impl Encodable, version: i16) -> Reply {
    let mut body = BytesMut::new();
    message.encode(&mut body, version).unwrap();
    Reply::Answer(body)
}

/// As Kafka 1.0 would answer, but with no version of Metadata that is safe to use.
fn versions(asked: i16) -> Reply {
    let offered = [(ApiKey::ListGroups, 1), (ApiKey::CreatePartitions, 0), (ApiKey::Metadata, 3)];
    let offered = offered.map(|(api, newest)| {
        ApiVersion::default().with_api_key(api as i16).with_max_version(newest)
    });
    let response = ApiVersionsResponse::default();
    match asked {
        0 => answer(response.with_api_keys(offered.into()), 0),
        _ => answer(response.with_error_code(Code::UnsupportedVersion.code()), 0),
    }
}

struct Broker {
    admin: Admin,
    address: Name,
    /// Each call but ApiVersions, with its version.
    calls: Arc<Mutex<Vec<(ApiKey, i16)>>>,
}

impl Broker {
    /// `reply` is told how many calls came before.
    async fn start(reply: fn(usize) -> Reply) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string().into();
        let calls = Arc::<Mutex<Vec<_>>>::default();
        let seen = calls.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let mut frames = Framed::new(socket, LengthDelimitedCodec::new());
                while let Some(Ok(request)) = frames.next().await {
                    let [key, version] =
                        [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
                    let reply = match ApiKey::try_from(key).unwrap() {
                        ApiKey::ApiVersions => versions(version),
                        api => {
                            seen.lock().push((api, version));
                            reply(seen.lock().len() - 1)
                        }
                    };
                    match reply {
                        Reply::Answer(body) => {
                            frames
                                .send(Bytes::from([&request[4..8], &body].concat()))
                                .await
                                .unwrap();
                        }
                        Reply::Length(bytes) => frames.get_mut().write_u32(bytes).await.unwrap(),
                        Reply::HangUp => break,
                    }
                }
            }
        });
        let admin = Admin::new(Arc::new(resolve("", "").await), Arc::default()).unwrap();
        Self { admin, address, calls }
    }

    async fn list_groups(&self, timeout: Duration) -> Result<ListGroupsResponse, Error> {
        self.admin
            .send_to(&self.address, &ListGroupsRequest::default(), Instant::now() + timeout)
            .await
    }
}

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_call_goes_in_the_newest_common_version_or_not_at_all() {
    let broker = Broker::start(|_| answer(ListGroupsResponse::default(), 1)).await;
    broker.list_groups(LONG).await.unwrap();
    let (request, deadline) = (MetadataRequest::default(), Instant::now() + LONG);
    let refused = broker.admin.send_to(&broker.address, &request, deadline).await;
    assert_eq!(refused, Err(Error::Unsupported(ApiKey::Metadata)));
    assert_eq!(*broker.calls.lock(), [(ApiKey::ListGroups, 1)]);
}

#[tokio::test]
async fn a_frame_past_the_limit_is_refused_by_its_length() {
    let broker = Broker::start(|_| Reply::Length(MAX_ANSWER_BYTES as u32 + 1)).await;
    assert_eq!(broker.list_groups(LONG).await.unwrap_err().symptom(), Some(Symptom::Lost));
}

#[tokio::test]
async fn a_count_that_the_frame_cannot_hold_is_an_error() {
    let broker = Broker::start(|_| Reply::Answer(b"\0\0\0\0\0\0\x7f\xff\xff\xff"[..].into())).await;
    assert!(matches!(broker.list_groups(LONG).await, Err(Error::Malformed(_))));
}

#[tokio::test]
async fn nothing_is_sent_while_the_broker_throttles() {
    let reply = |_| answer(ListGroupsResponse::default().with_throttle_time_ms(600_000), 1);
    let broker = Broker::start(reply).await;
    broker.list_groups(LONG).await.unwrap();
    assert_eq!(broker.list_groups(Duration::from_millis(200)).await, Err(Error::Throttled));
    assert_eq!(broker.calls.lock().len(), 1);
}

#[tokio::test]
async fn after_a_lost_connection_a_read_is_sent_again_and_a_write_is_not() {
    let reply =
        |before| if before < 2 { Reply::HangUp } else { answer(ListGroupsResponse::default(), 1) };
    let broker = Broker::start(reply).await;
    let (request, deadline) = (CreatePartitionsRequest::default(), Instant::now() + LONG);
    let write = broker.admin.send_to(&broker.address, &request, deadline).await;
    assert!(write.unwrap_err().is_unanswered());
    broker.list_groups(LONG).await.unwrap();
    let read = (ApiKey::ListGroups, 1);
    assert_eq!(*broker.calls.lock(), [(ApiKey::CreatePartitions, 0), read, read]);
}

#[test]
fn an_assignment_of_any_version_is_parsed_and_junk_is_not() {
    let topics = b"\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\x00\0\0\0\x07\xff\xff\xff\xff";
    let expected = Some(vec![("t".into(), 0), ("t".into(), 7)]);
    for (version, more) in [(0_i16, &b""[..]), (3, b""), (99, b"new fields")] {
        let bytes = [&version.to_be_bytes(), &topics[..], more].concat();
        assert_eq!(parse_assignment(bytes.into()), expected);
    }
    for junk in [&b"\0"[..], b"\xff\xff\0\0\0\0", b"\0\0\x7f\xff\xff\xff", b"{\"json\": true}"] {
        assert_eq!(parse_assignment(junk.into()), None);
    }
}
