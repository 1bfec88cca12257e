use std::fs;
use std::path::Path;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::settings::EXAMPLE;
use super::*;
use crate::broker::connection_from_config;
use crate::model::{Failure, FailureKind};

fn parse(text: &str) -> Result<Config, Failure> {
    document::parse(text, Path::new("/etc/weir/config.toml"), connection_from_config)
}

#[test]
fn the_example_is_the_defaults() {
    let example = Config { path: None, ..parse(EXAMPLE).unwrap() };
    assert_eq!(format!("{example:?}"), format!("{:?}", Config::default()));
}

#[test]
fn every_setting_in_the_example_works_and_shows_its_default() {
    let lines: Vec<&str> = EXAMPLE.lines().map(|line| line.trim_start_matches("# ")).collect();
    let (config, defaults) = (parse(&lines.join("\n")).unwrap(), Config::default());
    assert_eq!((&config.theme, config.mouse), (&defaults.theme, defaults.mouse));
    assert_eq!(config.watch, defaults.watch);
    assert_eq!(config.policy.thresholds, defaults.policy.thresholds);
    assert_eq!(config.policy.budgets[0].max_age, Some(Duration::from_secs(5)));
    let names: Vec<&str> = config.connections.iter().map(|connection| &*connection.name).collect();
    assert_eq!(
        names,
        [
            "local", "prod", "payments", "msk", "hubs", "events", "shop", "mail", "db", "workers",
            "flink", "cache", "mq"
        ]
    );
}

#[test]
fn properties_are_flattened_and_paths_start_at_the_file() {
    let config = parse(
        r#"[connections.a]
        url = "kafka://me:pw@a"
        properties_file = "a.properties"
        [connections.a.properties]
        "client.id" = "x"
        socket.timeout.ms = 5000
        socket.keepalive.enable = true
        ssl.key.password = { file = "../key" }
        sasl.password.command = ["./get", "it"]"#,
    )
    .unwrap();
    let connection = &config.connections[0];
    assert_eq!(connection.username.as_deref(), Some("me"));
    assert_eq!(connection.properties_file, Some("/etc/weir/a.properties".into()));
    assert_eq!(config.themes_dir(), Some("/etc/weir/themes".into()));
    let described = connection.properties.iter().map(|(key, Property { value, place })| {
        let value = match value {
            Secret::Literal(text) => text.expose_secret(),
            Secret::File(path) | Secret::Command { program: path, .. } => path.to_str().unwrap(),
            Secret::Env(name) => name,
        };
        format!("{} {key} {value}", place.line)
    });
    let expected = [
        "5 client.id x",
        "9 sasl.password /etc/weir/./get",
        "7 socket.keepalive.enable true",
        "6 socket.timeout.ms 5000",
        "8 ssl.key.password /etc/weir/../key",
    ];
    assert_eq!(described.collect::<Vec<_>>(), expected);
}

#[test]
fn an_error_names_the_line_and_the_fix_and_no_secret() {
    let connection = |line| format!("[connections.a]\nurl = 'kafka://a'\n{line}");
    let hooks = |on: &str, consumer: &str, stop: &str| {
        format!(
            "[connections.a]\nurl = 'kafka://a'\n[[consumers]]\nconnection = '{on}'\nconsumer = '{consumer}'\nstop = {stop}\nstart = ['x']"
        )
    };
    for (text, expected) in [
        ("them = 'x'".to_owned(), "line 1: unknown key `them`. Did you mean `theme`?"),
        (hooks("b", "c", "['x']"), "line 4: `connection` must be the name of one connection"),
        (hooks("a", "c*", "['x']"), "not a pattern"),
        (
            hooks("a", "c", "'kubectl scale'"),
            "line 6: `consumers.stop`: expected a program and its arguments",
        ),
        (hooks("a", "c", "[]"), "line 6: `consumers.stop`: expected a program and its arguments"),
        ("[[dead_letters.conventions]]\nname = 'n'\nerror = '.why'".to_owned(), ".value"),
        (connection("pasword = 'hunter2'"), "line 3: unknown key `pasword` in [connections.a]"),
        (connection("password = hunter2"), "line 3: not valid TOML"),
        (connection("password = \"hunter2"), "line 3: not valid TOML"),
        (connection("password = { evn = 'hunter2' }"), "line 3: `password` is neither"),
        (connection("password = { command = 'echo hunter2' }"), "line 3: `password` is neither"),
        (connection("read_only = 'hunter2'"), "`connections.a.read_only` must be true or false"),
        (connection("properties = 'hunter2'"), "must be a table"),
        (connection("properties = { a.b = 1, 'a.b' = 2 }"), "`a.b` is set twice"),
        ("[connections]\na = 'kafka://me:hunter2@a'".into(), "must be a table with a url"),
        ("[connections.a]\nurl = 'me:hunter2@a:1'".into(), "line 2: the address"),
        ("timezone = 'UTX'".into(), "line 1: `timezone`: \"UTX\" is not a time zone. Did you"),
        ("[connections.a]".into(), "`url` is missing"),
        ("[[budgets]]\nmax_age = 5".into(), "line 2: `budgets.max_age`: 5 has no unit"),
        ("[[budgets]]\nmax_age = '0s'".into(), "not above zero"),
        ("[[budgets]]\nmax_messages = -1".into(), "above zero"),
        ("[budgets]\nmax_age = '5s'".into(), "[[doubled]]"),
        ("[watch]\ninterval = '1ms'".into(), "line 2: `watch.interval` must be at least 100ms"),
        ("[watch]\nage_bytes_per_second = 'lots'".into(), "4MiB"),
    ] {
        let message = parse(&text).unwrap_err().to_string();
        assert!(message.starts_with("/etc/weir/config.toml, line "), "{message}");
        assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn init_writes_a_private_file_and_never_overwrites() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/config.toml");
    assert!(
        Config::load(Some(&path), connection_from_config)
            .unwrap_err()
            .cause
            .contains("there is no config")
    );
    assert_eq!(init(Some(&path)).unwrap(), path);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);

    fs::write(&path, "\u{feff}theme = 'light'\r\n[keys]\r\nquit = 'x'\r\n").unwrap();
    assert_eq!(init(Some(&path)).unwrap_err().kind, FailureKind::Refused);
    let config = Config::load(Some(&path), connection_from_config).unwrap();
    assert_eq!((&*config.theme, &config.keys["quit"]), ("light", &vec!["x".to_owned()]));
}

#[cfg(unix)]
#[test]
fn an_endless_file_is_refused() {
    assert!(
        Config::load(Some(Path::new("/dev/zero")), connection_from_config)
            .unwrap_err()
            .cause
            .contains("4 MiB")
    );
}
