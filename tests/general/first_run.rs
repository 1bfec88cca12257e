//! The console without a config.

use crate::support::console::ENTER;
use crate::support::weir::Weir;

#[test]
fn the_form_leads_to_the_demo() {
    let mut console = Weir::with_config("").console("");
    console.shows("such as kafka://").press("\x1b[A").shows("▸Try the demo").press(ENTER);
    console.shows("stalled +ledger-writer").quit();
}

#[test]
fn an_option_of_the_form_holds_for_its_own_connection_only() {
    let mut console = Weir::with_config("").console("");
    console.shows("such as kafka://").press("127.0.0.1:1\tmissing.properties\r");
    console.shows("failed").press(":connect demo://\r").shows("ledger-writer").press("2C");
    console
        .shows("weir streams -c kafka://127.0.0.1:1 --properties missing.properties -c demo:// ");
    assert_eq!(console.screen().matches("--properties").count(), 1, "{}", console.screen());
    console.press("e").shows("Cannot read missing.properties").quit();
}

#[test]
fn a_typed_password_never_reaches_the_screen() {
    let mut console = Weir::with_config("").console("");
    console.shows("such as kafka://").press("amqp://bob:hunter").shows(r"amqp://bob:\*{6}");
    console.press("\x1b").stops_showing("amqp://bob").press(":connect redis://:hunter@cache");
    console.shows(r"redis://:\*{6}@cache").press("\x1b").stops_showing("redis://");
    assert!(!console.output().contains("hunter"));
    console.quit();
}
