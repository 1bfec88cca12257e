//! The mouse, in a pseudo-terminal. `ending` has it under job control and fatal signals.

use std::os::unix::fs::PermissionsExt;

use crate::support::console::{CTRL_C, ENTER};
use crate::support::weir::Weir;

const CTRL_O: &str = "\x0f";
const WHEEL_DOWN: &str = "\x1b[<65;10;10M";

#[test]
fn clicks_and_the_wheel_reach_the_console() {
    let mut console = Weir::with_config("").console("demo");
    console.shows("stalled +ledger-writer").reports_mouse(true).click("Consumers").shows(r" 1/\d+");
    console.press(WHEEL_DOWN).shows(r" 4/\d+").click("click-loader").shows("▸ click-loader");
    console.click("click-loader").shows("Consumers › click-loader").quit();
}

#[test]
fn it_is_off_after_ctrl_c_and_after_a_signal_to_end() {
    for signal in [None, Some("TERM"), Some("INT"), Some("HUP")] {
        let mut console = Weir::with_config("").console("demo");
        console.shows("Triage").reports_mouse(true);
        match signal {
            Some(name) => console.signal(name),
            None => console.press(CTRL_C),
        };
        console.reports_mouse(false).exits(0);
    }
}

#[test]
fn the_config_and_a_key_turn_it_off() {
    let mut console = Weir::with_config("mouse = false").console("demo");
    assert!(!console.shows("Triage").output().contains("?1000h"));
    console.press(CTRL_O).reports_mouse(true).press(CTRL_O).reports_mouse(false);
    console.shows("drag to select text").quit();
}

#[test]
fn an_editor_has_the_terminal_without_it_and_it_comes_back_as_it_was() {
    for is_on in [true, false] {
        let weir = Weir::with_config("");
        let editor = weir.write_file("editor", "#!/bin/sh\necho editing; read line\n");
        std::fs::set_permissions(&editor, PermissionsExt::from_mode(0o755)).unwrap();
        let mut console = weir.with_variable("EDITOR", editor).console("demo");
        console.shows("Triage").press(if is_on { "" } else { CTRL_O });
        console
            .press("4")
            .shows("▸ orders.dlq")
            .press("m")
            .shows("200 matched")
            .reports_mouse(is_on);
        console.press("E").shows("editing").reports_mouse(false);
        console.press(ENTER).shows("edit again").reports_mouse(is_on).quit();
    }
}
