//! Credentials, missing permissions and guards.

use serde_json::json;

use crate::support::aws::kinesis::shard;
use crate::support::aws::{Aws, REGION};
use crate::support::doctor::Doctor;
use crate::support::records::text;
use crate::support::weir::{Weir, assert_has, assert_says, named};

fn with_profiles(aws: &Aws, config: &str, profiles: &str) -> Weir {
    let weir = aws.equip(Weir::with_config(config));
    let path = weir.write_file("aws-config", profiles);
    weir.with_variable("AWS_CONFIG_FILE", path)
}

fn keys_used(aws: &Aws, action: &str) -> Vec<String> {
    let calls = aws.proxy.take_calls().into_iter().filter(|call| call.action == action);
    calls.map(|call| call.access_key).collect()
}

#[test]
fn a_profile_wins_over_the_environment_and_may_assume_a_role() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    let profiles = format!(
        "[profile base]\naws_access_key_id = BASEKEY\naws_secret_access_key = s3cret\n\
         [profile oncall]\nsource_profile = base\nrole_arn = arn:aws:iam::{}:role/oncall\n",
        aws.account
    );
    let weir = with_profiles(&aws, "", &profiles);
    let url = format!("-c kinesis://{REGION}");
    weir.run(&format!("streams {url} --profile base")).exits(0).prints("orders");
    assert_eq!(keys_used(&aws, "ListStreams"), ["BASEKEY"]);
    weir.run(&format!("streams {url} --profile oncall")).exits(0).prints("orders");
    assert!(matches!(&keys_used(&aws, "ListStreams")[..], [key] if key.starts_with("ASIA")));
    weir.run(&format!("reshard orders --to 2 {url} --profile oncall"))
        .exits(0)
        .prints("--profile oncall .*--execute");
    weir.run(&format!("streams {url} --profile absent"))
        .exits(2)
        .complains("no AWS profile .absent");
}

#[test]
fn expiring_credentials_are_fetched_again_and_a_failure_quotes_no_secret() {
    let aws = Aws::new();
    aws.queue("orders", None);
    let profiles = "[profile brief]\ncredential_process = sh brief.sh\n\
        [profile broken]\ncredential_process = sh -c 'echo s3cret; echo s3cret >&2; exit 1'\n\
        [profile sso]\nsso_session = work\nsso_account_id = 1\nsso_role_name = r\n\
        [sso-session work]\nsso_region = us-east-1\nsso_start_url = http://127.0.0.1:1/start\n";
    let weir = with_profiles(&aws, "", profiles);
    let expiry = r#"$(date -u -d @$(($(date +%s) + 2)) +%FT%TZ)"#;
    let credentials = json!({"Version": 1, "AccessKeyId": "KEY$$", "SecretAccessKey": "s3cret", "SessionToken": "s3cret", "Expiration": expiry});
    weir.write_file("brief.sh", format!("cat <<END\n{credentials}\nEND\n"));
    let line = format!("lag orders -c sqs://{REGION} --profile");
    weir.run(&format!("{line} brief --for 5s")).exits(0);
    let keys = keys_used(&aws, "GetQueueAttributes");
    assert_ne!(keys.first(), keys.last());

    weir.run(&format!("{line} broken")).exits(1).complains("credential_process failed");
    weir.run(&format!("{line} sso")).exits(1).complains("aws sso login");
    aws.proxy.intercept(|_, _| {
        Some((400, json!({"__type": "InvalidSignatureException", "message": "token:s3cret"})))
    });
    weir.run(&format!("{line} brief")).exits(1).complains("did not accept the credentials");
}

#[test]
fn a_session_of_aws_login_is_used_and_its_end_is_named() {
    let aws = Aws::new();
    aws.queue("orders", None);
    let session = format!("arn:aws:iam::{}:user/ada", aws.account);
    let weir = with_profiles(&aws, "", &format!("[profile web]\nlogin_session = {session}\n"));
    let line = format!("streams -c sqs://{REGION} --profile web");
    weir.run(&line).exits(1).complains("session of `aws login` has ended.*Run `aws login`");

    let keys = json!({
        "accessKeyId": "LOGINKEY", "secretAccessKey": "s3cret", "sessionToken": "s3cret",
        "accountId": aws.account, "expiresAt": "2999-01-01T00:00:00Z",
    });
    let token = json!({
        "accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "s3cret",
        "clientId": "arn:aws:signin:::devtools/same-device", "dpopKey": "s3cret",
    });
    let name = hex::encode(openssl::sha::sha256(session.as_bytes()));
    std::fs::create_dir_all(weir.home().join(".aws/login/cache")).unwrap();
    weir.write_file(&format!(".aws/login/cache/{name}.json"), token.to_string());
    weir.run(&line).exits(0).prints("orders");
    assert_eq!(keys_used(&aws, "ListQueues"), ["LOGINKEY"]);
}

#[test]
fn a_missing_permission_costs_one_column_and_is_named() {
    let aws = Aws::new();
    let (_, sequence) = aws.stream("orders", 1).put("k", "done");
    aws.lease_table("app");
    aws.put_lease("app", &shard(0), &sequence, json!({}));
    aws.queue("jobs", None).send(["waiting"]);
    let weir = aws.weir("kinesis", "applications.app.stream = 'orders'");

    aws.proxy.deny("GetRecords");
    let lag = weir.run("lag --json").exits(3).json();
    let backlog = &named(&lag["consumers"], "app")["partitions"][0];
    assert_has(
        backlog,
        json!({"position": sequence, "age_seconds": null, "error": "kinesis:GetRecords was denied"}),
    );
    for (call, action) in [
        ("ListStreams", "kinesis:ListStreams"),
        ("ListTables", "dynamodb:ListTables"),
        ("event-source-mappings", "lambda:ListEventSourceMappings"),
    ] {
        aws.proxy.deny(call);
        let lag = weir.run("lag --json").exits(3).json();
        assert_has(named(&lag["consumers"], "app"), json!({"verdict": "ok"}));
        assert_says(&lag["errors"][0], "message", &format!("{action} was denied"));
    }
    aws.proxy.deny("Scan");
    weir.run("streams").exits(3).prints("orders").complains("dynamodb:Scan was denied");

    aws.proxy.deny("GetMetricData");
    let lag = aws
        .weir("sqs", "")
        .run("lag --json")
        .exits(3)
        .complains("cloudwatch:GetMetricData was denied")
        .json();
    assert_has(named(&lag["consumers"], "jobs"), json!({"messages": 1, "age_seconds": null}));
}

#[test]
fn another_profile_of_a_production_account_is_under_its_guards() {
    let aws = Aws::new();
    let stream = aws.stream("orders", 1);
    let config = format!("[connections.prod]\nurl = 'kinesis://{REGION}'\nproduction = true");
    let weir = with_profiles(
        &aws,
        &config,
        "[profile mine]\naws_access_key_id = K\naws_secret_access_key = s3cret\n",
    );
    let line = format!("reshard orders --to 2 -c kinesis://{REGION} --profile mine --execute");
    weir.run(&line).exits(4).complains("--confirm orders");
    assert_eq!(stream.boundaries(), [0]);
    let run = weir.run(&format!("{line} --confirm orders --json")).exits(0).json();
    assert!(text(&run["plan"]["cluster"]).contains(&aws.account), "{run}");
}

#[test]
fn an_emulator_is_never_mixed_with_a_service_that_has_no_local_endpoint() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    // Were the guard to fail, the others would end at this closed port.
    let profile = "[default]\nendpoint_url = http://127.0.0.1:1\n";
    let weir = with_profiles(&aws, "", profile)
        .with_variable("AWS_ENDPOINT_URL", "")
        .with_variable("AWS_ENDPOINT_URL_KINESIS", &aws.proxy.url);
    let url = format!("-c kinesis://{REGION}");
    weir.run(&format!("streams {url}")).exits(0).prints("orders");
    weir.run(&format!("seek app --to-earliest {url}"))
        .exits(1)
        .complains("AWS_ENDPOINT_URL_DYNAMODB");
}

#[test]
fn the_doctor_gives_the_policy_for_a_denied_call_and_sends_no_write() {
    let aws = Aws::new();
    aws.stream("orders", 1);
    aws.proxy.deny("GetRecords");
    let weir = aws.equip(Weir::with_config(""));
    aws.proxy.take_calls();
    let doctor = Doctor::of(weir.run(&format!("doctor kinesis://{REGION} sqs://{REGION} --json")));
    doctor.allows("see shards", "yes").allows("read records", "no").allows("replay", "unknown");
    let [grant] = &doctor.missing_grants()[..] else { panic!("{:#}", doctor.0) };
    let statement: serde_json::Value = serde_json::from_str(grant).unwrap();
    assert_eq!(statement["Action"], json!(["kinesis:GetShardIterator", "kinesis:GetRecords"]));
    let is_read = |action: &str| {
        ["Get", "List", "Describe", "Scan", "event-source-mappings"]
            .iter()
            .any(|it| action.starts_with(it))
    };
    let others = Vec::from_iter(
        aws.proxy.take_calls().into_iter().map(|it| it.action).filter(|it| !is_read(it)),
    );
    assert_eq!(others, [""; 0]);
}
