//! Looks for text or a pattern in bytes.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::model::Failure;

pub struct Search {
    needle: Needle,
    /// A JSON writer might spell part of it as an escape, such as `\u00e9` for `é`.
    may_be_escaped: bool,
}

enum Needle {
    Text(Box<Finder<'static>>),
    Pattern(Regex),
}

impl Search {
    pub fn text(text: &str, ignore_case: bool) -> Result<Self, Failure> {
        let needle = if ignore_case {
            Self::pattern(&regex::escape(text), true)?.needle
        } else {
            Needle::Text(Box::new(Finder::new(text).into_owned()))
        };
        let never_escaped = |byte: u8| byte.is_ascii_alphanumeric() || b" -_.,:".contains(&byte);
        Ok(Self { needle, may_be_escaped: !text.bytes().all(never_escaped) })
    }

    pub fn pattern(pattern: &str, ignore_case: bool) -> Result<Self, Failure> {
        let regex = RegexBuilder::new(pattern).case_insensitive(ignore_case).build();
        let regex = regex.map_err(|error| Failure::usage(not_a_pattern(pattern, &error)))?;
        Ok(Self { needle: Needle::Pattern(regex), may_be_escaped: true })
    }

    pub fn finds(&self, place: &[u8]) -> bool {
        let has_escapes = || self.may_be_escaped && memchr::memchr(b'\\', place).is_some();
        self.finds_verbatim(place) || (has_escapes() && self.finds_verbatim(&unescaped(place)))
    }

    fn finds_verbatim(&self, place: &[u8]) -> bool {
        match &self.needle {
            Needle::Text(finder) => finder.find(place).is_some(),
            Needle::Pattern(regex) => regex.is_match(place),
        }
    }
}

pub fn not_a_pattern(pattern: &str, error: &regex::Error) -> String {
    let error = error.to_string();
    let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("`{pattern}` is not a regular expression: {reason}")
}

fn unescaped(place: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+"#).expect("the pattern is valid")
    });
    ESCAPES.replace_all(place, |run: &Captures| {
        let quoted = [b"\"", &run[0], b"\""].concat();
        serde_json::from_slice(&quoted).map_or_else(|_| run[0].to_vec(), String::into_bytes)
    })
}
