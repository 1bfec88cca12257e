//! A proxy in front of the shared broker, which advertises it to the clients that come through it.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use crate::support::{Background, service_variable};

pub struct Relay {
    address: String,
    /// `None` while it is closed.
    connections: Arc<Mutex<Option<Vec<Arc<Connection>>>>>,
    _accepting: Background,
    _turn: File,
}

struct Connection {
    ends: [TcpStream; 2],
    is_mute: AtomicBool,
}

impl Relay {
    /// Waits until no other test has it, since the broker knows it by one port.
    pub fn borrow() -> Self {
        let turn = File::create(std::env::temp_dir().join("weir-test-kafka-relay.lock")).unwrap();
        turn.lock().unwrap();
        let [address, broker] =
            ["WEIR_TEST_KAFKA_RELAY", "WEIR_TEST_KAFKA_RELAYED"].map(service_variable);
        let listener = TcpListener::bind(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connections = Arc::new(Mutex::new(Some(vec![])));
        let accepted = connections.clone();
        let accepting = Background::repeat(move |_| {
            while let Ok((client, _)) = listener.accept() {
                if let Some(connections) = &mut *accepted.lock() {
                    connections
                        .push(Connection::join(client, TcpStream::connect(&broker).unwrap()));
                }
            }
        });
        Self { address, connections, _accepting: accepting, _turn: turn }
    }

    pub fn url(&self) -> String {
        format!("kafka://{}", self.address)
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
    fn join(client: TcpStream, broker: TcpStream) -> Arc<Self> {
        let connection = Arc::new(Self { ends: [client, broker], is_mute: AtomicBool::new(false) });
        for side in 0..2 {
            connection.ends[side].set_nonblocking(false).unwrap();
            connection.ends[side].set_nodelay(true).unwrap();
            let connection = connection.clone();
            thread::spawn(move || connection.forward(side));
        }
        connection
    }

    fn forward(&self, side: usize) {
        let (mut source, mut sink, mut buffer) =
            (&self.ends[side], &self.ends[1 - side], vec![0; 1 << 16]);
        while let Ok(count @ 1..) = source.read(&mut buffer) {
            if self.is_mute.load(Ordering::Relaxed) {
                return;
            }
            if sink.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        self.cut();
    }

    fn cut(&self) {
        self.ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}
