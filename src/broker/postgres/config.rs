//! The settings of a connection to PostgreSQL.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::config::{ConfigTable, Size};
use crate::model::{Failure, Name};

const MAX_CONDITION_LENGTH: usize = 1000;
const KEYWORDS: [&str; 14] = [
    "and",
    "or",
    "not",
    "is",
    "null",
    "true",
    "false",
    "in",
    "like",
    "ilike",
    "between",
    "distinct",
    "from",
    "current_timestamp",
];

#[derive(Clone, Debug, Default)]
pub struct PostgresConfig {
    /// How much disk the write-ahead log may take. SQL cannot tell how much is free.
    pub disk_budget: Option<u64>,
    pub slot_owners: BTreeMap<Name, Name>,
    pub outboxes: Vec<Outbox>,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a time_column")]
struct OutboxTable {
    table: Option<String>,
    pending: Option<Condition>,
    time_column: String,
    time_zone: Option<String>,
}

impl PostgresConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        let unquoted = |name: &str| name.trim().replace('"', "");
        let outbox = |(name, written): (Name, OutboxTable)| Outbox {
            table: unquoted(written.table.as_deref().unwrap_or(&name)).into(),
            name,
            pending: written.pending,
            time_column: unquoted(&written.time_column),
            time_zone: written.time_zone,
        };
        let outboxes: BTreeMap<_, _> = table.get_or_default("outboxes")?;
        Ok(Self {
            disk_budget: table.get("disk_budget")?.map(|Size(bytes)| bytes),
            slot_owners: table.get_or_default("slot_owners")?,
            outboxes: outboxes.into_iter().map(outbox).collect(),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Outbox {
    pub name: Name,
    /// The table's name, with its schema in front if it was given one.
    pub table: Name,
    /// Selects the rows that wait. `None` selects all, for a table whose sent rows are deleted.
    pub pending: Option<Condition>,
    pub time_column: String,
    /// The zone of a time column that has none, as the server names it.
    pub time_zone: Option<String>,
}

/// SQL that compares columns with values, and can do nothing else.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Condition(String);

impl Condition {
    pub fn sql(&self) -> &str {
        &self.0
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl TryFrom<String> for Condition {
    type Error = Failure;

    /// Writes it out again from its tokens, with every name quoted.
    fn try_from(text: String) -> Result<Self, Failure> {
        static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let pattern = r#"(?xi) ^(?: now\(\) | '(?:[^'\\]|'')*' | "(?:[^"]|"")+" | -?[0-9]+(?:\.[0-9]+)?
                | \w+ | <= | >= | <> | != | [=<>(),] )"#;
            Regex::new(pattern).ok()
        });
        let refuse = |why: String| {
            Failure::usage(format!("the pending condition {why}"))
                .then("It may compare columns with values and now(), as in \"sent_at IS NULL\".")
        };
        if text.len() > MAX_CONDITION_LENGTH {
            return Err(refuse(format!("is longer than {MAX_CONDITION_LENGTH} characters")));
        }
        let (mut rest, mut tokens, mut depth) = (text.trim(), Vec::<String>::new(), 0_u32);
        while let Some(next) = rest.chars().next() {
            let token = TOKEN.as_ref().and_then(|token| token.find(rest));
            let token = token.ok_or_else(|| refuse(format!("cannot have {next} there")))?.as_str();
            rest = rest[token.len()..].trim_start();
            let word = token.to_lowercase();
            match token {
                "(" if tokens.last().is_some_and(|last| last.starts_with('"')) => {
                    return Err(refuse("cannot call a function or hold a query".to_owned()));
                }
                "(" => depth += 1,
                ")" => {
                    depth = depth.checked_sub(1).ok_or(refuse("has an unmatched )".to_owned()))?
                }
                _ => {}
            }
            let is_name = (next.is_alphabetic() || next == '_') && word != "now()";
            let is_name = is_name && !KEYWORDS.contains(&&*word);
            tokens.push(if is_name { quoted(&word) } else { token.to_owned() });
        }
        match (depth, tokens.is_empty()) {
            (0, false) => Ok(Self(tokens.join(" "))),
            (0, true) => Err(refuse("is empty".to_owned())),
            _ => Err(refuse("lacks a )".to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sql(text: &str) -> Result<String, String> {
        Condition::try_from(text.to_owned()).map(|it| it.0).map_err(|failure| failure.cause)
    }

    #[test]
    fn names_are_folded_and_quoted_as_the_server_would() {
        assert_eq!(
            sql("Sent_At is NULL and (\"nextTry\"<=NOW() or state in ('it''s',-1.5))").unwrap(),
            "\"sent_at\" is NULL and ( \"nextTry\" <= NOW() or \"state\" in ( 'it''s' , -1.5 ) )"
        );
        assert_eq!(sql("id in (select 1)").unwrap(), "\"id\" in ( \"select\" 1 )");
    }

    #[test]
    fn nothing_but_a_comparison_gets_through() {
        for (text, why) in [
            ("true; drop table t", "cannot have ;"),
            ("true) or (true", "unmatched )"),
            ("(true", "lacks a )"),
            ("pg_drop_replication_slot('a') is null", "cannot call"),
            ("\"pg_sleep\" (9) is null", "cannot call"),
            ("true -- x", "cannot have -"),
            ("a = 'x\\' or true", "cannot have '"),
            ("t.f is null", "cannot have ."),
            (" ", "is empty"),
        ] {
            assert!(sql(text).unwrap_err().contains(why), "{text}");
        }
    }
}
