//! What the cases need from an adapter. All but [`Fixture`] are for the adapters that they fit.

use serde_json::Value;

use super::Write;
use crate::support::records::numbered;
use crate::support::weir::Weir;

/// Looks like a flag, and has shell syntax, escape sequences, Markdown and weir's own separators.
pub const HOSTILE_NAME: &str = "-a/0=1,b %s\\ $(touch MARK)';touch MARK;#\"\t\x1b[2J\u{9b}\u{202e}é ` __bold__ [a](b) <i>|@here";

/// The values that a fixture writes, if its broker has records.
pub fn values() -> Vec<String> {
    numbered(10)
}

/// One consumer in trouble on a real service, with an independent client to look at it.
pub trait Fixture {
    /// As much of [`HOSTILE_NAME`] as the broker allows in a name. It keeps `__bold__` if it can.
    const HOSTILE_NAME: &str = HOSTILE_NAME;

    /// Sets up a consumer whose name starts with `stem`. Where the broker allows it, the name of
    /// its stream does too.
    fn new(stem: &str) -> Self;

    /// A weir whose one connection leads to this `HOST:PORT`, where nothing listens.
    fn unreachable(address: &str) -> Weir;

    /// A weir whose one connection is `main`. `more` continues that connection's table.
    fn weir(&self, more: &str) -> Weir;

    /// The name of the group, application, queue, subscription, slot or connector.
    fn consumer(&self) -> &str;

    /// Waits until the broker reports the backlog, for one whose metrics come late.
    fn wait_for_metrics(&self) {}

    /// The commands that only look and are not common to all adapters, such as `layout`.
    fn own_views(&self) -> Vec<String>;

    /// All that a write could change or create, as the independent client sees it.
    fn state(&self) -> Value;

    /// What the independent client expects in the consumer's row of `weir lag`, by JSON pointer.
    fn lag(&self) -> Vec<(&'static str, Value)>;

    /// The usual write for a consumer of this name, such as a seek to the end.
    fn main_write(&self, consumer: &str) -> Write;

    /// Checks with the independent client that the main write has done what this plan said.
    fn assert_applied(&self, plan: &Value);

    /// Every kind of write that the adapter has, in an order in which each changes the state.
    /// `weir` is for making the runs that `undo` and `resume` need.
    fn writes(&self, weir: &Weir) -> Vec<Write>;
}

/// A broker that holds records, for the group `records`.
pub trait Records: Fixture {
    /// Makes the write that copies from a source into a target. A queue has no replay.
    const COPY: fn(&str, &str) -> Write = Write::replay;

    /// The stream or queue to which the independent client wrote [`values`].
    fn stream(&self) -> &str;

    /// The write that copies those records into `target`.
    fn copy_into(&self, target: &str) -> Write {
        Self::COPY(self.stream(), target)
    }
}

/// A service that checks a password, for the group `login`.
pub trait Login: Fixture {
    /// The right password. It contains `s3cret`, as every password in the tests does.
    fn password(&self) -> String;

    /// A weir that signs in with this password.
    fn weir_with_password(&self, password: &str) -> Weir;
}

/// A service whose URL holds its address, for the groups `tunnel` and `url`.
pub trait Server: Fixture {
    /// The URL of the connection that [`Fixture::weir`] has.
    fn url(&self) -> String;

    /// The same as [`Fixture::weir`], with another URL.
    fn weir_at(&self, url: &str, more: &str) -> Weir {
        Weir::connected_to(url, more)
    }
}
