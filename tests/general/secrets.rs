//! Mistakes that put a secret where an error would repeat it. Every run is checked for `s3cret`.

use serde_json::json;

use crate::support::http;
use crate::support::network::dead_address;
use crate::support::weir::Weir;

#[test]
fn a_url_in_the_wrong_place_is_not_repeated() {
    let weir = Weir::with_config("");
    let urls = [
        "postgres://u:s3cret@127.0.0.1/shop",
        "postgres://u:s3cret/x@y@127.0.0.1/shop",
        "postgres://127.0.0.1/shop?password=s3cret",
    ];
    for url in urls {
        for command in ["slots", "streams", "check", "read orders", "dlq", "lag --for", "--tz"] {
            weir.run(&format!("{command} '{url}'")).exits(2);
        }
        weir.run(&format!("lag '--timeout={url}'")).exits(2);
        for command in ["layout", "read", "journal", "connectors show", "replay orders --into"] {
            assert_ne!(weir.run(&format!("{command} '{url}' -c demo://")).code, Some(0));
        }
    }
    weir.run(&format!("slots {}", urls[0])).complains("URL follows -c");
    weir.run("streams sasl.password=s3cret").exits(2).complains(r"sasl.password=\[hidden\]");
}

#[test]
fn a_password_on_another_settings_line_is_not_repeated() {
    let weir = Weir::with_config("");
    for (line, complaint) in [
        ("security.protocol=SASL_PLAINTEXT sasl.password=s3cret", "line of its own"),
        ("ssl.truststore.location=a.jks; ssl.truststore.password=s3cret", "line of its own"),
        ("security.protocol=SASL_PLAINTEXT s3cret", "`security.protocol` is not valid"),
    ] {
        weir.write_file("client.properties", line);
        let command = format!("lag -c kafka://{} --properties client.properties", dead_address());
        weir.run(&command).exits(2).complains(&format!("line 1: .*{complaint}"));
    }
}

#[test]
fn a_password_in_place_of_its_variables_name_is_not_repeated() {
    let url = format!("redis://{}", dead_address());
    Weir::connected_to(&url, "password = { env = 's3cret' }").run("lag").complains("`env` names");
}

#[test]
fn a_registrys_token_stays_out_of_the_journal() {
    let weir = Weir::with_config("");
    let registry = format!("--registry http://{}?token=s3cret", dead_address());
    weir.run(&format!(
        "replay orders --into orders --limit 1 --all-consumers {registry} -c demo:// --execute"
    ))
    .exits(0);
    weir.run("journal --json").exits(0).prints("replay orders");
    for file in std::fs::read_dir(weir.state_directory().join("journal")).unwrap().flatten() {
        assert!(!std::fs::read_to_string(file.path()).unwrap().contains("s3cret"));
    }
}

#[test]
fn a_trace_keeps_no_secret_of_its_connector_or_of_weirs_config() {
    let trace = "java.io.IOException: refused own-s3cret and db-s3cret\n\
                 Authorization: Bearer header-s3cret\n{\"password\": \"json-s3cret\"}";
    let listed = json!({"sink": {
        "info": {"type": "sink", "config": {"gcs.credentials.json": "own-s3cret"}},
        "status": {"connector": {"state": "RUNNING"}, "tasks": [{"id": 0, "state": "FAILED", "trace": trace}]},
    }});
    let answer = move |request: &http::Request| {
        let body = if request.path.contains("expand") { listed.to_string() } else { "{}".into() };
        (200, String::new(), body.into_bytes())
    };
    let unopened = format!(
        "[connections.db]\nurl = 'postgres://{}/shop'\npassword = 'db-s3cret'",
        dead_address()
    );
    let weir =
        Weir::connected_to(&format!("connect://{}", http::serve(answer, || None)), &unopened);
    for flags in ["", "--json"] {
        let shown = weir.run(&format!("connectors show sink {flags}")).exits(0);
        shown.prints(r"refused \[hidden\] and \[hidden\]").prints(r"Bearer \[hidden\]");
    }
}
