//! A real sshd, which resolves host names that nothing else does.
//!
//! ssh's config has the hosts `bastion`; `inner`, which jumps through it; `asks`, whose key has a
//! passphrase; `closed`, which forwards nothing; and `stranger`, whose key is not accepted.

use std::fs;
use std::process::{Child, Command, Stdio};

use super::weir::Weir;
use super::{service_variable, wait_until};

/// Only the bastion resolves these. The test certificate lists the first two.
pub const PRIVATE_HOST: &str = "broker.weir.invalid";
/// weir takes this one for loopback, as it must where plain HTTP carries a token.
pub const PRIVATE_LOOPBACK: &str = "server.localhost";
pub const UNLISTED_HOST: &str = "other.weir.invalid";
pub const PASSPHRASE: &str = "key-s3cret";

fn programs() -> String {
    service_variable("WEIR_TEST_BASTION_PROGRAMS")
}

/// Gives weir the `ssh` that knows the bastion, and no DNS server.
pub fn with_ssh(weir: Weir) -> Weir {
    let path = format!("{}:{}", programs(), std::env::var("PATH").unwrap());
    weir.with_variable("PATH", path).with_variable("RES_OPTIONS", "attempts:0")
}

/// Renames 127.0.0.1 in weir's config and variables, so that only a bastion leads there.
pub fn with_private_names(weir: Weir) -> Weir {
    let rename = |text: &str| text.replace("127.0.0.1", PRIVATE_LOOPBACK);
    let config = fs::read_to_string(weir.home().join("config.toml")).unwrap();
    weir.write_file("config.toml", rename(&config));
    let variables =
        weir.variables().map(|(name, value)| (name.clone(), rename(value.to_str().unwrap())));
    let variables = Vec::from_iter(variables);
    with_ssh(variables.iter().fold(weir, |weir, (name, value)| weir.with_variable(name, value)))
}

/// The ids of the ssh processes that this weir has started, and that are still running.
pub fn ssh_processes(weir: &Weir) -> Vec<u32> {
    let home = format!("HOME={}", weir.home().display());
    let is_its_ssh = |id: &u32| {
        let read = |file| fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
        read("comm") == b"ssh\n"
            && read("environ").split(|it| *it == 0).any(|it| it == home.as_bytes())
    };
    let ids =
        fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    ids.filter(is_its_ssh).collect()
}

/// `ssh -D`, as a user would start it. It ends when dropped.
pub struct SocksProxy {
    pub address: String,
    ssh: Child,
}

impl SocksProxy {
    pub fn start() -> Self {
        let port = (15410..15500).find(|port| super::network::is_free(*port)).unwrap();
        let address = format!("127.0.0.1:{port}");
        let mut ssh = Command::new(format!("{}/ssh", programs()));
        let ssh = ssh.args(["-N", "-D", &address, "bastion"]).stdin(Stdio::null()).spawn().unwrap();
        wait_until("the SOCKS port", || std::net::TcpStream::connect(&address).is_ok());
        Self { address, ssh }
    }
}

impl Drop for SocksProxy {
    fn drop(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}
