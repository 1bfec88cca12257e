//! The one constructor of librdkafka clients, and the thread that serves each one's events.

use std::collections::{HashMap, VecDeque};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaType;
use tokio::sync::oneshot;

use super::addresses::Addresses;
use super::error::{Code, Error, rd_kafka_event_error};
use super::produce::Deliveries;
use super::raw::{Owned, text};
use super::signals::unblock_faults;
use super::token::{self, TokenSource};
use super::traffic::Traffic;
use crate::model::Name;

pub(super) type Event = Owned<sys::rd_kafka_event_t>;

/// The user's settings may change these.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "weir"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
];

/// Watching must create nothing, commit nothing, and never jump to another offset unasked.
const FORCED: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("enable.metrics.push", "false"),
    ("log.thread.name", "false"),
];

const FAULTS_KEPT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Reads and makes admin calls. It cannot produce.
    Watcher,
    Producer,
}

/// What a client needs to reach its brokers, beside settings.
#[derive(Clone, Default)]
pub struct Access {
    pub addresses: Addresses,
    pub tokens: Option<Arc<dyn TokenSource>>,
}

/// A client without a group id, so it can neither join a group nor commit by itself.
pub struct Handle {
    core: Arc<Core>,
}

struct Core {
    // Before `client`, since a queue must be released first.
    events: Owned<sys::rd_kafka_queue_t>,
    client: Client<Addresses>,
    tokens: Option<Arc<dyn TokenSource>>,
    waiting: Mutex<HashMap<usize, oneshot::Sender<Event>>>,
    last_ticket: AtomicUsize,
    // After `client`, which reads the records in it until it is destroyed.
    deliveries: Deliveries,
    // After `client`, which counts in it until it is destroyed.
    traffic: Arc<Traffic>,
    faults: Mutex<Faults>,
    transfers_at_last_fault: AtomicU64,
    closing: AtomicBool,
}

/// What went wrong with the connections themselves. librdkafka reports this on the side, while the
/// calls that suffer from it merely time out.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub all_brokers_down: bool,
    /// Oldest first.
    pub messages: VecDeque<String>,
}

impl Handle {
    /// `tuning` is what this handle's job requires, and wins over the user's `settings`.
    pub fn open<'a>(
        role: Role,
        settings: impl Iterator<Item = (&'a str, &'a str)>,
        tuning: &[(&'a str, &'a str)],
        traffic: Arc<Traffic>,
        Access { addresses, tokens }: Access,
    ) -> Result<Self, Error> {
        keep_openssl_at_exit();
        let mut config = ClientConfig::new();
        let layers = DEFAULTS.iter().copied().chain(settings).chain(tuning.iter().copied());
        for (key, value) in layers.chain(FORCED.iter().copied()) {
            config.set(key, value);
        }
        config.remove("group.id").set_log_level(RDKafkaLogLevel::Info);
        let native = config.create_native_config().map_err(refusal)?;
        // SAFETY: the configuration is live and not yet shared, and `Core` keeps the rest.
        unsafe {
            traffic.count_for(native.ptr());
            addresses.apply_to(native.ptr());
            unblock_faults(native.ptr());
            let events = sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH
                | sys::RD_KAFKA_EVENT_LOG
                | sys::RD_KAFKA_EVENT_ERROR
                | sys::RD_KAFKA_EVENT_DR;
            sys::rd_kafka_conf_set_events(native.ptr(), events);
        }
        let kind = match role {
            Role::Watcher => RDKafkaType::RD_KAFKA_CONSUMER,
            Role::Producer => RDKafkaType::RD_KAFKA_PRODUCER,
        };
        let client = Client::new(&config, native, kind, addresses).map_err(refusal)?;
        // SAFETY: the client is live, and the new reference to its queue is ours to release.
        let events = unsafe {
            let queue = sys::rd_kafka_queue_get_main(client.native_ptr());
            Owned::new(queue, sys::rd_kafka_queue_destroy)
        };
        let core = Arc::new(Core {
            events: events.ok_or_else(|| Error::local("the client has no event queue"))?,
            client,
            tokens,
            waiting: Mutex::default(),
            last_ticket: AtomicUsize::new(0),
            deliveries: Deliveries::default(),
            traffic,
            faults: Mutex::default(),
            transfers_at_last_fault: AtomicU64::new(0),
            closing: AtomicBool::new(false),
        });
        let served = core.clone();
        std::thread::Builder::new()
            .name("kafka-events".to_owned())
            .spawn(move || served.serve())
            .map_err(|error| Error::local(error.to_string()))?;
        Ok(Self { core })
    }

    pub fn faults(&self) -> Faults {
        self.core.faults.lock().clone()
    }

    /// For a client that only reads or writes: none once records have moved again.
    pub fn lasting_faults(&self) -> Faults {
        let then = self.core.transfers_at_last_fault.load(Ordering::Relaxed);
        if self.core.traffic.transfers() > then {
            self.forget_faults();
        }
        self.faults()
    }

    pub fn forget_faults(&self) {
        *self.core.faults.lock() = Faults::default();
    }

    /// As the latest metadata gave it.
    pub fn cluster_id(&self) -> Option<Name> {
        // SAFETY: the client is live, and the string is ours to free once it is copied.
        unsafe {
            let id = sys::rd_kafka_clusterid(self.client(), 0);
            let copy = Name::from(text(id));
            sys::rd_kafka_mem_free(self.client(), id.cast());
            Some(copy).filter(|id| !id.is_empty())
        }
    }

    pub(super) fn deliveries(&self) -> &Deliveries {
        &self.core.deliveries
    }

    pub(super) fn client(&self) -> *mut sys::rd_kafka_t {
        self.core.client.native_ptr()
    }

    pub(super) fn queue(&self) -> *mut sys::rd_kafka_queue_t {
        self.core.events.get()
    }

    /// A ticket to send with a call, and where the event that carries it back will arrive.
    pub(super) fn expect_event(&self) -> (usize, oneshot::Receiver<Event>) {
        let ticket = self.core.last_ticket.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, receiver) = oneshot::channel();
        self.core.waiting.lock().insert(ticket, sender);
        (ticket, receiver)
    }
}

impl Drop for Handle {
    /// Leaves destroying the client to its thread, since that waits for hung connections.
    fn drop(&mut self) {
        self.core.closing.store(true, Ordering::Release);
        // SAFETY: the queue lives as long as `core`.
        unsafe { sys::rd_kafka_queue_yield(self.queue()) }
    }
}

impl Core {
    /// Everything librdkafka has to say arrives here, its log included, so none of it can reach
    /// the terminal.
    fn serve(self: Arc<Self>) {
        while !self.closing.load(Ordering::Acquire) {
            // SAFETY: the queue is live, and a polled event is ours to free.
            let event = unsafe {
                let event = sys::rd_kafka_queue_poll(self.events.get(), 5000);
                Owned::new(event, sys::rd_kafka_event_destroy)
            };
            if let Some(event) = event {
                self.dispatch(event);
            }
        }
        self.deliveries.free_spent();
        // Outlast the handle's own reference, so that the client is destroyed on this thread.
        while Arc::strong_count(&self) > 1 {
            std::thread::yield_now();
        }
    }

    fn dispatch(self: &Arc<Self>, event: Event) {
        // SAFETY: the event is live, each accessor matches its type, and strings are copied.
        unsafe {
            match sys::rd_kafka_event_type(event.get()) {
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(event.get(), &mut facility, &mut line, &mut level);
                    if text(facility) == "FAIL" {
                        self.note_fault(&text(line));
                    }
                }
                sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => self.renew_token(),
                sys::RD_KAFKA_EVENT_DR => self.deliveries.report(event),
                sys::RD_KAFKA_EVENT_ERROR => match rd_kafka_event_error(event.get()) {
                    Code::ALL_BROKERS_DOWN => self.faults.lock().all_brokers_down = true,
                    _ => self.note_fault(&text(sys::rd_kafka_event_error_string(event.get()))),
                },
                _ => {
                    let ticket = sys::rd_kafka_event_opaque(event.get()).addr();
                    if let Some(caller) = self.waiting.lock().remove(&ticket) {
                        // A caller that has given up no longer listens.
                        let _ = caller.send(event);
                    }
                }
            }
        }
    }

    fn renew_token(self: &Arc<Self>) {
        let (Some(tokens), core) = (self.tokens.clone(), Arc::downgrade(self)) else { return };
        tokens.request(Box::new(move |grant| {
            if let Some(core) = core.upgrade() {
                // SAFETY: the client lives as long as its core.
                unsafe { token::hand_over(core.client.native_ptr(), grant) }
            }
        }));
    }

    fn note_fault(&self, message: &str) {
        let messages = &mut self.faults.lock().messages;
        if messages.len() == FAULTS_KEPT {
            messages.pop_front();
        }
        messages.push_back(message.to_owned());
        self.transfers_at_last_fault.store(self.traffic.transfers(), Ordering::Relaxed);
    }
}

/// rdkafka's own message for a bad setting quotes the value, which may be a secret.
fn refusal(error: KafkaError) -> Error {
    Error::local(match error {
        KafkaError::ClientConfig(_, _, key, _) => format!("the setting {key} was not accepted"),
        KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    })
}

/// weir exits without waiting for librdkafka's threads, which crash if OpenSSL frees itself first.
fn keep_openssl_at_exit() {
    const NO_ATEXIT: u64 = 0x0008_0000;
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: initialising is thread-safe and may be repeated; null means default settings.
        unsafe { openssl_sys::OPENSSL_init_ssl(NO_ATEXIT, ptr::null()) };
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn librdkafka_was_built_with_every_codec_and_sign_in() {
        let native = ClientConfig::new().create_native_config().unwrap();
        let features = native.get("builtin.features").unwrap();
        for needed in
            ["gzip", "snappy", "lz4", "zstd", "ssl", "sasl_plain", "sasl_scram", "sasl_oauthbearer"]
        {
            assert!(features.split(',').any(|feature| feature == needed), "{needed}: {features}");
        }
    }

    #[test]
    fn a_refused_setting_is_named_without_its_value() {
        let settings = [("socket.timeout.ms", "hunter2")];
        let error = Handle::open(
            Role::Watcher,
            settings.into_iter(),
            &[],
            Arc::default(),
            Access::default(),
        )
        .err()
        .unwrap()
        .to_string();
        assert_eq!(error, "the setting socket.timeout.ms was not accepted");
    }
}
