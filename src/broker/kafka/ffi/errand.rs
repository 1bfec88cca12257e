//! Runs a closure on librdkafka's main thread.
//!
//! librdkafka has no call for that. But it tells of a queue's first event on the thread that adds
//! the event, and its main thread answers a call whose time is already up without sending anything.

use std::ffi::c_void;
use std::ptr;

use parking_lot::Mutex;
use rdkafka::bindings as sys;

use super::error::Error;
use super::handle::Handle;
use super::raw::Owned;

type Slot<'a> = Mutex<Option<Box<dyn FnOnce() + Send + 'a>>>;

/// Once this is dropped, the closure has finished or will never start. It must not be leaked.
pub(super) struct Errand<'a> {
    queue: Owned<sys::rd_kafka_queue_t>,
    work: Box<Slot<'a>>,
}

impl Handle {
    /// `work` must not wait for the main thread.
    pub(super) fn on_main_thread<'a>(
        &'a self,
        work: impl FnOnce() + Send + 'a,
    ) -> Result<Errand<'a>, Error> {
        // SAFETY: the client is live, and the queue is ours to release.
        let queue = unsafe {
            Owned::new(sys::rd_kafka_queue_new(self.client()), sys::rd_kafka_queue_destroy)
        };
        let queue = queue.ok_or_else(|| Error::local("out of memory"))?;
        let errand = Errand { queue, work: Box::new(Mutex::new(Some(Box::new(work)))) };
        let options = self.admin_options(0)?;
        // SAFETY: the slot does not move, and `drop` takes it from the queue before freeing it.
        unsafe {
            let slot = ptr::from_ref::<Slot>(&errand.work).cast_mut().cast();
            sys::rd_kafka_queue_cb_event_enable(errand.queue.get(), Some(run), slot);
            sys::rd_kafka_DescribeCluster(self.client(), options.get(), errand.queue.get());
        }
        Ok(errand)
    }
}

unsafe extern "C" fn run(_client: *mut sys::rd_kafka_t, slot: *mut c_void) {
    // SAFETY: this is the slot of an errand that has not been dropped.
    let work = unsafe { &*slot.cast::<Slot>() }.lock().take();
    work.into_iter().for_each(|work| work());
}

impl Drop for Errand<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is live. This takes its lock, which is held while `run` runs.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.queue.get(), None, ptr::null_mut()) }
    }
}
