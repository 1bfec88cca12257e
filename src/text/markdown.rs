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

/// An error's own words. What it quotes is left out, and so is all from where data may begin unquoted.
pub fn without_data(message: &str) -> String {
    const LONGEST: usize = 240;
    let (mut kept, mut rest) = (String::new(), message);
    while let Some(next) = rest.chars().next().filter(|_| kept.len() < LONGEST) {
        let after = &rest[next.len_utf8()..];
        let ends_a_class = next == ':' && (kept.ends_with("Exception") || kept.ends_with("Error"));
        let is_in_word = kept.ends_with(char::is_alphabetic);
        // The last of its kind closes it, since the data may hold more of them.
        let closing =
            "\"\"''()[]{}<>".as_bytes().chunks(2).find(|pair| char::from(pair[0]) == next);
        rest = match closing.and_then(|pair| after.rsplit_once(char::from(pair[1]))) {
            _ if next.is_alphabetic()
                || " *.,;-_$".contains(next)
                || ends_a_class
                || (next == '\'' && is_in_word) =>
            {
                kept.push(next);
                after
            }
            Some((_, after)) => {
                kept.push('…');
                after
            }
            None => break,
        };
    }
    if rest.is_empty() { kept } else { format!("{}…", kept.trim_end().trim_end_matches('…')) }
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
        assert_eq!(without_data("cannot parse {\"name\": \"Ann\"}"), "cannot parse …");
        assert_eq!(
            without_data(
                "Failed; nested exception is a.RateException: can't price 'Ann's hat' in time: Bob"
            ),
            "Failed; nested exception is a.RateException: can't price … in time…"
        );
        assert_eq!(without_data("bad input \"Ann"), "bad input…");
        assert_eq!(without_data("rejected: Ann"), "rejected…");
    }
}
