//! Finds one key in streams of any kind, whose formats nobody has stated.

use memchr::memmem::Finder;
use uuid::Uuid;

pub struct TracedKey {
    text: Finder<'static>,
    /// The key as Kafka's serializers write a number or an id.
    binary_forms: Vec<Vec<u8>>,
}

impl TracedKey {
    pub fn new(key: &str) -> Self {
        let forms = [
            key.parse().ok().map(|number: i32| number.to_be_bytes().to_vec()),
            key.parse().ok().map(|number: i64| number.to_be_bytes().to_vec()),
            Uuid::try_parse(key).ok().map(|id| id.as_bytes().to_vec()),
        ];
        Self {
            text: Finder::new(key).into_owned(),
            binary_forms: forms.into_iter().flatten().collect(),
        }
    }

    /// A key may also be JSON, such as Debezium's `{"id":4711}`, with the wanted one in a field.
    pub fn is_key(&self, key: &[u8]) -> bool {
        key == self.text.needle()
            || self.binary_forms.iter().any(|form| form == key)
            || (matches!(key, [b'{' | b'[' | b'"', .., b'}' | b']' | b'"']) && self.is_word_in(key))
    }

    /// Whether it stands in the text, and is not a part of a longer word or number.
    pub fn is_word_in(&self, text: &[u8]) -> bool {
        let goes_on = |mut next: &mut dyn Iterator<Item = &u8>| match next.next() {
            Some(b'.' | b'-') => (&mut next).next().is_some_and(u8::is_ascii_alphanumeric),
            byte => byte.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_'),
        };
        self.text.find_iter(text).any(|at| {
            let (before, after) = (&text[..at], &text[at + self.text.needle().len()..]);
            !goes_on(&mut before.iter().rev()) && !goes_on(&mut after.iter())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_in_its_usual_forms_and_never_as_part_of_another() {
        let key = TracedKey::new("4711");
        for form in [
            &b"4711"[..],
            br#""4711""#,
            br#"{"id":4711}"#,
            &[0, 0, 0x12, 0x67],
            &4711_i64.to_be_bytes(),
        ] {
            assert!(key.is_key(form), "{form:?}");
        }
        for other in ["47110", "a 4711", r#"{"id":14711}"#, r#"{"id":"a-4711"}"#, r#"{"n":4711.5}"#]
        {
            assert!(!key.is_key(other.as_bytes()), "{other}");
        }
        assert!(key.is_word_in(b"no such order 4711."));
    }
}
