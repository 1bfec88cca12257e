//! Why no TCP connection was made.

use std::io;

use crate::model::Proxy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectFault {
    Unresolved,
    Refused,
    Other,
}

/// Its text is a clause to put after "cannot be reached:".
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct ConnectError {
    pub fault: ConnectFault,
    detail: String,
}

/// How glibc, musl, the BSDs and macOS word a name that does not resolve, in lower case.
const UNRESOLVED: [&str; 6] = [
    "name or service not known",
    "failure in name resolution",
    "no address associated",
    "name does not resolve",
    "nodename nor servname",
    "try again",
];

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        let is_refusal = error.kind() == io::ErrorKind::ConnectionRefused;
        Self::new(if is_refusal { ConnectFault::Refused } else { ConnectFault::Other }, error)
    }
}

impl ConnectError {
    pub(super) fn new(fault: ConnectFault, detail: impl ToString) -> Self {
        Self { fault, detail: detail.to_string() }
    }

    /// ssh does not say which connection a reason is about, so several that differ are all given.
    pub(super) fn of_ssh(bastion: &Proxy, reasons: &[String]) -> Self {
        let (fault, detail) = match reasons {
            [] => (ConnectFault::Other, format!("{bastion} made no connection to it")),
            [reason] if reason.starts_with("administratively prohibited") => (
                ConnectFault::Other,
                format!(
                    "{bastion} does not allow TCP forwarding to it (see AllowTcpForwarding and PermitOpen)"
                ),
            ),
            _ => (fault_in(reasons), format!("{bastion} says \"{}\"", reasons.join("\" or \""))),
        };
        Self { fault, detail }
    }

    pub(super) fn of_socks(proxy: &Proxy, error: &tokio_socks::Error) -> Self {
        use tokio_socks::Error::{ConnectionRefused, InvalidResponseVersion, Io};
        match error {
            ConnectionRefused => Self::new(ConnectFault::Refused, format!("{proxy} was refused")),
            Io(_) => Self::new(ConnectFault::Other, format!("{proxy} made no connection to it")),
            InvalidResponseVersion => {
                Self::new(ConnectFault::Other, format!("{proxy} does not speak SOCKS5"))
            }
            _ => Self::new(ConnectFault::Other, format!("{proxy} says \"{error}\"")),
        }
    }
}

fn fault_in(reasons: &[String]) -> ConnectFault {
    let all_say = |phrases: &[&str]| {
        reasons.iter().all(|reason| phrases.iter().any(|it| reason.to_lowercase().contains(it)))
    };
    if all_say(&UNRESOLVED) {
        ConnectFault::Unresolved
    } else if all_say(&["connection refused"]) {
        ConnectFault::Refused
    } else {
        ConnectFault::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_that_disagree_name_no_fault() {
        let bastion = Proxy::Ssh("jump".into());
        let (unknown, refused) = ("Name or service not known", "Connection refused");
        for (reasons, fault, detail) in [
            (&[unknown][..], ConnectFault::Unresolved, "jump says \"Name or service not known\""),
            (&[refused], ConnectFault::Refused, "jump says \"Connection refused\""),
            (&[unknown, refused], ConnectFault::Other, "known\" or \"Connection refused\""),
            (&[], ConnectFault::Other, "jump made no connection to it"),
        ] {
            let reasons = Vec::from_iter(reasons.iter().map(ToString::to_string));
            let error = ConnectError::of_ssh(&bastion, &reasons);
            assert!(error.fault == fault && error.detail.ends_with(detail), "{error:?}");
        }
    }
}
