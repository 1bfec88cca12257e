//! Tells a status or error code in a message from the ids and amounts around it.

use reqwest::StatusCode;

/// What stands between a label and its value.
const SEPARATORS: [char; 9] = [' ', ':', '=', '"', '\'', '\\', '[', '(', '#'];

/// Labels whose value is always a code, in lower case and without `_`, `-` and `.`.
const LABELS: [&str; 8] =
    ["status", "http", "errno", "sqlstate", "errcode", "httpstatus", "grpcstatus", "hresult"];

/// The words that make a `code` one of these, and not a postal or product code.
const KINDS_OF_CODE: [&str; 12] = [
    "status", "error", "exit", "response", "result", "return", "reason", "reply", "http", "vendor",
    "sql", "with",
];

/// Words after which a number is an HTTP status, unless it counts something.
const VERBS: [&str; 7] =
    ["returned", "responded", "replied", "answered", "response", "error", "with"];

/// Words that may follow a status, where a unit or a noun would follow an amount.
const CONNECTIVES: [&str; 9] =
    ["from", "for", "on", "when", "while", "during", "at", "after", "calling"];

/// How vendors' codes begin. Any other word of this shape, such as `ORD-1234`, may be an id.
const VENDORS: [&str; 8] = ["ORA-", "PLS-", "TNS-", "SRMSG", "HTTP", "HTTP_", "HTTP-", "SQL"];

/// Whether `word`, between `before` and `after`, says what kind of failure this is.
pub fn is_code(before: &str, word: &str, after: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = |text: &str| (3..=5).contains(&text.len()) && is_digits(text);
    if VENDORS.iter().any(|vendor| word.strip_prefix(vendor).is_some_and(is_number)) {
        return true;
    }
    let is_short = word.len() <= 6 || (word.len() == 10 && word.starts_with("0x"));
    if !is_short || word.contains(['.', '@']) || word.ends_with("ms") {
        return false;
    }
    let (rest, label) = last_word(before);
    let earlier = last_word(rest).1;
    let is_labelled = match label.strip_suffix("code") {
        Some("") => {
            !rest.trim_end().ends_with(char::is_alphanumeric) || KINDS_OF_CODE.contains(&&*earlier)
        }
        Some(kind) if KINDS_OF_CODE.iter().any(|it| kind.ends_with(it)) => true,
        _ => LABELS.contains(&&*label) || (rest.ends_with("HTTP/") && !label.is_empty()),
    };
    if is_labelled {
        return true;
    }
    let next = after.trim_start_matches(' ').split(|it: char| !it.is_alphabetic()).next();
    let counts_nothing = next.is_none_or(|it| it.is_empty() || CONNECTIVES.contains(&it));
    // As in MySQL's "Error 1062 (23000)".
    if label == "error" && !before.contains(':') && is_number(word) && counts_nothing {
        return true;
    }
    let Some(phrase) = failure_phrase(word) else { return false };
    let is_announced = match &*label {
        "with" => ["failed", "responded", "replied", "answered"].contains(&&*earlier),
        "" => rest.is_empty(),
        label => VERBS.contains(&label),
    };
    let after = after.trim_start_matches([' ', ':', '(', '-']);
    let phrases =
        [phrase, &phrase.to_uppercase().replace(' ', "_"), "Client Error", "Server Error"];
    (is_announced && counts_nothing) || phrases.iter().any(|phrase| after.starts_with(phrase))
}

/// What HTTP calls a status that is a failure.
fn failure_phrase(word: &str) -> Option<&'static str> {
    let status = StatusCode::from_bytes(word.as_bytes()).ok()?;
    status.canonical_reason().filter(|_| status.is_client_error() || status.is_server_error())
}

/// The text before its last word, and that word as the lists here spell it.
fn last_word(text: &str) -> (&str, String) {
    let text = text.trim_end_matches(SEPARATORS);
    let rest = text.trim_end_matches(|it: char| it.is_ascii_alphanumeric() || "_-.".contains(it));
    (rest, text[rest.len()..].replace(['_', '-', '.'], "").to_ascii_lowercase())
}
