//! The debug log. The contract suite searches it for each adapter's password.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::HOUR;
use crate::support::kafka::Cluster;
use crate::support::network::dead_address;
use crate::support::weir::Weir;

fn log_of(weir: &Weir) -> String {
    fs::read_to_string(weir.home().join("weir.log")).unwrap()
}

#[test]
fn it_is_private_and_is_written_only_when_asked_for() {
    let weir = Weir::with_config("").with_variable("WEIR_LOG", "trace");
    weir.run("lag -c demo://").exits(0);
    assert!(!weir.home().join("weir.log").exists());

    let path = weir.write_file("weir.log", "earlier\n");
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    weir.run("lag -c demo:// --log-file weir.log").exits(0);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(log_of(&weir).starts_with("earlier\n") && log_of(&weir).contains("weir has started"));

    weir.run("lag -c demo:// --log-file missing/weir.log")
        .exits(2)
        .complains("cannot write the log");
    let weir = weir.with_variable("WEIR_LOG", "weir=loud");
    weir.run("lag -c demo:// --log-file weir.log").exits(2).complains("WEIR_LOG is not a filter");
}

#[test]
fn it_has_librdkafkas_lines_unless_the_filter_leaves_them_out() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 1, HOUR);
    let line = format!("read {topic} -c {} --properties kcat.conf", kafka.url());
    for (filter, is_logged) in [("", true), ("weir=debug", false)] {
        let weir = Weir::with_config("")
            .with_variable("WEIR_LOG_FILE", "weir.log")
            .with_variable("WEIR_LOG", filter);
        weir.write_file("kcat.conf", "debug=broker\n");
        weir.run(&line).exits(0);
        assert_eq!(log_of(&weir).contains("DEBUG librdkafka"), is_logged, "{}", log_of(&weir));
    }
}

#[test]
fn it_has_an_sdks_lines_and_an_errors_source_and_no_credential() {
    let variables = [
        ("WEIR_LOG", "trace"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &format!("http://{}", dead_address())),
        ("AWS_ACCESS_KEY_ID", "KEY"),
        ("AWS_SECRET_ACCESS_KEY", "key-s3cret"),
        ("AWS_SESSION_TOKEN", "token-s3cret"),
    ];
    let weir = variables
        .iter()
        .fold(Weir::with_config(""), |weir, (name, value)| weir.with_variable(name, value));
    weir.run("streams -c sqs://eu-west-1 --log-file weir.log").exits(1);
    let log = log_of(&weir);
    assert!(
        log.contains("aws_smithy_runtime") && log.contains("source=") && log.contains("refused"),
        "{log}"
    );
    assert!(!log.contains("s3cret"), "{log}");
}

#[test]
fn text_from_outside_stays_on_its_line() {
    let weir = Weir::with_config("");
    weir.run("layout 'a\nforged \x1b[2J' -c demo:// --log-file weir.log").exits(1);
    let log = log_of(&weir);
    assert!(log.contains("forged") && !log.contains("\nforged") && !log.contains('\x1b'), "{log}");
}
