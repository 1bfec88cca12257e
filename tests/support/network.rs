//! Loopback addresses that misbehave. The test process owns every one of them.

use std::net::{TcpListener, TcpStream};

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
