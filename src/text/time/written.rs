//! Dates and times as logs, dashboards and `date` write them.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use crate::model::Failure;

/// Zone names by their minutes east of UTC. Ambiguous ones, such as CST, IST and BST, are left out.
const ABBREVIATIONS: [(i32, &str); 20] = [
    (-600, "HST"),
    (-540, "AKST"),
    (-480, "PST AKDT"),
    (-420, "MST PDT"),
    (-360, "MDT"),
    (-300, "EST CDT"),
    (-240, "EDT"),
    (0, "Z UT UTC GMT WET"),
    (60, "CET WEST WAT"),
    (120, "CEST EET SAST CAT"),
    (180, "EEST MSK EAT"),
    (420, "WIB"),
    (480, "HKT SGT AWST"),
    (540, "JST KST"),
    (570, "ACST"),
    (600, "AEST"),
    (630, "ACDT"),
    (660, "AEDT"),
    (720, "NZST"),
    (780, "NZDT"),
];
const HALF_A_YEAR: SignedDuration = SignedDuration::from_hours(183 * 24);

/// A time of day, and perhaps an offset after it.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix-u) (?:^|[\ ,t])
        (?<hour>\d\d?) : (?<minute>\d\d) (?: : (?<second>\d\d) (?: [.,] (?<fraction>\d{1,9}) )? )?
        (?: \ ? (?<half>[ap]) \.? m \b \.? )?
        (?: \ ? \(? (?:utc|gmt)? \ ? (?<sign>[+-]) (?<hours>\d\d??) (?: :? (?<minutes>\d\d) )? \b \)?
            (?: \ \( [a-z\ ]* \) )? )?";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Written {
    /// Without a date, this is a time of day.
    pub date: Option<Date>,
    pub time: Time,
    pub zone: TimeZone,
}

/// `None` for text that does not look like a date or a time.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Option<Written>, Failure> {
    // Web servers put a colon between the year and the hour.
    let text = &match text.split_once(':') {
        Some((date, time)) if date.contains('/') && !date.contains(' ') => format!("{date} {time}"),
        _ => text.to_owned(),
    };
    let (mut rest, mut time, mut offset) = (text.clone(), None, None);
    if let Some(found) = CLOCK.captures(text) {
        let Some(clock) = clock(&found) else { return Ok(None) };
        time = Some(clock.0);
        offset = clock.1;
        rest.replace_range(found.get_match().range(), " ");
    }

    let (mut date_words, mut weekday, mut zone_name) = (vec![], None, None);
    let words = rest.split([' ', ',', '@', '(', ')']).filter(|word| !matches!(*word, "" | "at"));
    for word in words {
        if let Some(day) = named(word, ["%a", "%A"]).and_then(|it| it.weekday()) {
            weekday = Some(day);
        } else if is_zone_name(word) && zone_name.is_none() {
            zone_name = Some(word);
        } else {
            date_words.push(word);
        }
    }
    let stated = offset.map(TimeZone::fixed);
    let today = |zone: &TimeZone| zone.to_datetime(now).date();
    let date_in = |zone: &TimeZone| date(text, &date_words.join(" "), today(zone));
    let rough_date = date_in(zone)?;
    if rough_date.is_none() && (time.is_none() || !date_words.is_empty() || weekday.is_some()) {
        return Ok(None);
    }
    // `10:00-10:30` is far more likely a range than a time with an offset.
    let is_range = text.split('-').filter(|side| CLOCK.is_match(side.trim())).count() == 2
        && !text.contains(|it: char| it.is_ascii_alphabetic());
    if rough_date.is_none() && is_range {
        return Ok(None);
    }
    let time = time.unwrap_or(Time::midnight());
    let zone = match (stated, zone_name) {
        (Some(stated), _) => stated,
        (None, Some(name)) => {
            let readings =
                rough_date.map(|date| zone.to_ambiguous_timestamp(date.to_datetime(time)));
            let around = match readings {
                Some(readings) => [readings.earlier(), readings.later()],
                None => [Ok(now), now.checked_sub(SignedDuration::from_hours(24))],
            };
            zone_named(name, zone, &Vec::from_iter(around.into_iter().flatten()))?
        }
        (None, None) => zone.clone(),
    };
    let date = date_in(&zone)?;
    match date {
        Some(date) if weekday.is_some_and(|day| day != date.weekday()) => {
            Err(Failure::usage(format!("`{text}` is not a time: {}", date.strftime("%F is a %A"))))
        }
        _ => Ok(Some(Written { date, time, zone })),
    }
}

fn clock(found: &regex::Captures) -> Option<(Time, Option<Offset>)> {
    let text = |name| found.name(name).map_or("", |part| part.as_str());
    let number = |name| text(name).parse::<i8>().unwrap_or(0);
    let hour = match (number("hour"), &*text("half").to_ascii_lowercase()) {
        (hour, "") => hour,
        (hour @ 1..=12, half) => hour % 12 + if half == "p" { 12 } else { 0 },
        _ => return None,
    };
    let nanosecond = format!("{:0<9}", text("fraction")).parse().ok()?;
    let time = Time::new(hour, number("minute"), number("second"), nanosecond).ok()?;
    let (hours, minutes) = (i32::from(number("hours")), i32::from(number("minutes")));
    let seconds = (hours <= 14 && minutes < 60).then_some((hours * 60 + minutes) * 60)?;
    let offset = match text("sign") {
        "" => None,
        sign => Some(Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()?),
    };
    Some((time, offset))
}

fn named(word: &str, forms: [&str; 2]) -> Option<BrokenDownTime> {
    forms.into_iter().find_map(|form| BrokenDownTime::parse(form, word).ok())
}

fn month(word: &str) -> Option<i8> {
    named(word.strip_suffix('.').unwrap_or(word), ["%b", "%B"])?.month()
}

/// Whether a word looks like `CET` or `Europe/Berlin`.
fn is_zone_name(word: &str) -> bool {
    let is_short = word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_place = word.contains('/') && !word.contains(|it: char| it.is_ascii_digit());
    is_place || (is_short && month(word).is_none())
}

/// A date without a year is the latest that is not after tomorrow.
fn date(text: &str, words: &str, today: Date) -> Result<Option<Date>, Failure> {
    match &*words.to_ascii_lowercase() {
        "today" => return Ok(Some(today)),
        "yesterday" => return Ok(today.yesterday().ok()),
        _ => {}
    }
    let parts: Vec<_> = words.split([' ', '-', '/', '.']).filter(|it| !it.is_empty()).collect();
    let year = |part: &str| part.parse::<i16>().ok().filter(|_| part.len() == 4);
    let small = |part: &str| {
        let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| part.strip_suffix(end));
        digits.unwrap_or(part).parse::<i8>().ok()
    };
    let of = |year: i16, month: Option<i8>, day: &str| Date::new(year, month?, small(day)?).ok();
    let by_name = |year, a, b| of(year, month(a), b).or(of(year, month(b), a));
    Ok(match parts[..] {
        [a, b] => [1, 0, -1].into_iter().find_map(|years| {
            by_name(today.year() + years, a, b).filter(|date| today.tomorrow().ok() >= Some(*date))
        }),
        [y, m, d] if let Some(year) = year(y) => of(year, month(m).or(small(m)), d),
        [a, b, y] if let Some(year) = year(y) => {
            match (of(year, small(b), a), of(year, small(a), b)) {
                // Nobody puts the month first between dots.
                (day_first, _) if small(a).and(small(b)).is_some() && words.contains('.') => {
                    day_first
                }
                (Some(one), Some(other)) if one != other => {
                    let cause = format!("the date in `{text}` could be {one} or {other}");
                    return Err(Failure::usage(cause).then("Write it in one of those forms."));
                }
                (day_first, month_first) => day_first.or(month_first).or(by_name(year, a, b)),
            }
        }
        [_, _, _] if parts.iter().all(|part| small(part).is_some()) => {
            let cause = format!("the date in `{text}` does not show which is the year");
            return Err(Failure::usage(cause).then("Write it like 2026-12-25."));
        }
        _ => None,
    })
}

/// The user's own zone is asked first, `around` the time in question, so that whatever weir prints
/// can be pasted back.
fn zone_named(name: &str, own: &TimeZone, around: &[Timestamp]) -> Result<TimeZone, Failure> {
    let offset_at = |at: Timestamp| {
        let info = own.to_offset_info(at);
        info.abbreviation().eq_ignore_ascii_case(name).then(|| info.offset())
    };
    let refusal = |cause| {
        Failure::usage(cause)
            .then("Give an offset such as +01:00, or a zone such as Europe/Berlin.")
    };
    if let Some(offset) = around.iter().copied().find_map(offset_at) {
        return Ok(TimeZone::fixed(offset));
    }
    if name.contains('/') {
        return TimeZone::get(name).map_err(|_| refusal(format!("there is no time zone {name}")));
    }
    let name = name.to_ascii_uppercase();
    let known = ABBREVIATIONS.iter().find(|(_, names)| names.split(' ').any(|it| it == name));
    let offset = known.and_then(|(minutes, _)| Offset::from_seconds(minutes * 60).ok());
    // People say CET or PST all year, and mean an hour's difference in summer.
    let other_season =
        around.iter().filter_map(|at| at.checked_sub(HALF_A_YEAR).ok()).find_map(offset_at);
    match offset {
        Some(offset) if other_season.is_none() || offset == Offset::UTC => {
            Ok(TimeZone::fixed(offset))
        }
        Some(_) => {
            Err(refusal(format!("your time zone is not on {name} at that time of the year")))
        }
        None => Err(refusal(format!("{name} does not name one time zone"))),
    }
}
