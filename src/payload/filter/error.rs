//! The ways in which a jq expression can end without a result, and what each says of the record.

use std::fmt::{self, Write};

use jaq_core::Exn;
use jaq_json::{Error, Val};

use crate::payload::decode::Part;

const MAX_ERROR_LENGTH: usize = 200;

/// Unlike an error, a halt cannot be caught by `try` or `?`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Halt {
    Exhausted,
    /// The expression has reached for a part that does not decode.
    Undecoded(Part),
}

impl Halt {
    const ALL: [Self; 3] =
        [Self::Exhausted, Self::Undecoded(Part::Key), Self::Undecoded(Part::Value)];

    pub fn code(self) -> i32 {
        match self {
            Self::Exhausted => 1,
            Self::Undecoded(Part::Key) => 2,
            Self::Undecoded(Part::Value) => 3,
        }
    }

    /// The member that marks a record's object as one with this halt. No JSON has such a name.
    pub fn marker(self) -> Val {
        Val::from(self.code() as isize)
    }
}

impl From<Halt> for Exn<'_, Val> {
    fn from(halt: Halt) -> Self {
        Self::halt(halt.code())
    }
}

pub(super) enum JqError {
    /// The record has nothing where the expression looks: a missing field, a null, or plain text
    /// in place of an object.
    Absent(String),
    /// The record has something there, which the expression could not work with.
    Error(String),
    Halt(Halt),
    /// A `break`, which is on its way to its label.
    Break,
}

impl JqError {
    pub fn of(exception: &Exn<Val>) -> Self {
        match exception.clone().get_err().map_err(Exn::get_halt) {
            Ok(error) => {
                let text = start_of(&error);
                if is_absence(&text) { Self::Absent(text) } else { Self::Error(text) }
            }
            Err(Ok(code)) => {
                let halt = Halt::ALL.into_iter().find(|halt| halt.code() == code);
                Self::Halt(halt.unwrap_or(Halt::Exhausted))
            }
            Err(Err(_)) => Self::Break,
        }
    }

    /// Whether the expression must stop here, whatever its other tests would say.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Halt(Halt::Exhausted) | Self::Break)
    }
}

/// jaq's errors have no kinds, only their words.
fn is_absence(error: &str) -> bool {
    let may_hold_fields =
        |value: &str| ["[", "{", "\"{", "\"[{"].iter().any(|start| value.starts_with(start));
    error.starts_with("cannot use null as ")
        || error.strip_prefix("cannot index ").is_some_and(|value| !may_hold_fields(value))
}

/// An error may quote the whole record, so only its start is ever written out.
fn start_of(error: &Error) -> String {
    struct Start(String);

    impl Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let end = text.floor_char_boundary(MAX_ERROR_LENGTH.saturating_sub(self.0.len()));
            self.0.push_str(&text[..end]);
            if end < text.len() { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let mut start = Start(String::new());
    if write!(start, "{error}").is_err() {
        start.0.push('…');
    }
    start.0
}
