//! Parses `sasl.jaas.config`: a login module, a flag, and `name=value` options up to a semicolon.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use super::builder::Setting;

pub struct Login {
    /// The class's name without its package.
    pub module: String,
    pub options: BTreeMap<String, String>,
}

/// A parsed login, and the setting that it came from.
pub struct Line {
    pub login: Login,
    pub setting: Setting,
}

/// An option of the line, which counts where no setting says otherwise.
pub fn option(line: Option<&Line>, name: &str) -> Option<Setting> {
    let Line { login, setting } = line?;
    Some(Setting::new(login.options.get(name)?, setting.origin.clone()))
}

enum Token {
    Text(String),
    Equals,
}

/// An error is a clause that quotes nothing, since any part of the line may be a password.
pub fn parse(text: &str) -> Result<Login, &'static str> {
    let tokens = tokens(text)?;
    let [Token::Text(class), Token::Text(flag), options @ ..] = &tokens[..] else {
        return Err("it does not start with a login module and a flag");
    };
    if !["required", "requisite", "sufficient", "optional"].contains(&&*flag.to_lowercase()) {
        return Err("the login module is not followed by `required`");
    }
    let options = options.chunks(3).map(|option| match option {
        [Token::Text(name), Token::Equals, Token::Text(value)] => Ok((name.clone(), value.clone())),
        _ => Err("an option is not of the form name=\"value\""),
    });
    let module = class.rsplit_once('.').map_or(&**class, |(_, module)| module).to_owned();
    Ok(Login { module, options: options.collect::<Result<_, _>>()? })
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let is_word = |c: &char| !c.is_whitespace() && !"=;\"'".contains(*c);
    let mut characters = text.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(character) = characters.next() {
        match character {
            ';' => break,
            '=' => tokens.push(Token::Equals),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut characters, character)?)),
            _ if character.is_whitespace() => {}
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(is_word));
                tokens.push(Token::Text(std::iter::once(character).chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

fn quoted(characters: &mut Peekable<Chars>, quote: char) -> Result<String, &'static str> {
    const UNCLOSED: &str = "a quote is not closed";
    let mut text = String::new();
    loop {
        match characters.next().ok_or(UNCLOSED)? {
            '\\' => text.push(escaped(characters).ok_or(UNCLOSED)?),
            character if character == quote => return Ok(text),
            character => text.push(character),
        }
    }
}

/// The escapes of Java's `StreamTokenizer`, with which Kafka reads the line.
fn escaped(characters: &mut Peekable<Chars>) -> Option<char> {
    Some(match characters.next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        first @ '0'..='7' => {
            let rest = std::iter::from_fn(|| characters.next_if(|c| c.is_digit(8)));
            let rest = rest.take(if first <= '3' { 2 } else { 1 });
            let digits: String = std::iter::once(first).chain(rest).collect();
            u8::from_str_radix(&digits, 8).ok()?.into()
        }
        other => other,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn quotes_escapes_and_bare_words() {
        let login = parse(r#"a.b.Plain Required user = me x='i"t' y="a;\t\101\\\q";"#).unwrap();
        assert_eq!(login.module, "Plain");
        assert_eq!(Vec::from_iter(login.options.values()), ["me", "i\"t", "a;\tA\\q"]);
    }

    #[test]
    fn malformed_lines_are_refused() {
        for text in ["", "M", "M a=b;", "M required a;", "M required a=;", "M required a=\"b;"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_quoted_password_comes_back(password in r#"[a7 ;='"\\é]{0,16}"#) {
            let escaped = password.replace('\\', r"\\").replace('"', "\\\"");
            let login = parse(&format!("M required password=\"{escaped}\";")).unwrap();
            prop_assert_eq!(&login.options["password"], &password);
        }

        #[test]
        fn nothing_panics(options in r#"[a07 ;='"\\é]{0,24}"#) {
            let _ = parse(&format!("M required {options}"));
        }
    }
}
