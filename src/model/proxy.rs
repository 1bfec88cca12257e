//! What stands between this machine and a connection's servers.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Proxy {
    /// A bastion, as the user's `ssh` takes it.
    Ssh(String),
    /// A SOCKS5 server, as `host:port`.
    Socks(String),
}

impl Proxy {
    /// The name of its flag and of its key in the config.
    pub fn setting(&self) -> &'static str {
        match self {
            Self::Ssh(_) => "ssh",
            Self::Socks(_) => "socks",
        }
    }

    pub fn address(&self) -> &str {
        let (Self::Ssh(address) | Self::Socks(address)) = self;
        address
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh(destination) => f.write_str(destination),
            Self::Socks(address) => write!(f, "the SOCKS proxy {address}"),
        }
    }
}
