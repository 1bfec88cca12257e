//! What the integration tests share: services, independent clients, and ways to run weir.

// Each test binary uses a different part.
#![allow(dead_code)]

pub mod aws;
pub mod bastion;
pub mod connect;
pub mod console;
pub mod contract;
pub mod doctor;
pub mod history;
pub mod http;
pub mod kafka;
pub mod manual;
pub mod network;
pub mod postgres;
pub mod pubsub;
pub mod python;
pub mod rabbitmq;
pub mod records;
pub mod redis;
pub mod weir;

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Tells a hang from a slow machine. Nothing that works comes near it.
pub const PATIENCE: Duration = Duration::from_secs(120);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A missing service fails the test, since a skipped test looks like a passing one.
#[track_caller]
pub fn service_variable(name: &str) -> String {
    let Ok(value) = std::env::var(name) else {
        panic!(
            "{name} is not set. Run scripts/test, or `scripts/services up` and then \
             `eval \"$(scripts/services env)\"`."
        )
    };
    value
}

/// `stem` with a suffix that no other test or run has. No such name is a prefix of another.
pub fn unique(stem: &str) -> String {
    static RUN: LazyLock<String> = LazyLock::new(|| {
        let second = jiff::Timestamp::now().as_second();
        format!("{:04x}{:04x}", second & 0xffff, std::process::id() & 0xffff)
    });
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{}{:03x}", *RUN, NEXT.fetch_add(1, Ordering::Relaxed))
}

/// The first value that `look` gives, or `None` once patience has run out.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(found) = look() {
            return Some(found);
        }
        thread::sleep(POLL_INTERVAL);
    }
    None
}

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = eventually(look) else { panic!("gave up waiting for {what}") };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout
}

/// A thread that works until this is dropped. A panic in it fails the test.
pub struct Background(Option<(Sender<()>, JoinHandle<()>)>);

impl Background {
    /// `step` is given the time since the start.
    pub fn repeat(mut step: impl FnMut(Duration) + Send + 'static) -> Self {
        let (running, stopped) = mpsc::channel();
        let started = Instant::now();
        let thread = thread::spawn(move || {
            while stopped.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                step(started.elapsed());
            }
        });
        Self(Some((running, thread)))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let (running, thread) = self.0.take().unwrap();
        drop(running);
        assert!(thread.join().is_ok() || thread::panicking(), "a background thread panicked");
    }
}
