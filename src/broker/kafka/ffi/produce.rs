//! Produces records in batches, and gathers each batch's delivery reports.
//!
//! rdkafka's own producer takes header names only as UTF-8.

use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rdkafka::bindings as sys;
use sys::rd_kafka_vtype_t as Kind;
use sys::rd_kafka_vu_s__bindgen_ty_1 as Value;
use tokio::sync::oneshot;

use super::error::{Code, Error};
use super::fetch::Topic;
use super::handle::Event;
use super::raw::Owned;
use crate::broker::{LARGEST_BATCH, Outgoing};

unsafe extern "C" {
    fn rd_kafka_header_add(
        headers: *mut sys::rd_kafka_headers_t,
        name: *const c_char,
        name_size: isize,
        value: *const c_void,
        value_size: isize,
    ) -> Code;
}

/// The batches that await reports. A record's ticket is its batch's number and its index there.
#[derive(Default)]
pub(super) struct Deliveries(Mutex<Batches>);

#[derive(Default)]
struct Batches {
    last: usize,
    open: HashMap<usize, Batch>,
    /// Reports and records are freed by the next call that produces. Freeing on one core what
    /// another has allocated costs more than all the rest of a report.
    spent: Spent,
}

type Records = Arc<[(i32, Outgoing)]>;
type Spent = (Vec<Event>, Vec<Records>);

struct Batch {
    /// librdkafka reads their values in place until it has reported on them.
    records: Records,
    codes: Vec<Code>,
    missing: usize,
    done: oneshot::Sender<Vec<Code>>,
}

impl Batches {
    fn settle(&mut self, ticket: usize, code: Code) {
        let number = ticket / LARGEST_BATCH;
        let Some(batch) = self.open.get_mut(&number) else { return };
        batch.codes[ticket % LARGEST_BATCH] = code;
        batch.missing -= 1;
        if batch.missing == 0
            && let Some(batch) = self.open.remove(&number)
        {
            self.spent.1.push(batch.records);
            // A caller that has given up no longer listens.
            let _ = batch.done.send(batch.codes);
        }
    }
}

impl Deliveries {
    pub fn report(&self, event: Event) {
        let mut batches = self.0.lock();
        // SAFETY: the event is a delivery report, and owns its messages.
        unsafe {
            while let message = sys::rd_kafka_event_message_next(event.get())
                && !message.is_null()
            {
                batches.settle((*message)._private.addr(), Code::read(&raw const (*message).err));
            }
        }
        batches.spent.0.push(event);
    }

    /// Reports must be freed before their client is.
    pub fn free_spent(&self) {
        let spent = std::mem::take(&mut self.0.lock().spent);
        drop(spent);
    }
}

impl Topic {
    /// The handle must be a producer's, and `records` neither empty nor over [`LARGEST_BATCH`].
    pub fn produce(&self, records: Records) -> oneshot::Receiver<Vec<Code>> {
        assert!(records.len() <= LARGEST_BATCH, "tickets would collide");
        self.handle.deliveries().free_spent();
        let (done, codes) = oneshot::channel();
        let batches = &self.handle.deliveries().0;
        let first_ticket = {
            let mut batches = batches.lock();
            let number = (batches.last + 1) % (usize::MAX / LARGEST_BATCH);
            let missing = records.len();
            batches.open.insert(
                number,
                Batch { records: records.clone(), codes: vec![Code::NONE; missing], missing, done },
            );
            batches.last = number;
            number * LARGEST_BATCH
        };
        for (ticket, (partition, record)) in (first_ticket..).zip(records.iter()) {
            if let Err(error) = self.enqueue(ticket, *partition, record) {
                batches.lock().settle(ticket, error.code);
            }
        }
        codes
    }

    fn enqueue(&self, ticket: usize, partition: i32, record: &Outgoing) -> Result<(), Error> {
        let memory = |bytes: &Option<Bytes>| {
            let (pointer, size) = span(bytes);
            Value {
                mem: sys::rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 {
                    ptr: pointer.cast_mut(),
                    size,
                },
            }
        };
        // To librdkafka, time zero means now.
        let time = record.time.map_or(0, |time| time.as_millisecond().max(1));
        // SAFETY: each value matches its kind. librdkafka copies the key and every header, and
        // takes the header list over only on success. The value is kept by the record's `Batch`.
        unsafe {
            let headers = match record.headers.len() {
                0 => ptr::null_mut(),
                count => sys::rd_kafka_headers_new(count),
            };
            for header in &record.headers {
                let ((value, size), name) = (span(&header.value), &header.name);
                let name_size = name.len() as isize;
                rd_kafka_header_add(headers, name.as_ptr().cast(), name_size, value, size as isize);
            }
            let arguments = [
                (Kind::RD_KAFKA_VTYPE_RKT, Value { rkt: self.topic.get() }),
                (Kind::RD_KAFKA_VTYPE_PARTITION, Value { i32_: partition }),
                (Kind::RD_KAFKA_VTYPE_MSGFLAGS, Value { i: 0 }),
                (Kind::RD_KAFKA_VTYPE_KEY, memory(&record.key)),
                (Kind::RD_KAFKA_VTYPE_VALUE, memory(&record.value)),
                (Kind::RD_KAFKA_VTYPE_TIMESTAMP, Value { i64_: time }),
                (Kind::RD_KAFKA_VTYPE_OPAQUE, Value { ptr: ptr::without_provenance_mut(ticket) }),
                (Kind::RD_KAFKA_VTYPE_HEADERS, Value { headers }),
            ]
            .map(|(vtype, u)| sys::rd_kafka_vu_t { vtype, u });
            let error =
                sys::rd_kafka_produceva(self.handle.client(), arguments.as_ptr(), arguments.len());
            let Some(error) = Owned::new(error, sys::rd_kafka_error_destroy) else { return Ok(()) };
            drop(Owned::new(headers, sys::rd_kafka_headers_destroy));
            Error::check(error.get())
        }
    }
}

/// Null for none, which is not the same as empty.
fn span(bytes: &Option<Bytes>) -> (*const c_void, usize) {
    bytes.as_ref().map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}
