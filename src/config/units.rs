//! Durations and time zones as people type them.

use std::time::Duration;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{self, TimeZone};
use jiff::{Span, SpanRelativeTo};

use crate::model::Failure;
use crate::text::nearest;

/// The longest duration, which keeps sums of times and durations far from overflow.
const LONGEST: Duration = Duration::from_secs(3650 * 24 * 60 * 60);

/// A length of time above zero, such as `5s`, `1h30m`, `7d` or `5 min`.
pub fn parse_duration(text: &str) -> Result<Duration, Failure> {
    let text = text.trim();
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(Failure::usage(format!("{text} has no unit"))
            .then("Add ms, s, m, h or d, as in \"30s\"."));
    }
    let span = text.to_lowercase().parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let signed = signed.map_err(|_| {
        Failure::usage(format!("\"{text}\" is not a duration"))
            .then("Write one like \"5s\", \"15m\", \"1h30m\" or \"7d\".")
    })?;
    if !signed.is_positive() {
        Err(Failure::usage(format!("\"{text}\" is not above zero")))
    } else if signed.unsigned_abs() > LONGEST {
        Err(Failure::usage(format!("\"{text}\" is longer than ten years")))
    } else {
        Ok(signed.unsigned_abs())
    }
}

/// A zone's name, an offset such as `+05:30`, or `local`.
pub fn parse_timezone(text: &str) -> Result<TimeZone, Failure> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("local") {
        return Ok(TimeZone::system());
    }
    let zone = if text.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(text)
    } else {
        TimeZone::get(text)
    };
    zone.map_err(|_| {
        let names: Vec<String> = tz::db().available().map(|name| name.to_string()).collect();
        let step = match nearest(text, names.iter().map(String::as_str)) {
            Some(meant) => format!("Did you mean {meant}?"),
            None => "Use a name like UTC or Europe/Berlin, or an offset like +05:30.".to_owned(),
        };
        Failure::usage(format!("\"{text}\" is not a time zone")).then(step)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_as_people_type_them() {
        let typed = ["5s", "15m", "1h30m", "1h 30m", "7d", "5 min", "1.5h", " 2 Hours ", "1w"];
        let seconds = typed.map(|text| parse_duration(text).unwrap().as_secs());
        assert_eq!(seconds, [5, 900, 5400, 5400, 604_800, 300, 5400, 7200, 604_800]);
    }

    #[test]
    fn a_refused_duration_says_why() {
        for (text, why) in [
            ("30", "no unit"),
            ("0s", "not above zero"),
            ("-5s", "not above zero"),
            ("5s ago", "not above zero"),
            ("1 month", "not a duration"),
            ("", "not a duration"),
            ("99999d", "ten years"),
        ] {
            assert!(parse_duration(text).unwrap_err().cause.contains(why), "{text}");
        }
    }

    #[test]
    fn zones() {
        assert_eq!(parse_timezone("utc").unwrap(), TimeZone::UTC);
        assert_eq!(parse_timezone("+02:00").unwrap(), TimeZone::fixed(tz::offset(2)));
        assert!(parse_timezone("Europe/Berln").unwrap_err().to_string().contains("Europe/Berlin?"));
    }
}
