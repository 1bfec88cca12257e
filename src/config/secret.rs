//! Values that the config holds or points to. They are fetched only when a connection needs them.

use std::env::{self, VarError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::files::{read_text, reason};
use crate::model::Failure;
use crate::secrets;
use crate::text::human;

/// How long a file or a command may take, which is long enough to unlock a password manager.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_LIMIT: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Secret {
    Literal(SecretString),
    Env(String),
    File(PathBuf),
    Command { program: PathBuf, arguments: Vec<SecretString> },
}

impl Secret {
    pub async fn resolve(&self) -> Result<SecretString, Failure> {
        let fetched = match self {
            Self::Literal(value) => return Ok(value.clone()),
            Self::Env(name) => variable(name)?,
            Self::File(path) => self.with_timeout(file(path.clone())).await?,
            Self::Command { program, arguments } => {
                self.with_timeout(self.output(program, arguments)).await?
            }
        };
        match fetched.trim_end_matches(['\r', '\n']) {
            "" => Err(self.failure("gave an empty value")),
            value => {
                secrets::remember_fetched(self.identity(), value);
                Ok(value.into())
            }
        }
    }

    /// Tells this source from every other. It holds a command's arguments, so it is never shown.
    fn identity(&self) -> String {
        match self {
            Self::Command { program, arguments } => {
                let arguments = Vec::from_iter(arguments.iter().map(ExposeSecret::expose_secret));
                format!("{program:?} {arguments:?}")
            }
            _ => format!("{self:?}"),
        }
    }

    /// Hides the value wherever it turns up, if it is known without reading or running anything.
    /// `name` is the name of its setting.
    pub(super) fn remember_as(&self, name: &str) {
        match self {
            Self::Literal(value) => secrets::remember_setting(name, value.expose_secret()),
            Self::Env(variable) => env::var(variable).iter().for_each(|it| secrets::remember(it)),
            Self::File(_) | Self::Command { .. } => {}
        }
    }

    pub async fn resolve_any(secret: &Option<Self>) -> Result<Option<SecretString>, Failure> {
        match secret {
            Some(secret) => secret.resolve().await.map(Some),
            None => Ok(None),
        }
    }

    async fn with_timeout(
        &self,
        fetch: impl Future<Output = Result<String, Failure>>,
    ) -> Result<String, Failure> {
        let late = |_| self.failure(&format!("gave nothing in {}", human::setting(TIME_LIMIT)));
        tokio::time::timeout(TIME_LIMIT, fetch).await.map_err(late)?
    }

    async fn output(&self, program: &Path, arguments: &[SecretString]) -> Result<String, Failure> {
        let broken = |error: io::Error| self.failure(&format!("did not run: {}", reason(&error)));
        let mut child = Command::new(program)
            .args(arguments.iter().map(ExposeSecret::expose_secret))
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(broken)?;
        let mut output = vec![];
        if let Some(stdout) = child.stdout.take() {
            stdout.take(OUTPUT_LIMIT as u64 + 1).read_to_end(&mut output).await.map_err(broken)?;
        }
        if output.len() > OUTPUT_LIMIT {
            return Err(
                self.failure(&format!("printed over {}", human::bytes(OUTPUT_LIMIT as u64)))
            );
        }
        let status = child.wait().await.map_err(broken)?;
        if !status.success() {
            return Err(self.failure(&format!("failed with {status}")));
        }
        String::from_utf8(output).map_err(|_| self.failure("did not print UTF-8 text"))
    }

    /// Where the value comes from. A command's arguments may be secret themselves.
    pub fn source(&self) -> String {
        match self {
            Self::Literal(_) => "the config".to_owned(),
            Self::Env(name) => describe_variable(name),
            Self::File(path) => path.display().to_string(),
            Self::Command { program, .. } => format!("the command `{}`", program.display()),
        }
    }

    fn failure(&self, what_happened: &str) -> Failure {
        Failure::usage(format!("{} {what_happened}", self.source())).then(match self {
            Self::Command { .. } => {
                "Run it in a shell to see why; it cannot ask for input under weir."
            }
            _ => "Put the value in it.",
        })
    }
}

fn variable(name: &str) -> Result<String, Failure> {
    env::var(name).map_err(|error| {
        let state = if error == VarError::NotPresent { "set" } else { "UTF-8 text" };
        Failure::usage(format!("{} is not {state}", describe_variable(name)))
            .then("`env` takes the name of a variable. Export it, and start weir again.")
    })
}

/// People put the password itself where its variable's name belongs, so an odd name is not shown.
fn describe_variable(name: &str) -> String {
    let is_word = |word: &str| {
        word.trim_end_matches(|it: char| it.is_ascii_digit())
            .bytes()
            .all(|it| it.is_ascii_uppercase())
    };
    let is_usual = name.split('_').all(is_word)
        && (name.contains('_') || !name.contains(|it: char| it.is_ascii_digit()));
    if is_usual || env::var_os(name).is_some() {
        format!("the environment variable {name}")
    } else {
        "the environment variable that `env` names".to_owned()
    }
}

async fn file(path: PathBuf) -> Result<String, Failure> {
    let read = tokio::task::spawn_blocking(move || read_text(&path));
    read.await.map_err(|error| Failure::other(error.to_string()))?
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn shell(script: &str) -> Secret {
        Secret::Command { program: "sh".into(), arguments: vec!["-c".into(), script.into()] }
    }

    #[tokio::test]
    async fn only_the_line_ending_is_removed() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("password");
        std::fs::write(&path, " two words \r\n").unwrap();
        for secret in [Secret::File(path), shell("cat; echo ' two words '")] {
            assert_eq!(secret.resolve().await.unwrap().expose_secret(), " two words ");
        }
        let name = Secret::Env("CARGO_PKG_NAME".into()).resolve().await.unwrap();
        assert_eq!(name.expose_secret(), env!("CARGO_PKG_NAME"));
    }

    #[tokio::test]
    async fn a_command_pushes_out_no_value_of_the_same_program_with_other_arguments() {
        shell("echo k3pt-pa55word").resolve().await.unwrap();
        let token = shell("echo fr3sh-token-$$");
        for _ in 0..40 {
            let value = token.resolve().await.unwrap();
            assert_eq!(secrets::hide_known(value.expose_secret().to_owned()), "[hidden]");
        }
        assert_eq!(secrets::hide_known("k3pt-pa55word".to_owned()), "[hidden]");
    }

    #[tokio::test]
    async fn a_failure_names_the_source_and_nothing_that_it_printed() {
        for (secret, why) in [
            (shell("echo hunter2; echo hunter2 >&2; exit 3"), "`sh` failed with exit status: 3"),
            (shell("yes hunter2"), "printed over 1.0 MiB"),
            (shell("true"), "empty"),
            (Secret::Command { program: "/no/such".into(), arguments: vec![] }, "no such file"),
            (Secret::Env("WEIR_NEVER_SET".into()), "WEIR_NEVER_SET is not set"),
            (Secret::Env("hunter2".into()), "that `env` names is not set"),
            (Secret::File("/no/such".into()), "cannot read /no/such"),
        ] {
            let message = secret.resolve().await.unwrap_err().to_string();
            assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
            assert!(matches!(secret, Secret::Env(_)) || !format!("{secret:?}").contains("hunter2"));
        }
    }
}
