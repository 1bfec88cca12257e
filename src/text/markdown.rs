//! Keeps text from acting in a chat channel or a ticket. Code spans do that in every dialect,
//! while Slack shows a backslash and GitHub mentions someone in spite of one.

use super::escape;

pub fn code(text: &str) -> String {
    format!("`{}`", escape(text).replace('`', "'"))
}

/// Any word that could be markup, a link or a mention becomes code.
pub fn prose(text: &str) -> String {
    let is_plain = |word: &str| {
        let mut after_dots = word.trim_end_matches('.').split('.').skip(1);
        let has_inner_dot = after_dots.any(|it| it.starts_with(char::is_alphabetic));
        !has_inner_dot && !word.contains("//") && !word.contains(|it| "\\*_[]<>|~&@#$".contains(it))
    };
    let text = escape(text).replace('`', "");
    let words = text.split(' ').map(|word| if is_plain(word) { word.into() } else { code(word) });
    Vec::from_iter(words).join(" ")
}

/// An error's own words, up to where it may begin to quote a record.
pub fn without_data(message: &str) -> String {
    let is_plain = |it: char| it.is_alphabetic() || " *.,-_$".contains(it);
    let kept: String = message.chars().take_while(|it| is_plain(*it)).take(80).collect();
    if kept.len() == message.len() { kept } else { format!("{}…", kept.trim_end()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_links_and_mentions_stay_text() {
        let text = "ask @here, <!channel> or [x](http://a) at evil.example `b`\n# 1.5 times.";
        assert_eq!(
            prose(text),
            r"ask `@here,` `<!channel>` or `[x](http://a)` at `evil.example` `b\n#` 1.5 times."
        );
        assert_eq!(code("a`b"), "`a'b`");
    }

    #[test]
    fn an_error_ends_where_data_may_begin() {
        assert_eq!(without_data("no rate for *"), "no rate for *");
        assert_eq!(without_data("cannot parse {\"name\": \"Ann\"}"), "cannot parse…");
        assert_eq!(without_data("rejected: Ann"), "rejected…");
    }
}
