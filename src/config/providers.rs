//! Expands `${provider:...}` in a Java properties file, as Kafka's own config providers do.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};
use regex::{Captures, Regex};

use super::{read_bytes, read_text};
use crate::model::Failure;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}").expect("the pattern is valid"));

#[derive(Clone, Copy)]
enum Provider {
    Environment,
    File,
    Directory,
    /// Any other needs its Java class.
    Unsupported,
}

/// The providers that a file's `config.providers` lists.
pub struct Providers(HashMap<String, Provider>);

/// A value with the references in it replaced, as far as they can be.
pub struct Expanded {
    pub value: String,
    /// Why one is left as it was written, as Java would leave it.
    pub problem: Option<String>,
}

impl Providers {
    /// `get` gives a setting of the file.
    pub fn new<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Self {
        let provider = |name: &str| {
            let class = get(&format!("config.providers.{name}.class"));
            let provider = match class.and_then(|it| it.rsplit('.').next()).unwrap_or(name) {
                "EnvVarConfigProvider" | "env" => Provider::Environment,
                "FileConfigProvider" | "file" => Provider::File,
                "DirectoryConfigProvider" | "dir" | "directory" => Provider::Directory,
                _ => Provider::Unsupported,
            };
            (name.to_owned(), provider)
        };
        Self(
            get("config.providers")
                .unwrap_or_default()
                .split(',')
                .map(str::trim)
                .map(provider)
                .collect(),
        )
    }

    pub fn expand(&self, value: &str) -> Expanded {
        let mut problem = None;
        let value = REFERENCE.replace_all(value, |found: &Captures| {
            self.resolve(&found[1]).unwrap_or_else(|reason| {
                problem.get_or_insert(reason);
                found[0].to_owned()
            })
        });
        Expanded { value: value.into_owned(), problem }
    }

    /// What only looks like a reference may be part of a password, so it is not repeated.
    fn resolve(&self, reference: &str) -> Result<String, String> {
        let (provider, rest) = (reference.split_once(':'))
            .and_then(|(name, rest)| Some((self.0.get(name)?, rest)))
            .ok_or("`config.providers` names no provider for it")?;
        let (path, key) = rest.rsplit_once(':').unwrap_or(("", rest));
        let cause = |failure: Failure| failure.cause;
        match provider {
            Provider::Environment => std::env::var(key).map_err(|_| format!("{key} is not set")),
            Provider::File => (read_properties(path.as_ref()).map_err(cause)?.remove(key))
                .ok_or_else(|| format!("{path} has no {key}")),
            Provider::Directory => read_text(&Path::new(path).join(key)).map_err(cause),
            Provider::Unsupported => {
                Err("weir has only Kafka's providers for variables, files and directories"
                    .to_owned())
            }
        }
    }
}

/// The settings of a Java properties file, without the lines that do not parse.
pub fn read_properties(path: &Path) -> Result<HashMap<String, String>, Failure> {
    let text = format!("{}\n", UTF_8.decode(&read_bytes(path)?).0);
    let lines = PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8).flatten();
    let settings = lines.filter_map(|line| match line.consume_content() {
        LineContent::KVPair(key, value) => Some((key, value)),
        LineContent::Comment(_) => None,
    });
    Ok(settings.collect())
}
