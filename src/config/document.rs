//! Builds a `Config` from a file's text: fills in defaults, and resolves paths and dotted keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::Spanned;
use wildmatch::WildMatch;

use super::connection::Connection;
use super::files::{self, Place, read_text};
use super::reading::{DeadLetters, DecoderRule};
use super::schema;
use super::settings::{Config, Watch, default_path};
use super::table::ConfigTable;
use super::toml_errors::{line_at, parse_toml};
use super::values::Period;
use crate::model::{Decoding, Failure, FieldPath, Hooks, LagBudget, Policy, Thresholds};
use crate::text::human;

/// Makes a connection of its table. Only the drivers know its URL and most of its keys.
pub type BuildConnection = fn(ConfigTable) -> Result<Connection, Failure>;

const HOOK_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

pub fn parse(text: &str, path: &Path, build: BuildConnection) -> Result<Config, Failure> {
    let file: schema::File = parse_toml(text, &path.display().to_string())?;
    let document = Document { text, path };
    let defaults = Config::default();

    Ok(Config {
        path: Some(path.to_owned()),
        timezone: file.timezone.map(|zone| zone.0),
        theme: file.theme.unwrap_or(defaults.theme),
        mouse: file.mouse.unwrap_or(defaults.mouse),
        keys: file.keys.into_iter().map(|(action, keys)| (action, keys.0)).collect(),
        watch: document.watch(file.watch, defaults.watch)?,
        policy: Policy {
            thresholds: thresholds(file.health, defaults.policy.thresholds),
            budgets: file.budgets.into_iter().map(budget).collect(),
        },
        decoders: file.decoders.into_iter().map(|written| document.decoder(written)).collect(),
        dead_letters: document.dead_letters(file.dead_letters)?,
        requirements: file.checks.into(),
        links: file.links,
        hooks: document.hooks(file.consumers, &file.connections)?,
        connections: ConfigTable::all_in(text, path)?
            .into_iter()
            .map(build)
            .collect::<Result<_, _>>()?,
    })
}

fn thresholds(written: schema::Health, defaults: Thresholds) -> Thresholds {
    let or = |period: Option<Period>, default| period.map_or(default, |period| period.0);
    Thresholds {
        max_age: or(written.max_age, defaults.max_age),
        max_bytes: written.max_bytes.map_or(defaults.max_bytes, |size| size.0),
        warning_horizon: or(written.warning_horizon, defaults.warning_horizon),
        stall_after: or(written.stall_after, defaults.stall_after),
        stall_after_over_budget: or(
            written.stall_after_over_budget,
            defaults.stall_after_over_budget,
        ),
        dormant_after: or(written.dormant_after, defaults.dormant_after),
        max_disk_percent: written.max_disk_percent.map_or(defaults.max_disk_percent, |it| it.0),
    }
}

fn budget(written: schema::Budget) -> LagBudget {
    LagBudget {
        connection: written.connection.as_deref().map(WildMatch::new),
        consumer: written.consumer.as_deref().map(WildMatch::new),
        stream: written.stream.as_deref().map(WildMatch::new),
        max_age: written.max_age.map(|period| period.0),
        max_messages: written.max_messages.map(|count| count.0),
        max_bytes: written.max_bytes.map(|size| size.0),
        commit_interval: written.commit_interval.map(|period| period.0),
        mute: written.mute,
        own_checkpoints: written.own_checkpoints,
    }
}

struct Document<'a> {
    text: &'a str,
    path: &'a Path,
}

impl Document<'_> {
    fn place<T>(&self, item: &Spanned<T>) -> Place {
        Place { file: self.path.to_owned(), line: line_at(self.text, item.span().start) }
    }

    fn watch(&self, written: schema::Watch, mut watch: Watch) -> Result<Watch, Failure> {
        if let Some(interval) = written.interval {
            watch.interval = interval.get_ref().0;
            if watch.interval < SHORTEST_INTERVAL {
                let shortest = human::setting(SHORTEST_INTERVAL);
                let cause = format!("`watch.interval` must be at least {shortest}");
                return Err(self.place(&interval).blame(Failure::usage(cause)));
            }
        }
        if let Some(count) = written.max_requests_per_second {
            watch.max_requests_per_second = count.0.try_into().unwrap_or(u32::MAX);
        }
        if let Some(size) = written.age_bytes_per_second {
            watch.age_bytes_per_second = size.0;
        }
        Ok(watch)
    }

    fn dead_letters(&self, written: schema::DeadLetters) -> Result<DeadLetters, Failure> {
        let [names, ignore] = [written.names, written.ignore]
            .map(|patterns| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect());
        for convention in &written.conventions {
            for path in convention.get_ref().paths() {
                path.parse::<FieldPath>().map_err(|it| self.place(convention).blame(it))?;
            }
        }
        let conventions = written.conventions.into_iter().map(Spanned::into_inner).collect();
        Ok(DeadLetters { names, ignore, conventions })
    }

    /// A command for one cluster must never run for a consumer of the same name on another.
    fn hooks<T>(
        &self,
        written: Vec<schema::Consumer>,
        connections: &BTreeMap<String, T>,
    ) -> Result<BTreeMap<(String, String), Hooks>, Failure> {
        let mut all = BTreeMap::new();
        for schema::Consumer { connection, consumer, stop, start, timeout } in written {
            let (place, connection) = (self.place(&connection), connection.into_inner());
            let hooks = Hooks {
                stop: stop.0,
                start: start.0,
                timeout: timeout.map_or(HOOK_TIMEOUT, |it| it.0),
            };
            let cause = if !connections.contains_key(&connection) {
                "`connection` must be the name of one connection of this config"
            } else if consumer.contains('*') {
                "`consumer` must be the name of one consumer, and not a pattern"
            } else if all.insert((connection, consumer), hooks).is_some() {
                "this consumer has commands already"
            } else {
                continue;
            };
            return Err(place.blame(Failure::usage(cause)));
        }
        Ok(all)
    }

    fn decoder(&self, written: schema::Decoder) -> DecoderRule {
        let place = self.place(&written.stream);
        let locate = |paths: Vec<PathBuf>| paths.iter().map(|path| place.locate(path)).collect();
        DecoderRule {
            connection: written.connection.as_deref().map(WildMatch::new),
            stream: WildMatch::new(written.stream.get_ref()),
            decoding: Decoding {
                key: written.key.map(|format| format.0),
                value: written.value.map(|format| format.0),
                proto_files: locate(written.proto_files),
                proto_paths: locate(written.proto_paths),
            },
        }
    }
}

impl Config {
    /// Reads `path`, which must exist, or else the user's own file, which need not.
    pub fn load(path: Option<&Path>, build: BuildConnection) -> Result<Self, Failure> {
        let path = match (path, default_path()) {
            (Some(path), _) => files::expand_home(path),
            // A file that is there but out of reach holds guards, so it is not passed over.
            (None, Some(path)) if !files::is_missing(&path) => path,
            (None, _) => return Ok(Self::default()),
        };
        if files::is_missing(&path) {
            return Err(Failure::usage(format!("there is no config at {}", path.display()))
                .then("Check --config and WEIR_CONFIG, or write one there with `weir init`."));
        }
        parse(&read_text(&path)?, &path, build)
    }
}
