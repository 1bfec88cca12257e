//! Lets a fault on one of librdkafka's threads reach the handler that restores the terminal.
//!
//! librdkafka starts its threads with every signal blocked, and a fault whose signal is blocked
//! ends the process without running a handler.

use std::ffi::{c_char, c_int, c_void};
use std::mem::zeroed;
use std::ptr;

use rdkafka::bindings as sys;

use super::error::Code;
use super::traffic::{Client, rd_kafka_conf_interceptor_add_on_new};

const NAME: *const c_char = c"weir-signals".as_ptr();
/// `abort` unblocks its own.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

type OnThreadStart = extern "C" fn(Client, c_int, *const c_char, *mut c_void) -> Code;

unsafe extern "C" {
    fn rd_kafka_interceptor_add_on_thread_start(
        client: Client,
        name: *const c_char,
        hook: OnThreadStart,
        opaque: *mut c_void,
    ) -> Code;
}

/// # Safety
/// `configuration` is live.
pub(super) unsafe fn unblock_faults(configuration: *mut sys::rd_kafka_conf_t) {
    // SAFETY: the caller's promise. Adding a hook fails only if its name is taken.
    unsafe { rd_kafka_conf_interceptor_add_on_new(configuration, NAME, on_new, ptr::null()) };
}

unsafe extern "C" fn on_new(
    client: Client,
    _configuration: *const c_void,
    _opaque: *mut c_void,
    _message: *mut c_char,
    _message_size: usize,
) -> Code {
    // SAFETY: the client is being made, which is when hooks may be added.
    unsafe { rd_kafka_interceptor_add_on_thread_start(client, NAME, on_start, ptr::null_mut()) }
}

extern "C" fn on_start(_: Client, _kind: c_int, _name: *const c_char, _: *mut c_void) -> Code {
    // SAFETY: the set is ours, and is emptied before it is used.
    unsafe {
        let mut faults: libc::sigset_t = zeroed();
        libc::sigemptyset(&mut faults);
        for signal in FAULTS {
            libc::sigaddset(&mut faults, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, ptr::null_mut());
    }
    Code::NONE
}
