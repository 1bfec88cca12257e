//! Short forms of counts, sizes, rates and durations. All but rates are cut, never rounded up.

use std::time::Duration;

use crate::model::{Position, Precision, Reading, Retention, RunProgress, Unit};

/// A number with its digits grouped: `88,213`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A number with its noun: `1 member`, `1,200 members`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{} {noun}s", grouped(number)),
    }
}

/// A count for a narrow column: `9,999`, `48.2k`, `310M`.
pub fn count(number: u64) -> String {
    match number {
        ..10_000 => grouped(number),
        _ => scaled(number, 1000, &["k", "M", "G", "T", "P", "E"]),
    }
}

/// A size in binary units: `512 B`, `41.0 GiB`.
pub fn bytes(number: u64) -> String {
    match number {
        ..1024 => format!("{number} B"),
        _ => scaled(number, 1024, &[" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]),
    }
}

fn scaled(number: u64, step: u64, suffixes: &[&str; 6]) -> String {
    let power = number.ilog(step);
    let tenths = u128::from(number) * 10 / u128::from(step).pow(power);
    let suffix = suffixes[power as usize - 1];
    match tenths {
        ..1000 => format!("{}.{}{suffix}", tenths / 10, tenths % 10),
        _ => format!("{}{suffix}", tenths / 10),
    }
}

pub fn amount(number: u64, unit: Unit) -> String {
    match unit {
        Unit::Messages => count(number),
        Unit::Bytes => bytes(number),
    }
}

/// An amount with its unit: `48,213 messages`, `41.0 GiB`.
pub fn amount_in_words(number: u64, unit: Unit) -> String {
    match unit {
        Unit::Messages => counted(number, "message"),
        Unit::Bytes => bytes(number),
    }
}

/// A rate: `0.3/s`, `1,250/s`, `2.5 MiB/s`. Only a standstill reads as zero.
pub fn rate(per_second: f64, unit: Unit) -> String {
    match unit {
        Unit::Messages if per_second > 0.0 && per_second < 0.1 => "<0.1/s".to_owned(),
        Unit::Messages if per_second > 0.0 && per_second < 10.0 => format!("{per_second:.1}/s"),
        Unit::Bytes if per_second > 0.0 && per_second < 1.0 => "<1 B/s".to_owned(),
        _ => format!("{}/s", amount(per_second.round() as u64, unit)),
    }
}

/// The two largest units: `45s`, `12m 04s`, `1h 10m`, `6d 23h`, `29d`. Only nothing reads as zero.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        0 if !duration.is_zero() => "<1s".to_owned(),
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h {:02}m", minutes % 60),
        86_400..864_000 => format!("{days}d {:02}h", hours % 24),
        _ => format!("{}d", grouped(days)),
    }
}

/// A duration that somebody chose, without the zeros: `5m`, `7d`, `1h 30m`.
pub fn setting(value: Duration) -> String {
    if value < Duration::from_secs(1) {
        return format!("{}ms", value.as_millis());
    }
    let text = duration(value);
    text.split_once(" 00").map_or(&*text, |(largest, _)| largest).to_owned()
}

/// A forecast, which does not deserve seconds once it is minutes away: `40s`, `4m`, `1h 10m`.
pub fn roughly(value: Duration) -> String {
    match value.as_secs() {
        seconds @ 120..3600 => format!("{}m", seconds / 60),
        _ => duration(value),
    }
}

/// Keeps both ends of a position that is too long to read, such as a sequence number.
pub fn abridged(position: &str) -> String {
    const HEAD: usize = 4;
    const TAIL: usize = 10;
    if position.len() > 40 && position.is_ascii() {
        format!("{}…{}", &position[..HEAD], &position[position.len() - TAIL..])
    } else {
        position.to_owned()
    }
}

/// Groups the digits of a position that is a plain number, and abridges a long one.
pub fn position(position: &Position) -> String {
    match position.count() {
        Some(count) if position.as_str().parse() == Ok(count) => grouped(count),
        _ => abridged(position.as_str()),
    }
}

/// What a stream keeps: `7d`, `7d or 1.0 GiB`, `compacted`, `for ever`.
pub fn retention(retention: &Retention) -> String {
    let limits = [retention.time.map(setting), retention.bytes_per_partition.map(bytes)];
    let limits = limits.into_iter().flatten().collect::<Vec<_>>().join(" or ");
    match (limits.is_empty(), retention.compacted) {
        (true, true) => "compacted".to_owned(),
        (true, false) => "for ever".to_owned(),
        (false, true) => format!("{limits}, compacted"),
        (false, false) => limits,
    }
}

/// A reading for a narrow column: `≥48.2k`, `?` for unknown and `-` where there is no such figure.
pub fn brief<T>(reading: &Reading<T>, show: impl FnOnce(&T) -> String) -> String {
    qualified(reading, show, ["≤", "≥", "~", "?"])
}

/// A reading in words: `at least 48,213`.
pub fn format_reading<T>(reading: &Reading<T>, show: impl FnOnce(&T) -> String) -> String {
    qualified(reading, show, ["at most ", "at least ", "about ", "unknown"])
}

fn qualified<T>(
    reading: &Reading<T>,
    show: impl FnOnce(&T) -> String,
    [at_most, at_least, about, unknown]: [&str; 4],
) -> String {
    let (text, precision) = match reading {
        Reading::Known(value, precision) => (show(value), precision),
        Reading::Unknown(_) => return unknown.to_owned(),
        Reading::Absent => return "-".to_owned(),
    };
    let is_tiny = text.starts_with('<');
    let is_zero = matches!(text.split(' ').next(), Some("0" | "0s" | "0/s"));
    match precision {
        // Every figure is at least nothing, and a reader would take it for zero.
        Precision::AtLeast if is_tiny || is_zero => unknown.to_owned(),
        Precision::AtLeast => at_least.to_owned() + &text,
        Precision::AtMost if !is_tiny && !is_zero => at_most.to_owned() + &text,
        Precision::Approximate if !is_tiny => about.to_owned() + &text,
        _ => text,
    }
}

/// A first word that is an identifier, such as a permission's name, keeps its spelling.
pub fn capitalised(text: &str) -> String {
    let first_word = text.split(' ').next().unwrap_or_default();
    if first_word.trim_end_matches(['.', ':']).contains(['.', ':', '_']) {
        return text.to_owned();
    }
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// A list that is cut after about `limit` items: `a`, `a and b`, `a, b, c and 4 more`.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > limit + 1 {
        let more = items.split_off(limit).len();
        items.push(format!("{} more", grouped(more as u64)));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// A position from a plan.
pub fn planned_position(position: Option<&str>) -> String {
    position.map_or("none".to_owned(), |text| text.parse().map_or(abridged(text), grouped))
}

/// How fast a run goes, and for how much longer, as far as that is known.
pub fn pace(progress: &RunProgress) -> impl Iterator<Item = String> {
    let speed = progress.per_second.map(|per_second| rate(per_second, Unit::Messages));
    speed.into_iter().chain(progress.left.map(|left| format!("{} left", duration(left))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_sizes() {
        let counts = [0, 999, 9_999, 48_299, 999_999, 1_000_000, u64::MAX].map(count);
        assert_eq!(counts, ["0", "999", "9,999", "48.2k", "999k", "1.0M", "18.4E"]);
        let sizes = [1023, 1024, 41 << 30, u64::MAX].map(bytes);
        assert_eq!(sizes, ["1023 B", "1.0 KiB", "41.0 GiB", "15.9 EiB"]);
    }

    #[test]
    fn a_little_is_not_nothing() {
        assert_eq!(duration(Duration::from_millis(200)), "<1s");
        assert_eq!(duration(Duration::ZERO), "0s");
        assert_eq!(rate(0.02, Unit::Messages), "<0.1/s");
        assert_eq!(rate(0.0, Unit::Messages), "0/s");
    }

    #[test]
    fn a_bound_that_says_nothing_is_unknown_and_no_figure_has_two_signs() {
        use Precision::{Approximate, AtLeast, AtMost};
        let of = |text: &str| {
            [AtLeast, AtMost, Approximate]
                .map(|it| brief(&Reading::Known(text, it), |it| it.to_string()))
        };
        assert_eq!(of("<1s"), ["?", "<1s", "<1s"]);
        assert_eq!(of("0/s"), ["?", "0/s", "~0/s"]);
        assert_eq!(of("0 B"), ["?", "0 B", "~0 B"]);
        assert_eq!(of("0.3/s"), ["≥0.3/s", "≤0.3/s", "~0.3/s"]);
        assert_eq!(format_reading(&Reading::Known(0, AtLeast), |it| grouped(*it)), "unknown");
    }

    #[test]
    fn durations() {
        let seconds = [59, 724, 4200, 604_799, 29 * 86_400 + 5].map(Duration::from_secs);
        assert_eq!(seconds.map(duration), ["59s", "12m 04s", "1h 10m", "6d 23h", "29d"]);
        assert_eq!(
            [300, 5400, 604_800].map(Duration::from_secs).map(setting),
            ["5m", "1h 30m", "7d"]
        );
    }

    #[test]
    fn lists() {
        assert_eq!(list([1], 2), "1");
        assert_eq!(list([1, 2, 3], 2), "1, 2 and 3");
        assert_eq!(list([1, 2, 3, 4], 2), "1, 2 and 2 more");
    }
}
