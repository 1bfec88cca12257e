//! How long a replication slot's client has gone without replying.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use crate::model::{Name, SlotClient};

#[derive(Default)]
pub struct Replies {
    /// The client, the stamp of its last reply, and when that was first seen.
    last: Option<(u32, Name, Timestamp)>,
    seen_to_change: bool,
}

impl Replies {
    /// What weir has seen for itself outranks the client's clock.
    pub fn silence(&mut self, client: &SlotClient, now: Timestamp) -> Option<Duration> {
        let stamp = client.reply_stamp.value()?;
        let since = match self.last.take().filter(|(pid, ..)| *pid == client.pid) {
            Some((_, before, since)) if before == *stamp => since,
            before => {
                self.seen_to_change = before.is_some();
                now
            }
        };
        self.last = Some((client.pid, stamp.clone(), since));
        let claimed = client.silence.filter(|_| !self.seen_to_change);
        Some(elapsed(since, now).max(claimed.unwrap_or_default()))
    }
}
