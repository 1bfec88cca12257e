//! Finds the zone of a column that has none. Applications write UTC into it, and `DEFAULT now()`
//! writes the server's time.

use serde::Deserialize;

/// How far ahead of the server's clock a writer's may be.
pub const SKEW_SECONDS: f64 = 60.0;
/// A new row may be dated this long before it is committed. Zones differ by more.
const COMMIT_SECONDS: f64 = 300.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    Server,
    Utc,
}

/// How old a row is in seconds, by each reading of its time. They are equal if it has a zone.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Ages {
    server: f64,
    utc: f64,
}

impl Ages {
    pub fn by(self, zone: Zone) -> f64 {
        match zone {
            Zone::Server => self.server,
            Zone::Utc => self.utc,
        }
    }

    pub fn agree(self) -> bool {
        (self.server - self.utc).abs() < 1.0
    }

    /// The only zone that fits the newest row's ages. No row is from the future, and one that was
    /// not there `new_within` seconds ago is about that young.
    pub fn zone(self, new_within: Option<f64>) -> Option<Zone> {
        let max_age = new_within.map_or(f64::INFINITY, |seconds| seconds + COMMIT_SECONDS);
        let fits = |age| age > -SKEW_SECONDS && age < max_age;
        match (fits(self.server), fits(self.utc)) {
            (true, false) => Some(Zone::Server),
            (false, true) => Some(Zone::Utc),
            _ => None,
        }
    }
}
