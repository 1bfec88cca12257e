//! Regular expressions within a jq expression. They have the `regex` crate's syntax, are compiled
//! once, and pay for each match as it is found.

use std::sync::Arc;

use jaq_core::Exn;
use jaq_json::{Error, Map, Val, ValX};
use jaq_std::ValT;
use parking_lot::RwLock;
use regex::bytes::{Match, Regex, RegexBuilder};

use super::allowance::{Allowance, COST_OF_A_VALUE, COST_OF_AN_OBJECT};
use super::search;

/// The most compiled patterns to keep. A pattern may come from the record, so they have no end.
const MAX_KEPT: usize = 64;
const COST_OF_COMPILING: usize = 1 << 20;
const MAX_LENGTH: usize = 10_000;

/// The patterns that one expression has compiled, shared by the threads that run it.
#[derive(Default)]
pub struct PatternCache(RwLock<Vec<Arc<Pattern>>>);

impl PatternCache {
    pub fn get<'a>(
        &self,
        source: &Val,
        flags: &Val,
        allowance: &Allowance,
    ) -> Result<Arc<Pattern>, Exn<'a, Val>> {
        let source = String::from_utf8_lossy(source.try_as_utf8_bytes()?);
        let flags = if *flags == Val::Null { b"" } else { flags.try_as_utf8_bytes()? };
        let flags = String::from_utf8_lossy(flags);
        let is_wanted = |it: &&Arc<Pattern>| it.regex.as_str() == source && it.flags == flags;
        if let Some(known) = self.0.read().iter().find(is_wanted) {
            return Ok(known.clone());
        }
        allowance.pay(COST_OF_COMPILING)?;
        let pattern = Arc::new(Pattern::new(&source, &flags).map_err(Error::str)?);
        let mut compiled = self.0.write();
        if compiled.len() >= MAX_KEPT {
            compiled.clear();
        }
        compiled.push(pattern.clone());
        Ok(pattern)
    }
}

/// Which pieces of a text are wanted: the matches, the texts between them, or both in turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Matches,
    Rest,
    Both,
}

pub struct Pattern {
    regex: Regex,
    flags: String,
}

impl Pattern {
    pub fn new(pattern: &str, flags: &str) -> Result<Self, String> {
        if let Some(flag) = flags.chars().find(|flag| !"gimnpslx".contains(*flag)) {
            return Err(format!("a regular expression has no flag `{flag}`"));
        }
        if pattern.len() > MAX_LENGTH {
            return Err(format!("a regular expression may have {MAX_LENGTH} characters"));
        }
        let regex = RegexBuilder::new(pattern)
            .case_insensitive(flags.contains('i'))
            .multi_line(flags.contains(['m', 'p']))
            .dot_matches_new_line(flags.contains(['s', 'p']))
            .swap_greed(flags.contains('l'))
            .ignore_whitespace(flags.contains('x'))
            .build()
            .map_err(|error| search::not_a_pattern(pattern, &error))?;
        Ok(Self { regex, flags: flags.to_owned() })
    }

    fn skips_empty(&self) -> bool {
        self.flags.contains('n')
    }

    pub fn test<'a>(&self, input: &Val) -> ValX<'a> {
        let text = input.try_as_utf8_bytes()?;
        if !self.skips_empty() {
            return Ok(self.regex.is_match(text).into());
        }
        Ok(self.regex.find_iter(text).any(|found| !found.is_empty()).into())
    }

    /// An array of the pieces of `input`. A match is an array of its groups, the whole first.
    pub fn pieces<'a>(&self, input: &Val, keep: Keep, allowance: &Allowance) -> ValX<'a> {
        let text = input.try_as_utf8_bytes()?;
        let (mut pieces, mut end, mut characters) = (vec![], 0, 0);
        for groups in self.regex.captures_iter(text) {
            allowance.pay(COST_OF_A_VALUE)?;
            let whole = groups.get_match();
            let splits_a_character = text.get(whole.start()).is_some_and(continues_a_character);
            if whole.is_empty() && (self.skips_empty() || splits_a_character) {
                continue;
            }
            if keep != Keep::Matches {
                pieces.push(input.as_sub_str(&text[end..whole.start()]));
            }
            if keep != Keep::Rest {
                allowance.pay(groups.len() * (2 * COST_OF_AN_OBJECT + whole.len()))?;
                let offset = |group: &Match| characters + length(&text[end..group.start()]);
                let describe = |(group, name): (Option<Match>, Option<&str>)| {
                    let members = [
                        ("offset", group.map_or(Val::from(-1_isize), |it| offset(&it).into())),
                        ("length", group.map_or(0, |it| length(it.as_bytes())).into()),
                        ("string", group.map_or(Val::Null, |it| input.as_sub_str(it.as_bytes()))),
                        ("name", name.map_or(Val::Null, |name| name.to_owned().into())),
                    ];
                    Val::obj(Map::from_iter(members.map(|(name, it)| (Val::utf8_str(name), it))))
                };
                pieces.push(groups.iter().zip(self.regex.capture_names()).map(describe).collect());
                characters += length(&text[end..whole.end()]);
            }
            end = whole.end();
            if !self.flags.contains('g') {
                break;
            }
        }
        pieces.extend((keep != Keep::Matches).then(|| input.as_sub_str(&text[end..])));
        Ok(pieces.into_iter().collect())
    }
}

/// The number of characters in UTF-8 text.
fn length(text: &[u8]) -> usize {
    text.iter().filter(|byte| !continues_a_character(byte)).count()
}

fn continues_a_character(byte: &u8) -> bool {
    byte & 0xc0 == 0x80
}
