//! Sends one admin call and awaits its result. Any number may be in flight together.

use std::ptr;
use std::time::Instant;

use rdkafka::bindings as sys;
use tokio::sync::oneshot;

use super::error::{Code, Error, rd_kafka_event_error};
use super::handle::{Event, Handle};
use super::metadata::BrokerId;
use super::raw::{Owned, milliseconds_until};

type Options = Owned<sys::rd_kafka_AdminOptions_t>;

/// The arguments that every one of librdkafka's admin functions shares.
pub(super) struct Call {
    pub client: *mut sys::rd_kafka_t,
    pub options: *mut sys::rd_kafka_AdminOptions_t,
    pub queue: *mut sys::rd_kafka_queue_t,
}

impl Handle {
    /// `send` passes the call to librdkafka, which copies its arguments. Naming the `broker` saves
    /// a look-up, and keeps the call away from one that hangs.
    pub(super) async fn call(
        &self,
        broker: Option<BrokerId>,
        deadline: Instant,
        send: impl FnOnce(Call),
    ) -> Result<Event, Error> {
        let (ticket, answer) = self.expect_event();
        let options = self.call_options(ticket, broker, deadline)?;
        send(self.arguments(&options));
        result(answer, deadline).await
    }

    /// For a call that looks up partition leaders. librdkafka starts that on the calling thread,
    /// and frees the request twice if metadata or a timeout reaches its main thread meanwhile.
    pub(super) async fn call_on_leaders(
        &self,
        deadline: Instant,
        send: impl FnOnce(Call) + Send,
    ) -> Result<Event, Error> {
        let (ticket, answer) = self.expect_event();
        let options = self.call_options(ticket, None, deadline)?;
        let _errand = self.on_main_thread(move || send(self.arguments(&options)))?;
        result(answer, deadline).await
    }

    fn arguments(&self, options: &Options) -> Call {
        Call { client: self.client(), options: options.get(), queue: self.queue() }
    }

    pub(super) fn admin_options(&self, timeout_ms: i32) -> Result<Options, Error> {
        // SAFETY: the client is live and the options are ours. The setter fails only on a value
        // out of range, and writes no message into an empty buffer.
        unsafe {
            let operation = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
            let options = sys::rd_kafka_AdminOptions_new(self.client(), operation);
            let owned = Owned::new(options, sys::rd_kafka_AdminOptions_destroy)
                .ok_or_else(|| Error::local("admin calls are not available"))?;
            sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, ptr::null_mut(), 0);
            Ok(owned)
        }
    }

    fn call_options(
        &self,
        ticket: usize,
        broker: Option<BrokerId>,
        deadline: Instant,
    ) -> Result<Options, Error> {
        let options = self.admin_options(milliseconds_until(deadline))?;
        // SAFETY: as in `admin_options`.
        unsafe {
            sys::rd_kafka_AdminOptions_set_opaque(
                options.get(),
                ptr::without_provenance_mut(ticket),
            );
            if let Some(broker) = broker {
                sys::rd_kafka_AdminOptions_set_broker(options.get(), broker, ptr::null_mut(), 0);
            }
        }
        Ok(options)
    }
}

async fn result(answer: oneshot::Receiver<Event>, deadline: Instant) -> Result<Event, Error> {
    let answer = tokio::time::timeout_at(deadline.into(), answer).await;
    let event = answer.ok().and_then(Result::ok).ok_or(Code::TIMED_OUT)?;
    // SAFETY: the event is live.
    unsafe { rd_kafka_event_error(event.get()) }.check()?;
    Ok(event)
}
