//! Runs the real binary in a home of its own, and checks what it printed.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use regex::RegexBuilder;
use serde_json::Value;
use tempfile::TempDir;

use super::console::Console;
use super::{eventually, output_of, service_variable, wait_until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_weir");

/// Every password in the tests contains this, so that any leak is caught.
const SECRET: &str = "s3cret";

#[derive(Clone)]
pub struct Weir {
    home: Arc<TempDir>,
    variables: Vec<(String, OsString)>,
    patient: bool,
    /// The arguments of `ulimit`.
    limit: Option<String>,
}

impl Weir {
    pub fn with_config(config: &str) -> Self {
        let home = Arc::new(TempDir::new().unwrap());
        let variables = [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", home.path().into()),
            ("WEIR_CONFIG", home.path().join("config.toml").into()),
            ("WEIR_STATE_DIR", home.path().join("state").into()),
            ("TZ", "UTC".into()),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
        let weir = Self { home, variables, patient: true, limit: None };
        weir.write_file("config.toml", config);
        weir
    }

    /// One connection, `main`. `more` continues its table, and may go on to others.
    pub fn connected_to(url: &str, more: &str) -> Self {
        // However full this machine's disk is, that makes no row of a test's broker.
        let health =
            if more.contains("[health]") { more.to_owned() } else { format!("{more}\n[health]") };
        let health = health.replace("[health]", "[health]\nmax_disk_percent = 100");
        let more = if url.starts_with("kafka:") { &health } else { more };
        Self::with_config(&format!("[connections.main]\nurl = {url:?}\n{more}\n"))
    }

    pub fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    /// Commands get a long `--timeout`, so that a busy machine does not pass for a hung broker.
    /// This leaves it out, for a test in which weir must give up by itself.
    pub fn expecting_no_hang(self) -> Self {
        Self { patient: false, ..self }
    }

    /// A command's files cannot grow past this many bytes. Filling a real disk would take root.
    pub fn with_room(self, bytes: u64) -> Self {
        Self { limit: Some(format!("-f {}", bytes / 512)), ..self }
    }

    pub fn with_open_files(self, most: u32) -> Self {
        Self { limit: Some(format!("-n {most}")), ..self }
    }

    /// Also the working directory, and where the config is.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn state_directory(&self) -> PathBuf {
        self.home().join("state")
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// `line` is split as a shell would, without expansions.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        self.spawn(line).wait()
    }

    #[track_caller]
    pub fn run_with_input(&self, line: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut running = self.start(line, Stdio::piped(), None);
        // weir may rightly refuse before it has read anything.
        let _ = running.child.stdin.take().unwrap().write_all(input.as_ref());
        running.wait()
    }

    /// The peak resident memory of a command that must succeed.
    #[track_caller]
    pub fn peak_megabytes(&self, line: &str) -> u64 {
        const MEASURE: &str = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak // (10**6 if sys.platform == 'darwin' else 10**3))";
        let mut python = Command::new(service_variable("WEIR_TEST_PYTHON"));
        python.args(["-c", MEASURE, BINARY]).args(self.arguments(line));
        output_of(python.env_clear().envs(self.variables())).trim().parse().unwrap()
    }

    /// Starts a copy, and cancels it as Ctrl-C would once `has_progressed` holds.
    #[track_caller]
    pub fn interrupt(&self, line: &str, has_progressed: impl FnMut() -> bool) -> Outcome {
        let mut running = self.spawn(line);
        wait_until("the copy to make progress", has_progressed);
        running.signal("INT");
        running.wait().exits(3)
    }

    /// Runs a printed command as if it were pasted into `shell`. It must succeed.
    #[track_caller]
    pub fn paste(&self, shell: &str, command: &str) {
        let script = format!("weir() {{ '{BINARY}' \"$@\"; }}\n{command}\n");
        let mut shell = Command::new(shell);
        shell.arg(self.write_file("pasted", script)).current_dir(self.home());
        output_of(shell.env_clear().envs(self.variables()));
    }

    /// Does not wait.
    pub fn spawn(&self, line: &str) -> Running {
        self.start(line, Stdio::null(), None)
    }

    /// Nobody takes its output until it is released, which stops it in the middle of its work.
    pub fn spawn_held(&self, line: &str) -> Running {
        self.start(line, Stdio::null(), Some(Stdio::piped()))
    }

    /// Its stdout is a pipe whose reader has gone, as after `| head`.
    #[track_caller]
    pub fn run_unread(&self, line: &str) -> Outcome {
        let (_, writer) = io::pipe().unwrap();
        self.start(line, Stdio::null(), Some(writer.into())).wait()
    }

    /// Runs in a pseudo-terminal.
    pub fn console(&self, line: &str) -> Console {
        Console::start(self, BINARY, self.arguments(line))
    }

    /// A shell with job control in a pseudo-terminal, from which to start weir.
    pub fn shell(&self) -> Console {
        Console::start(self, "bash", vec!["--norc".into(), "-i".into()])
    }

    pub fn variables(&self) -> impl Iterator<Item = (&String, &OsString)> {
        self.variables.iter().map(|(name, value)| (name, value))
    }

    pub(super) fn arguments(&self, line: &str) -> Vec<String> {
        let mut arguments = shlex::split(line).unwrap();
        if self.patient && !line.contains("--timeout") {
            let flags_end = arguments.iter().position(|it| it == "--").unwrap_or(arguments.len());
            arguments.insert(flags_end, "--timeout=40s".to_owned());
        }
        arguments
    }

    fn start(&self, line: &str, input: Stdio, stdout: Option<Stdio>) -> Running {
        // Files never fill up as pipes do, and can be read while weir runs.
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let mut command = Command::new(if self.limit.is_some() { "sh" } else { BINARY });
        if let Some(limit) = &self.limit {
            let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$0\" \"$@\"");
            command.args(["-c", &script, BINARY]);
        }
        let child = command
            .args(self.arguments(line))
            .env_clear()
            .envs(self.variables())
            .current_dir(self.home())
            .stdin(input)
            .stdout(stdout.unwrap_or(file("stdout").into()))
            .stderr(file("stderr"))
            .spawn()
            .unwrap();
        Running { child, output, line: line.to_owned(), copying: None, _home: self.home.clone() }
    }
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    output: TempDir,
    line: String,
    /// Takes the output of one that was held.
    copying: Option<JoinHandle<()>>,
    _home: Arc<TempDir>,
}

impl Running {
    /// What it has printed until now.
    pub fn so_far(&mut self) -> Outcome {
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        let read = |name| fs::read_to_string(self.output.path().join(name)).unwrap();
        Outcome { line: self.line.clone(), code, stdout: read("stdout"), stderr: read("stderr") }
    }

    /// For one that is held: waits for the first of its output.
    pub fn wait_until_held(&mut self) {
        let mut first = [0];
        self.child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
        fs::write(self.output.path().join("stdout"), first).unwrap();
    }

    pub fn release(&mut self) {
        let mut pipe = self.child.stdout.take().unwrap();
        let mut file =
            File::options().append(true).open(self.output.path().join("stdout")).unwrap();
        self.copying = Some(thread::spawn(move || _ = io::copy(&mut pipe, &mut file).unwrap()));
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// `name` is as `kill` takes it, such as `INT` or `KILL`.
    pub fn signal(&mut self, name: &str) {
        assert!(!self.has_ended(), "already ended: {}", self.so_far());
        send_signal(self.child.id(), name);
    }

    /// Waits for a sign of its work. If it ends without one, the test fails with what it printed.
    #[track_caller]
    pub fn wait_for_progress(&mut self, mut has_progress: impl FnMut() -> bool) {
        let found = eventually(|| {
            let has_ended = self.has_ended();
            let found = has_progress();
            (found || has_ended).then_some(found)
        });
        assert!(found == Some(true), "expected progress from {}", self.so_far());
    }

    /// Waits until it has written this to stderr.
    #[track_caller]
    pub fn says(&mut self, pattern: &str) -> &mut Self {
        let has_said = eventually(|| {
            let has_ended = self.has_ended();
            let has_said = matches(pattern, &self.so_far().stderr);
            (has_said || has_ended).then_some(has_said)
        });
        assert!(has_said == Some(true), "expected /{pattern}/ on stderr of {}", self.so_far());
        self
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let ended = eventually(|| self.has_ended().then_some(()));
        self.copying.take_if(|_| ended.is_some()).into_iter().for_each(|it| it.join().unwrap());
        let outcome = self.so_far();
        assert!(ended.is_some(), "it hangs: {outcome}");
        assert!(!outcome.stderr.contains("panicked at"), "it panicked: {outcome}");
        assert_discreet(&outcome.stdout);
        assert_discreet(&outcome.stderr);
        outcome
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn send_signal(pid: u32, name: &str) {
    // The shell's own, since a bare system may have no `kill` program.
    super::output_of(Command::new("sh").args(["-c", &format!("kill -s {name} {pid}")]));
}

/// Neither a password nor a line of librdkafka's log is ever for the user's eyes.
#[track_caller]
pub(super) fn assert_discreet(text: &str) {
    assert!(!text.contains(SECRET), "a password is shown:\n{text}");
    assert!(!matches(r"%\d\|\d+\.\d+\||\[thrd:", text), "librdkafka's log is shown:\n{text}");
}

pub struct Outcome {
    line: String,
    /// `None` if it is still running, or a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code} from {self}");
        self
    }

    #[track_caller]
    pub fn prints(self, pattern: &str) -> Self {
        assert!(matches(pattern, &self.stdout), "expected /{pattern}/ on stdout of {self}");
        self
    }

    #[track_caller]
    pub fn complains(self, pattern: &str) -> Self {
        assert!(matches(pattern, &self.stderr), "expected /{pattern}/ on stderr of {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(document) = serde_json::from_str(&self.stdout) else {
            panic!("expected JSON from {self}")
        };
        document
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        let parse = |line| {
            serde_json::from_str(line).unwrap_or_else(|_| panic!("expected JSON Lines from {self}"))
        };
        self.stdout.lines().map(parse).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(out, "`weir {line}`, code {code:?}\n-- stdout\n{stdout:.6000}\n-- stderr\n{stderr}")
    }
}

/// `^` and `$` match at each line.
pub fn matches(pattern: &str, text: &str) -> bool {
    RegexBuilder::new(pattern).multi_line(true).build().unwrap().is_match(text)
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    let Some(items) = list.as_array() else { panic!("expected a list: {list:#}") };
    items
}

/// The only item with this name.
#[track_caller]
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found: Vec<_> = items(list).iter().filter(|item| item["name"] == name).collect();
    assert!(found.len() == 1, "expected one {name} in {list:#}");
    found[0]
}

/// Each member of `expected` is in `actual` and equal. A null must be there, and not only missing.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert!(actual.get(key) == Some(value), "expected {key} to be {value} in {actual:#}");
    }
}

#[track_caller]
pub fn assert_says(actual: &Value, key: &str, pattern: &str) {
    let says = actual[key].as_str().is_some_and(|text| matches(pattern, text));
    assert!(says, "expected {key} to match /{pattern}/ in {actual:#}");
}
