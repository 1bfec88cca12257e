//! Counts what a client really exchanges with the brokers, librdkafka's own requests included.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use rdkafka::bindings as sys;

use super::error::Code;

const PRODUCE: i16 = 0;
const FETCH: i16 = 1;

pub(super) type Client = *mut sys::rd_kafka_t;
type OnNew = unsafe extern "C" fn(Client, *const c_void, *mut c_void, *mut c_char, usize) -> Code;
type OnSent = unsafe extern "C" fn(
    Client,
    c_int,
    *const c_char,
    i32,
    i16,
    i16,
    i32,
    usize,
    *mut c_void,
) -> Code;
type OnReceived = unsafe extern "C" fn(
    Client,
    c_int,
    *const c_char,
    i32,
    i16,
    i16,
    i32,
    usize,
    i64,
    Code,
    *mut c_void,
) -> Code;

unsafe extern "C" {
    pub(super) fn rd_kafka_conf_interceptor_add_on_new(
        configuration: *mut sys::rd_kafka_conf_t,
        name: *const c_char,
        hook: OnNew,
        opaque: *const c_void,
    ) -> Code;
    fn rd_kafka_interceptor_add_on_request_sent(
        client: Client,
        name: *const c_char,
        hook: OnSent,
        traffic: *mut c_void,
    ) -> Code;
    fn rd_kafka_interceptor_add_on_response_received(
        client: Client,
        name: *const c_char,
        hook: OnReceived,
        traffic: *mut c_void,
    ) -> Code;
}

/// Several clients may share one.
#[derive(Default)]
pub struct Traffic {
    requests: AtomicU64,
    fetched_bytes: AtomicU64,
    transfers: AtomicU64,
}

impl Traffic {
    /// Since this was last asked.
    pub fn take_requests(&self) -> u64 {
        self.requests.swap(0, Ordering::Relaxed)
    }

    /// Since this was last asked, and as they came over the wire.
    pub fn take_fetched_bytes(&self) -> u64 {
        self.fetched_bytes.swap(0, Ordering::Relaxed)
    }

    /// How many requests to fetch or produce have been answered.
    pub(super) fn transfers(&self) -> u64 {
        self.transfers.load(Ordering::Relaxed)
    }

    /// # Safety
    /// `configuration` is live, and `self` outlives the client that is made from it.
    pub(super) unsafe fn count_for(&self, configuration: *mut sys::rd_kafka_conf_t) {
        // SAFETY: the caller's promise. Adding a hook fails only if its name is taken.
        unsafe {
            rd_kafka_conf_interceptor_add_on_new(
                configuration,
                NAME,
                on_new,
                ptr::from_ref(self).cast(),
            )
        };
    }
}

const NAME: *const c_char = c"weir-traffic".as_ptr();

unsafe extern "C" fn on_new(
    client: Client,
    _configuration: *const c_void,
    traffic: *mut c_void,
    _message: *mut c_char,
    _message_size: usize,
) -> Code {
    // SAFETY: the client is being made, which is when hooks may be added.
    unsafe {
        rd_kafka_interceptor_add_on_request_sent(client, NAME, on_sent, traffic);
        rd_kafka_interceptor_add_on_response_received(client, NAME, on_received, traffic)
    }
}

unsafe extern "C" fn on_sent(
    _client: Client,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    _api: i16,
    _version: i16,
    _correlation: i32,
    _size: usize,
    traffic: *mut c_void,
) -> Code {
    // SAFETY: the promise of `count_for`.
    unsafe { &*traffic.cast::<Traffic>() }.requests.fetch_add(1, Ordering::Relaxed);
    Code::NONE
}

unsafe extern "C" fn on_received(
    _client: Client,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker: i32,
    api: i16,
    _version: i16,
    _correlation: i32,
    size: usize,
    _round_trip: i64,
    error: Code,
    traffic: *mut c_void,
) -> Code {
    // SAFETY: the promise of `count_for`.
    let traffic = unsafe { &*traffic.cast::<Traffic>() };
    if api == FETCH {
        traffic.fetched_bytes.fetch_add(size as u64, Ordering::Relaxed);
    }
    if matches!(api, FETCH | PRODUCE) && error == Code::NONE {
        traffic.transfers.fetch_add(1, Ordering::Relaxed);
    }
    Code::NONE
}
