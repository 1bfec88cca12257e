//! What makes two failures the same: the error, and the message without its ids and amounts.

use std::fmt;
use std::str::FromStr;

use super::{DeadLetter, status};
use crate::model::Failure;

const MASK: char = '*';
const MAX_PATTERN_BYTES: usize = 240;

/// Words after which a quoted text or an assigned word is data, whatever it looks like.
const LABELS: [&str; 6] = ["id", "key", "token", "string", "value", "input"];

/// A cause's id, which is the same on every machine and in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CauseId(pub(super) u32);

impl CauseId {
    /// Records that say nothing of their failure share one cause.
    pub fn of(letter: Option<&DeadLetter>) -> Self {
        let error = letter.and_then(DeadLetter::kind).unwrap_or_default();
        let message = letter.and_then(|letter| letter.message.as_deref()).unwrap_or_default();
        let [a, b, c, d, ..] =
            openssl::sha::sha256(format!("{error}\n{}", pattern(message)).as_bytes());
        Self(u32::from_be_bytes([a, b, c, d]))
    }
}

impl DeadLetter {
    /// The part of a cause that comes before its message.
    pub(super) fn kind(&self) -> Option<String> {
        self.error.as_deref().map(class).or_else(|| self.circumstance.as_deref().map(bounded))
    }

    pub fn cause(&self) -> CauseId {
        CauseId::of(Some(self))
    }
}

impl fmt::Display for CauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}

impl FromStr for CauseId {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        u32::from_str_radix(text, 16).ok().filter(|_| text.len() == 8).map(Self).ok_or_else(|| {
            Failure::usage(format!("`{text}` is not the id of a cause"))
                .then("`weir dlq causes` lists them.")
        })
    }
}

/// A custom error header may be a sentence, but the digits in a class's name are its own.
fn class(error: &str) -> String {
    if error.contains(' ') { pattern(error) } else { bounded(error) }
}

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_PATTERN_BYTES)].to_owned()
}

/// The first line of a message, with `*` for whatever varies from record to record.
pub fn pattern(message: &str) -> String {
    let line = message.trim_start().lines().next().unwrap_or_default();
    let (mut rest, mut pattern) = (line, String::new());
    while let Some(first) = rest.chars().next().filter(|_| pattern.len() < MAX_PATTERN_BYTES) {
        let (length, varies) = if matches!(first, '"' | '\'') && follows_label(&pattern) {
            (rest[1..].find(first).map_or(rest.len(), |end| end + 2), true)
        } else if is_in_word(first) {
            let word = rest.split(|character| !is_in_word(character)).next().unwrap_or(rest);
            let word = Some(word.trim_end_matches('.')).filter(|w| !w.is_empty()).unwrap_or(word);
            let before = &line[..line.len() - rest.len()];
            let is_data = looks_generated(word) && !is_code(before, word, &rest[word.len()..]);
            (word.len(), is_data || (pattern.ends_with('=') && follows_label(&pattern)))
        } else {
            (first.len_utf8(), false)
        };
        let (piece, after) = rest.split_at(length);
        if varies {
            push_mask(&mut pattern);
        } else {
            pattern.push_str(piece);
        }
        rest = after;
    }
    pattern.truncate(pattern.floor_char_boundary(MAX_PATTERN_BYTES));
    pattern.trim_end().to_owned()
}

/// Looks only at what is near, so that a long list of numbers costs no more than its length.
fn is_code(before: &str, word: &str, after: &str) -> bool {
    const NEAR: usize = 48;
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(NEAR))..];
    status::is_code(before, word, &after[..after.floor_char_boundary(NEAR)])
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.' | '@' | '+')
}

fn follows_label(pattern: &str) -> bool {
    let before = pattern.trim_end_matches([' ', ':', '=']);
    let word = before.rsplit(|character: char| !character.is_alphabetic()).next().unwrap_or(before);
    word.ends_with("Id") || LABELS.iter().any(|label| word.eq_ignore_ascii_case(label))
}

/// Numbers, UUIDs, addresses, hashes, and ids such as `cus_NffrFeUfNV`.
fn looks_generated(word: &str) -> bool {
    let is_hex = |part: &str| part.len() >= 6 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_random = |part: &str| {
        let capitals = part.bytes().filter(u8::is_ascii_uppercase).count();
        part.len() >= 8 && (2..part.len()).contains(&capitals)
    };
    word.contains(|character: char| character.is_ascii_digit() || character == '@')
        || is_hex(word)
        || word.rsplit_once('_').is_some_and(|(_, last)| is_hex(last) || is_random(last))
}

/// A list of values, however long, becomes one mask.
fn push_mask(pattern: &mut String) {
    let before = pattern.trim_end_matches([' ', ',', ':', '/', '"', '\'']);
    if before.ends_with(MASK) {
        pattern.truncate(before.len());
    } else {
        pattern.push(MASK);
    }
}
