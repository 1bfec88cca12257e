//! Hands OAUTHBEARER tokens to librdkafka. rdkafka's own callback cannot pass extensions.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use jiff::Timestamp;
use rdkafka::bindings as sys;
use secrecy::{ExposeSecret, SecretString};

use super::error::SUCCESS;

pub struct ClientToken {
    pub value: SecretString,
    pub extensions: Vec<(String, String)>,
    /// librdkafka asks for the next token when 80% of the time until this has passed.
    pub until: Timestamp,
}

pub trait TokenSource: Send + Sync {
    /// Does not block. `deliver` is given `None` if no token could be fetched.
    fn request(self: Arc<Self>, deliver: Box<dyn FnOnce(Option<ClientToken>) + Send>);

    /// Takes the recent tokens out of text that librdkafka or a broker wrote.
    fn redact(&self, text: &str) -> String;
}

/// Given `None`, librdkafka keeps the token that it has and asks again in ten seconds.
///
/// # Safety
/// `client` is live.
pub(super) unsafe fn set_token(client: *mut sys::rd_kafka_t, token: Option<ClientToken>) {
    let set = |token: ClientToken| {
        let value = CString::new(token.value.expose_secret()).ok()?;
        let texts = token.extensions.iter().flat_map(|(name, value)| [name, value]);
        let texts: Vec<_> = texts.map(|text| CString::new(&**text).ok()).collect::<Option<_>>()?;
        let mut extensions: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the call copies its arguments. Its message would quote the token, and is not
        // written into an empty buffer.
        let code = unsafe {
            sys::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                token.until.as_millisecond(),
                c"weir".as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                ptr::null_mut(),
                0,
            )
        };
        (code == SUCCESS).then_some(())
    };
    if token.and_then(set).is_none() {
        // SAFETY: the caller's promise.
        unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client, c"no usable token".as_ptr()) };
    }
}
