//! Settings on their way to librdkafka, each with the place that an error about it should name.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::keys::{self, Kind};
use crate::config::Place;
use crate::model::Failure;

#[derive(Clone)]
pub enum Origin {
    Java(Place),
    Kcat(Place),
    /// A connection's `properties` table.
    Config(Place),
    /// The connection's own fields, or a value that was worked out.
    Weir,
}

#[derive(Clone)]
pub struct Setting {
    pub value: String,
    pub origin: Origin,
    pub is_secret: bool,
}

impl Setting {
    pub fn new(value: impl Into<String>, origin: Origin) -> Self {
        Self { value: value.into(), origin, is_secret: false }
    }

    pub fn blame(&self, failure: Failure) -> Failure {
        match &self.origin {
            Origin::Java(place) | Origin::Kcat(place) | Origin::Config(place) => {
                place.blame(failure)
            }
            Origin::Weir => failure,
        }
    }

    pub fn invalid(&self, key: &str) -> Failure {
        self.blame(Failure::usage(if self.may_be_shown() {
            format!("`{key}` cannot be \"{}\"", self.value)
        } else {
            format!("the value of `{key}` is not valid")
        }))
    }

    /// What follows a value's first word may be a password that belongs on the next line.
    pub fn may_be_shown(&self) -> bool {
        !self.is_secret && !self.value.contains(|it: char| it.is_whitespace() || it == '=')
    }

    fn holds_another_setting(&self) -> bool {
        let Some((before_last_value, _)) = self.value.rsplit_once('=') else { return false };
        let mut words = before_last_value.split([' ', '\t', ';', ',', '=']);
        words.any(|word| word.contains('.') && keys::kind(word) != Kind::Unknown)
    }

    fn is_quoted_in_a_file(&self) -> bool {
        let is_within = |quote| self.value.starts_with(quote) && self.value.ends_with(quote);
        matches!(self.origin, Origin::Java(_) | Origin::Kcat(_))
            && self.value.len() > 2
            && (is_within('"') || is_within('\''))
    }

    /// The file that the value names. Java and kcat start from the working directory, so a
    /// properties file written for them may rely on that.
    pub fn path(&self) -> PathBuf {
        let as_written = PathBuf::from(&self.value);
        match &self.origin {
            Origin::Config(place) => place.locate(as_written),
            Origin::Java(place) | Origin::Kcat(place) => match place.locate(&as_written) {
                beside if beside.exists() || !as_written.exists() => beside,
                _ => as_written,
            },
            Origin::Weir => as_written,
        }
    }
}

/// The settings so far, while layers are added and Java's forms are converted.
#[derive(Default)]
pub struct Builder {
    pub values: BTreeMap<String, Setting>,
    /// Every secret that was seen, even one since overridden or converted.
    pub secrets: Vec<String>,
    pub notices: Vec<String>,
}

impl Builder {
    /// Adds one source's settings, which win over those already here.
    pub fn overlay(&mut self, layer: Vec<(String, Setting)>) -> Result<(), Failure> {
        for alternatives in [keys::TRUST_SOURCES, keys::IDENTITY_SOURCES] {
            if layer.iter().any(|(key, _)| alternatives.contains(&key.as_str())) {
                self.values.retain(|key, _| !alternatives.contains(&key.as_str()));
            }
        }
        layer.into_iter().try_for_each(|(key, setting)| self.admit(keys::usual_name(&key), setting))
    }

    fn admit(&mut self, key: &str, setting: Setting) -> Result<(), Failure> {
        let is_config = matches!(setting.origin, Origin::Config(_));
        let is_java = matches!(setting.origin, Origin::Java(_));
        let kind = keys::kind(key);
        if !keys::is_secret(key) && kind != Kind::Unknown && setting.holds_another_setting() {
            let failure = Failure::usage(format!("another setting follows `{key}` on its line"));
            return Err(setting.blame(failure.then("Write each setting on a line of its own.")));
        }
        match kind {
            Kind::Connection if is_java && key == "ssl.cipher.suites" => {
                self.ignore(key, &setting, "OpenSSL has other names for ciphers");
            }
            Kind::Connection | Kind::Converted if setting.is_quoted_in_a_file() => {
                let failure =
                    Failure::usage(format!("the quotes in `{key}` are part of its value"));
                // A password may really start and end with a quote.
                if !key.ends_with("password") {
                    return Err(setting.blame(failure.then("Remove them.")));
                }
                self.notices.push(setting.blame(failure).to_string());
                self.insert(key, setting);
            }
            Kind::Connection | Kind::Converted => self.insert(key, setting),
            // Spring has a `debug` of its own.
            Kind::Tuning if key == "debug" && setting.value.parse::<bool>().is_ok() => {}
            Kind::Tuning if is_config || matches!(key, "compression.type" | "debug") => {
                self.insert(key, setting)
            }
            Kind::Reserved if is_config => self.ignore(key, &setting, "weir sets it itself"),
            Kind::JavaOnly { .. } | Kind::Unknown if is_config => {
                return Err(unknown(key, &setting));
            }
            Kind::JavaOnly { matters: true } => self.ignore(key, &setting, "only Java has it"),
            Kind::Unknown => self.notices.push(unknown(key, &setting).to_string()),
            Kind::Tuning | Kind::Reserved | Kind::JavaOnly { matters: false } => {}
        }
        Ok(())
    }

    pub fn insert(&mut self, key: &str, mut setting: Setting) {
        setting.is_secret |= keys::is_secret(key);
        if setting.is_secret && !setting.value.is_empty() {
            crate::secrets::remember(&setting.value);
            self.secrets.push(setting.value.clone());
        }
        self.values.insert(key.to_owned(), setting);
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.insert(key, Setting::new(value, Origin::Weir));
    }

    /// Removes a setting. Templates leave unused ones blank, so a blank one counts as absent.
    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.values.remove(key).filter(|setting| !setting.value.is_empty())
    }

    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.values.get(key).filter(|setting| !setting.value.is_empty())
    }

    pub fn ignore(&mut self, key: &str, setting: &Setting, why: &str) {
        let notice = Failure::usage(format!("`{key}` is ignored, since {why}"));
        self.notices.push(setting.blame(notice).to_string());
    }
}

fn unknown(key: &str, setting: &Setting) -> Failure {
    let in_config = matches!(setting.origin, Origin::Config(_));
    // In a properties file, the stray end of a password or of a key parses as a name.
    let is_name = key.contains('.') && key.chars().all(|c| matches!(c, 'a'..='z' | '.' | '_'));
    let failure = Failure::usage(if in_config {
        format!("`{key}` is not a librdkafka setting")
    } else if is_name {
        format!("`{key}` is ignored, since it is not a setting that weir knows")
    } else {
        "the line is ignored, since it is not a setting".to_owned()
    });
    setting.blame(match keys::nearest(key) {
        Some(meant) => failure.then(format!("Did you mean `{meant}`?")),
        None if in_config => failure.then("Remove it, or see librdkafka's CONFIGURATION.md."),
        None => failure,
    })
}
