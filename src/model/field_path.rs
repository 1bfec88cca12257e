//! A place in a record's value, spelled as in jq: `.value.error.type`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::Failure;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath {
    /// The members to take in turn. A number is also an index into a list.
    pub steps: Vec<String>,
    /// It ends in `| @base64d`, so the text that it leads to stands for bytes.
    pub is_base64: bool,
}

impl FieldPath {
    pub fn of_member(name: &str) -> Self {
        Self { steps: vec![name.to_owned()], is_base64: false }
    }

    /// One step of a path, as jq takes it.
    pub fn spell(step: &str) -> String {
        let is_word = step.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        match step.chars().next() {
            Some(first) if is_word && !first.is_ascii_digit() => format!(".{step}"),
            _ => format!(".{}", serde_json::Value::from(step)),
        }
    }
}

impl FromStr for FieldPath {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            let quoted = r#""(?:[^"\\]|\\.)*""#;
            let step = format!(r"^(?:\.([\w-]+)|\.({quoted})|\.?\[({quoted}|\d+)\])");
            Regex::new(&step).expect("the pattern is valid")
        });
        let invalid = || {
            Failure::usage(format!("`{text}` is not a path into the value"))
                .then("Write it like .value.payload, with `| @base64d` after it for base64.")
        };
        let (path, is_base64) = match text.rsplit_once('|') {
            Some((path, last)) if last.trim() == "@base64d" => (path, true),
            _ => (text, false),
        };
        let mut rest = path.trim().strip_prefix(".value").ok_or_else(invalid)?;
        let mut steps = vec![];
        while !rest.is_empty() {
            let found = STEP.captures(rest).ok_or_else(invalid)?;
            let (whole, [step]) = found.extract();
            steps.push(serde_json::from_str(step).unwrap_or_else(|_| step.to_owned()));
            rest = &rest[whole.len()..];
        }
        Ok(Self { steps, is_base64 })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps: String = self.steps.iter().map(|step| Self::spell(step)).collect();
        write!(f, ".value{steps}{}", if self.is_base64 { " | @base64d" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_in_each_spelling_and_printed_so_that_it_reads_back() {
        for (text, steps) in [
            (".value", vec![]),
            (" .value.a.b_c ", vec!["a", "b_c"]),
            (r#".value."a b"["c|d"][0].e-f|@base64d"#, vec!["a b", "c|d", "0", "e-f"]),
        ] {
            let path: FieldPath = text.parse().unwrap();
            assert_eq!(path.steps, steps);
            assert_eq!(path.to_string().parse(), Ok(path));
        }
        for text in [".payload", ".values", ".value.", ".value | fromjson", "value.a"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }
}
