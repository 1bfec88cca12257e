//! The shared broker, behind a proxy that offers few calls, and old versions of those.

use super::group::{Connection, Group};
use crate::support::contract::cases;
use crate::support::kafka::{Cluster, Relay};
use crate::support::weir::Weir;

cases!(Group<FewVersions>, records);

struct FewVersions(Relay);

impl Default for FewVersions {
    fn default() -> Self {
        Self(Relay::posing_as_event_hubs())
    }
}

impl Connection for FewVersions {
    fn weir(&self, _: &Cluster, more: &str) -> Weir {
        let default = if more.contains("production") { "" } else { "production = false" };
        Weir::connected_to(&self.0.url(), &format!("{default}\n{more}"))
    }
}
