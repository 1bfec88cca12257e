//! What weir keeps about a consumer from one run to the next.

use std::time::Duration;

use jiff::Timestamp;

use super::Name;

/// How long a consumer stays `lost` after the broker has stopped showing the loss.
pub const LOSS_REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Note {
    pub is_muted: bool,
    /// When weir last moved it.
    pub sought_at: Option<Timestamp>,
    pub loss: Option<Loss>,
}

/// The notes of one connection, by consumer and stream.
pub type Notes = std::collections::BTreeMap<(Name, Option<Name>), Note>;

/// Data that was seen to have been removed unread.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// When the broker last showed it.
    pub seen_at: Timestamp,
    /// What was lost, as a clause.
    pub what: Name,
}
