//! OAUTHBEARER, against a listener that ends each session when its token expires.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::json;

use super::{
    WITHOUT_TLS, assert_measures, backlog, jwt, jwt_for, jwt_header, listener, with_program,
};
use crate::support::console::{ENTER, REFRESH};
use crate::support::kafka::Cluster;
use crate::support::network::Tap;
use crate::support::weir::Weir;
use crate::support::{HOUR, http, wait_until};
use crate::writing::copies::{assert_whole, fill};

const SHORT_LIFE: Duration = Duration::from_secs(8);

/// A token endpoint with one client.
#[derive(Default)]
struct Issuer {
    issued: AtomicUsize,
    has_revoked: AtomicBool,
}

impl Issuer {
    fn start(life: Duration) -> (Arc<Self>, String) {
        let issuer = Arc::new(Self::default());
        let own = issuer.clone();
        let answer = move |request: &http::Request| {
            let login = format!("Basic {}", BASE64_STANDARD.encode("oncall:client-s3cret"));
            let is_known =
                request.header("authorization") == login && !own.has_revoked.load(Relaxed);
            let (status, body) = match &request.body[..] {
                b"grant_type=client_credentials&scope=kafka" if is_known => {
                    own.issued.fetch_add(1, Relaxed);
                    (200, json!({"access_token": jwt_for(life), "expires_in": life.as_secs()}))
                }
                _ => (
                    401,
                    json!({"error": "invalid_client", "error_description": "s3cret is wrong"}),
                ),
            };
            (status, String::new(), body.to_string().into())
        };
        (issuer, format!("http://{}/token", http::serve(answer, || None)))
    }
}

fn oidc(endpoint: &str) -> Weir {
    let config = format!(
        "{WITHOUT_TLS}\n[connections.main.properties.sasl.oauthbearer]\ntoken.endpoint.url = '{endpoint}'\n\
         client.id = 'oncall'\nclient.secret = 'client-s3cret'\nscope = 'kafka'\n\
         [watch]\ninterval = '300ms'\nmax_requests_per_second = 5000"
    );
    Weir::connected_to(&format!("kafka://{}", listener("OAUTH")), &config)
}

#[test]
fn a_console_and_a_replay_outlive_several_expiries() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, 3000);
    let group = kafka.group_at("billing", &source, &[993, 1000, 1000]);
    let (issuer, endpoint) = Issuer::start(SHORT_LIFE);
    let weir = oidc(&endpoint);
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("{group} .* 7 "));

    // At this rate it lasts almost four lives of a token.
    let mut replay = weir.spawn(&format!("replay {source} --into {target} --rate 100 --execute"));
    wait_until("the replay", || {
        let screen = console.screen();
        assert!(!screen.contains("rejected") && !screen.contains(&jwt_header()), "{screen}");
        replay.has_ended()
    });
    let outcome = replay.wait().exits(0);
    assert_whole(&kafka, &target, 3000, 0);
    assert!(issuer.issued.load(Relaxed) >= 8);
    kafka.commit(&group, &source, &[957]);
    console.shows(&format!("{group} .* 43 ")).press("m").shows("Triage › messages").shows(" 2871");

    issuer.has_revoked.store(true, Relaxed);
    console.shows("OAuth sign-in failed: the token endpoint answered 401");
    issuer.has_revoked.store(false, Relaxed);
    console.press(REFRESH).stops_showing("sign-in failed").quit();
    let mut search = Command::new("grep");
    let found = search.args(["-rq", &jwt_header()]).arg(weir.state_directory()).status().unwrap();
    assert!(found.code() == Some(1) && !outcome.to_string().contains(&jwt_header()));
}

#[test]
fn confluents_java_and_kcat_files_send_their_extensions() {
    let kafka = Cluster::shared();
    let ((_, group), (_, endpoint)) = (backlog(&kafka), Issuer::start(HOUR));
    let java = "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.\
        OAuthBearerLoginCallbackHandler\n\
        sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
        clientId='oncall' scope='kafka' clientSecret='client-s3cret' \
        extension_identityPoolId='pool-1' extension_logicalCluster='lkc-1';";
    let kcat = "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=oncall\n\
        sasl.oauthbearer.client.secret=client-s3cret\nsasl.oauthbearer.scope=kafka\n\
        sasl.oauthbearer.extensions=identityPoolId=pool-1, logicalCluster=lkc-1";
    for own in [java, kcat] {
        let tap = Tap::before(&listener("OAUTH"));
        let weir = Weir::connected_to(&format!("kafka://{}", tap.address), "properties_file = 'p'");
        let common = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
        weir.write_file(
            "p",
            format!("{common}\nsasl.oauthbearer.token.endpoint.url={endpoint}\n{own}"),
        );
        assert_measures(&weir, &group);
        assert!(tap.sent().contains("\x01identityPoolId=pool-1\x01logicalCluster=lkc-1\x01"));
    }
}

#[test]
fn a_refused_client_is_told_the_code_and_nothing_else() {
    let (issuer, endpoint) = Issuer::start(HOUR);
    issuer.has_revoked.store(true, Relaxed);
    oidc(&endpoint)
        .run("lag")
        .exits(1)
        .complains(r"401 Unauthorized \(invalid_client\). Check the client's id");
    oidc("http://idp.example/token")
        .run("lag")
        .exits(2)
        .complains("line 5: the URL must be https://");
}

#[test]
fn a_command_gives_the_token_and_is_named_when_that_is_no_good() {
    let kafka = Cluster::shared();
    let (_, group) = backlog(&kafka);
    let printing = |token: &str| {
        let config = format!("{WITHOUT_TLS}\ntoken = {{ command = ['issue'] }}");
        let weir = Weir::connected_to(&format!("kafka://{}", listener("OAUTH")), &config);
        with_program(weir, "issue", &format!("echo '{token}'"))
    };
    assert_measures(&printing(&jwt_for(HOUR)), &group);
    for (token, exit_code, complaint) in [
        (&*jwt(Timestamp::now() - 2 * HOUR), 1, "the token expired 2h.*the command `issue` gives"),
        ("opaque-s3cret", 1, "rejected the SASL authentication.*the command `issue` gives"),
        ("Token: s3cret", 2, "the command `issue` gave more than a token"),
    ] {
        let outcome = printing(token).run("lag").exits(exit_code).complains(complaint);
        assert!(!outcome.stderr.contains(&jwt_header()));
    }
}
