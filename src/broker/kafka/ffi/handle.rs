//! The one constructor of librdkafka clients, and the thread that serves each one's events.
//!
//! Every client is made without a group id and with topic creation off. Its reports, errors and log
//! all arrive on that thread, so nothing that librdkafka says can reach the terminal.

use std::collections::VecDeque;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaType;

use super::addresses::Addresses;
use super::deliveries::Deliveries;
use super::error::{Code, Error, rd_kafka_event_error, rd_kafka_metadata};
use super::raw::{Event, Owned, Queue, milliseconds_until, text};
use super::token::{self, TokenSource};
use super::{hooks, log};
use crate::broker::kafka::traffic::Traffic;

/// Settings that the user's own may change.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "weir"),
    ("socket.keepalive.enable", "true"),
    ("socket.nagle.disable", "true"),
    // A new client waits half of this between its first broker and the next.
    ("reconnect.backoff.ms", "20"),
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

const MAX_ERRORS_KEPT: usize = 16;

pub const CONSUMER: RDKafkaType = RDKafkaType::RD_KAFKA_CONSUMER;
pub const PRODUCER: RDKafkaType = RDKafkaType::RD_KAFKA_PRODUCER;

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
    events: Queue,
    client: Client<Addresses>,
    tokens: Option<Arc<dyn TokenSource>>,
    // After `client`, which reads the records in it until it is destroyed.
    deliveries: Deliveries,
    // After `client`, which counts in it until it is destroyed.
    traffic: Arc<Traffic>,
    errors: Mutex<ConnectionErrors>,
    transfers_at_last_error: AtomicU64,
    closing: AtomicBool,
}

/// librdkafka's latest messages about its connections, oldest first. It gives these on the side,
/// while the fetches and writes that suffer from them merely time out.
pub type ConnectionErrors = VecDeque<String>;

impl Handle {
    /// `tuning` is what this handle's job requires, and wins over the user's `settings`.
    pub fn open<'a>(
        kind: RDKafkaType,
        settings: impl Iterator<Item = (&'a str, &'a str)>,
        tuning: &[(&'a str, &'a str)],
        traffic: Arc<Traffic>,
        Access { addresses, tokens }: Access,
    ) -> Result<Self, Error> {
        let mut config = ClientConfig::new();
        let layers = DEFAULTS.iter().copied().chain(settings).chain(tuning.iter().copied());
        for (key, value) in layers.chain(FORCED.iter().copied()) {
            config.set(key, value);
        }
        config.remove("group.id").set_log_level(RDKafkaLogLevel::Debug);
        if !log::keeps_debug_lines() {
            config.remove("debug");
        }
        let native = config.create_native_config().map_err(start_error)?;
        // SAFETY: the configuration is live and not yet shared, and `Core` keeps the rest.
        unsafe {
            hooks::install(native.ptr(), &traffic);
            addresses.apply_to(native.ptr());

            let events = sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH
                | sys::RD_KAFKA_EVENT_LOG
                | sys::RD_KAFKA_EVENT_ERROR
                | sys::RD_KAFKA_EVENT_DR;
            sys::rd_kafka_conf_set_events(native.ptr(), events);
        }

        let client = Client::new(&config, native, kind, addresses).map_err(start_error)?;
        let context = Arc::as_ptr(client.context()).addr();
        // SAFETY: the client is live.
        let opaque = unsafe { sys::rd_kafka_opaque(client.native_ptr()) }.addr();
        assert_eq!(opaque, context, "`Addresses` expects rdkafka to make the context the opaque");
        let core = Arc::new(Core {
            events: main_queue(&client)?,
            client,
            tokens,
            deliveries: Deliveries::default(),
            traffic,
            errors: Mutex::default(),
            transfers_at_last_error: AtomicU64::new(0),
            closing: AtomicBool::new(false),
        });
        let served = core.clone();
        std::thread::Builder::new()
            .name("kafka-events".to_owned())
            .spawn(move || served.serve())
            .map_err(|error| Error::local(error.to_string()))?;
        Ok(Self { core })
    }

    /// The errors since records last moved.
    pub fn lasting_errors(&self) -> ConnectionErrors {
        let mut errors = self.core.errors.lock();
        let then = self.core.transfers_at_last_error.load(Ordering::Relaxed);
        if self.core.traffic.transfers() > then {
            errors.clear();
        }
        errors.clone()
    }

    /// Blocks. Has the client learn of every topic in one request, and not of each in its own.
    pub fn learn_topics(&self, deadline: Instant) {
        let (mut answer, timeout) = (ptr::null(), milliseconds_until(deadline));
        // SAFETY: the client is live, and on success the answer is ours to free.
        unsafe {
            if rd_kafka_metadata(self.client(), 1, ptr::null_mut(), &mut answer, timeout)
                == Code::NONE
            {
                sys::rd_kafka_metadata_destroy(answer);
            }
        }
    }

    pub(super) fn deliveries(&self) -> &Deliveries {
        &self.core.deliveries
    }

    pub(super) fn client(&self) -> *mut sys::rd_kafka_t {
        self.core.client.native_ptr()
    }
}

impl Drop for Handle {
    /// Leaves destroying the client to its thread, since that waits for hung connections.
    fn drop(&mut self) {
        self.core.closing.store(true, Ordering::Release);
        // SAFETY: the queue lives as long as `core`.
        unsafe { sys::rd_kafka_queue_yield(self.core.events.get()) }
    }
}

impl Core {
    fn serve(mut self: Arc<Self>) {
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
        while let Err(shared) = Arc::try_unwrap(self) {
            self = shared;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn dispatch(self: &Arc<Self>, event: Event) {
        // SAFETY: the event is live, each accessor matches its type, and strings are copied.
        unsafe {
            match sys::rd_kafka_event_type(event.get()) {
                sys::RD_KAFKA_EVENT_LOG => {
                    let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
                    sys::rd_kafka_event_log(event.get(), &mut facility, &mut line, &mut level);
                    let (facility, line) = (text(facility), text(line));
                    log::write(level, &facility, &line, self.tokens.as_deref());
                    // With `debug`, each failure is logged once more in another form.
                    if facility == "FAIL" && level < libc::LOG_DEBUG {
                        self.record_error(&line);
                    }
                }
                sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => self.renew_token(),
                sys::RD_KAFKA_EVENT_DR => self.deliveries.report(event),
                sys::RD_KAFKA_EVENT_ERROR
                    if rd_kafka_event_error(event.get()) != Code::ALL_BROKERS_DOWN =>
                {
                    self.record_error(&text(sys::rd_kafka_event_error_string(event.get())));
                }
                _ => {}
            }
        }
    }

    fn renew_token(self: &Arc<Self>) {
        let (Some(tokens), core) = (self.tokens.clone(), Arc::downgrade(self)) else { return };
        tokens.request(Box::new(move |token| {
            if let Some(core) = core.upgrade() {
                // SAFETY: the client lives as long as its core.
                unsafe { token::set_token(core.client.native_ptr(), token) }
            }
        }));
    }

    fn record_error(&self, message: &str) {
        let messages = &mut self.errors.lock();
        if messages.len() == MAX_ERRORS_KEPT {
            messages.pop_front();
        }
        messages.push_back(message.to_owned());
        self.transfers_at_last_error.store(self.traffic.transfers(), Ordering::Relaxed);
    }
}

fn main_queue(client: &Client<Addresses>) -> Result<Queue, Error> {
    // SAFETY: the client is live, and the new reference to its queue is ours to release.
    let queue = unsafe {
        Owned::new(sys::rd_kafka_queue_get_main(client.native_ptr()), sys::rd_kafka_queue_destroy)
    };
    queue.ok_or_else(|| Error::local("the client has no event queue"))
}

/// rdkafka's own message for a bad setting quotes the value, which may be a secret.
fn start_error(error: KafkaError) -> Error {
    Error::local(match error {
        KafkaError::ClientConfig(_, _, key, _) => format!("the setting {key} was not accepted"),
        KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Before moving to another version, check every `extern "C"` block here against `rdkafka.h`,
    /// and what `record` and `log` rely on against the source.
    #[test]
    fn librdkafka_is_the_version_that_this_module_was_checked_against() {
        assert_eq!(rdkafka::util::get_rdkafka_version().0, 0x0210_00ff, "not 2.16.0");
    }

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
        let settings = [("socket.timeout.ms", "hunter2")].into_iter();
        let opened = Handle::open(CONSUMER, settings, &[], Arc::default(), Access::default());
        let error = opened.err().unwrap().to_string();
        assert_eq!(error, "the setting socket.timeout.ms was not accepted");
    }
}
