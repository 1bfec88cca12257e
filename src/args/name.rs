//! An argument that names a stream, a consumer or the like.

use crate::model::{Failure, Name};
use crate::ops::driver;

/// Refuses a URL where a name belongs. It may hold a password, so it is not repeated.
pub fn name(argument: Option<&str>) -> Result<Option<Name>, Failure> {
    match argument {
        // A name may hold a URL. One that is a connection's, or has a login, is a slip.
        Some(text)
            if text
                .split_once("://")
                .is_some_and(|(scheme, rest)| driver(scheme).is_ok() || rest.contains('@')) =>
        {
            Err(Failure::usage("a URL was given in place of a name")
                .then("Give the connection with -c, as in `weir lag -c kafka://HOST:9092`."))
        }
        _ => Ok(argument.map(Name::from)),
    }
}

pub fn required_name(argument: &str) -> Result<Name, Failure> {
    name(Some(argument)).map(Option::unwrap_or_default)
}
