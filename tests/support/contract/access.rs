//! The cases for passwords, and for the other ways that lead to a server.

use std::fs;
use std::path::Path;

use super::{Login, Server};
use crate::support::network::Tap;
use crate::support::weir::{Weir, assert_discreet};

const TUNNEL: &str = "is production.*looks like a tunnel";

/// Every run of weir has its output searched for a password, so this only adds the state and the log.
pub fn a_password_is_never_shown_or_stored<F: Login>() {
    let fixture = F::new("billing");
    let (password, consumer) = (fixture.password(), fixture.consumer());
    let logging = |password: &str| {
        let weir = fixture.weir_with_password(password);
        weir.with_variable("WEIR_LOG_FILE", "weir.log").with_variable("WEIR_LOG", "trace")
    };
    let wrong = logging(&password.replace("s3cret", "wrong-s3cret"));
    let rejected = wrong.spawn("lag --json");

    let weir = logging(&password);
    weir.run(&format!("lag {consumer} --json")).prints(consumer);
    weir.run(&fixture.main_write(consumer).confirmed("")).exits(0);
    weir.run("journal --json").exits(0).prints(consumer);
    let stored = contents(&weir.state_directory());
    assert!(stored.contains(consumer), "the run is not in the state folder");
    assert_discreet(&stored);
    rejected.wait().exits(1).complains("login|authentication");
    for log in [weir, wrong].map(|weir| contents(&weir.home().join("weir.log"))) {
        assert!(log.contains("opening a connection"), "{log}");
        assert!(!log.contains("s3cret"), "{log}");
    }
}

pub fn a_tunnel_is_production_unless_the_config_says_otherwise<F: Server>() {
    let fixture = F::new("billing");
    let (url, write) = (tunnel_to(&fixture.url()), fixture.main_write(fixture.consumer()));
    let (weir, before) = (fixture.weir_at(&url, ""), fixture.state());
    let settled = fixture.weir_at(&url, "production = false").spawn(&write.line("--json"));
    weir.run(&write.line("--execute")).exits(4).complains(TUNNEL);
    let settled = settled.wait().exits(0).json()["plan"].take();
    assert_eq!((&settled["production"], fixture.state()), (&false.into(), before));

    weir.run(&write.confirmed("")).exits(0);
    fixture.assert_applied(&settled);
}

pub fn a_url_has_the_guards_of_the_server_that_it_leads_to<F: Server>() {
    let fixture = F::new("billing");
    let write = fixture.main_write(fixture.consumer());
    let [direct, tunnel] =
        [fixture.url(), tunnel_to(&fixture.url())].map(|url| format!("-c {url}"));
    let (guarded, unconfigured) = (fixture.weir("read_only = true"), Weir::with_config(""));
    let before = fixture.state();
    for (running, reason) in [
        (guarded.spawn(&write.confirmed(&direct)), "read-only"),
        (guarded.spawn(&write.confirmed(&tunnel)), "read-only.*same cluster as main"),
        (unconfigured.spawn(&write.line(&format!("--execute {tunnel}"))), TUNNEL),
    ] {
        running.wait().exits(4).complains(reason);
    }
    assert_eq!(fixture.state(), before);

    let done = unconfigured.run(&write.confirmed(&format!("--json {direct}"))).exits(0).json();
    assert_eq!(done["plan"]["production"], false);
    fixture.assert_applied(&done["plan"]);
}

/// The same URL with the address of a new proxy, which forwards to its server.
fn tunnel_to(url: &str) -> String {
    let parts = reqwest::Url::parse(url).unwrap();
    let address = format!("{}:{}", parts.host_str().unwrap(), parts.port().unwrap());
    url.replace(&address, &Tap::before(&address).address)
}

/// The text of a file, or of all the files below a directory.
fn contents(path: &Path) -> String {
    if path.is_dir() {
        fs::read_dir(path).unwrap().map(|entry| contents(&entry.unwrap().path())).collect()
    } else {
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    }
}
