//! Hands OAUTHBEARER tokens to librdkafka. rdkafka's own callback cannot pass extensions.

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::Arc;

use jiff::Timestamp;
use rdkafka::bindings as sys;
use secrecy::{ExposeSecret, SecretString};

use super::error::{Code, Error};
use super::raw::c_string;

unsafe extern "C" {
    fn rd_kafka_oauthbearer_set_token(
        client: *mut sys::rd_kafka_t,
        token: *const c_char,
        expiry_ms: i64,
        principal: *const c_char,
        extensions: *const *const c_char,
        extension_count: usize,
        message: *mut c_char,
        message_size: usize,
    ) -> Code;
    fn rd_kafka_oauthbearer_set_token_failure(
        client: *mut sys::rd_kafka_t,
        message: *const c_char,
    ) -> Code;
}

pub struct Grant {
    pub token: SecretString,
    pub extensions: Vec<(String, String)>,
    /// librdkafka asks for the next token when 80% of the time until this has passed.
    pub until: Timestamp,
}

pub trait TokenSource: Send + Sync {
    /// Does not block. `deliver` is given `None` if there is no token to be had.
    fn request(self: Arc<Self>, deliver: Box<dyn FnOnce(Option<Grant>) + Send>);
}

/// Without a grant, librdkafka keeps the token that it has and asks again in ten seconds.
///
/// # Safety
/// `client` is live.
pub(super) unsafe fn hand_over(client: *mut sys::rd_kafka_t, grant: Option<Grant>) {
    let set = |grant: Grant| -> Result<(), Error> {
        let token = c_string(grant.token.expose_secret())?;
        let texts = grant.extensions.iter().flat_map(|(name, value)| [name, value]);
        let texts: Vec<CString> = texts.map(|text| c_string(text)).collect::<Result<_, _>>()?;
        let extensions: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: the call copies its arguments. Its message would quote the token, and is not
        // written into an empty buffer.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                client,
                token.as_ptr(),
                grant.until.as_millisecond(),
                c"weir".as_ptr(),
                extensions.as_ptr(),
                extensions.len(),
                ptr::null_mut(),
                0,
            )
        };
        code.check()
    };
    if grant.is_none_or(|grant| set(grant).is_err()) {
        // SAFETY: the caller's promise.
        unsafe { rd_kafka_oauthbearer_set_token_failure(client, c"no usable token".as_ptr()) };
    }
}
