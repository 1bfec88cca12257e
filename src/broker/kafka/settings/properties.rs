//! Reads a Java `client.properties` or a kcat file.
//!
//! They look alike, but a backslash is an escape to Java and itself to kcat. The names in a file
//! tell which program it was written for.

use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::builder::{Origin, Setting};
use super::keys::{self, Kind};
use super::prefixes;
use crate::config::{Place, Providers, read_bytes};
use crate::model::Failure;

/// Far more than any client has; it keeps a wrong file from becoming a flood of notices.
const MAX_SETTINGS: usize = 1000;
const WRONG_FILE: &str = "Give a Java client.properties or a kcat file, with key=value lines.";

pub fn read(path: &Path, notices: &mut Vec<String>) -> Result<Vec<(String, Setting)>, Failure> {
    let mut settings = parse(&read_bytes(path)?, path, notices)?;
    expand_references(&mut settings, notices);
    Ok(settings)
}

/// Expands `${provider:...}`, but only in the settings that weir uses.
fn expand_references(settings: &mut [(String, Setting)], notices: &mut Vec<String>) {
    let providers = Providers::new(|wanted| {
        settings.iter().rfind(|(key, _)| key == wanted).map(|(_, setting)| setting.value.as_str())
    });
    let is_used = |key: &str| matches!(keys::kind(key), Kind::Connection | Kind::Converted);
    for (key, setting) in settings.iter_mut().filter(|(key, _)| is_used(key)) {
        let expanded = providers.expand(&setting.value);
        if let Some(problem) = expanded.problem {
            let cause = format!("a ${{...}} in `{key}` is used as it is written, since {problem}");
            notices.push(setting.blame(Failure::usage(cause)).to_string());
        }
        setting.value = expanded.value.trim().to_owned();
    }
}

pub fn parse(
    bytes: &[u8],
    path: &Path,
    notices: &mut Vec<String>,
) -> Result<Vec<(String, Setting)>, Failure> {
    // Bytes that are not UTF-8 do no harm in a comment, so only values are checked for them.
    let text = UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let place = |line| Place { file: path.to_owned(), line };
    let settings = if is_for_kcat(&text) { kcat(&text, place)? } else { java(&text, place)? };
    let settings = prefixes::lift(settings, notices);

    let is_known = |(key, _): &(String, Setting)| keys::kind(key) != Kind::Unknown;
    if settings.len() > MAX_SETTINGS || !(settings.is_empty() || settings.iter().any(is_known)) {
        let cause = format!("{} does not hold Kafka client settings", path.display());
        return Err(Failure::usage(cause).then(WRONG_FILE));
    }
    match settings.iter().find(|(_, setting)| setting.value.contains(char::REPLACEMENT_CHARACTER)) {
        Some((_, setting)) => Err(setting
            .blame(Failure::usage("the value is not UTF-8 text").then("Save the file as UTF-8."))),
        None => Ok(settings),
    }
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', '!'])
}

fn is_for_kcat(text: &str) -> bool {
    let lines = text.lines().filter(|line| !is_comment(line)).take(MAX_SETTINGS);
    let names: Vec<&str> = lines.filter_map(|line| Some(line.split_once('=')?.0.trim())).collect();
    names.iter().all(|name| keys::kind(name) != Kind::Converted)
        && names.iter().any(|name| keys::is_librdkafka_only(name) || unprefixed(name) != *name)
}

fn unprefixed(name: &str) -> &str {
    let name = name.strip_prefix("kafkacat.").or(name.strip_prefix("kcat.")).unwrap_or(name);
    // A few of librdkafka's own names start with `topic.` too.
    name.strip_prefix("topic.").filter(|_| keys::kind(name) == Kind::Unknown).unwrap_or(name)
}

fn kcat(text: &str, place: impl Fn(usize) -> Place) -> Result<Vec<(String, Setting)>, Failure> {
    let numbered = (1..).zip(text.lines());
    let lines = numbered.filter(|(_, line)| !line.trim().is_empty() && !is_comment(line));
    let setting = |(number, line): (usize, &str)| {
        let (key, value) = line.split_once('=').ok_or_else(|| {
            let failure = Failure::usage("the line has no `=`");
            place(number).blame(failure.then("Write each setting as key=value, on one line."))
        })?;
        let setting = Setting::new(value.trim(), Origin::Kcat(place(number)));
        Ok((unprefixed(key.trim()).to_owned(), setting))
    };
    lines.take(MAX_SETTINGS + 1).map(setting).collect()
}

fn java(text: &str, place: impl Fn(usize) -> Place) -> Result<Vec<(String, Setting)>, Failure> {
    // The parser drops a last line that ends in a backslash unless another follows it.
    let text = format!("{text}\n");
    let lines: Vec<&str> = text.lines().collect();
    let mut settings = Vec::new();
    for parsed in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
        match parsed.map(|line| (line.line_number(), line.consume_content())) {
            Ok(_) if settings.len() > MAX_SETTINGS => break,
            Ok((number, LineContent::KVPair(key, value))) => {
                settings.push((key, Setting::new(value.trim(), Origin::Java(place(number)))));
            }
            Ok((_, LineContent::Comment(_))) => {}
            Err(error) => {
                let number = error.line_number().unwrap_or(1);
                // Unlike Java, the parser reads escapes in comments as well.
                if !lines.get(number - 1).is_some_and(|line| is_comment(line)) {
                    let failure = Failure::usage("a \\u escape is not valid")
                        .then("Write a backslash as \\\\, or use / in a path.");
                    return Err(place(number).blame(failure));
                }
            }
        }
    }
    Ok(settings)
}
