//! Takes secrets out of a stack trace, since exceptions like to quote the settings that caused them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const HIDDEN: &str = "[hidden]";
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|jaas\.config|user\.info|authorization|(?:api|access|private|account|secret|keystore)[._-]?key(?:file)?|keyfile)";

static NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?i){SECRET_NAME}$")).ok());
/// What comes before a secret, and then the secret: in a URL's login, or after a telling name.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let after_name = format!(r#"({SECRET_NAME}["']?(?:\s*=\s*|:))("[^"]*"|'[^']*'|[^\s&;,]+)"#);
    Regex::new(&format!(r"(?i)(://[^\s:/@]*:)(\S+)@|{after_name}")).ok()
});

pub fn redact(trace: &str, settings: &BTreeMap<String, Option<String>>) -> String {
    let (Some(name), Some(quoted)) = (&*NAME, &*QUOTED) else { return HIDDEN.to_owned() };
    let mut secrets = vec![];
    for (key, value) in settings.iter().filter_map(|(key, value)| Some((key, value.as_deref()?))) {
        secrets.extend(name.is_match(key).then_some(value));
        let within = quoted.captures_iter(value).filter_map(|found| found.get(2).or(found.get(4)));
        secrets.extend(within.map(|secret| secret.as_str().trim_matches(['"', '\''])));
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let trace = secrets.into_iter().fold(trace.to_owned(), |trace, secret| hide(&trace, secret));
    let hidden = quoted.replace_all(&trace, |found: &Captures| match found.get(1) {
        Some(login) => format!("{}{HIDDEN}@", login.as_str()),
        None => format!("{}{HIDDEN}", &found[3]),
    });
    hidden.into_owned()
}

/// A short one is left within longer words, where the gap would give it away: `[hidden]ql`.
fn hide(trace: &str, secret: &str) -> String {
    let is_word = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
    let (mut hidden, mut done) = (String::new(), 0);
    for (at, _) in trace.match_indices(secret) {
        let end = at + secret.len();
        let is_within =
            is_word(trace[..at].chars().next_back()) || is_word(trace[end..].chars().next());
        if secret.len() > 8 || !is_within {
            hidden += &trace[done..at];
            hidden += HIDDEN;
            done = end;
        }
    }
    hidden + &trace[done..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_go_and_the_rest_stays() {
        let settings = [
            ("database.password", "postgres"),
            ("connection.url", "jdbc:postgresql://db/shop?user=me&password=hunter2"),
            ("producer.override.sasl.jaas.config", "Plain required password=\"two words\";"),
            ("key.converter", "StringConverter"),
        ];
        let settings = settings.map(|(key, value)| (key.to_owned(), Some(value.to_owned()))).into();
        for (trace, redacted) in [
            ("org.postgresql: bad 'postgres'", "org.postgresql: bad '[hidden]'"),
            ("hunter2 or two words in StringConverter", "[hidden] or [hidden] in StringConverter"),
            ("at mongodb://me:from@vault@db/x", "at mongodb://me:[hidden]@db/x"),
            ("{api.key=abc, \"token\":\"d e\"}", "{api.key=[hidden], \"token\":[hidden]}"),
            ("FATAL: password authentication failed", "FATAL: password authentication failed"),
        ] {
            assert_eq!(super::redact(trace, &settings), redacted);
        }
    }
}
