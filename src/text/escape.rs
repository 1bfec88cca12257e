//! Keeps text from a broker or a file from acting on a terminal.

use std::borrow::Cow;

/// Spells out control characters, and those that reorder or hide the text around them.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_terminal_control(character) {
            escaped.extend(character.escape_default())
        } else {
            escaped.push(character)
        }
    }
    Cow::Owned(escaped)
}

/// Whether a terminal would act on a character, and not only show it.
pub fn is_terminal_control(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2066}'..='\u{2069}' | '\u{feff}'
        )
}

#[cfg(test)]
mod tests {
    use super::escape;

    #[test]
    fn sequences_become_text_and_the_rest_is_kept() {
        assert_eq!(escape("a\x1b[2Jb\n\u{9b}\u{202e}"), r"a\u{1b}[2Jb\n\u{9b}\u{202e}");
        assert_eq!(escape("注文 \"é\" \\"), "注文 \"é\" \\");
    }
}
