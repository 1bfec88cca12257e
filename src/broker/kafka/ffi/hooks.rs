//! The callbacks that librdkafka runs on its own threads, which it calls interceptors.

use std::ffi::{c_char, c_int, c_void};
use std::mem::zeroed;
use std::ptr;

use rdkafka::bindings as sys;

use super::error::{Code, LocalCode, SUCCESS};
use crate::broker::kafka::traffic::Traffic;

const NAME: *const c_char = c"weir".as_ptr();
const PRODUCE: i16 = 0;
const FETCH: i16 = 1;
/// The signals of a crash. `abort` unblocks its own.
const CRASH_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

type Client = *mut sys::rd_kafka_t;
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
) -> LocalCode;

unsafe extern "C" {
    /// Declared by hand, since its hook is given an error that may be a broker's.
    fn rd_kafka_interceptor_add_on_response_received(
        client: Client,
        name: *const c_char,
        hook: OnReceived,
        traffic: *mut c_void,
    ) -> LocalCode;
}

/// # Safety
/// `configuration` is live, and `traffic` outlives the client that is made from it.
pub unsafe fn install(configuration: *mut sys::rd_kafka_conf_t, traffic: &Traffic) {
    let traffic = ptr::from_ref(traffic).cast_mut().cast();
    // SAFETY: the caller's promise. Adding a hook fails only if its name is taken.
    unsafe {
        sys::rd_kafka_conf_interceptor_add_on_new(configuration, NAME, Some(on_new), traffic)
    };
}

unsafe extern "C" fn on_new(
    client: Client,
    _configuration: *const sys::rd_kafka_conf_t,
    traffic: *mut c_void,
    _message: *mut c_char,
    _message_size: usize,
) -> LocalCode {
    // SAFETY: the client is being made, which is when hooks may be added.
    unsafe {
        sys::rd_kafka_interceptor_add_on_thread_start(
            client,
            NAME,
            Some(on_start),
            ptr::null_mut(),
        );
        sys::rd_kafka_interceptor_add_on_request_sent(client, NAME, Some(on_sent), traffic);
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
) -> LocalCode {
    // SAFETY: the promise of `install`.
    unsafe { &*traffic.cast::<Traffic>() }.count_request();
    SUCCESS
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
) -> LocalCode {
    // SAFETY: the promise of `install`.
    let traffic = unsafe { &*traffic.cast::<Traffic>() };
    if api == FETCH {
        traffic.count_fetched(size);
    }
    if matches!(api, FETCH | PRODUCE) && error == Code::NONE {
        traffic.count_transfer();
    }
    SUCCESS
}

/// librdkafka starts its threads with every signal blocked. A crash whose signal is blocked would
/// end the process without running the handler that restores the terminal.
extern "C" fn on_start(
    _: Client,
    _kind: sys::rd_kafka_thread_type_t,
    _name: *const c_char,
    _: *mut c_void,
) -> LocalCode {
    // SAFETY: the set is ours, and is emptied before it is used.
    unsafe {
        let mut signals: libc::sigset_t = zeroed();
        libc::sigemptyset(&mut signals);
        for signal in CRASH_SIGNALS {
            libc::sigaddset(&mut signals, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signals, ptr::null_mut());
    }
    SUCCESS
}
