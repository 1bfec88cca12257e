//! Credentials and permissions. A service account signs its own tokens, so no call leaves loopback.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::sign::Verifier;
use serde_json::json;

use crate::shop;
use crate::support::bastion::with_ssh;
use crate::support::doctor::Doctor;
use crate::support::pubsub::Project;
use crate::support::pubsub::front::error;
use crate::support::weir::{Weir, assert_has, named};

/// Without `PUBSUB_EMULATOR_HOST`, so `more` must give credentials.
fn at_endpoints(project: &Project, more: &str) -> Weir {
    let url = format!("'http://{}'", project.front.address);
    Weir::connected_to(
        &project.url(),
        &format!("endpoint = {url}\nmonitoring_endpoint = {url}\n{more}"),
    )
}

#[test]
fn a_service_account_signs_every_call_from_the_config_or_as_the_default() {
    let project = shop();
    project.front.backlog("billing", 0, 0);
    project.front.backlog("parked", 0, 0);
    let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
    let file = json!({
        "type": "service_account", "project_id": project.id, "private_key_id": "1",
        "client_email": "weir@example.iam.gserviceaccount.com",
        "private_key": String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap(),
    });
    let configured = at_endpoints(&project, "credentials_file = 'key.json'");
    let path = configured.write_file("key.json", file.to_string());
    let by_default =
        at_endpoints(&project, "").with_variable("GOOGLE_APPLICATION_CREDENTIALS", path);
    for weir in [&configured, &by_default] {
        weir.run("lag").exits(0).prints("billing");
        let calls = project.front.take_calls();
        assert!(calls.iter().any(|call| call.line == "GET timeSeries"));
        for call in calls {
            let token = call.authorization.strip_prefix("Bearer ").unwrap();
            let (signed, signature) = token.rsplit_once('.').unwrap();
            let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap();
            let mut verifier = Verifier::new(MessageDigest::sha256(), &key).unwrap();
            assert!(verifier.verify_oneshot(&signature, signed.as_bytes()).unwrap());
        }
    }
    let plan = configured.run("seek billing --to-latest --json").exits(0).json();
    assert_has(&plan["plan"], json!({"production": true}));
    project.front.intercept(|_| error(401, "UNAUTHENTICATED"));
    configured.run("lag").exits(1).complains("did not accept the credentials");
}

#[test]
fn a_broken_key_file_is_named_and_not_quoted() {
    let weir = at_endpoints(&Project::new(), "credentials_file = 'key.json'");
    for content in ["s3cret", r#"{"type": "service_account", "private_key": ["s3cret"]}"#] {
        weir.write_file("key.json", content);
        weir.run("lag").complains("key.json is not a file of Google credentials");
    }
}

#[test]
fn beside_the_emulator_no_credentials_are_looked_for() {
    let project = shop();
    let weir = project.weir("credentials_file = 'missing.json'");
    weir.run("layout orders").exits(0);
    assert!(project.front.take_calls().iter().all(|call| call.authorization.is_empty()));
}

#[test]
fn a_missing_permission_costs_only_its_own_part_and_is_named() {
    let project = shop();
    project.front.backlog("billing", 0, 0);
    let weir = project.weir("");
    project.front.deny("GET topics");
    let lag = weir.run("lag --json").exits(3).complains("pubsub.topics.list was denied").json();
    assert_has(named(&lag["consumers"], "billing"), json!({"messages": 0}));
    project.front.deny("GET snapshots");
    weir.run("layout orders").prints("billing").prints("pubsub.snapshots.list was denied");
}

#[test]
fn the_doctor_names_the_missing_role() {
    let project = shop();
    project.front.deny("GET topics");
    let doctor = Doctor::of(project.weir("").run("doctor --json"));
    let [grant] = &doctor.allows("see topics", "no").missing_grants()[..] else {
        panic!("{:#}", doctor.0)
    };
    assert!(grant.contains("--role=roles/pubsub.viewer"), "{grant}");
}

#[test]
fn a_bastion_is_refused_and_never_bypassed() {
    let weir = with_ssh(shop().weir("ssh = 'bastion'"));
    weir.run("streams").exits(2).complains("Pub/Sub cannot be reached through bastion");
}
