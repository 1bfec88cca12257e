//! What opening a store of certificates and keys takes and gives, whatever its format.

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

#[derive(Default)]
pub struct StoreContents {
    pub key: Option<PKey<Private>>,
    pub certificates: Vec<X509>,
}

#[derive(Clone, Copy)]
pub struct Passwords<'a> {
    pub store: Option<&'a str>,
    /// `None` when only the certificates are wanted.
    pub key: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub enum StoreError {
    Format,
    StorePassword,
    KeyPassword,
    Cipher,
}
