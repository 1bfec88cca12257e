//! The tokens of MSK, Google and Entra. The broker can judge only the last, so the others are
//! taken from the wire and compared with what their vendors' libraries make.

use std::collections::BTreeSet;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jiff::Timestamp;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::sign::Verifier;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    NAMESPACE, WITHOUT_TLS, assert_measures, backlog, jwt_for, leading_to, listener, python,
    with_program,
};
use crate::support::aws::Aws;
use crate::support::kafka::Cluster;
use crate::support::network::Tap;
use crate::support::weir::Weir;
use crate::support::{HOUR, http, output_of, service_variable};

const MSK: &str = "b-1.shop.ab12.c3.kafka.eu-west-1.amazonaws.com:9098";
const GOOGLE: &str = "bootstrap.shop.europe-west1.managedkafka.my-project.cloud.goog:9092";
const ACCOUNT: &str = "oncall@my-project.iam.gserviceaccount.com";

const MSK_SIGNER: &str = "
import datetime, sys, botocore.auth, botocore.credentials
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
botocore.auth.get_current_datetime = lambda: datetime.datetime.strptime(sys.argv[1], '%Y%m%dT%H%M%SZ')
class Keys(botocore.credentials.CredentialProvider):
    def load(self):
        return botocore.credentials.Credentials(*sys.argv[2:])
print(signer.generate_auth_token_from_credentials_provider('eu-west-1', Keys())[0])
";

fn decoded(part: &str) -> String {
    String::from_utf8(BASE64.decode(part).unwrap()).unwrap()
}

fn captured(pattern: &str, text: &str) -> String {
    let Some(found) = Regex::new(pattern).unwrap().captures(text) else {
        panic!("/{pattern}/ in {text}")
    };
    found[1].to_owned()
}

/// The token that weir shows to `host`, which rejects it with `complaint`.
#[track_caller]
fn token_shown(host: &str, config: &str, equip: impl Fn(Weir) -> Weir, complaint: &str) -> String {
    let tap = Tap::before(&listener("OAUTH"));
    let config = format!("{}\n{WITHOUT_TLS}\n{config}", leading_to(host, &tap.address));
    let weir = equip(Weir::connected_to(&format!("kafka://{host}"), &config));
    let outcome = weir.run("lag").exits(1).complains(complaint);
    let token = captured("auth=Bearer ([^\x01]+)", &tap.sent());
    assert!(!outcome.stderr.contains(&token[token.len() - 20..]));
    token
}

fn with_aws_profile(weir: Weir) -> Weir {
    let keys = "[oncall]\naws_access_key_id = AKIDONCALL\naws_secret_access_key = aws-s3cret\n\
                aws_session_token = session/s3cret+=";
    let file = weir.write_file("aws", keys);
    weir.with_variable("AWS_SHARED_CREDENTIALS_FILE", file)
        .with_variable("AWS_EC2_METADATA_DISABLED", "true")
        .with_variable("AWS_ENDPOINT_URL", service_variable("WEIR_TEST_AWS"))
}

#[test]
fn msks_token_is_that_of_awss_signer_for_the_same_keys_and_clock() {
    let equip = |weir: Weir| {
        let file = "sasl.mechanism=AWS_MSK_IAM\n\
            sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsProfileName=\"oncall\";\n\
            sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler";
        weir.write_file("client.properties", file);
        with_aws_profile(weir)
    };
    let complaint = "Amazon MSK sign-in with IAM failed: .*`aws sso login --profile oncall`";
    let own = decoded(&token_shown(MSK, "properties_file = 'client.properties'", equip, complaint));
    let time = captured(r"X-Amz-Date=(\w+)", &own);
    let vendors = python(MSK_SIGNER, &[&time, "AKIDONCALL", "aws-s3cret", "session/s3cret+="]);
    let parts = |url: &str| {
        let signed = url.split("&User-Agent=").next().unwrap();
        BTreeSet::from_iter(signed.split(['?', '&']).map(str::to_owned))
    };
    assert_eq!(parts(&own), parts(&decoded(&vendors)));
    assert!(own.contains("&X-Amz-Signature=") && own.contains("&User-Agent=weir"));
}

#[test]
fn a_role_is_assumed_and_signs_in_place_of_the_profile() {
    let config =
        "sign_in = 'aws'\nprofile = 'oncall'\nrole = 'arn:aws:iam::123456789012:role/watcher'";
    let url = decoded(&token_shown(MSK, config, with_aws_profile, "kafka-cluster:Connect"));
    assert!(
        url.contains("X-Amz-Credential=ASIA") && url.contains("%2Feu-west-1%2Fkafka-cluster%2F"),
        "{url}"
    );
}

#[test]
fn a_role_keeps_one_session_name_so_that_msks_principal_never_changes() {
    let aws = Aws::new();
    let role = format!("arn:aws:iam::{}:role/watcher", aws.account);
    let profiles = format!(
        "[profile base]\naws_access_key_id = BASEKEY\naws_secret_access_key = s3cret\n\
         [profile plain]\nsource_profile = base\nrole_arn = {role}\n\
         [profile named]\nsource_profile = base\nrole_arn = {role}\nrole_session_name = ada\n"
    );
    let equip = |weir: Weir| {
        let files = [weir.write_file("aws", &profiles), weir.write_file("token", "s3cret")];
        weir.with_variable("AWS_CONFIG_FILE", &files[0])
            .with_variable("AWS_WEB_IDENTITY_TOKEN_FILE", &files[1])
            .with_variable("AWS_ROLE_ARN", &role)
            .with_variable("AWS_EC2_METADATA_DISABLED", "true")
            .with_variable("AWS_ENDPOINT_URL", &aws.proxy.url)
    };
    for (config, expected) in
        [("profile = 'plain'", "weir"), ("profile = 'named'", "ada"), ("", "weir")]
    {
        token_shown(MSK, &format!("sign_in = 'aws'\n{config}"), equip, "kafka-cluster:Connect");
        let calls = aws.proxy.take_calls();
        assert_eq!(captured("RoleSessionName=([^&]+)", &calls[0].text), expected, "{config}");
    }
}

/// Google's token endpoint, and the key of the one service account that it knows.
fn google_endpoint() -> (String, String) {
    let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
    let pem = String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap();
    let answer = move |request: &http::Request| {
        let body = String::from_utf8_lossy(&request.body);
        let is_signed = |jwt: &str| {
            let (text, signature) = jwt.rsplit_once('.').unwrap();
            let mut verifier = Verifier::new(MessageDigest::sha256(), &key).unwrap();
            verifier.verify_oneshot(&BASE64.decode(signature).unwrap(), text.as_bytes()).unwrap()
                && decoded(text.split_once('.').unwrap().1).contains("auth/cloud-platform")
        };
        let token =
            json!({"access_token": "ya29.s3cret", "expires_in": 1800, "token_type": "Bearer"});
        let (status, answer) = match &*request.path {
            "/tokeninfo" if body == "access_token=ya29.s3cret" => {
                (200, json!({"email": "ada@example.com", "expires_in": "1700"}))
            }
            "/token" if body.contains("refresh-s3cret") => (200, token),
            "/token"
                if body.contains("assertion=")
                    && is_signed(&captured(r"assertion=([\w.-]+)", &body)) =>
            {
                (200, token)
            }
            _ => (400, json!({"error": "invalid_grant"})),
        };
        (status, "content-type: application/json\r\n".to_owned(), answer.to_string().into())
    };
    (format!("http://{}/token", http::serve(answer, || None)), pem)
}

fn google_token(file: &Value) -> String {
    let equip = |weir: Weir| {
        let path = weir.write_file("key.json", file.to_string());
        weir.with_variable("GOOGLE_APPLICATION_CREDENTIALS", path)
    };
    let complaint = "Google sign-in to Google's managed Kafka failed: .*`gcloud auth application-default login`";
    token_shown(GOOGLE, "properties.sasl.mechanism = 'OAUTHBEARER'", equip, complaint)
}

/// With its times taken out, and the seconds between them.
fn timeless(token: &str) -> (Vec<String>, i64) {
    let mut parts: Vec<_> = token.split('.').map(decoded).collect();
    let claims: Value = serde_json::from_str(&parts[1]).unwrap();
    let [exp, iat] = ["exp", "iat"].map(|name| claims[name].as_i64().unwrap());
    assert!((Timestamp::now().as_second() - iat).abs() < 300);
    parts[1] = parts[1].replace(&exp.to_string(), "EXP").replace(&iat.to_string(), "IAT");
    (parts, exp - iat)
}

#[test]
fn googles_token_is_that_of_its_login_handler_for_the_same_key() {
    let (endpoint, pem) = google_endpoint();
    let key = json!({
        "type": "service_account", "project_id": "my-project", "client_id": "1", "private_key_id": "1",
        "client_email": ACCOUNT, "private_key": pem, "token_uri": endpoint,
    });
    let home = Weir::with_config("");
    let vendors = output_of(
        Command::new("java")
            .args([
                "-XX:TieredStopAtLevel=1",
                "-cp",
                &service_variable("WEIR_TEST_GOOGLE_LOGIN_CLASSPATH"),
            ])
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/managed/GoogleToken.java"))
            .env("GOOGLE_APPLICATION_CREDENTIALS", home.write_file("key.json", key.to_string()))
            .env("NO_GCE_CHECK", "true"),
    );
    let ((own, life), (vendors, their_life)) = (timeless(&google_token(&key)), timeless(&vendors));
    assert_eq!(own, vendors);
    assert!(
        [life, their_life].iter().all(|life| (1780..=1800).contains(life)),
        "{life} {their_life}"
    );
}

#[test]
fn a_google_user_is_asked_for_by_name_and_an_ended_login_is_told() {
    let (endpoint, _) = google_endpoint();
    let mut file = json!({
        "type": "authorized_user", "client_id": "1", "client_secret": "s3cret",
        "refresh_token": "refresh-s3cret", "token_uri": endpoint,
    });
    let (parts, life) = timeless(&google_token(&file));
    assert_eq!(parts[1], r#"{"exp":EXP,"iat":IAT,"scope":"kafka","sub":"ada@example.com"}"#);
    assert!((1680..=1700).contains(&life), "{life}");

    file["refresh_token"] = "revoked".into();
    let config =
        format!("credentials_file = 'user.json'\n{}", leading_to(GOOGLE, &listener("OAUTH")));
    let weir = Weir::connected_to(&format!("kafka://{GOOGLE}"), &config);
    weir.write_file("user.json", file.to_string());
    weir.run("lag")
        .exits(1)
        .complains("Google sign-in failed: .*`gcloud auth application-default login`");
}

fn on_entra(more: &str) -> Weir {
    let mapping = leading_to(&format!("{NAMESPACE}:9093"), &listener("OAUTH"));
    Weir::connected_to(
        "eventhubs://shop",
        &format!("{mapping}\n{WITHOUT_TLS}\nsign_in = 'azure'\n{more}"),
    )
}

#[test]
fn the_azure_cli_is_asked_for_the_namespaces_own_scope() {
    let kafka = Cluster::shared();
    let (_, group) = backlog(&kafka);
    let expiry = (Timestamp::now() + HOUR).as_second();
    let answer = json!({"accessToken": jwt_for(HOUR), "expires_on": expiry, "tokenType": "Bearer"});
    let script =
        format!("case \"$*\" in *'--scope https://{NAMESPACE}/.default'*) echo '{answer}';; esac");
    assert_measures(&with_program(on_entra(""), "az", &script), &group);

    let ended =
        with_program(on_entra(""), "az", "echo 'AADSTS700082: s3cret has expired' >&2; exit 1");
    let complaint =
        r"Entra sign-in failed: the Azure CLI gave no token \(AADSTS700082\). Run `az login`";
    ended.run("lag").exits(1).complains(complaint);
}

#[test]
fn a_managed_identity_gives_the_token_where_it_is_asked_for() {
    let kafka = Cluster::shared();
    let (_, group) = backlog(&kafka);
    let answer = |request: &http::Request| {
        let expiry = (Timestamp::now() + HOUR).as_second().to_string();
        let token = json!({"access_token": jwt_for(HOUR), "expires_on": expiry, "token_type": "Bearer", "resource": ""});
        let is_right =
            request.path.contains(NAMESPACE) && request.header("x-identity-header") == "s3cret";
        (if is_right { 200 } else { 400 }, String::new(), token.to_string().into())
    };
    let weir = on_entra("managed_identity = true")
        .with_variable(
            "IDENTITY_ENDPOINT",
            format!("http://{}/token", http::serve(answer, || None)),
        )
        .with_variable("IDENTITY_HEADER", "s3cret");
    assert_measures(&weir, &group);
}

#[test]
fn a_wrong_api_key_names_confluent_and_its_command() {
    let (host, keys) = ("pkc-1.eu-west-1.aws.confluent.cloud:9092", listener("CERTIFICATES"));
    let config = format!(
        "{}\nproperties.ssl = {{ ca.location = '{keys}/ca.pem', endpoint.identification.algorithm = 'none' }}",
        leading_to(host, &listener("SASL_SSL"))
    );
    let run =
        |login: &str| Weir::connected_to(&format!("kafka://{login}{host}"), &config).run("lag");
    run("").exits(2).complains("Confluent Cloud needs an API key or OAuth");
    run("KEY:wrong-s3cret@")
        .exits(1)
        .complains("Confluent Cloud failed: .*`confluent api-key create");
}
