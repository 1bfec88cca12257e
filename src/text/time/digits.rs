//! Times that are only digits: counted from the epoch, or a date without separators.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::zone::{resolve, show};
use crate::model::Failure;

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// `None` unless `text` is a number. Its length tells the unit: from 2001 to 2286, the epoch has
/// 10 digits in seconds, and 13, 16 or 19 in smaller units.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Result<Timestamp, Failure>> {
    let number = text.strip_prefix('@').unwrap_or(text);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
    let whole = if is_grouped { whole.replace(',', "") } else { whole.to_owned() };
    let digits = whole.clone() + fraction;
    if whole.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let from_epoch = match whole.len() {
        _ if digits == "0" => Some(Timestamp::UNIX_EPOCH),
        10 | 13 | 16 | 19 => {
            let nanoseconds = format!("{digits:0<19.19}").parse().ok();
            nanoseconds.and_then(|count| Timestamp::from_nanosecond(count).ok())
        }
        _ => None,
    };
    Some(match (from_epoch, date(&whole).filter(|_| fraction.is_empty())) {
        (Some(at), Some(date)) if at.duration_since(now) > YEAR => {
            let (date, at) = (date.strftime("%Y-%m-%d %H:%M"), show(at, zone));
            Err(Failure::usage(format!("`{text}` could be {date}, or {at} in epoch seconds"))
                .then("Write the date with separators."))
        }
        (Some(at), _) => Ok(at),
        (None, Some(date)) => resolve(date, zone),
        (None, None) => Err(Failure::usage(format!("`{text}` is not a time")).then(
            "An epoch time has 10, 13, 16 or 19 digits, and a time of day has a colon, as in 14:05.",
        )),
    })
}

/// Reads a date without separators, from `20261225` down to `20261225140500123`.
fn date(digits: &str) -> Option<DateTime> {
    if !digits.starts_with("20") || ![8, 10, 12, 14, 17].contains(&digits.len()) {
        return None;
    }
    let padded = format!("{digits:0<17}");
    format!("{}T{}.{}", &padded[..8], &padded[8..14], &padded[14..]).parse().ok()
}
