//! Sends one admin call and awaits its result. Any number may be in flight together.

use std::ptr;
use std::time::Instant;

use rdkafka::bindings as sys;

use super::error::{Code, Error, rd_kafka_event_error};
use super::handle::{Event, Handle};
use super::metadata::BrokerId;
use super::raw::{Owned, milliseconds_until};

/// ListOffsets starts its timer while the calling thread still works on the request, and librdkafka
/// frees the request twice if it fires then. The caller's own deadline holds all the same.
const SHORTEST_TIMEOUT_MS: i32 = 2000;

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
        // SAFETY: the client is live and the options are ours until `send` has copied them. The
        // setters fail only on values out of range, and write no message into an empty buffer.
        unsafe {
            let operation = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
            let options = sys::rd_kafka_AdminOptions_new(self.client(), operation);
            let owned = Owned::new(options, sys::rd_kafka_AdminOptions_destroy);
            let _owned = owned.ok_or_else(|| Error::local("admin calls are not available"))?;
            let timeout = milliseconds_until(deadline).max(SHORTEST_TIMEOUT_MS);
            sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout, ptr::null_mut(), 0);
            sys::rd_kafka_AdminOptions_set_opaque(options, ptr::without_provenance_mut(ticket));
            if let Some(broker) = broker {
                sys::rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0);
            }
            send(Call { client: self.client(), options, queue: self.queue() });
        }
        let answer = tokio::time::timeout_at(deadline.into(), answer).await;
        let event = answer.ok().and_then(Result::ok).ok_or(Code::TIMED_OUT)?;
        // SAFETY: the event is live.
        unsafe { rd_kafka_event_error(event.get()) }.check()?;
        Ok(event)
    }
}
