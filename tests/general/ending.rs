//! A terminal that closes, job control, fatal signals, and what an ordinary end leaves.

use std::io::Read;

use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::support::eventually;
use crate::support::weir::{BINARY, Weir};

const CTRL_Z: &str = "\x1a";

/// Without a controlling terminal no hang-up is signalled, so weir must notice by itself.
#[test]
fn a_closed_terminal_ends_the_console() {
    for is_signalled in [true, false].repeat(5) {
        let (weir, pair) =
            (Weir::with_config(""), native_pty_system().openpty(PtySize::default()).unwrap());
        let mut command = CommandBuilder::new(BINARY);
        command.arg("demo");
        command.env_clear();
        command.env("HOME", weir.home());
        command.set_controlling_tty(is_signalled);
        let mut child = pair.slave.spawn_command(command).unwrap();
        let (mut output, mut seen) = (pair.master.try_clone_reader().unwrap(), vec![]);
        while !String::from_utf8_lossy(&seen).contains("Triage") {
            let mut buffer = [0; 4096];
            let count = output.read(&mut buffer).unwrap();
            assert!(count > 0, "it ended with {}", String::from_utf8_lossy(&seen));
            seen.extend(&buffer[..count]);
        }
        drop((output, pair));
        let has_ended = eventually(|| child.try_wait().unwrap()).is_some();
        if !has_ended {
            crate::support::weir::send_signal(child.process_id().unwrap(), "KILL");
        }
        assert!(has_ended, "it outlived its terminal");
    }
}

/// They would free what other threads are using. The allocator's is the one that can be seen to run.
#[test]
fn no_exit_handler_of_a_c_library_runs() {
    let weir = Weir::with_config("").with_variable("MIMALLOC_VERBOSE", "1");
    let lag = weir.run("lag -c demo://").exits(0).complains("mimalloc: process init");
    assert!(!lag.stderr.contains("process done"), "{lag}");
}

#[test]
fn the_demo_leaves_no_temporary_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let folders = || temporary.path().read_dir().unwrap().count();
    let mut console =
        Weir::with_config("").with_variable("TMPDIR", temporary.path()).console("demo");
    console.shows("stalled +ledger-writer");
    assert_eq!(folders(), 1);
    console.quit();
    assert_eq!(folders(), 0);
}

#[test]
fn a_fatal_signal_gives_the_terminal_back_and_says_so() {
    for signal in ["SEGV", "ABRT", "BUS", "QUIT"] {
        let mut console = Weir::with_config("").console("demo");
        console.shows("stalled +ledger-writer").reports_mouse(true).signal(signal);
        assert!(!console.ending().success());
        let screen = console.screen();
        assert!(
            screen.contains(&format!("died of SIG{signal}")) && !screen.contains("ledger"),
            "{screen}"
        );
    }
}

#[test]
fn ctrl_z_and_a_stop_signal_return_to_the_shell_and_fg_to_the_console() {
    let weir = Weir::with_config("");
    let mut shell = weir.shell();
    shell
        .press(&format!("sh -c 'echo $$ >pid; exec {BINARY} demo'\r"))
        .shows("stalled +ledger-writer");
    let pid = std::fs::read_to_string(weir.home().join("pid")).unwrap().trim().parse().unwrap();
    for signal in [None, Some("TSTP"), Some("STOP")] {
        match signal {
            Some(name) => crate::support::weir::send_signal(pid, name),
            None => _ = shell.press(CTRL_Z),
        }
        shell.shows("Stopped");
        // No program can act on SIGSTOP, so that one leaves its frame behind.
        assert!(signal == Some("STOP") || !shell.screen().contains("ledger-writer"));
        shell.reports_mouse(signal == Some("STOP"));
        shell
            .press("printf '\\033[2J'; fg\r")
            .stops_showing("Stopped")
            .shows("stalled +ledger-writer")
            .reports_mouse(true);
        // Keys act at once, so the terminal is not in line mode.
        shell.press("2").shows("STREAM .*RETENTION").press("1").shows("VERDICT");
    }
    shell.press("q").shows(r"[$#] \s*\z").press("exit\r");
    shell.exits(0);
}

#[test]
fn a_dumb_terminal_is_refused() {
    let mut console = Weir::with_config("").with_variable("TERM", "dumb").console("demo");
    console.shows("TERM is dumb").exits(2);
}
