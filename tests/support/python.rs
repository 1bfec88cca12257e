//! An independent client in Python, which takes a line of JSON and answers with one.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use serde_json::Value;

use super::service_variable;

pub struct Python(Mutex<(Child, BufReader<ChildStdout>)>);

impl Python {
    /// `script` defines `answer`, whose arguments are those of [`Self::call`].
    pub fn start(script: &str, variables: Vec<(&str, String)>) -> Self {
        Self::start_in(&service_variable("WEIR_TEST_PYTHON"), script, variables)
    }

    /// The same with another interpreter, for a client that is installed apart.
    pub fn start_in(python: &str, script: &str, variables: Vec<(&str, String)>) -> Self {
        let mut child = Command::new(python)
            .args([
                "-Wignore::DeprecationWarning",
                "-c",
                &format!("{script}\n{}", include_str!("python.py")),
            ])
            .env_clear()
            .envs(variables)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(Mutex::new((child, answers)))
    }

    /// Bytes that are not text are `{"base64": ...}`, both ways.
    pub fn attempt(&self, arguments: &Value) -> Result<Value, Value> {
        let (child, answers) = &mut *self.0.lock();
        writeln!(child.stdin.as_mut().unwrap(), "{arguments}").unwrap();
        let mut answer: Value =
            serde_json::from_str(&answers.lines().next().unwrap().unwrap()).unwrap();
        answer.get_mut("ok").map(Value::take).ok_or(answer)
    }

    #[track_caller]
    pub fn call(&self, arguments: Value) -> Value {
        match self.attempt(&arguments) {
            Ok(answer) => answer,
            Err(error) => panic!("{:.300} failed: {error}", arguments.to_string()),
        }
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let (child, _) = self.0.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}
