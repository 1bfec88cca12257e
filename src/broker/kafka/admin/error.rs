//! Why a call has no result.

use std::sync::Arc;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;

use crate::model::Name;

pub use kafka_protocol::ResponseError as Code;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.detail)]
    Connection(Arc<ConnectionError>),
    #[error("no answer came in time")]
    TimedOut,
    /// The time ran out while the broker was answering earlier calls.
    #[error("the time ran out while earlier calls were being answered")]
    Busy,
    #[error("the broker has told this client to wait, since it is over its quota")]
    Throttled,
    #[error("the broker does not offer {0:?}")]
    Unsupported(ApiKey),
    /// The broker's own error, with its message if it gave one.
    #[error("{}", .1.as_deref().map_or_else(|| in_words(*.0), str::to_owned))]
    Broker(Code, Option<Name>),
    #[error("the answer could not be read: {0}")]
    Malformed(Name),
}

/// A connection could not be made, or was lost.
#[derive(Debug, PartialEq)]
pub struct ConnectionError {
    /// `host:port`
    pub address: Name,
    pub symptom: Symptom,
    /// What the system, OpenSSL or the broker said. It may quote a credential.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    MechanismRefused,
    NoKerberosTicket,
    SignInRejected,
    BrokerCertificate,
    ClientCertificate,
    /// It closed the connection at the first request that a SASL listener does not allow.
    NeedsSasl,
    TlsHandshake,
    Unresolved,
    Refused,
    /// It closed a new connection, or sent what is not Kafka's protocol.
    NotKafka,
    /// A connection that had worked has ended.
    Lost,
    Other,
}

impl Symptom {
    pub fn is_denial(self) -> bool {
        self <= Self::ClientCertificate
    }
}

/// `NotCoordinator` becomes "not coordinator".
fn in_words(code: Code) -> String {
    heck::AsSnakeCase(code.to_string()).to_string().replace('_', " ")
}

impl Error {
    pub(super) fn connection(address: &Name, symptom: Symptom, detail: impl ToString) -> Self {
        let (address, detail) = (address.clone(), detail.to_string());
        Self::Connection(Arc::new(ConnectionError { address, symptom, detail }))
    }

    /// The answer lacks something that was asked for.
    pub(super) fn left_out() -> Self {
        Self::Malformed("its answer omitted the requested data".into())
    }

    pub fn code(&self) -> Option<Code> {
        if let Self::Broker(code, _) = self { Some(*code) } else { None }
    }

    pub fn symptom(&self) -> Option<Symptom> {
        if let Self::Connection(error) = self { Some(error.symptom) } else { None }
    }

    /// The broker gave no answer, as opposed to an answer that is an error.
    pub fn is_unanswered(&self) -> bool {
        matches!(self, Self::Connection(_) | Self::TimedOut | Self::Busy | Self::Throttled)
    }

    /// The broker's own error, of a kind that ends once a leader or a coordinator has moved.
    pub fn is_transient(&self) -> bool {
        self.code().is_some_and(|code| code.is_retriable())
    }

    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::Broker(Code::UnsupportedVersion, _))
    }

    /// An ACL forbids the call.
    pub fn is_denial(&self) -> bool {
        matches!(
            self.code(),
            Some(
                Code::TopicAuthorizationFailed
                    | Code::GroupAuthorizationFailed
                    | Code::ClusterAuthorizationFailed
                    | Code::TransactionalIdAuthorizationFailed
            )
        )
    }
}

/// Turns an answer's error code into a result.
pub(super) fn check(code: i16) -> Result<(), Error> {
    check_explained(code, &None)
}

pub(super) fn check_explained(code: i16, message: &Option<StrBytes>) -> Result<(), Error> {
    let Some(code) = Code::try_from_code(code) else { return Ok(()) };
    let message = message.as_deref().map(|it| it.trim_end_matches('.')).filter(|it| !it.is_empty());
    Err(Error::Broker(code, message.map(Name::from)))
}
