//! TLS and signing in, which a proxy does for Flink, and endpoints that misbehave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};
use serde_json::json;

use crate::job::Job;
use crate::support::http::{self, Request, Response};
use crate::support::kafka::Cluster;
use crate::support::network::silent_address;
use crate::support::weir::{Weir, assert_has, named};
use crate::support::{HOUR, service_variable};

/// A proxy before the JobManager, which passes on what `answer` leaves. Gives its `HOST:PORT`.
fn proxy(answer: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> String {
    let flink = service_variable("WEIR_TEST_FLINK");
    let pass = move |request: &Request| {
        let onward = ureq::http::Request::builder()
            .method(&*request.method)
            .uri(format!("{flink}{}", request.path));
        let (head, body) = http::send(onward.body(&request.body[..]).unwrap()).into_parts();
        (head.status.as_u16(), String::new(), body)
    };
    http::serve(move |request| answer(request).unwrap_or_else(|| pass(request)), || None)
}

pub fn guarded_by(authorization: &'static str) -> String {
    proxy(move |request| {
        (request.header("authorization") != authorization).then(|| (401, String::new(), vec![]))
    })
}

fn answering(path_end: String, status: u16, body: &'static str) -> String {
    proxy(move |request| {
        let is_meant = request.path.split('?').next().unwrap().ends_with(&path_end);
        is_meant.then(|| (status, String::new(), body.into()))
    })
}

/// Takes one request without a body on each connection.
fn with_tls(server: String) -> String {
    let directory = service_variable("WEIR_TEST_KAFKA_CERTIFICATES");
    let mut tls = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    tls.set_certificate_chain_file(format!("{directory}/server.pem")).unwrap();
    tls.set_private_key_file(format!("{directory}/server.key"), SslFiletype::PEM).unwrap();
    let (tls, listener) = (tls.build(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    let relay = move |client: TcpStream| -> Option<()> {
        let (mut client, mut onward) =
            (tls.accept(client).ok()?, TcpStream::connect(&server).ok()?);
        let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\r\n");
        write!(onward, "{head}\r\n\r\n").ok()?;
        onward.shutdown(std::net::Shutdown::Write).ok()?;
        let mut answer = BufReader::new(onward);
        let mut status = String::new();
        answer.read_line(&mut status).ok()?;
        write!(client, "{status}connection: close\r\n").ok()?;
        io::copy(&mut answer, &mut client).ok().map(drop)
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = relay(client)));
    address
}

fn running() -> Job {
    let mut job = Job::named("billing");
    job.kafka.write(&job.topic, 0, 1, std::time::Duration::ZERO);
    job.start("healthy", &[]);
    job.wait_for_checkpoint();
    job
}

#[test]
fn a_token_is_sent_over_tls_to_a_trusted_server_only() {
    let job = running();
    let url = format!("flink+https://{}", with_tls(guarded_by("Bearer flink-s3cret")));
    let trust = format!("ca_file = '{}/ca.pem'", service_variable("WEIR_TEST_KAFKA_CERTIFICATES"));
    let weir =
        |token: &str, trust: &str| Weir::connected_to(&url, &format!("token = '{token}'\n{trust}"));
    job.shown_with(&weir("flink-s3cret", &trust), json!({"state": "running"}));
    weir("old-s3cret", &trust).run("jobs").exits(1).complains("refused the login.*Check the token");
    weir("flink-s3cret", "").run("jobs").exits(1).complains("certificate");
}

#[test]
fn an_endpoint_that_misbehaves_is_explained_and_costs_only_its_own_rows() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    let group = kafka.group_at("billing", &topic, &[3]);
    let (silent, _listener) = silent_address();
    let overview = || "/jobs/overview".to_owned();
    let cases = [
        (
            answering("/config".into(), 200, r#"{"flink-version":"1.13.6"}"#),
            "this is Flink 1.13, and weir needs 1.15",
        ),
        (
            answering(overview(), 200, "<html>Sign in</html>"),
            "not understood.*REST API of a Flink JobManager",
        ),
        (answering(overview(), 404, "<html>"), "404.*REST API of a Flink JobManager"),
        (
            answering(
                overview(),
                503,
                r#"{"errors":["Service temporarily unavailable due to an ongoing leader election."]}"#,
            ),
            "leader election",
        ),
        (silent, "in time"),
    ];
    let both = format!("[connections.kafka]\nurl = {:?}", kafka.url());
    let runs = cases.map(|(address, complaint)| {
        let weir = Weir::connected_to(&format!("flink://{address}"), &both);
        (weir.spawn(&format!("lag {group} --json --timeout 5s")), complaint)
    });
    for (running, complaint) in runs {
        let lag = running.wait().exits(3).complains(&format!("main: .*{complaint}")).json();
        assert_has(named(&lag["consumers"], &group), json!({"messages": 7}));
    }
}

#[test]
fn an_odd_answer_about_one_job_leaves_that_figure_unknown() {
    let (odd, other) = (running(), running());
    let address = answering(format!("{}/checkpoints", odd.id), 200, r#"{"counts":"many"}"#);
    let weir = Weir::connected_to(&format!("flink://{address}"), "");
    other.shown_with(&weir, json!({"verdict": "ok"}));
    let jobs = weir.run("jobs --json").exits(3).complains("not understood").json();
    assert_has(
        named(&jobs["jobs"], &odd.name),
        json!({"verdict": "unknown", "checkpoints": null, "state": "running"}),
    );
    assert_has(&named(&jobs["jobs"], &other.name)["checkpoints"], json!({"interval_seconds": 0.5}));
}
