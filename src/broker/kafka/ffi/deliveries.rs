//! Gathers the delivery reports of each batch of produced records.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::bindings as sys;
use tokio::sync::oneshot;

use super::error::Code;
use super::raw::Event;
use crate::broker::{LARGEST_BATCH, Outgoing};

/// The batches that await reports. A record's ticket is its batch's number and its index there.
#[derive(Default)]
pub struct Deliveries(Mutex<Batches>);

#[derive(Default)]
struct Batches {
    last: usize,
    open: HashMap<usize, Batch>,
    /// Reports and records are freed by the next call that produces. Freeing on one core what
    /// another has allocated costs more than all the rest of a report.
    spent: (Vec<Event>, Vec<Records>),
}

/// The records of a batch, each with its partition.
pub type Records = Arc<[(i32, Outgoing)]>;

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
    /// Gives the ticket of the batch's first record, and where the codes of all will arrive.
    pub fn start_batch(&self, records: Records) -> (usize, oneshot::Receiver<Vec<Code>>) {
        assert!(records.len() <= LARGEST_BATCH, "tickets would collide");
        self.free_spent();
        let (done, codes) = oneshot::channel();
        let missing = records.len();
        let batch = Batch { records, codes: vec![Code::NONE; missing], missing, done };
        let mut batches = self.0.lock();
        let number = (batches.last + 1) % (usize::MAX / LARGEST_BATCH);
        batches.open.insert(number, batch);
        batches.last = number;
        (number * LARGEST_BATCH, codes)
    }

    /// Settles a record that librdkafka did not take, and so will not report on.
    pub fn refuse(&self, ticket: usize, code: Code) {
        self.0.lock().settle(ticket, code);
    }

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
