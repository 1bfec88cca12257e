//! The screens that lead back to each other, named as data so that none imports another.

use crate::model::{ConsumerKey, Name};
use crate::ops::ReadRequest;

pub enum Route {
    Consumer(ConsumerKey),
    History(ConsumerKey),
    Keys {
        connection: Name,
        stream: Name,
    },
    Members(ConsumerKey),
    Pending(ConsumerKey),
    Layout {
        connection: Name,
        stream: Name,
    },
    ConsumerPath(ConsumerKey),
    StreamPath {
        connection: Name,
        stream: Name,
    },
    Causes {
        connection: Name,
        request: Box<ReadRequest>,
    },
    /// The messages that a scan of a queue has received.
    Received {
        connection: Name,
        request: Box<ReadRequest>,
    },
    /// The records that a dead letter was made from.
    Originals {
        connection: Name,
        request: Box<ReadRequest>,
    },
}

impl Route {
    pub fn layout(connection: &Name, stream: &Name) -> Self {
        Self::Layout { connection: connection.clone(), stream: stream.clone() }
    }

    pub fn keys(connection: &Name, stream: &Name) -> Self {
        Self::Keys { connection: connection.clone(), stream: stream.clone() }
    }

    pub fn stream_path(connection: &Name, stream: &Name) -> Self {
        Self::StreamPath { connection: connection.clone(), stream: stream.clone() }
    }
}
