//! Cuts a file into its JSON objects. weir writes one to a line, but `jq` may have indented them or
//! made an array of them, and a ticket may have put them in a code block.

use std::io::{self, BufRead};

const LONGEST_OBJECT_MIB: usize = 128;

pub enum JsonError {
    Unreadable(io::Error),
    Broken(String),
}

pub struct JsonObjects<R> {
    text: R,
    lexer: Lexer,
}

#[derive(Default)]
struct Lexer {
    lines_before: u64,
    first_line: u64,
    previous: u8,
    is_line_blank: bool,
    depth: usize,
    context: Context,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Context {
    #[default]
    Structure,
    Text,
    Escape,
    /// After the first of the two slashes that start a comment.
    Slash,
    Comment,
}

impl<R: BufRead> JsonObjects<R> {
    pub fn new(text: R) -> Self {
        Self { text, lexer: Lexer { is_line_blank: true, ..Lexer::default() } }
    }

    /// The line on which the last object, or the error, begins.
    pub fn line_number(&self) -> u64 {
        self.lexer.first_line
    }

    /// Puts the next object in `object`, which stays empty at the end of the file.
    pub fn next(&mut self, object: &mut Vec<u8>) -> Result<(), JsonError> {
        object.clear();
        loop {
            let bytes = self.text.fill_buf().map_err(JsonError::Unreadable)?;
            if bytes.is_empty() {
                return if object.is_empty() { Ok(()) } else { Err(not_whole()) };
            }
            let mut used = 0;
            for &byte in bytes {
                used += 1;
                if self.lexer.advance(byte)? {
                    object.push(byte);
                    if self.lexer.depth == 0 {
                        break;
                    }
                }
            }
            self.text.consume(used);
            if object.len() > LONGEST_OBJECT_MIB << 20 {
                return Err(JsonError::Broken(format!(
                    "it is longer than {LONGEST_OBJECT_MIB} MiB"
                )));
            } else if self.lexer.depth == 0 && !object.is_empty() {
                return Ok(());
            }
        }
    }
}

impl Lexer {
    /// Moves past one byte, and says whether it is part of an object.
    fn advance(&mut self, byte: u8) -> Result<bool, JsonError> {
        let (was_inside, is_line_break) = (self.depth > 0, matches!(byte, b'\n' | b'\r'));
        if !was_inside {
            self.first_line = self.lines_before + 1;
        }
        self.lines_before += u64::from(is_line_break && [self.previous, byte] != *b"\r\n");
        self.previous = byte;
        match (self.context, byte) {
            (Context::Comment, _) if is_line_break => self.context = Context::Structure,
            (Context::Text | Context::Escape, _) if is_line_break => return Err(not_whole()),
            (Context::Text, b'"') => self.context = Context::Structure,
            (Context::Text, b'\\') => self.context = Context::Escape,
            (Context::Escape, _) => self.context = Context::Text,
            (Context::Text | Context::Comment, _) => {}
            (Context::Structure, b'{') => self.depth += 1,
            (Context::Structure, b'}') if was_inside => self.depth -= 1,
            (Context::Structure, b'"') if was_inside => self.context = Context::Text,
            (Context::Structure, _) if was_inside || byte.is_ascii_whitespace() => {}
            (Context::Structure, b'[' | b',' | b']') => {}
            (Context::Slash, b'/') => self.context = Context::Comment,
            (Context::Slash, _) => return Err(not_whole()),
            (Context::Structure, b'/') if self.is_line_blank => self.context = Context::Slash,
            (Context::Structure, b'#' | b'`') if self.is_line_blank => {
                self.context = Context::Comment;
            }
            (Context::Structure, _) => return Err(not_whole()),
        }
        self.is_line_blank = is_line_break || (self.is_line_blank && byte.is_ascii_whitespace());
        Ok(was_inside || self.depth > 0)
    }
}

fn not_whole() -> JsonError {
    JsonError::Broken("it is not one whole JSON object".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The objects, or the line of the error.
    fn cut(text: &str) -> Result<Vec<serde_json::Value>, u64> {
        let mut objects = JsonObjects::new(io::BufReader::with_capacity(5, text.as_bytes()));
        let (mut all, mut object) = (vec![], vec![]);
        loop {
            objects.next(&mut object).map_err(|_| objects.line_number())?;
            if object.is_empty() {
                return Ok(all);
            }
            all.push(serde_json::from_slice(&object).unwrap());
        }
    }

    #[test]
    fn the_layout_of_a_file_changes_no_record() {
        let records = vec![serde_json::json!({"a": "}\"\\"}), serde_json::json!({"b": [{}]})];
        let [one, two] = [&records[0], &records[1]];
        for text in [
            format!("{one}\n{two}\n"),
            format!("{one}\r{two}"),
            format!("{one:#}\r\n\r\n{two:#}"),
            format!("[{one},{two}]"),
            format!("```json\n// from production\n{one},\n# {one}\n{two},\n```"),
        ] {
            assert_eq!(cut(&text), Ok(records.clone()), "{text}");
        }
    }

    #[test]
    fn a_record_that_is_cut_is_never_passed_over() {
        for cut_line in [r#"{"a": "te"#, r#"{"a": 1"#, r#"xt", "b": 1}"#, "/w==\"}}", "{} # {}"] {
            assert_eq!(cut(&format!("{{}}\r\n{cut_line}\n{{}}\n")), Err(2), "{cut_line}");
        }
    }
}
