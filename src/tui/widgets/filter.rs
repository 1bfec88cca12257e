//! The live filter: every word must be found somewhere in a row, and no `!word`.

#[derive(Default)]
pub struct Filter {
    text: String,
    /// In lower case, each with whether it is wanted or excluded.
    words: Vec<(String, bool)>,
}

impl Filter {
    pub fn new(text: &str) -> Self {
        let words = text.split_whitespace().filter(|word| *word != "!").map(|word| {
            let (word, wanted) = word.strip_prefix('!').map_or((word, true), |word| (word, false));
            (word.to_lowercase(), wanted)
        });
        Self { text: text.to_owned(), words: words.collect() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn accepts<'a>(&self, terms: impl FnOnce() -> Vec<&'a str>) -> bool {
        self.words.is_empty() || {
            let terms = terms().join(" ").to_lowercase();
            self.words.iter().all(|(word, wanted)| terms.contains(word) == *wanted)
        }
    }
}
