//! One `[connections.NAME]` table. Its keys are read one at a time, by whoever they are for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::DeTable;

use super::files::Place;
use super::secret::Secret;
use super::toml_errors::{describe, line_at, unknown_key};
use super::values::{Value, ValueTable};
use crate::model::{Failure, Name};

/// A secret as it is written within a value of an adapter's own type.
pub type WrittenSecret = Option<Spanned<Value>>;

/// A connection's table in the config. It is empty for a connection that is given as a URL.
#[derive(Clone, Default)]
pub struct ConfigTable {
    pub name: Name,

    file: PathBuf,
    parsed: Option<Arc<ParsedFile>>,
    /// Where the table's name is in the file's text.
    offset: usize,
    only: Option<&'static [&'static str]>,
    seen: Arc<Mutex<Seen>>,
}

self_cell::self_cell!(
    struct ParsedFile {
        owner: String,
        #[covariant]
        dependent: DeTable,
    }
);

/// What reading the table has shown so far.
#[derive(Default)]
struct Seen {
    /// The keys that somebody has asked for. Any other is a mistake.
    keys: BTreeSet<&'static str>,
    runs_command: bool,
}

/// A setting for the broker's own client library.
#[derive(Clone, Debug)]
pub struct Property {
    pub value: Secret,
    pub place: Place,
}

impl ConfigTable {
    /// The connections of a config file, in the file's order.
    pub(super) fn all_in(text: &str, file: &Path) -> Result<Vec<Self>, Failure> {
        let origin = file.display().to_string();
        let parsed = ParsedFile::try_new(text.to_owned(), |text| {
            DeTable::parse(text).map(Spanned::into_inner)
        });
        let parsed = Arc::new(parsed.map_err(|error| describe(&error, text, &origin, None))?);
        let shared =
            Self { file: file.to_owned(), parsed: Some(parsed.clone()), ..Self::default() };
        let connections =
            parsed.borrow_dependent().get("connections").and_then(|it| it.get_ref().as_table());
        let mut tables = vec![];
        for (name, value) in connections.into_iter().flatten() {
            let (name, offset) = (name.get_ref(), name.span().start);
            let refuse = |failure| Err(shared.place_at(offset).blame(failure));
            if name.trim().is_empty() || name.contains("://") {
                return refuse(
                    Failure::usage("a connection's name cannot be empty or a URL")
                        .then("Give it a short one, as in [connections.prod]."),
                );
            }
            if !value.get_ref().is_table() {
                return refuse(Failure::usage(format!(
                    "`connections.{name}` must be a table with a url, under [connections.NAME]"
                )));
            }
            tables.push(Self {
                name: Name::from(&**name),
                offset,
                seen: Arc::default(),
                ..shared.clone()
            });
        }
        tables.sort_by_key(|table| table.offset);
        Ok(tables)
    }

    fn text(&self) -> &str {
        self.parsed.as_ref().map_or("", |parsed| parsed.borrow_owner())
    }

    fn values(&self) -> Option<&DeTable<'_>> {
        let connections = self.parsed.as_ref()?.borrow_dependent().get("connections")?;
        connections.get_ref().get(&*self.name)?.get_ref().as_table()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &'static str) -> Result<Option<T>, Failure> {
        self.seen.lock().keys.insert(key);
        let values = self.values().filter(|_| self.only.is_none_or(|keys| keys.contains(&key)));
        let value = values
            .and_then(|values| values.get(key))
            .map(|it| T::deserialize(it.clone().into_deserializer()));
        value.transpose().map_err(|error| {
            let path = format!("connections.{}.{key}", self.name);
            describe(&error, self.text(), &self.file.display().to_string(), Some(&path))
        })
    }

    pub fn get_or_default<T: DeserializeOwned + Default>(
        &self,
        key: &'static str,
    ) -> Result<T, Failure> {
        self.get(key).map(Option::unwrap_or_default)
    }

    /// Reads a path. A relative one starts at the config file.
    pub fn path(&self, key: &'static str) -> Result<Option<PathBuf>, Failure> {
        Ok(self.get::<PathBuf>(key)?.map(|path| self.place(key).locate(path)))
    }

    pub fn secret(&self, key: &'static str) -> Result<Option<Secret>, Failure> {
        self.secret_from(key, self.get(key)?)
    }

    /// Reads a secret, which is hidden from then on, even if the connection is never opened.
    pub fn secret_from(
        &self,
        key: &str,
        written: WrittenSecret,
    ) -> Result<Option<Secret>, Failure> {
        let Some(written) = written else { return Ok(None) };
        let place = self.place_at(written.span().start);
        // TOML would change a password such as 1_000 or 1.10.
        let value = Some(written.into_inner()).filter(|value| !matches!(value, Value::Bare(_)));
        let secret =
            value.and_then(|value| secret(value, &place)).ok_or_else(|| malformed(key, &place))?;
        Ok(Some(self.remember_secret("password", secret)))
    }

    pub fn properties(&self, key: &'static str) -> Result<BTreeMap<String, Property>, Failure> {
        let mut properties = BTreeMap::new();
        self.flatten("", self.get_or_default(key)?, &mut properties)?;
        Ok(properties)
    }

    /// TOML reads `a.b = 1` as a table in a table, but to a client library it is one name.
    fn flatten(
        &self,
        prefix: &str,
        table: ValueTable,
        properties: &mut BTreeMap<String, Property>,
    ) -> Result<(), Failure> {
        for (key, value) in table {
            let place = self.place_at(key.span().start);
            let name = format!("{prefix}{}", key.get_ref());
            match value {
                Value::Table(inner) if !inner.is_empty() && !is_reference(&inner) => {
                    self.flatten(&format!("{name}."), inner, properties)?;
                }
                _ if properties.contains_key(&name) => {
                    let failure = Failure::usage(format!("`{name}` is set twice"));
                    return Err(place.blame(failure.then("Remove one of the two.")));
                }
                value => {
                    let value = secret(value, &place).ok_or_else(|| malformed(&name, &place))?;
                    let value = self.remember_secret(&name, value);
                    properties.insert(name, Property { value, place });
                }
            }
        }
        Ok(())
    }

    fn remember_secret(&self, name: &str, secret: Secret) -> Secret {
        secret.remember_as(name);
        self.seen.lock().runs_command |= matches!(secret, Secret::Command { .. });
        secret
    }

    /// Whether one of its secrets comes from a command, which may ask the user for something.
    pub fn runs_command(&self) -> bool {
        self.seen.lock().runs_command
    }

    /// The same table, without any key but these.
    pub fn only(&self, keys: &'static [&'static str]) -> Self {
        Self { only: Some(keys), seen: Arc::default(), ..self.clone() }
    }

    /// Where `key` is written, or else where the table begins.
    pub fn place(&self, key: &str) -> Place {
        self.place_at(
            self.values()
                .and_then(|values| values.get(key))
                .map_or(self.offset, |value| value.span().start),
        )
    }

    fn place_at(&self, offset: usize) -> Place {
        Place { file: self.file.clone(), line: line_at(self.text(), offset) }
    }

    /// Refuses a key that nobody has asked for. Call it after all keys have been read.
    pub fn refuse_unknown_keys(&self) -> Result<(), Failure> {
        let known = Vec::from_iter(self.seen.lock().keys.iter().copied());
        let mut keys = self.values().into_iter().flatten().map(|(key, _)| &**key.get_ref());
        let Some(key) = keys.find(|key| !known.contains(key)) else { return Ok(()) };
        let table = format!("connections.{}", self.name);
        Err(self.place(key).blame(unknown_key(key, Some(&table), &known)))
    }
}

/// It holds passwords, so nothing of it is shown.
impl fmt::Debug for ConfigTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigTable").finish_non_exhaustive()
    }
}

const SECRET_FORMS: &str = "Write text in quotes, { env = \"NAME\" }, { file = \"PATH\" } \
                            or { command = [\"program\", \"argument\"] }.";

fn is_reference(table: &ValueTable) -> bool {
    table.keys().all(|key| matches!(key.get_ref().as_str(), "env" | "file" | "command"))
}

fn secret(value: Value, place: &Place) -> Option<Secret> {
    let (kind, source) = match value {
        Value::Text(text) | Value::Bare(text) => return Some(Secret::Literal(text.into())),
        Value::Table(mut table) if table.len() == 1 => table.pop_first()?,
        Value::Table(_) | Value::List(_) => return None,
    };
    match (kind.get_ref().as_str(), source) {
        ("env", Value::Text(name)) => Some(Secret::Env(name)),
        ("file", Value::Text(path)) => Some(Secret::File(place.locate(path))),
        ("command", Value::List(words)) => {
            let (program, arguments) = words.split_first()?;
            let is_path = program.contains(std::path::is_separator);
            Some(Secret::Command {
                program: if is_path { place.locate(program) } else { program.into() },
                arguments: arguments.iter().map(|argument| argument.as_str().into()).collect(),
            })
        }
        _ => None,
    }
}

fn malformed(key: &str, place: &Place) -> Failure {
    let cause = format!("`{key}` is neither text nor a secret reference");
    place.blame(Failure::usage(cause).then(SECRET_FORMS))
}
