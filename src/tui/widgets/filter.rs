//! The live filter: every word must be found somewhere in a row, and no `!word`.

use regex::{Regex, RegexBuilder};

#[derive(Default)]
pub struct Filter {
    text: String,
    /// Each with whether it is wanted or excluded.
    words: Vec<(Regex, bool)>,
}

impl Filter {
    pub fn new(text: &str) -> Self {
        let words = text.split_whitespace().filter(|word| *word != "!").filter_map(|word| {
            let (word, wanted) = word.strip_prefix('!').map_or((word, true), |word| (word, false));
            Some((
                RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build().ok()?,
                wanted,
            ))
        });
        Self { text: text.to_owned(), words: words.collect() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn accepts<'a>(&self, terms: impl FnOnce() -> Vec<&'a str>) -> bool {
        self.words.is_empty() || {
            let terms = terms();
            self.words
                .iter()
                .all(|(word, wanted)| terms.iter().any(|term| word.is_match(term)) == *wanted)
        }
    }
}
