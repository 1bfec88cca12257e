//! Sends connections to another address than the one that a broker advertises.
//!
//! Only the look-up changes, so TLS still checks the broker's own name.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};

use libc::{AF_INET, EAI_AGAIN, addrinfo, freeaddrinfo, getaddrinfo};
use rdkafka::{ClientContext, bindings as sys};

use super::raw::text;
use crate::config::Url;
use crate::net::Network;

type Text = *const c_char;
type Resolve =
    unsafe extern "C" fn(Text, Text, *const addrinfo, *mut *mut addrinfo, *mut c_void) -> c_int;

unsafe extern "C" {
    fn rd_kafka_conf_set_resolve_cb(configuration: *mut sys::rd_kafka_conf_t, resolve: Resolve);
}

/// Where each broker is reached. It is the client's context, which rdkafka passes to every callback.
#[derive(Clone, Default)]
pub struct Addresses {
    mapped: BTreeMap<String, String>,
    network: Network,
}

impl ClientContext for Addresses {}

impl Addresses {
    /// Keys and values are `host:port` in lower case, with brackets around IPv6.
    pub fn new(mapped: &BTreeMap<String, String>, network: &Network) -> Self {
        Self { mapped: mapped.clone(), network: network.clone() }
    }

    /// # Safety
    /// `configuration` is live, and the client that is made from it has `self` as its context.
    pub(super) unsafe fn apply_to(&self, configuration: *mut sys::rd_kafka_conf_t) {
        if !self.mapped.is_empty() || self.network.proxy().is_some() {
            // SAFETY: the caller's promise.
            unsafe { rd_kafka_conf_set_resolve_cb(configuration, resolve) }
        }
    }

    /// The host and the port to connect to. `None` if no tunnel could be opened.
    fn find(&self, host: &str, port: &str) -> Option<(CString, CString)> {
        let host = host.to_lowercase();
        let advertised =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let mut address = self.mapped.get(&advertised).cloned().unwrap_or(advertised);
        if let Some(local) = self.network.forward(&address) {
            address = local.ok()?.to_string();
        }
        let port = Url::port_of(&address)?.to_string();
        CString::new(Url::host_of(&address)).ok().zip(CString::new(port).ok())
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
        let addresses = &*addresses.cast::<Addresses>();
        let Some((host, port)) = addresses.find(&text(host), &text(port)) else { return EAI_AGAIN };
        let mut hints = *hints;
        if addresses.network.proxy().is_some() {
            // A tunnel's port is IPv4, whichever family the brokers or this machine have.
            (hints.ai_family, hints.ai_flags) = (AF_INET, 0);
        }
        getaddrinfo(host.as_ptr(), port.as_ptr(), &hints, found)
    }
}
