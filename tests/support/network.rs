//! Loopback addresses that misbehave. The test process owns every one of them.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;
use tokio::net::TcpSocket;

/// Refuses connections.
pub fn dead_address() -> String {
    // A closed port could be given to another test. The near end of an open connection cannot be,
    // and nothing listens on it.
    let (address, listener) = silent_address();
    let near_end = TcpStream::connect(address).unwrap();
    let dead = near_end.local_addr().unwrap().to_string();
    std::mem::forget((near_end, listener));
    dead
}

/// It does not listen to find out: a child that another test is starting would hold a copy of the
/// listener until its exec, and so keep the port from the server that it is meant for.
pub fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).is_ok()
}

/// A short spelling of 127.0.0.1, which weir takes for another machine.
pub const SEEMINGLY_REMOTE: &str = "127.1";

/// Accepts connections and says nothing, for as long as the listener lives.
pub fn silent_address() -> (String, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().to_string(), listener)
}

/// A proxy that keeps all that its clients send, and counts what they receive.
pub struct Tap {
    pub address: String,
    sent: Arc<Mutex<Vec<u8>>>,
    received: Arc<AtomicUsize>,
}

impl Tap {
    pub fn before(server: &str) -> Self {
        Self::passing(server, |_| true)
    }

    /// `passes` sees each piece that a client sends. One that it refuses never reaches the server.
    pub fn passing(server: &str, passes: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self::on(silent_address().1, server, 0, passes)
    }

    /// For a port that weir takes by default. It panics if anything else has that address.
    pub fn at(address: &str, server: &str) -> Self {
        Self::on(TcpListener::bind(address).unwrap(), server, 0, |_| true)
    }

    /// Hangs up on its first `count` clients.
    pub fn dropping_first(count: usize, server: &str) -> Self {
        Self::on(silent_address().1, server, count, |_| true)
    }

    fn on(
        listener: TcpListener,
        server: &str,
        dropped: usize,
        passes: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        let (address, server) = (listener.local_addr().unwrap().to_string(), server.to_owned());
        let tap = Self { address, sent: Arc::default(), received: Arc::default() };
        let (sent, received, passes) = (tap.sent.clone(), tap.received.clone(), Arc::new(passes));
        thread::spawn(move || {
            for client in listener.incoming().flatten().skip(dropped) {
                let server = TcpStream::connect(&server).unwrap();
                let (sent, received, passes) = (sent.clone(), received.clone(), passes.clone());
                relay(&server, &client, move |piece| {
                    received.fetch_add(piece.len(), Ordering::Relaxed);
                    true
                });
                relay(&client, &server, move |piece| {
                    sent.lock().extend(piece);
                    passes(&String::from_utf8_lossy(piece))
                });
            }
        });
        tap
    }

    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.sent.lock()).into_owned()
    }

    /// The bytes that have reached its clients since the last call.
    pub fn take_received(&self) -> usize {
        self.received.swap(0, Ordering::Relaxed)
    }
}

fn relay(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let [mut from, mut to] = [from, to].map(|end| end.try_clone().unwrap());
    thread::spawn(move || {
        to.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if passes(&buffer[..count]) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both)
    });
}
