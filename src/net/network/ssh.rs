//! Runs the user's own `ssh` as a SOCKS server, one for each bastion.

use std::collections::{HashMap, VecDeque};
use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::model::{Failure, FailureKind};
use crate::text::{escape, human};

/// ssh ends when weir's end of its input closes, so it ends with weir even after `kill -9`. A line
/// there says that it has ended by itself. It ignores ctrl-c and a hang-up, after which weir still
/// needs it to finish a write.
const SCRIPT: &str = r#"trap '' HUP INT QUIT
exec 3<&0 </dev/null
{ read -r _ <&3 || kill $$; } >/dev/null 2>&1 &
exec ssh "$@" 3<&-"#;

/// A shared master connection would keep the port open after weir has ended. Why a forward has
/// failed is printed only at this log level.
const OPTIONS: [&str; 4] =
    ["ControlPath=none", "ServerAliveInterval=10", "ServerAliveCountMax=3", "LogLevel=INFO"];

/// What ssh says when trying again cannot help, and could lock the account.
const DENIALS: [&str; 3] =
    ["Permission denied", "Host key verification failed", "Too many authentication failures"];
const COMMAND_NOT_FOUND: i32 = 127;
const RETRY_AFTER: Duration = Duration::from_secs(3);
const CHECK_EVERY: Duration = Duration::from_millis(10);
/// How long what ssh has printed may take to be read.
const OUTPUT_DELAY: Duration = Duration::from_millis(100);
const LINES_KEPT: usize = 50;
const LONGEST_LINE: usize = 64 << 10;

/// The bastions of this run. Connections that name the same one share its ssh, and so its prompts.
pub struct Bastions {
    timeout: Duration,
    terminal: Arc<Terminal>,
    all: Mutex<HashMap<String, Arc<Ssh>>>,
}

struct Terminal {
    /// Whether ssh may use it to ask for a password, or about a host key.
    is_free: AtomicBool,
    turn: tokio::sync::Mutex<()>,
}

impl std::fmt::Debug for Bastions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.all.lock().keys()).finish()
    }
}

impl Bastions {
    pub fn new(timeout: Duration) -> Self {
        let terminal = Terminal { is_free: AtomicBool::new(true), turn: Default::default() };
        Self { timeout, terminal: Arc::new(terminal), all: Mutex::default() }
    }

    pub(super) fn ssh(&self, destination: &str) -> Arc<Ssh> {
        let new = || Ssh {
            destination: destination.to_owned(),
            timeout: self.timeout,
            terminal: self.terminal.clone(),
            state: Default::default(),
            was_running: Default::default(),
            output: Default::default(),
        };
        self.all.lock().entry(destination.to_owned()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// The console forbids prompts while it has the terminal.
    pub fn allow_prompts(&self, is_allowed: bool) {
        self.terminal.is_free.store(is_allowed, Ordering::Relaxed);
    }

    pub fn is_running(&self, destination: &str) -> bool {
        let ssh = self.ssh(destination);
        let was_running = |_| ssh.was_running.load(Ordering::Relaxed);
        ssh.state.try_lock().map_or_else(was_running, |mut state| state.address().is_some())
    }

    /// Starts its ssh, even if the last attempt was denied.
    pub async fn start(&self, destination: &str) -> Result<(), Failure> {
        let ssh = self.ssh(destination);
        ssh.state.lock().await.failure = None;
        ssh.address().await.map(drop)
    }
}

pub struct Ssh {
    destination: String,
    timeout: Duration,
    terminal: Arc<Terminal>,
    state: tokio::sync::Mutex<State>,
    /// For whoever cannot wait for `state`.
    was_running: AtomicBool,
    /// The latest lines that it has printed, each with when it was read.
    output: Arc<Mutex<VecDeque<(Instant, String)>>>,
}

#[derive(Default)]
struct State {
    process: Option<Process>,
    failure: Option<(Instant, Failure)>,
}

impl State {
    fn address(&mut self) -> Option<SocketAddr> {
        let process = self.process.as_mut()?;
        matches!(process.child.try_wait(), Ok(None)).then_some(process.address)
    }
}

struct Process {
    child: Child,
    input: ChildStdin,
    address: SocketAddr,
    reader: JoinHandle<()>,
}

impl Process {
    /// For one that has ended, whose process id may soon be another's.
    async fn release(mut self) {
        let _ = self.input.write_all(b"\n").await;
        let _ = tokio::time::timeout(OUTPUT_DELAY, self.reader).await;
    }
}

impl Ssh {
    /// The address of its SOCKS port. ssh is started if it is not running.
    pub async fn address(self: &Arc<Self>) -> Result<SocketAddr, Failure> {
        let ssh = self.clone();
        // A caller's deadline must not end a sign-in that others are waiting for.
        let started = tokio::spawn(async move {
            let mut state = ssh.state.lock().await;
            if let Some(address) = state.address() {
                return Ok(address);
            }
            ssh.was_running.store(false, Ordering::Relaxed);
            if let Some(ended) = state.process.take() {
                ended.release().await;
            }
            if let Some((at, failure)) = &state.failure
                && (failure.kind == FailureKind::Denied || at.elapsed() < RETRY_AFTER)
            {
                return Err(failure.clone());
            }
            let started = ssh.start().await;
            ssh.was_running.store(started.is_ok(), Ordering::Relaxed);
            state.failure = started.as_ref().err().map(|it| (Instant::now(), it.clone()));
            Ok(state.process.insert(started?).address)
        });
        started.await.map_err(|_| Failure::other("starting ssh was interrupted"))?
    }

    /// Each different reason that the bastion has given since then for making no connection.
    pub async fn refusals_since(&self, then: Instant) -> Vec<String> {
        tokio::time::sleep(OUTPUT_DELAY).await;
        let lines = self.lines_since(then);
        let reasons = lines.iter().filter_map(|line| Some(line.split_once(": open failed: ")?.1));
        let reasons =
            reasons.map(|reason| reason.trim_start_matches("connect failed: ").to_owned());
        std::collections::BTreeSet::from_iter(reasons).into_iter().collect()
    }

    fn lines_since(&self, then: Instant) -> Vec<String> {
        self.output
            .lock()
            .iter()
            .filter(|(at, _)| *at > then)
            .map(|(_, line)| line.clone())
            .collect()
    }

    async fn start(&self) -> Result<Process, Failure> {
        let may_prompt = self.terminal.is_free.load(Ordering::Relaxed);
        let _turn = if may_prompt { Some(self.terminal.turn.lock().await) } else { None };
        tracing::debug!(destination = self.destination, may_prompt, "starting ssh");
        let began = Instant::now();
        let broken = |error: io::Error| Failure::other(format!("ssh could not be run: {error}"));
        let mut process = self.spawn(may_prompt).await.map_err(broken)?;
        let mut shown_until = began;
        if may_prompt && io::stderr().is_terminal() {
            let _ = writeln!(io::stderr(), "weir: connecting to {} with ssh", self.destination);
        }
        // ssh opens the port once it has signed in.
        while TcpStream::connect(process.address).await.is_err() {
            if let Some(status) = process.child.try_wait().map_err(broken)? {
                process.release().await;
                return Err(self.failure(status.code(), &self.lines_since(began), may_prompt));
            }
            if may_prompt {
                self.show_output(&mut shown_until);
            } else if began.elapsed() > self.timeout * 2 {
                let group = process.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
                let waited = human::setting(self.timeout * 2);
                let cause = format!("ssh did not sign in to {} in {waited}", self.destination);
                return Err(
                    Failure::new(FailureKind::Unreachable, cause).then(self.next_step(false))
                );
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
        Ok(process)
    }

    async fn spawn(&self, may_prompt: bool) -> io::Result<Process> {
        let address = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "sh", "-N", "-D", &address.to_string()]);
        command.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        if !may_prompt {
            // The option does not reach a jump host's own ssh. In the background, a prompt stops it.
            command.args(["-o", "BatchMode=yes"]).process_group(0);
        }
        // The limit would also run while a jump host's password is being typed.
        if !(may_prompt && self.has_jump_host().await) {
            command.args(["-o", &format!("ConnectTimeout={}", self.timeout.as_secs().max(1))]);
        }
        command.args(["--", &self.destination]);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stderr.take());
        let (input, errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let output = self.output.clone();
        let reader = tokio::spawn(async move {
            let codec =
                AnyDelimiterCodec::new_with_max_length(b"\r\n".into(), vec![], LONGEST_LINE);
            let mut lines = FramedRead::new(errors, codec);
            while let Some(Ok(line)) = lines.next().await {
                let line = String::from_utf8_lossy(&line).trim().to_owned();
                if !line.is_empty() {
                    tracing::debug!("ssh: {line}");
                    let mut output = output.lock();
                    output.push_back((Instant::now(), line));
                    if output.len() > LINES_KEPT {
                        output.pop_front();
                    }
                }
            }
        });
        Ok(Process { child, input, address, reader })
    }

    async fn has_jump_host(&self) -> bool {
        let mut command = Command::new("ssh");
        let settings = command.args(["-G", "--", &self.destination]).stdin(Stdio::null()).output();
        settings.await.is_ok_and(|settings| {
            let mut lines = settings.stdout.split(|byte| *byte == b'\n');
            lines.any(|line| line.starts_with(b"proxyjump ") || line.starts_with(b"proxycommand "))
        })
    }

    /// A bastion may print a link to sign in at. The last words of an ssh that fails are not shown
    /// here, since the error has them.
    fn show_output(&self, shown_until: &mut Instant) {
        let output = self.output.lock();
        let after = *shown_until;
        for (at, line) in output.iter().filter(|(at, _)| *at > after && at.elapsed() > OUTPUT_DELAY)
        {
            *shown_until = *at;
            if io::stderr().is_terminal() {
                let _ = writeln!(io::stderr(), "ssh: {}", escape(line));
            }
        }
    }

    fn failure(&self, status: Option<i32>, output: &[String], could_prompt: bool) -> Failure {
        if status == Some(COMMAND_NOT_FOUND) {
            return Failure::usage("there is no `ssh` on the PATH")
                .then("Install OpenSSH's client.");
        }
        let denial = output.iter().rfind(|line| DENIALS.iter().any(|it| line.contains(it)));
        // After a jump host has failed, the last line says only that the connection is closed.
        let last =
            output.iter().rfind(|line| !line.contains("UNKNOWN port") && !line.starts_with("kex_"));
        let said = denial.or(last).or(output.last());
        let said = said.map_or("it gave no reason", |line| line.trim_start_matches("ssh: "));
        let kind = if denial.is_some() { FailureKind::Denied } else { FailureKind::Unreachable };
        Failure::new(kind, format!("ssh to {} failed: {said}", self.destination))
            .then(self.next_step(could_prompt || denial.is_none()))
    }

    fn next_step(&self, could_prompt: bool) -> String {
        if could_prompt {
            format!("Check that `ssh {}` works in a shell.", self.destination)
        } else {
            "If ssh has to ask for a password or a code, start weir again.".to_owned()
        }
    }
}
