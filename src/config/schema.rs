//! The config file as it is written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::units::parse_timezone;
use super::values::{Count, Period, Size, Value};
use crate::model::{Encoding, Failure, FailureFields, PipelineLink};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub timezone: Option<Zone>,
    pub theme: Option<String>,
    pub mouse: Option<bool>,
    pub keys: BTreeMap<String, Keys>,
    pub watch: Watch,
    pub health: Health,
    pub budgets: Vec<Budget>,
    pub checks: super::checks::Written,
    pub decoders: Vec<Decoder>,
    pub dead_letters: DeadLetters,
    pub links: Vec<PipelineLink>,
    pub consumers: Vec<Consumer>,
    /// Each is read through a `ConfigTable`, since its keys depend on its broker.
    pub connections: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub interval: Option<Spanned<Period>>,
    pub max_requests_per_second: Option<Count>,
    pub age_bytes_per_second: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Health {
    pub max_age: Option<Period>,
    pub max_bytes: Option<Size>,
    pub warning_horizon: Option<Period>,
    pub stall_after: Option<Period>,
    pub stall_after_over_budget: Option<Period>,
    pub dormant_after: Option<Period>,
    pub max_disk_percent: Option<Percent>,
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Percent(pub u8);

impl TryFrom<toml::Value> for Percent {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let number = match value {
            toml::Value::String(text) => text.trim_end_matches('%').trim().parse().ok(),
            other => other.as_integer().and_then(|number| number.try_into().ok()),
        };
        let number = number.filter(|number| (1..=100).contains(number));
        number.map(Self).ok_or("expected a whole percentage from 1 to 100, such as 90")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub connection: Option<String>,
    pub consumer: Option<String>,
    pub stream: Option<String>,
    pub max_age: Option<Period>,
    pub max_messages: Option<Count>,
    pub max_bytes: Option<Size>,
    pub commit_interval: Option<Period>,
    #[serde(default)]
    pub mute: bool,
    #[serde(default)]
    pub own_checkpoints: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consumer {
    pub connection: Spanned<String>,
    pub consumer: String,
    pub stop: Arguments,
    pub start: Arguments,
    pub timeout: Option<Period>,
}

/// A program and its arguments.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Arguments(pub Vec<String>);

impl TryFrom<toml::Value> for Arguments {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let arguments: Option<Vec<String>> = value.try_into().ok();
        arguments.filter(|it| it.first().is_some_and(|program| !program.is_empty())).map(Self).ok_or(
"expected a program and its arguments, each in quotes, as in [\"systemctl\", \"stop\", \"billing\"]; no shell is used",
)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decoder {
    pub connection: Option<String>,
    pub stream: Spanned<String>,
    pub key: Option<Format>,
    pub value: Option<Format>,
    #[serde(default)]
    pub proto_files: Vec<PathBuf>,
    #[serde(default)]
    pub proto_paths: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetters {
    pub names: Vec<String>,
    pub ignore: Vec<String>,
    pub conventions: Vec<Spanned<FailureFields>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Format(pub Encoding);

impl TryFrom<String> for Format {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        text.parse().map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(pub TimeZone);

impl TryFrom<String> for Zone {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        parse_timezone(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct Keys(pub Vec<String>);

impl TryFrom<Value> for Keys {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::Text(key) | Value::Bare(key) => Ok(Self(vec![key])),
            Value::List(keys) => Ok(Self(keys)),
            Value::Table(_) => Err("write a key in quotes, or a list of keys"),
        }
    }
}
