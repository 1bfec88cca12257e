//! One connection to a broker. Requests do not wait for each other's answers, which come in order.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::codec::{Framed, LengthDelimitedCodec};
use tokio_util::task::AbortOnDropHandle;

use super::calls::Call;
use super::error::{Code, Error, Symptom, check};
use super::tls;
use crate::model::Name;

/// The metadata of a million partitions is a third of this. The first four bytes of TLS, HTTP and
/// SSH, taken as a length, are all above it.
pub const MAX_ANSWER_BYTES: usize = 128 << 20;

type Exchange = (Bytes, oneshot::Sender<Bytes>);

pub struct Connection {
    pub address: Name,
    client_id: StrBytes,
    versions: HashMap<i16, RangeInclusive<i16>>,
    last_id: AtomicI32,
    requests: mpsc::UnboundedSender<Exchange>,
    status: Arc<Status>,
    _task: AbortOnDropHandle<()>,
}

struct Status {
    last_answer: Mutex<Instant>,
    /// Why the connection has ended.
    error: OnceLock<Error>,
}

impl Connection {
    /// Asks the broker which versions it offers.
    pub async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        address: Name,
        client_id: &str,
    ) -> Result<Self, Error> {
        let (requests, queued) = mpsc::unbounded_channel();
        let status =
            Arc::new(Status { last_answer: Instant::now().into(), error: OnceLock::new() });
        let task = tokio::spawn(serve(stream, address.clone(), queued, status.clone()));
        let mut connection = Self {
            address,
            client_id: client_id.to_owned().into(),
            versions: HashMap::new(),
            last_id: AtomicI32::new(0),
            requests,
            status,
            _task: AbortOnDropHandle::new(task),
        };
        connection.versions = connection.offered_versions().await.map_err(|error| match error {
            _ if error.symptom() == Some(Symptom::ClientCertificate) => error,
            other => Error::connection(&connection.address, Symptom::NotKafka, other),
        })?;
        Ok(connection)
    }

    async fn offered_versions(&self) -> Result<HashMap<i16, RangeInclusive<i16>>, Error> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("weir".into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        // A broker that is too old for this version refuses it in the form of version 0.
        let answer = match self.send_as(&request, *ApiVersionsRequest::USABLE.end()).await {
            Ok(answer) if answer.error_code != Code::UnsupportedVersion.code() => answer,
            Ok(_) | Err(Error::Malformed(_)) => {
                self.send_as(&ApiVersionsRequest::default(), 0).await?
            }
            Err(error) => return Err(error),
        };
        check(answer.error_code)?;
        Ok(answer.api_keys.iter().map(|it| (it.api_key, it.min_version..=it.max_version)).collect())
    }

    /// The newest version of the call that both ends can use.
    pub fn version<C: Call>(&self) -> Result<i16, Error> {
        let offered = self.versions.get(&C::KEY);
        let common = offered.and_then(|offered| C::USABLE.rev().find(|it| offered.contains(it)));
        common.ok_or(Error::Unsupported(C::API))
    }

    /// Safe to cancel. A request that has not been written by then is never sent.
    pub async fn send<C: Call>(&self, request: &C) -> Result<C::Response, Error> {
        self.send_as(request, self.version::<C>()?).await
    }

    async fn send_as<C: Call>(&self, request: &C, version: i16) -> Result<C::Response, Error> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let header = RequestHeader::default()
            .with_request_api_key(C::KEY)
            .with_request_api_version(version)
            .with_correlation_id(id)
            .with_client_id(Some(self.client_id.clone()));
        let mut frame = BytesMut::new();
        header
            .encode(&mut frame, C::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|_| Error::Unsupported(C::API))?;

        let (sender, answer) = oneshot::channel();
        let started = Instant::now();
        // If the connection has ended, the answer's sender is dropped here.
        let _ = self.requests.send((frame.freeze(), sender));
        let mut frame = answer.await.map_err(|_| self.error().unwrap_or(Error::TimedOut))?;
        let (address, bytes, took) = (&self.address, frame.len(), started.elapsed());
        tracing::trace!(%address, call = ?C::API, version, bytes, ?took, "Kafka has answered");

        let malformed = |error: &dyn ToString| Error::Malformed(error.to_string().into());
        let header = ResponseHeader::decode(&mut frame, C::Response::header_version(version));
        if header.map_err(|error| malformed(&error))?.correlation_id != id {
            let error =
                Error::connection(address, Symptom::NotKafka, "it answered another request");
            return Err(self.status.error.get_or_init(|| error).clone());
        }
        C::Response::decode(&mut frame, version).map_err(|error| malformed(&error))
    }

    /// Why it has ended, if it has.
    pub fn error(&self) -> Option<Error> {
        self.status.error.get().cloned()
    }

    pub fn silent_for(&self) -> Duration {
        self.status.last_answer.lock().elapsed()
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: Name,
    mut queued: mpsc::UnboundedReceiver<Exchange>,
    status: Arc<Status>,
) {
    let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_ANSWER_BYTES).new_codec();
    let (mut writer, mut reader) = Framed::new(stream, codec).split();
    let (sent, mut awaited) = mpsc::unbounded_channel::<oneshot::Sender<Bytes>>();
    let write = async {
        while let Some((frame, caller)) = queued.recv().await {
            if !caller.is_closed() {
                let _ = sent.send(caller);
                writer.feed(frame).await?;
            }
            if queued.is_empty() {
                writer.flush().await?;
            }
        }
        io::Result::Ok(())
    };
    let read = async {
        while let Some(frame) = reader.next().await.transpose()? {
            *status.last_answer.lock() = Instant::now();
            let caller = awaited
                .try_recv()
                .map_err(|_| io::Error::other("it sent data without a request"))?;
            // A caller that has given up no longer listens.
            let _ = caller.send(frame.freeze());
        }
        io::Result::Ok(())
    };
    // After a failed write, what can still be read says why, as a TLS alert does.
    let write = async {
        let _ = write.await;
        std::future::pending().await
    };
    let ending = tokio::select! { ending = read => ending, ending = write => ending };
    let error = ending.err().unwrap_or_else(|| io::Error::other("it closed the connection"));
    let symptom = tls::alert(error.get_ref().and_then(|it| it.downcast_ref()));
    tracing::debug!(%address, %error, "a connection to Kafka has ended");
    let _ = status.error.set(Error::connection(&address, symptom.unwrap_or(Symptom::Lost), error));
}
