//! A filter as one line of text.

use std::fmt;
use std::str::FromStr;

use crate::model::{Failure, Query};

const IGNORE_CASE: &str = "case:any";

impl Query {
    pub fn is_empty(&self) -> bool {
        *self == Self { ignore_case: self.ignore_case, by: self.by.clone(), ..Self::default() }
    }
}

/// `key:K header:N=V cause:ID by:JQ case:any /regex/ words "a phrase"`, then perhaps a jq expression,
/// which starts with `.` or `where:` and takes the rest of the line.
impl FromStr for Query {
    type Err = Failure;

    fn from_str(line: &str) -> Result<Self, Failure> {
        let mut query = Self::default();
        let mut rest = line.trim();
        while !rest.is_empty() {
            if let Some(jq) = rest.strip_prefix("where:").or(rest.starts_with('.').then_some(rest))
            {
                query.jq = Some(jq.trim_start().to_owned());
                break;
            } else if let Some(pattern) = take_pattern(&mut rest) {
                query.patterns.push(pattern);
            } else if take_prefix(&mut rest, "key:") {
                query.key = Some(take_word(&mut rest)?);
            } else if take_prefix(&mut rest, "header:") {
                query.headers.push(take_word(&mut rest)?);
            } else if take_prefix(&mut rest, "cause:") {
                query.cause = Some(take_word(&mut rest)?);
            } else if take_prefix(&mut rest, "by:") {
                query.by = Some(take_word(&mut rest)?);
            } else if rest.split_whitespace().next() == Some(IGNORE_CASE) {
                query.ignore_case = take_prefix(&mut rest, IGNORE_CASE);
            } else {
                query.texts.push(take_word(&mut rest)?);
            }
            rest = rest.trim_start();
        }
        Ok(query)
    }
}

fn take_prefix(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

/// A pattern ends at a slash that ends a word, so a path such as `/v1/orders` is plain text.
fn take_pattern(rest: &mut &str) -> Option<String> {
    let body = rest.strip_prefix('/')?;
    let ends_word = |at: &usize| body[at + 1..].chars().next().is_none_or(char::is_whitespace);
    let end = body.match_indices('/').map(|(at, _)| at).find(ends_word)?;
    *rest = &body[end + 1..];
    Some(body[..end].to_owned())
}

/// Up to the next space outside double quotes. Inside them, a backslash protects what follows.
fn take_word(rest: &mut &str) -> Result<String, Failure> {
    let mut word = String::new();
    let mut quoted = false;
    let mut characters = rest.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '\\' if quoted => word.extend(characters.next()),
            _ if character.is_whitespace() && !quoted => break,
            _ => word.push(character),
        }
    }
    *rest = characters.as_str();
    if quoted { Err(Failure::usage("a quote is not closed")) } else { Ok(word) }
}

/// The console's line.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefixed = [
            ("key:", self.key.as_slice()),
            ("header:", &self.headers),
            ("cause:", self.cause.as_slice()),
            ("by:", self.by.as_slice()),
            ("", &self.texts),
        ];
        let words = prefixed.into_iter().flat_map(|(prefix, words)| {
            words.iter().map(move |word| prefix.to_owned() + &quoted(word))
        });
        let with_prefix =
            |jq: &String| if jq.starts_with('.') { jq.clone() } else { format!("where:{jq}") };
        let terms: Vec<_> = words
            .chain(self.patterns.iter().map(|pattern| format!("/{pattern}/")))
            .chain(self.ignore_case.then(|| IGNORE_CASE.to_owned()))
            .chain(self.jq.iter().map(with_prefix))
            .collect();
        f.write_str(&terms.join(" "))
    }
}

fn quoted(word: &str) -> String {
    let special = |character: char| character.is_whitespace() || matches!(character, '"' | ':');
    if word.is_empty() || word.starts_with(['.', '/']) || word.contains(special) {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        word.to_owned()
    }
}
