//! Writes librdkafka's log to weir's debug log.
//!
//! The `conf` context prints every setting, but hides passwords and keys. The `security` context
//! prints user names and the sizes of SASL frames, never their content. But any line may quote a
//! broker's error, which may repeat a credential. The debug log hides those that came from
//! settings. Tokens change too often for it to remember, so they are taken out here.

use tracing::{Level, debug, error, event_enabled, info, warn};

use super::token::TokenSource;

const TARGET: &str = "librdkafka";
/// SCRAM's error goes on to quote a signature that was made from the password.
const SCRAM_MISMATCH: &str = "ServerSignature mismatch";

pub fn keeps_debug_lines() -> bool {
    event_enabled!(target: TARGET, Level::DEBUG)
}

pub fn write(syslog_level: i32, facility: &str, line: &str, tokens: Option<&dyn TokenSource>) {
    let line = line.split_inclusive(SCRAM_MISMATCH).next().unwrap_or_default();
    let line = tokens.map_or_else(|| line.to_owned(), |tokens| tokens.redact(line));
    match syslog_level {
        ..=libc::LOG_ERR => error!(target: TARGET, "{facility} {line}"),
        libc::LOG_WARNING => warn!(target: TARGET, "{facility} {line}"),
        libc::LOG_NOTICE | libc::LOG_INFO => info!(target: TARGET, "{facility} {line}"),
        _ => debug!(target: TARGET, "{facility} {line}"),
    }
}
