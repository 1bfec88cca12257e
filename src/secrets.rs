//! Keeps secrets out of text: those that this process has been given, by value, and others by the
//! names that stand in front of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;

use parking_lot::RwLock;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};

const HIDDEN: &str = "[hidden]";
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|jaas\.config|user\.info|authorization|signature|\bsig|(?:api|access|private|account|secret|keystore|ssl|auth|license)[._-]?key(?:file)?|keyfile)(?:[._-](?:json|pem|content|value|data))?";
/// Other programs read their passwords from these, and so do weir's adapters.
const VARIABLES: [&str; 5] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "PGPASSWORD",
    "REDISCLI_AUTH",
];

/// How many values of one file or command stay hidden. Those before them are long out of use.
const VALUES_KEPT_PER_SOURCE: usize = 32;

/// All secrets of this process, since one connection's password may turn up in another's error.
static KNOWN: LazyLock<RwLock<KnownSecrets>> = LazyLock::new(|| {
    let values = VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    let fixed = values.filter(|value| !value.is_empty()).collect();
    RwLock::new(KnownSecrets { fixed, ..KnownSecrets::default() })
});
static NAME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(&format!("(?i){SECRET_NAME}$")).ok());
/// The ways in which text quotes a secret. In each alternative, the one group is the secret.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let value = r#"\\"(?:[^\\]|\\[^"])*\\"|"(?:[^"\\]|\\.)*"|'[^']*'|[^\s&;,]+"#;
    let scheme = "(?:bearer|basic|digest|negotiate|token|apikey) +";
    let alternatives = [
        r"://[^\s:/@]*:(\S+)@".to_owned(),
        r#"jdbc:oracle:\w+:[^\s/@]+/("[^"]*"|\S+)@"#.to_owned(),
        r"(?s:(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)))"
            .to_owned(),
        format!(r#"{SECRET_NAME}\\?["']?[ \t]*(?:=>?|:|->)[ \t]*(?:\[?{scheme})?({value})"#),
        r"\bbearer +([\w.~+/=-]*[\d._-][\w.~+/=-]+)".to_owned(),
    ];
    Regex::new(&format!("(?i){}", alternatives.join("|"))).ok()
});

#[derive(Default)]
struct KnownSecrets {
    fixed: BTreeSet<String>,
    /// For each source that may give a new value each time, its latest values, newest first.
    fetched: BTreeMap<String, VecDeque<Spellings>>,
}

/// A secret as it is, and as a URL would quote it.
type Spellings = BTreeSet<String>;

fn spellings(secret: &str) -> Spellings {
    [secret.to_owned(), utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string()].into()
}

impl KnownSecrets {
    fn add_fetched(&mut self, source: String, secret: &str) {
        let newest = spellings(secret);
        let values = self.fetched.entry(source).or_default();
        values.retain(|value| *value != newest);
        values.push_front(newest);
        values.truncate(VALUES_KEPT_PER_SOURCE);
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.fixed.iter().chain(self.fetched.values().flatten().flatten()).map(String::as_str)
    }
}

/// Hides a secret for as long as this process runs.
pub fn remember(secret: &str) {
    if !secret.is_empty() {
        KNOWN.write().fixed.extend(spellings(secret));
    }
}

/// Hides a secret that is fetched again and again, as a token is, until `source` has given many
/// newer ones. `source` must tell one file or command from every other.
pub fn remember_fetched(source: String, secret: &str) {
    KNOWN.write().add_fetched(source, secret);
}

/// Remembers a setting's value if its name is that of a secret, and any secret within the value.
pub fn remember_setting(name: &str, value: &str) {
    in_setting(name, value).for_each(remember);
}

fn in_setting<'a>(name: &str, value: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_secret = NAME.as_ref().is_none_or(|pattern| pattern.is_match(name));
    let within = QUOTED.iter().flat_map(move |pattern| pattern.captures_iter(value));
    let within = within.filter_map(|found| secret_of(&found).map(|it| it.as_str()));
    is_secret
        .then_some(value)
        .into_iter()
        .chain(within.map(|it| it.trim_matches(['"', '\'', '\\'])))
}

fn secret_of<'a>(found: &Captures<'a>) -> Option<regex::Match<'a>> {
    found.iter().skip(1).flatten().next()
}

/// In each match, replaces the group that holds the secret, and keeps the rest.
fn replace_secrets(pattern: &Regex, text: &str, mask: fn(&str) -> String) -> String {
    let replaced = pattern.replace_all(text, |found: &Captures| {
        let (whole, secret) = (found.get_match(), secret_of(found).unwrap_or(found.get_match()));
        let mask = mask(secret.as_str());
        [&text[whole.start()..secret.start()], &mask, &text[secret.end()..whole.end()]].concat()
    });
    replaced.into_owned()
}

/// Hides known secrets in weir's own messages. A plain word, such as `guest` or `postgres`, is
/// left: the message has it as a word, and the gap would give it away.
pub fn hide_known(text: String) -> String {
    let known = KNOWN.read();
    let is_word =
        |it: &str| it.len() < 4 || (it.len() < 12 && it.bytes().all(|b| b.is_ascii_lowercase()));
    hide_each(text, known.iter().filter(|secret| !is_word(secret)))
}

/// Hides secrets in text from elsewhere that may quote `settings`, as a stack trace does.
pub fn redact<'a>(text: &str, settings: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let Some(quoted) = &*QUOTED else { return HIDDEN.to_owned() };
    let known = KNOWN.read();
    let mut secrets = Vec::from_iter(known.iter());
    for (name, value) in settings {
        secrets.extend(in_setting(name, value));
    }
    let text = hide_each(text.to_owned(), secrets.into_iter());
    replace_secrets(quoted, &text, |_| HIDDEN.to_owned())
}

/// A command as it may be shown: without what follows a flag such as `--token`.
pub fn redact_command(command: &[String]) -> String {
    let is_secret = |flag: &str| {
        let flag = flag.to_lowercase();
        ["password", "token", "secret", "apikey", "api-key", "api_key", "authorization"]
            .iter()
            .any(|it| flag.contains(it))
    };
    let word = |(index, word): (usize, &String)| match word.split_once(['=', ':']) {
        Some((name, _)) if is_secret(name) => format!("{}{HIDDEN}", &word[..=name.len()]),
        _ if index > 0
            && command[index - 1].starts_with('-')
            && !command[index - 1].contains('=')
            && is_secret(&command[index - 1]) =>
        {
            HIDDEN.to_owned()
        }
        _ => redact(word, std::iter::empty()),
    };
    let words = Vec::from_iter(command.iter().enumerate().map(word));
    crate::text::shell::join(words.iter().map(String::as_str))
}

/// A URL that is being typed, with a star for each character of its password. Until the `@` is
/// typed, anything but a number in the port's place counts as the password.
pub fn mask_typed_url(url: &str) -> String {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)^[^:/@\[]*:(?:(.*)@|(\d*[^\d/,?\s].*))|[?&]password=([^&]*)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let masked = replace_secrets(&PASSWORD, rest, |secret| "*".repeat(secret.chars().count()));
    format!("{scheme}{masked}")
}

/// The longest go first, so that a secret within another leaves no remains of the outer one.
pub fn hide_each<'a>(text: String, secrets: impl Iterator<Item = &'a str>) -> String {
    let mut secrets = Vec::from_iter(secrets.filter(|it| !it.is_empty() && text.contains(it)));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text, |text, secret| hide(&text, secret))
}

/// A short secret is left within longer words, where the gap would give it away: `[hidden]ql`.
fn hide(text: &str, secret: &str) -> String {
    let is_word = |neighbour: Option<char>| neighbour.is_some_and(char::is_alphanumeric);
    let (mut hidden, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let is_within =
            is_word(text[..at].chars().next_back()) || is_word(text[end..].chars().next());
        if secret.len() > 8 || !is_within {
            hidden += &text[done..at];
            hidden += HIDDEN;
            done = end;
        }
    }
    hidden + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_shown_without_its_secrets() {
        let command = [
            "curl",
            "--token",
            "s1",
            "--api-key=s2",
            "-H",
            "Authorization: Bearer s3",
            "https://user:s4@host/stop",
            "two words",
        ];
        let expected = "curl --token '[hidden]' '--api-key=[hidden]' -H 'Authorization:[hidden]' \
 'https://user:[hidden]@host/stop' 'two words'";
        assert_eq!(redact_command(&command.map(str::to_owned)), expected);
    }

    #[test]
    fn a_password_is_masked_while_it_is_typed() {
        for (typed, shown) in [
            ("amqp://bob:hü", "amqp://bob:**"),
            ("amqp://bob:1@2/3@mq:5672/shop", "amqp://bob:*****@mq:5672/shop"),
            ("redis://:1234@cache", "redis://:****@cache"),
            ("bob:s3cret@mq", "bob:******@mq"),
            ("postgres://db/shop?password=abc&x=1", "postgres://db/shop?password=***&x=1"),
        ] {
            assert_eq!(mask_typed_url(typed), shown);
        }
        for url in ["kafka:/", "kafka://a:1,b:2", "postgres://bob@db:5432/shop", "[::1]:9092"] {
            assert_eq!(mask_typed_url(url), url);
        }
    }

    #[test]
    fn secrets_go_and_the_rest_stays() {
        let settings = [
            ("database.password", "postgres"),
            ("connection.url", "jdbc:postgresql://db/shop?user=me&password=swordf1sh"),
            ("producer.override.sasl.jaas.config", "Plain required password=\"some words\";"),
            ("gcs.credentials.json", r#"{"type":"service_account","private_key":"MIIabc"}"#),
            ("http.headers", "Authorization:Bearer eyJhbGci"),
            ("key.converter", "StringConverter"),
        ];
        for (trace, redacted) in [
            ("org.postgresql: bad 'postgres'", "org.postgresql: bad '[hidden]'"),
            (
                "swordf1sh or some words in StringConverter",
                "[hidden] or [hidden] in StringConverter",
            ),
            ("bad key MIIabc, bad header eyJhbGci", "bad key [hidden], bad header [hidden]"),
            (r#"in {"type":"service_account","private_key":"MIIabc"}"#, "in [hidden]"),
            ("at mongodb://me:from@vault@db/orders", "at mongodb://me:[hidden]@db/orders"),
            ("{api.key=abc, \"token\":\"d e\"}", "{api.key=[hidden], \"token\":[hidden]}"),
            ("Authorization:Bearer S3CR3T sent", "Authorization:Bearer [hidden] sent"),
            ("Authorization: Basic S3CR3T sent", "Authorization: Basic [hidden] sent"),
            ("sent Bearer S3CR3T", "sent Bearer [hidden]"),
            (r#"{"password": "S3\"CR3T"}"#, r#"{"password": [hidden]}"#),
            (r#"{\"password\": \"S3 CR3T\"}"#, r#"{\"password\": [hidden]}"#),
            ("jdbc:oracle:thin:scott/S3CR3T@db", "jdbc:oracle:thin:scott/[hidden]@db"),
            (
                "https://blob/orders?sv=1&sig=S3CR3T&se=2",
                "https://blob/orders?sv=1&sig=[hidden]&se=2",
            ),
            (
                "a\n-----BEGIN PRIVATE KEY-----\nS3CR3T\n-----END PRIVATE KEY-----\nb",
                "a\n[hidden]\nb",
            ),
            ("FATAL: password authentication failed", "FATAL: password authentication failed"),
            ("the bearer token has expired", "the bearer token has expired"),
        ] {
            assert_eq!(redact(trace, settings.into_iter()), redacted);
        }
    }

    #[test]
    fn a_known_secret_goes_from_any_text_and_a_plain_word_only_from_foreign_text() {
        ["t0p secret!", "visitor"].into_iter().for_each(remember);
        let text = "visitor sent t0p secret! as t0p%20secret%21";
        assert_eq!(hide_known(text.into()), "visitor sent [hidden] as [hidden]");
        assert_eq!(redact(text, [].into_iter()), "[hidden] sent [hidden] as [hidden]");
    }

    #[test]
    fn a_refreshed_token_pushes_out_only_the_oldest_values_of_its_own_source() {
        let mut known = KnownSecrets::default();
        known.add_fetched("password".into(), "token0");
        for number in 0..1000 {
            known.add_fetched("token".into(), &format!("token{number}"));
            known.add_fetched("token".into(), "repeated");
        }
        let has = |secret| known.iter().any(|kept| kept == secret);
        assert!(["token0", "token999", "token970", "repeated"].into_iter().all(has));
        assert!(!has("token1"));
        assert_eq!(known.iter().count(), 1 + VALUES_KEPT_PER_SOURCE);
    }
}
