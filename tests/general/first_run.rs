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
