//! A proxy in front of the shared broker, which advertises it to the clients that come through it.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::old_api;
use crate::support::{Background, service_variable};

pub struct Relay {
    address: String,
    /// `None` while it is closed.
    connections: Arc<Mutex<Option<Vec<Arc<Connection>>>>>,
    hides_groups: Arc<AtomicBool>,
    _accepting: Background,
    _turn: File,
}

struct Connection {
    ends: [TcpStream; 2],
    is_mute: AtomicBool,
    /// Set while posing as Event Hubs.
    hides_groups: Option<Arc<AtomicBool>>,
    /// By correlation id.
    calls: Mutex<HashMap<Vec<u8>, i16>>,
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
        let listener = TcpListener::bind(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let connections = Arc::new(Mutex::new(Some(vec![])));
        let accepted = connections.clone();
        let accepting = Background::repeat(move |_| {
            while let Ok((client, _)) = listener.accept() {
                if let Some(connections) = &mut *accepted.lock() {
                    connections.push(Connection::join(
                        client,
                        TcpStream::connect(&broker).unwrap(),
                        pose.clone(),
                    ));
                }
            }
        });
        Self { address, connections, hides_groups, _accepting: accepting, _turn: turn }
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
    fn join(
        client: TcpStream,
        broker: TcpStream,
        hides_groups: Option<Arc<AtomicBool>>,
    ) -> Arc<Self> {
        let connection = Arc::new(Self {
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
            match &self.hides_groups {
                _ if self.is_mute.load(Ordering::Relaxed) => return,
                Some(_) if side == 0 => {
                    self.calls
                        .lock()
                        .insert(frame[4..8].into(), i16::from_be_bytes([frame[0], frame[1]]));
                }
                Some(hides) => {
                    let call = self.calls.lock().remove(&frame[..4]).unwrap();
                    old_api::edit(call, &mut frame, hides.load(Ordering::Relaxed));
                }
                None => {}
            }
            let size = (frame.len() as u32).to_be_bytes();
            if (&self.ends[1 - side]).write_all(&[&size, &frame[..]].concat()).is_err() {
                break;
            }
        }
        self.cut();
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
