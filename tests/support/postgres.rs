//! A PostgreSQL server for one test, since slots share a server's log. psql is the independent client.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::Value;
use tempfile::TempDir;

use super::network::is_free;
use super::weir::{Weir, named, send_signal};
use super::{output_of, service_variable, wait_until};

pub const PASSWORD: &str = "postgres-s3cret";
/// 12, Debian's, and 18.
pub const VERSIONS: [&str; 3] = ["OLDEST", "DEBIAN", "NEWEST"];

pub struct Server {
    pub port: u16,
    version: &'static str,
    process: Option<Child>,
    directory: TempDir,
}

/// A client program, killed when this is dropped.
pub struct Client(Child);

/// Below the range that the system hands out, so that a stopped server finds its port still free.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(15_000);
    let ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|port| is_free(*port)).unwrap()
}

impl Server {
    pub fn new() -> Self {
        Self::of("DEBIAN", "")
    }

    /// `settings` are lines for postgresql.conf. It has the table `events`.
    pub fn of(version: &'static str, settings: &str) -> Self {
        let mut server = Self::unmade(version);
        output_of(Command::new("cp").arg("-a").arg(server.variable("TEMPLATE")).arg(server.data()));
        server.configure(settings);
        server.start();
        server.sql("CREATE TABLE events (id serial PRIMARY KEY, body text)");
        server
    }

    /// One that streams through a new physical slot.
    pub fn standby(&self, slot: &str) -> Self {
        let mut standby = Self::unmade(self.version);
        let flags = ["--write-recovery-conf", "--create-slot", "--checkpoint=fast", "--no-sync"];
        output_of(
            self.client("pg_basebackup")
                .args(flags)
                .args(["--slot", slot, "-D"])
                .arg(standby.data()),
        );
        standby.configure("hot_standby_feedback = on\nwal_receiver_status_interval = 1s");
        standby.start();
        self.wait_until(&format!("active FROM pg_replication_slots WHERE slot_name = '{slot}'"));
        standby
    }

    fn unmade(version: &'static str) -> Self {
        let server =
            Self { port: free_port(), version, process: None, directory: TempDir::new().unwrap() };
        server.hand_over(server.directory.path());
        server
    }

    fn variable(&self, name: &str) -> PathBuf {
        service_variable(&format!("WEIR_TEST_POSTGRES_{}_{name}", self.version)).into()
    }

    fn owner(&self) -> (u32, u32) {
        let template = self.variable("TEMPLATE").metadata().unwrap();
        (template.uid(), template.gid())
    }

    fn hand_over(&self, path: &Path) {
        chown(path, Some(self.owner().0), None).unwrap();
    }

    fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Into its data directory, for it alone to read.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.data().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        self.hand_over(&path);
    }

    /// Takes effect at the next start.
    pub fn configure(&self, settings: &str) {
        let before = fs::read_to_string(self.data().join("postgresql.conf")).unwrap();
        self.write_file("postgresql.conf", format!("{before}\n{settings}\n"));
    }

    /// As the user who owns its files, since it refuses to be root.
    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.variable("PROGRAMS").join(name));
        command.uid(self.owner().0).gid(self.owner().1).current_dir(self.directory.path());
        command.env_clear().env("HOME", self.directory.path());
        command
    }

    fn client(&self, name: &str) -> Command {
        let mut command = self.program(name);
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.port.to_string());
        command.env("PGUSER", "postgres").env("PGPASSWORD", PASSWORD);
        command
    }

    pub fn start(&mut self) {
        let log = File::options().create(true).append(true).open(self.directory.path().join("log"));
        let mut command = self.program("postgres");
        command.arg("-D").arg(self.data()).args(["-p", &self.port.to_string()]);
        self.process = Some(command.stderr(log.unwrap()).spawn().unwrap());
        wait_until("the server to start", || {
            let has_ended = self.process.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!has_ended, "the server has ended:\n{}", self.log());
            self.client("pg_isready").output().unwrap().status.success()
        });
    }

    /// As in a crash.
    pub fn stop(&mut self) {
        if let Some(mut process) =
            self.process.take().filter(|_| self.data().join("postmaster.pid").exists())
        {
            send_signal(process.id(), "QUIT");
            process.wait().unwrap();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    fn psql(&self, database: &str) -> Command {
        let mut command = self.client("psql");
        command.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-d", database]);
        command
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> String {
        self.sql_in("postgres", statement)
    }

    #[track_caller]
    pub fn sql_in(&self, database: &str, statement: &str) -> String {
        output_of(self.psql(database).args(["-c", statement])).trim().to_owned()
    }

    /// `condition` is what follows SELECT.
    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        wait_until(condition, || self.sql(&format!("SELECT {condition}")) == "t");
    }

    /// Runs `statement` in a transaction that stays open.
    pub fn hold(&self, name: &str, statement: &str) -> Client {
        let mut command = self.psql("postgres");
        command.env("PGAPPNAME", name).args(["-c", "BEGIN", "-c", statement, "-f", "-"]);
        let session = Client(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
        self.wait_until(&format!(
            "state = 'idle in transaction' AND query <> 'BEGIN' FROM pg_stat_activity WHERE application_name = '{name}'"
        ));
        session
    }

    pub fn logical_slot(&self, name: &str) {
        self.sql(&format!("SELECT pg_create_logical_replication_slot('{name}', 'test_decoding')"));
    }

    /// A consumer that confirms every second.
    pub fn consume(&self, slot: &str) -> Client {
        let mut command = self.client("pg_recvlogical");
        command.args([
            "-d",
            "postgres",
            "--slot",
            slot,
            "--start",
            "--no-loop",
            "-f",
            "/dev/null",
            "-s1",
            "-F1",
        ]);
        let consumer = Client(command.stderr(Stdio::null()).spawn().unwrap());
        self.wait_until("bool_or(reply_time IS NOT NULL) FROM pg_stat_replication");
        consumer
    }

    /// About this many megabytes of WAL, which is as many segments.
    pub fn write(&self, megabytes: u32) {
        self.sql(&format!("INSERT INTO events (body) SELECT repeat('x', 1000) FROM generate_series(1, {megabytes}000)"));
    }

    /// An expression over the slot's row. Null if there is none.
    pub fn of_slot(&self, slot: &str, expression: &str) -> Value {
        let query = format!(
            "SELECT to_json({expression}) FROM pg_replication_slots WHERE slot_name = '{slot}'"
        );
        serde_json::from_str(&self.sql(&query)).unwrap_or_default()
    }

    /// `attributes` are those of CREATE ROLE. Gives its URL.
    pub fn role(&self, name: &str, attributes: &str) -> String {
        self.sql(&format!("CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}' {attributes}"));
        self.url().replace("//postgres:", &format!("//{name}:"))
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{}/postgres", self.port)
    }

    pub fn weir(&self, more: &str) -> Weir {
        Weir::connected_to(&self.url(), more)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Client {
    pub fn freeze(&self) {
        send_signal(self.0.id(), "STOP");
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// One slot's entry in `weir slots`.
#[track_caller]
pub fn slot(weir: &Weir, flags: &str, name: &str) -> Value {
    named(&weir.run(&format!("slots --json {flags}")).exits(0).json()["slots"], name).clone()
}
