//! Shortens text to a number of columns.

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// As much of the graphemes as fits in `room` columns.
pub fn fitting<'a>(graphemes: impl Iterator<Item = &'a str>, mut room: usize) -> Vec<&'a str> {
    graphemes
        .take_while(|part| room.checked_sub(part.width()).map(|left| room = left).is_some())
        .collect()
}

pub fn cut_end(text: &str, room: usize) -> String {
    if text.width() <= room {
        text.to_owned()
    } else {
        fitting(text.graphemes(true), room.saturating_sub(1)).concat() + "…"
    }
}

/// Shortens a name in the middle, since names often differ only at their ends.
pub fn cut_middle(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let tail: String =
        fitting(text.graphemes(true).rev(), room * 2 / 5).into_iter().rev().collect();
    cut_end(text, room - tail.width()) + &tail
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cutting_counts_columns_and_keeps_characters_whole() {
        assert_eq!(cut_end("注文キュー", 6), "注文…");
        assert_eq!(cut_middle("payments-settlement-eu-west", 15), "payments…u-west");
        assert_eq!(cut_middle("short", 15), "short");
    }
}
