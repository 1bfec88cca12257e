//! Reads Java's own key store format.
//!
//! The `jks` crate cannot open a trust store without its password, as Java can, gets passwords
//! outside ASCII wrong, and allocates whatever size a damaged file claims.

use openssl::pkey::{PKey, Private};
use openssl::sha::sha1;
use openssl::x509::X509;

use super::store_contents::{Passwords, StoreContents, StoreError};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const VERSION: usize = 2;
const KEY_ENTRY: usize = 1;
const CERTIFICATE_ENTRY: usize = 2;
const DIGEST_SIZE: usize = 20;
/// The format mixes this phrase into the digest at the end of the file.
const DIGEST_PHRASE: &[u8] = b"Mighty Aphrodite";

/// Gives the first key with its chain, or every certificate when no key is wanted.
pub fn open(bytes: &[u8], passwords: Passwords) -> Result<StoreContents, StoreError> {
    let (body, digest) = bytes.split_last_chunk::<DIGEST_SIZE>().ok_or(StoreError::Format)?;
    let entries = entries(Reader(body)).ok_or(StoreError::Format)?;
    if let Some(password) = passwords.store
        && sha1(&[&utf16(password), DIGEST_PHRASE, body].concat()) != *digest
    {
        return Err(StoreError::StorePassword);
    }
    let Some(password) = passwords.key else {
        let certificates = entries.into_iter().flat_map(|entry| entry.chain.into_iter().take(1));
        return Ok(StoreContents { key: None, certificates: certificates.collect() });
    };
    let first_key = entries.into_iter().find_map(|entry| Some((entry.protected_key?, entry.chain)));
    let Some((key, certificates)) = first_key else { return Ok(StoreContents::default()) };
    Ok(StoreContents { key: Some(unlock(key, password)?), certificates })
}

struct StoreEntry<'a> {
    protected_key: Option<&'a [u8]>,
    chain: Vec<X509>,
}

fn entries(mut reader: Reader<'_>) -> Option<Vec<StoreEntry<'_>>> {
    reader.take(MAGIC.len())?;
    reader.number(4).filter(|version| *version == VERSION)?;
    (0..reader.number(4)?).map(|_| reader.entry()).collect()
}

/// The key is XORed with a chain of SHA-1 digests, between a salt and a check of the result.
fn unlock(protected_key: &[u8], password: &str) -> Result<PKey<Private>, StoreError> {
    let parts = || {
        let mut info = Reader(Reader(protected_key).der_value()?);
        let _algorithm = info.der_value()?;
        let (salt, rest) = info.der_value()?.split_first_chunk::<DIGEST_SIZE>()?;
        Some((salt, rest.split_last_chunk::<DIGEST_SIZE>()?))
    };
    let (salt, (encrypted, check)) = parts().ok_or(StoreError::Format)?;
    let password = utf16(password);
    let digest = |bytes: &[u8]| sha1(&[&password, bytes].concat());
    let stream = std::iter::successors(Some(digest(salt)), |block| Some(digest(block))).flatten();
    let key: Vec<u8> = encrypted.iter().zip(stream).map(|(byte, mask)| byte ^ mask).collect();
    if digest(&key) != *check {
        return Err(StoreError::KeyPassword);
    }
    PKey::private_key_from_pkcs8(&key).or(Err(StoreError::Format))
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, size: usize) -> Option<&'a [u8]> {
        self.0.split_off(..size)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// Bytes that follow their own length, which is `width` bytes wide.
    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let size = self.number(width)?;
        self.take(size)
    }

    fn der_value(&mut self) -> Option<&'a [u8]> {
        let _tag = self.take(1)?;
        match self.number(1)? {
            size @ ..0x80 => self.take(size),
            width => self.sized(width - 0x80),
        }
    }

    fn entry(&mut self) -> Option<StoreEntry<'a>> {
        let (kind, _alias, _created) = (self.number(4)?, self.sized(2)?, self.take(8)?);
        let (protected_key, chain_length) = match kind {
            KEY_ENTRY => (Some(self.sized(4)?), self.number(4)?),
            CERTIFICATE_ENTRY => (None, 1),
            _ => return None,
        };
        let chain = (0..chain_length).map(|_| self.certificate()).collect::<Option<_>>()?;
        Some(StoreEntry { protected_key, chain })
    }

    fn certificate(&mut self) -> Option<X509> {
        let _type = self.sized(2)?;
        X509::from_der(self.sized(4)?).ok()
    }
}
