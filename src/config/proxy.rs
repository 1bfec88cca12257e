//! The bastion or the SOCKS proxy of a connection, as it is typed.
//!
//! No error here quotes what was typed, since it may hold a password.

use super::table::ConfigTable;
use super::url::{Url, is_word, parse_hosts};
use crate::model::{Failure, Proxy};

const SOCKS_PORT: u16 = 1080;

/// `[USER@]HOST[:PORT]`, with or without `ssh://`. The host may be an alias from ssh's own config.
pub fn parse_ssh(text: &str) -> Result<Proxy, Failure> {
    let text = text.trim();
    let text = text.strip_prefix("ssh://").unwrap_or(text).trim_end_matches('/');
    let (user, host) =
        text.rsplit_once('@').map_or((None, text), |(user, host)| (Some(user), host));
    // ssh would take a leading dash for an option, and gives both parts to a ProxyCommand's shell.
    let is_plain = |part: &str, punctuation| is_word(part, punctuation) && !part.starts_with('-');
    let has_port = Url::port_of(host).is_some();
    let is_host = is_plain(host, "-._:[]") && parse_hosts(host, None).is_ok();
    if !(is_host && user.is_none_or(|user| is_plain(user, "-._@+"))) {
        return Err(Failure::usage(
            "the bastion is not in the form HOST, USER@HOST or USER@HOST:PORT",
        )
        .then("Put keys, jump hosts and other options in ~/.ssh/config."));
    }
    // ssh takes a port, and brackets, only in a URL.
    let scheme = if has_port || host.starts_with('[') { "ssh://" } else { "" };
    Ok(Proxy::Ssh(format!("{scheme}{text}")))
}

/// `HOST[:PORT]`, with or without `socks5://`.
pub fn parse_socks(text: &str) -> Result<Proxy, Failure> {
    let text = text.trim().to_lowercase();
    let schemes = ["socks5h://", "socks5://", "socks://"];
    let address = schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(&text);
    let is_port = address.parse::<u16>().is_ok();
    match parse_hosts(address.trim_end_matches('/'), Some(SOCKS_PORT)).as_deref() {
        Ok([address]) if !is_port => Ok(Proxy::Socks(address.clone())),
        _ => Err(Failure::usage("the SOCKS proxy is not in the form HOST:PORT").then(
            "Write it like localhost:1080. A proxy that asks for a password is not supported.",
        )),
    }
}

pub(super) fn read(table: &ConfigTable) -> Result<Option<Proxy>, Failure> {
    let read = |key, parse: fn(&str) -> Result<Proxy, Failure>| {
        let text = table.get::<String>(key)?;
        text.map(|text| parse(&text).map_err(|it| table.place(key).blame(it))).transpose()
    };
    match (read("ssh", parse_ssh)?, read("socks", parse_socks)?) {
        (Some(_), Some(_)) => {
            let failure =
                Failure::usage("`ssh` and `socks` are both set").then("Keep one of them.");
            Err(table.place("socks").blame(failure))
        }
        (ssh, socks) => Ok(ssh.or(socks)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bastion_is_given_to_ssh_in_a_form_that_it_takes() {
        for (typed, destination) in [
            (" Prod_Jump ", "Prod_Jump"),
            ("me@corp.example@jump", "me@corp.example@jump"),
            ("me@jump:2222", "ssh://me@jump:2222"),
            ("ssh://jump/", "jump"),
            ("[::1]", "ssh://[::1]"),
        ] {
            assert_eq!(parse_ssh(typed), Ok(Proxy::Ssh(destination.into())));
            assert_eq!(parse_ssh(destination), Ok(Proxy::Ssh(destination.into())));
        }
    }

    #[test]
    fn a_bastion_cannot_be_an_option_or_a_command_and_its_password_is_not_shown() {
        for typed in
            ["", "-oProxyCommand=x", "me@-x", "a b", "$(x)", "me:hunter2@a", "a:hunter2", "a,b"]
        {
            let message = parse_ssh(typed).unwrap_err().to_string();
            assert!(message.contains("USER@HOST") && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_socks_proxy_is_one_host_and_port() {
        for typed in ["Proxy", "proxy:1080", "SOCKS5H://proxy:1080/"] {
            assert_eq!(parse_socks(typed), Ok(Proxy::Socks("proxy:1080".into())));
        }
        for typed in ["", "1080", "a:1,b:2", "me:hunter2@a:1", "http://a:1"] {
            assert!(!parse_socks(typed).unwrap_err().to_string().contains("hunter2"), "{typed}");
        }
    }
}
