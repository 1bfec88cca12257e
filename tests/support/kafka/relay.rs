//! A proxy in front of the shared broker, which advertises it to the clients that come through it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::thread;

use kafka_protocol::messages::ApiKey;
use parking_lot::Mutex;

use super::moves::{Move, leave_out_transactions};
use super::old_api;
use crate::support::{Background, service_variable, wait_for, wait_until};

/// A call, how far from the end of its answer the error code starts, and the code to put there.
type ForgedError = (i16, usize, i16);
const NOT_COORDINATOR: ForgedError = (9, 4, 16);
const COMMIT_TIMED_OUT: ForgedError = (8, 5, 7);
const LIST_OFFSETS: i16 = 2;
const DESCRIBE_LOG_DIRS: i16 = 35;
const LIST_TRANSACTIONS: i16 = 66;

pub struct Relay {
    address: String,
    /// `None` while it is closed.
    connections: Arc<Mutex<Option<Vec<Arc<Connection>>>>>,
    hides_groups: Arc<AtomicBool>,
    shared: Arc<Shared>,
    _accepting: Background,
    _turn: File,
}

#[derive(Default)]
struct Shared {
    answered_bytes: AtomicU64,
    least_fetch_wait: AtomicI32,
    forged_error: Mutex<Option<ForgedError>>,
    moving: Mutex<Option<Move>>,
    free_bytes: Mutex<Option<u64>>,
    drops_acl_checks: AtomicBool,
    hides_transactions: AtomicBool,
    was_asked_for_offsets: AtomicBool,
    /// While it is locked, ListOffsets does not reach the broker.
    offsets_gate: Mutex<()>,
}

struct Connection {
    shared: Arc<Shared>,
    ends: [TcpStream; 2],
    is_mute: AtomicBool,
    /// Set while posing as Event Hubs.
    hides_groups: Option<Arc<AtomicBool>>,
    /// Each call and its version, by correlation id.
    calls: Mutex<HashMap<Vec<u8>, (i16, i16)>>,
}

impl Relay {
    /// Waits until no other test has it, since the broker knows it by one port.
    pub fn borrow() -> Self {
        Self::start(false)
    }

    pub fn posing_as_event_hubs() -> Self {
        Self::start(true)
    }

    pub fn hide_groups(&self) {
        self.hides_groups.store(true, Ordering::Relaxed);
    }

    fn start(poses: bool) -> Self {
        let hides_groups = Arc::<AtomicBool>::default();
        let pose = poses.then(|| hides_groups.clone());
        let turn = File::create(std::env::temp_dir().join("weir-test-kafka-relay.lock")).unwrap();
        turn.lock().unwrap();
        let [address, broker] =
            ["WEIR_TEST_KAFKA_RELAY", "WEIR_TEST_KAFKA_RELAYED"].map(service_variable);
        // A child that another test is starting holds a copy of the last listener until its exec.
        let listener = wait_for("the relay's port", || TcpListener::bind(&address).ok());
        listener.set_nonblocking(true).unwrap();
        let connections = Arc::new(Mutex::new(Some(vec![])));
        let accepted = connections.clone();
        let shared = Arc::<Shared>::default();
        let counts = shared.clone();
        let accepting = Background::repeat(move |_| {
            while let Ok((client, _)) = listener.accept() {
                if let Some(connections) = &mut *accepted.lock() {
                    connections.push(Connection::join(
                        client,
                        TcpStream::connect(&broker).unwrap(),
                        pose.clone(),
                        counts.clone(),
                    ));
                }
            }
        });
        Self { address, connections, hides_groups, shared, _accepting: accepting, _turn: turn }
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address)
    }

    pub fn answered_bytes(&self) -> u64 {
        self.shared.answered_bytes.load(Ordering::Relaxed)
    }

    /// Stands in for Kafka 3.7's tiered storage, which gives such a fetch no records.
    pub fn drop_fetches_that_wait_less_than(&self, milliseconds: i32) {
        self.shared.least_fetch_wait.store(milliseconds, Ordering::Relaxed);
    }

    /// Gives so many answers to `call` as a broker does that has just lost its leaderships.
    pub fn answer_as_in_a_move(&self, call: ApiKey, answers: usize) {
        *self.shared.moving.lock() = Some(Move::new(call, answers));
    }

    /// Makes every open transaction look like a hanging one, which no coordinator knows.
    pub fn hide_transactions(&self) {
        self.shared.hides_transactions.store(true, Ordering::Relaxed);
    }

    /// Answers a commit on one partition with REQUEST_TIMED_OUT, though it is made, and then
    /// OffsetFetch with NOT_COORDINATOR, so that it cannot be read back.
    pub fn time_out_commits(&self) {
        *self.shared.forged_error.lock() = Some(COMMIT_TIMED_OUT);
    }

    /// Leaves unanswered the calls by which weir finds out whether ACLs hide anything.
    pub fn drop_acl_checks(&self) {
        self.shared.drops_acl_checks.store(true, Ordering::Relaxed);
    }

    /// Calls `start`, and then `change` while the first ListOffsets waits to reach the broker.
    pub fn before_offsets_are_listed<T>(
        &self,
        start: impl FnOnce() -> T,
        change: impl FnOnce(),
    ) -> T {
        let _closed = self.shared.offsets_gate.lock();
        let was_asked = &self.shared.was_asked_for_offsets;
        was_asked.store(false, Ordering::Relaxed);
        let started = start();
        wait_until("a call for offsets", || was_asked.load(Ordering::Relaxed));
        change();
        started
    }

    /// Says that the broker's disk has only this much room left.
    pub fn report_free_bytes(&self, bytes: u64) {
        *self.shared.free_bytes.lock() = Some(bytes);
    }

    /// Drops every connection, and each new one until it is opened.
    pub fn close(&self) {
        self.connections.lock().take().iter().flatten().for_each(|connection| connection.cut());
    }

    pub fn open(&self) {
        self.connections.lock().get_or_insert_default();
    }

    /// Those that are open now stay so, and carry nothing more. New ones work.
    pub fn mute_connections(&self) {
        for connection in self.connections.lock().iter().flatten() {
            connection.is_mute.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close();
    }
}

impl Connection {
    fn join(
        client: TcpStream,
        broker: TcpStream,
        hides_groups: Option<Arc<AtomicBool>>,
        shared: Arc<Shared>,
    ) -> Arc<Self> {
        let connection = Arc::new(Self {
            shared,
            ends: [client, broker],
            is_mute: AtomicBool::new(false),
            hides_groups,
            calls: Mutex::default(),
        });
        for side in 0..2 {
            connection.ends[side].set_nonblocking(false).unwrap();
            connection.ends[side].set_nodelay(true).unwrap();
            let connection = connection.clone();
            thread::spawn(move || connection.forward(side));
        }
        connection
    }

    fn forward(&self, side: usize) {
        while let Some(mut frame) = self.next_frame(side) {
            let least_wait = self.shared.least_fetch_wait.load(Ordering::Relaxed);
            if side == 1 {
                self.shared.answered_bytes.fetch_add(frame.len() as u64, Ordering::Relaxed);
            } else if fetch_wait(&frame).is_some_and(|wait| wait < least_wait)
                || self.shared.drops_acl_checks.load(Ordering::Relaxed)
                    && String::from_utf8_lossy(&frame).contains("weir-acl-check")
            {
                continue;
            }
            if self.is_mute.load(Ordering::Relaxed) {
                return;
            } else if side == 0 {
                let [call, version] =
                    [0, 2].map(|at| i16::from_be_bytes([frame[at], frame[at + 1]]));
                self.calls.lock().insert(frame[4..8].into(), (call, version));
                if call == LIST_OFFSETS {
                    self.shared.was_asked_for_offsets.store(true, Ordering::Relaxed);
                    drop(self.shared.offsets_gate.lock());
                }
            } else {
                self.edit_answer(&mut frame);
            }
            let size = (frame.len() as u32).to_be_bytes();
            if (&self.ends[1 - side]).write_all(&[&size, &frame[..]].concat()).is_err() {
                break;
            }
        }
        self.cut();
    }

    fn edit_answer(&self, frame: &mut Vec<u8>) {
        let (call, version) = self.calls.lock().remove(&frame[..4]).unwrap();
        if let Some(moving) = &mut *self.shared.moving.lock() {
            moving.edit(call.try_into().unwrap(), version, frame);
        }
        if call == LIST_TRANSACTIONS && self.shared.hides_transactions.load(Ordering::Relaxed) {
            leave_out_transactions(frame, version);
        }
        if let Some(hides) = &self.hides_groups {
            old_api::edit(call, frame, hides.load(Ordering::Relaxed));
        }
        if let Some(bytes) = self.shared.free_bytes.lock().filter(|_| call == DESCRIBE_LOG_DIRS) {
            // It is the last field of version 4, before two empty sets of tags.
            let at = frame.len() - 10;
            frame[at..at + 8].copy_from_slice(&bytes.to_be_bytes());
        }
        let mut forged = self.shared.forged_error.lock();
        if let Some((_, from_end, code)) = forged.filter(|(forged, ..)| *forged == call) {
            let at = frame.len() - from_end;
            frame[at..at + 2].copy_from_slice(&code.to_be_bytes());
            *forged = Some(NOT_COORDINATOR);
        }
    }

    fn next_frame(&self, side: usize) -> Option<Vec<u8>> {
        let (mut source, mut size) = (&self.ends[side], [0; 4]);
        source.read_exact(&mut size).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        source.read_exact(&mut frame).ok().map(|()| frame)
    }

    fn cut(&self) {
        self.ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}

/// `MaxWaitMs` of a Fetch of version 15 or later, where it follows the header's client id and tags.
fn fetch_wait(request: &[u8]) -> Option<i32> {
    let short = |at: usize| i16::from_be_bytes([request[at], request[at + 1]]);
    let body = (short(0) == 1 && short(2) >= 15).then(|| 11 + short(8) as usize)?;
    Some(i32::from_be_bytes(request[body..body + 4].try_into().unwrap()))
}
