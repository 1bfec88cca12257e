//! What every adapter must do. Each case is written once, and runs against the adapter's real local
//! service through a [`Fixture`]. An adapter's test crate calls [`cases!`] in a module `contract`.

pub mod access;
pub mod connecting;
mod fixture;
pub mod names;
pub mod records;
pub mod watching;
mod write;
pub mod writing;

#[allow(unused_imports)]
pub use self::fixture::{Fixture, HOSTILE_NAME, Login, Records, Server, values};
#[allow(unused_imports)]
pub use self::write::{Write, quoted};

/// Makes a test of each case. `cases!(Redis)` has those for every adapter, and
/// `cases!(Redis, records, login)` adds the named groups, each of which needs one more trait.
#[allow(unused_macros)]
macro_rules! cases {
    ($fixture:ty $(, $group:ident)*) => {
        cases!(@tests $fixture,
            watching::watching_changes_nothing,
            watching::lag_equals_that_of_an_independent_client,
            watching::an_unreachable_broker_is_unknown_and_not_zero,
            connecting::the_doctor_passes_each_step_and_changes_nothing,
            connecting::the_doctor_names_the_step_that_fails,
            names::a_missing_consumer_is_named_and_not_created,
            names::a_hostile_name_stays_text_and_its_printed_command_works,
            writing::no_write_passes_a_guard_and_each_works_once_allowed
        );
        $(cases!(@$group $fixture);)*
    };
    (@records $fixture:ty) => {
        cases!(@tests $fixture,
            records::records_equal_those_that_an_independent_client_wrote,
            names::a_missing_stream_is_named_and_not_created
        );
    };
    (@login $fixture:ty) => {
        cases!(@tests $fixture, access::a_password_is_never_shown_or_stored);
    };
    (@bastion $fixture:ty) => {
        cases!(@tests $fixture, connecting::a_bastion_carries_watching_and_writes_and_makes_them_production);
    };
    (@tunnel $fixture:ty) => {
        cases!(@tests $fixture, access::a_tunnel_is_production_unless_the_config_says_otherwise);
    };
    (@url $fixture:ty) => {
        cases!(@tests $fixture, access::a_url_has_the_guards_of_the_server_that_it_leads_to);
    };
    (@tests $fixture:ty, $($file:ident::$case:ident),+) => {
        $(
            #[test]
            fn $case() {
                $crate::support::contract::$file::$case::<$fixture>();
            }
        )+
    };
}

#[allow(unused_imports)]
pub(crate) use cases;
