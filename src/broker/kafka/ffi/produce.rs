//! Produces records in batches.
//!
//! rdkafka's own producer takes header names only as UTF-8.

use std::ffi::c_void;
use std::ptr;

use bytes::Bytes;
use rdkafka::bindings as sys;
use sys::{
    rd_kafka_vtype_t as Kind, rd_kafka_vu_s__bindgen_ty_1 as Value,
    rd_kafka_vu_s__bindgen_ty_1__bindgen_ty_1 as Memory,
};
use tokio::sync::oneshot;

use super::deliveries::Records;
use super::error::{Code, Error};
use super::fetch::Topic;
use super::raw::Owned;
use crate::broker::Outgoing;

impl Topic {
    /// The handle must be a producer's, and `records` neither empty nor over `LARGEST_BATCH`.
    pub fn produce(&self, records: Records) -> oneshot::Receiver<Vec<Code>> {
        let deliveries = self.handle.deliveries();
        let (first_ticket, codes) = deliveries.start_batch(records.clone());
        for (ticket, (partition, record)) in (first_ticket..).zip(records.iter()) {
            if let Err(error) = self.enqueue(ticket, *partition, record) {
                deliveries.refuse(ticket, error.code);
            }
        }
        codes
    }

    fn enqueue(&self, ticket: usize, partition: i32, record: &Outgoing) -> Result<(), Error> {
        let memory = |bytes: &Option<Bytes>| {
            let (ptr, size) = span(bytes);
            Value { mem: Memory { ptr: ptr.cast_mut(), size } }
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
                let (name, name_size) = (header.name.as_ptr().cast(), header.name.len() as isize);
                let (value, size) = span(&header.value);
                sys::rd_kafka_header_add(headers, name, name_size, value, size as isize);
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
            Error::check_and_free(error)
                .inspect_err(|_| drop(Owned::new(headers, sys::rd_kafka_headers_destroy)))
        }
    }
}

/// A pointer and a length. The pointer is null for `None`, which is not the same as empty.
fn span(bytes: &Option<Bytes>) -> (*const c_void, usize) {
    bytes.as_ref().map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}
