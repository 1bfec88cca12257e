//! Loopback addresses that misbehave. The test process owns every one of them.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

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

/// Accepts connections and says nothing, for as long as the listener lives.
pub fn silent_address() -> (String, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (listener.local_addr().unwrap().to_string(), listener)
}

/// A proxy that keeps all that its clients send.
pub struct Tap {
    pub address: String,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Tap {
    pub fn before(server: &str) -> Self {
        let ((address, listener), server) = (silent_address(), server.to_owned());
        let tap = Self { address, sent: Arc::default() };
        let sent = tap.sent.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut server, sent) = (TcpStream::connect(&server).unwrap(), sent.clone());
                let [mut from, mut to] = [&server, &client].map(|end| end.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(count @ 1..) = client.read(&mut buffer) {
                        sent.lock().extend(&buffer[..count]);
                        server.write_all(&buffer[..count])?;
                    }
                    server.shutdown(Shutdown::Both)
                });
            }
        });
        tap
    }

    pub fn sent(&self) -> String {
        String::from_utf8_lossy(&self.sent.lock()).into_owned()
    }
}
