//! Sends connections to another address than the one that a broker advertises.
//!
//! Only the look-up changes, so TLS still checks the broker's own name.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};

use libc::{addrinfo, freeaddrinfo, getaddrinfo};
use rdkafka::{ClientContext, bindings as sys};

use super::raw::text;

type Text = *const c_char;
type Resolve =
    unsafe extern "C" fn(Text, Text, *const addrinfo, *mut *mut addrinfo, *mut c_void) -> c_int;

unsafe extern "C" {
    fn rd_kafka_conf_set_resolve_cb(configuration: *mut sys::rd_kafka_conf_t, resolve: Resolve);
}

/// From an advertised host and port to the real ones. It is the client's context, which rdkafka
/// passes to every callback.
#[derive(Clone, Default)]
pub struct Addresses(BTreeMap<(String, String), (CString, CString)>);

impl ClientContext for Addresses {}

impl Addresses {
    /// Keys and values are `host:port` in lower case, with brackets around IPv6.
    pub fn new(map: &BTreeMap<String, String>) -> Self {
        let split = |address: &str| {
            let (host, port) = address.rsplit_once(':')?;
            Some((host.trim_matches(['[', ']']).to_owned(), port.to_owned()))
        };
        let pair = |(from, to): (&String, &String)| {
            let (host, port) = split(to)?;
            Some((split(from)?, (CString::new(host).ok()?, CString::new(port).ok()?)))
        };
        Self(map.iter().filter_map(pair).collect())
    }

    /// # Safety
    /// `configuration` is live, and the client that is made from it has `self` as its context.
    pub(super) unsafe fn apply_to(&self, configuration: *mut sys::rd_kafka_conf_t) {
        if !self.0.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { rd_kafka_conf_set_resolve_cb(configuration, resolve) }
        }
    }
}

/// librdkafka calls this without a host to have an earlier answer freed.
unsafe extern "C" fn resolve(
    host: Text,
    port: Text,
    hints: *const addrinfo,
    found: *mut *mut addrinfo,
    addresses: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka passes what `getaddrinfo` takes, and the context of `apply_to`.
    unsafe {
        if host.is_null() {
            freeaddrinfo(*found);
            return 0;
        }
        let advertised = (text(host).to_lowercase(), text(port).into_owned());
        match (*addresses.cast::<Addresses>()).0.get(&advertised) {
            Some((host, port)) => getaddrinfo(host.as_ptr(), port.as_ptr(), hints, found),
            None => getaddrinfo(host, port, hints, found),
        }
    }
}
