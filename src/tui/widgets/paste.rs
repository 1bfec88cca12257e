//! Pasting into a line of input.

use tui_input::{Input, InputRequest};

/// Pasted text is only ever text: a newline in it presses nothing.
pub fn paste(input: &mut Input, text: &str) {
    for character in text.trim().chars().filter(|character| !character.is_control()).take(4096) {
        input.handle(InputRequest::InsertChar(character));
    }
}
