//! What the planners' tests share.

use jiff::Timestamp;

use super::intent::CopyIntent;
use crate::broker::demo::World;
use crate::model::{ClusterRef, Failure, Plan, Scope, Stream};
use crate::ops::ReadRequest;

/// A change to the facts or the intent, and the codes of the plan that follows.
pub type Row<F, I> = (fn(&mut F, &mut I), &'static str);

pub fn check<F, I>(base: impl Fn() -> (F, I), decide: fn(&F, &I) -> Plan, rows: &[Row<F, I>]) {
    for (index, (edit, expected)) in rows.iter().enumerate() {
        let (mut facts, mut intent) = base();
        edit(&mut facts, &mut intent);
        assert_eq!(decide(&facts, &intent).codes(), *expected, "row {index}");
    }
}

/// The demo's topic of 12 partitions.
pub fn orders() -> Stream {
    let now = Timestamp::now();
    let poll = World::new(now).poll(&Scope::default(), now);
    Stream::clone(poll.streams.iter().find(|it| &*it.name == "orders").unwrap())
}

pub fn cluster() -> ClusterRef {
    ClusterRef {
        connection: "demo".into(),
        url: "demo://".into(),
        properties_file: None,
        profile: None,
        proxy: None,
        id: None,
        production: false,
        read_only: false,
        guard_reasons: vec![],
    }
}

pub fn copy_of(stream: &str) -> CopyIntent {
    CopyIntent::new(ReadRequest::new(stream.into()))
}

pub fn failure() -> Failure {
    Failure::other("no answer")
}
