//! Error codes as plain integers.
//!
//! The bindings declare them as a Rust enum, but librdkafka stores whatever a broker sends, and a
//! code that the enum lacks would be undefined behaviour. So every function that may return a
//! broker's code is declared again by hand, and every field that holds one is read through
//! [`Code::read`].

use std::ffi::{NulError, c_char, c_int};

use rdkafka::bindings as sys;

use super::raw::{Owned, text};

/// The bindings' enum, which is safe only for codes that librdkafka itself makes.
pub type LocalCode = sys::rd_kafka_resp_err_t;
pub const SUCCESS: LocalCode = LocalCode::RD_KAFKA_RESP_ERR_NO_ERROR;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(i32);

unsafe extern "C" {
    pub(super) fn rd_kafka_event_error(event: *mut sys::rd_kafka_event_t) -> Code;
    pub(super) fn rd_kafka_metadata(
        client: *mut sys::rd_kafka_t,
        all_topics: c_int,
        only_topic: *mut sys::rd_kafka_topic_t,
        result: *mut *const sys::rd_kafka_metadata,
        timeout_ms: c_int,
    ) -> Code;
    pub(super) safe fn rd_kafka_last_error() -> Code;
    fn rd_kafka_error_code(error: *const sys::rd_kafka_error_t) -> Code;
    safe fn rd_kafka_err2str(code: Code) -> *const c_char;
}

impl Code {
    pub const NONE: Self = Self(0);
    pub const MESSAGE_TIMED_OUT: Self = Self(-192);
    pub const PARTITION_EOF: Self = Self(-191);
    pub const ALL_BROKERS_DOWN: Self = Self(-187);
    pub const INVALID_ARGUMENT: Self = Self(-186);
    pub const OFFSET_RESET_NEEDED: Self = Self(-140);
    pub const OFFSET_OUT_OF_RANGE: Self = Self(1);
    pub const TOO_LARGE: Self = Self(10);
    pub const BATCH_TOO_LARGE: Self = Self(18);
    pub const TOPIC_DENIED: Self = Self(29);
    pub const CLUSTER_DENIED: Self = Self(31);
    pub const INVALID_TIMESTAMP: Self = Self(32);
    pub const INVALID_RECORD: Self = Self(87);

    /// # Safety
    /// `field` points at a live error field.
    pub(super) unsafe fn read(field: *const sys::rd_kafka_resp_err_t) -> Self {
        // SAFETY: the enum is `repr(i32)`.
        Self(unsafe { field.cast::<i32>().read() })
    }

    pub(super) fn check(self) -> Result<(), Error> {
        match self {
            Self::NONE => Ok(()),
            code => Err(code.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    message: String,
}

impl Error {
    pub(super) fn local(message: impl Into<String>) -> Self {
        Self { code: Code::INVALID_ARGUMENT, message: message.into() }
    }

    /// # Safety
    /// `error` is null or is the caller's to free.
    pub(super) unsafe fn check_and_free(error: *mut sys::rd_kafka_error_t) -> Result<(), Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let error = Owned::new(error, sys::rd_kafka_error_destroy);
            error.map_or(Ok(()), |error| rd_kafka_error_code(error.get()).check())
        }
    }

    pub fn is_denial(&self) -> bool {
        matches!(self.code, Code::TOPIC_DENIED | Code::CLUSTER_DENIED)
    }
}

impl From<Code> for Error {
    fn from(code: Code) -> Self {
        // SAFETY: the string is static or thread-local, and is copied at once.
        let message = unsafe { text(rd_kafka_err2str(code)) };
        let message = message.trim_start_matches("Broker: ").trim_start_matches("Local: ");
        Self { code, message: message.to_lowercase() }
    }
}

impl From<NulError> for Error {
    fn from(_: NulError) -> Self {
        Self::local("the name holds a NUL character")
    }
}
