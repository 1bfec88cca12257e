//! libpq's password file: `host:port:database:user:password`, where `*` matches anything.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use secrecy::SecretString;

use crate::config::read_text;
use crate::model::Failure;

pub fn find(path: &Path, wanted: [&str; 4]) -> Result<Option<SecretString>, Failure> {
    let Ok(metadata) = path.metadata() else { return Ok(None) };
    let password = search(&read_text(path)?, wanted);
    if password.is_some() && metadata.permissions().mode() & 0o077 != 0 {
        return Err(Failure::usage(format!("others can read the passwords in {}", path.display()))
            .then("Run chmod 600 on it, as psql also requires."));
    }
    Ok(password.map(Into::into))
}

fn search(text: &str, wanted: [&str; 4]) -> Option<String> {
    let lines = text.lines().map(str::trim_start).filter(|line| !line.starts_with('#'));
    lines.map(fields).find_map(|mut fields| {
        let is_host = |host: &String| host == "*" || host.eq_ignore_ascii_case(wanted[0]);
        let mut rest = fields.iter().zip(wanted).skip(1);
        let is_wanted = fields.len() > 4
            && is_host(&fields[0])
            && rest.all(|(it, value)| it == "*" || it == value);
        is_wanted.then(|| fields.swap_remove(4))
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (vec![], String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let text = "# *:*:*:*:no\r\n\r\nshort:line\r\nDB:5432:*:me:a\\:b\\\\ \r\n*:*:*:*:any\r\n";
        let search = |user| super::search(text, ["db", "5432", "shop", user]).unwrap();
        assert_eq!([search("me"), search("you")], ["a:b\\ ", "any"]);
    }
}
