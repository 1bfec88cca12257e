//! Native consumer groups: Microsoft's Python store writes to Azurite, and a topic is the hub.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::hubs::namespace;
use super::{NAMESPACE, python, row};
use crate::support::console::ENTER;
use crate::support::kafka::Cluster;
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{HOUR, PATIENCE, http, service_variable, unique, wait_until};

pub struct Store {
    pub kafka: Cluster,
    pub hub: String,
    pub container: String,
}

pub fn account() -> String {
    service_variable("WEIR_TEST_AZURITE_CONNECTION_STRING")
}

impl Store {
    /// Each of the hub's partitions has ten events of an hour ago, and then ten new ones.
    pub fn new() -> Self {
        let kafka = Cluster::shared();
        let hub = kafka.topic("Orders", 2, &[]);
        for (partition, age) in [(0, HOUR), (1, HOUR), (0, Duration::ZERO), (1, Duration::ZERO)] {
            kafka.write(&hub, partition, 10, age);
        }
        Self { kafka, hub, container: unique("checkpoints") }
    }

    /// Gives a signature that may list the container.
    pub fn write(&self, steps: Value) -> String {
        let arguments = [&account(), &self.container, NAMESPACE, &self.hub, &steps.to_string()];
        python(include_str!("checkpoints.py"), &arguments)
    }

    pub fn weir(&self, more: &str) -> Weir {
        self.weir_with_amqp(&service_variable("WEIR_TEST_EVENT_HUBS_AMQP"), more, &account())
    }

    pub fn weir_with_amqp(&self, endpoint: &str, more: &str, account: &str) -> Weir {
        let store =
            format!("container = '{}'\nconnection_string.env = 'STORE'\n{more}", self.container);
        namespace(&format!(
            "amqp_endpoint = '{endpoint}'\n[[connections.main.checkpoints]]\n{store}"
        ))
        .with_variable("STORE", account)
    }

    /// `before` is given each request to Blob Storage, before Azurite is.
    pub fn weir_through_proxy(
        &self,
        before: impl Fn(&http::Request) + Send + Sync + 'static,
    ) -> Weir {
        let azurite = reqwest::Url::parse(&service_variable("WEIR_TEST_AZURITE")).unwrap();
        let origin = azurite.origin().ascii_serialization();
        let answer = move |request: &http::Request| {
            before(request);
            let onward = ureq::http::Request::builder()
                .method(&*request.method)
                .uri(format!("{origin}{}", request.path));
            let onward =
                request.headers.iter().fold(onward, |it, (name, value)| it.header(name, value));
            let (head, body) = http::send(onward.body(&request.body[..]).unwrap()).into_parts();
            let code = head
                .headers
                .get("x-ms-error-code")
                .map(|it| format!("x-ms-error-code: {}\r\n", it.to_str().unwrap()));
            (head.status.as_u16(), code.unwrap_or_default(), body)
        };
        let proxied = account().replace(azurite.authority(), &http::serve(answer, || None));
        self.weir_with_amqp(&service_variable("WEIR_TEST_EVENT_HUBS_AMQP"), "", &proxied)
    }
}

fn column(row: &Value, key: &str) -> Value {
    items(&row["partitions"]).iter().map(|partition| partition[key].clone()).collect()
}

#[test]
fn lag_age_and_owners_come_from_the_checkpoints() {
    let store = Store::new();
    store.write(json!([
        ["checkpoint", "$Default", 0, 8],
        ["checkpoint", "$Default", 1, 19],
        ["checkpoint", "current", 0, 9],
        ["checkpoint", "current", 1, 19],
        ["claim", "$Default", 0, "worker-a"],
        ["claim", "$Default", 1, ""],
        ["checkpoint", "partial", 0, 19],
    ]));
    let weir = store.weir("");
    let behind = row(&weir, "$default", 0);
    assert_has(&behind, json!({"stream": store.hub, "messages": 11, "verdict": "behind"}));
    assert_eq!(column(&behind, "messages"), json!([11, 0]));
    assert!((3599.0..4000.0).contains(&behind["age_seconds"].as_f64().unwrap()), "{behind:#}");
    assert_eq!(column(&json!({"partitions": behind["members"]}), "id"), json!(["worker-a"]));
    weir.run("lag '$Default'").exits(0).prints(r"behind +\$default");
    // The tenth event is the last old one, and a checkpoint on it means that it has been processed.
    assert_has(&row(&weir, "current", 0), json!({"messages": 10, "verdict": "ok"}));
    let partial = row(&weir, "partial", 3);
    assert_eq!(column(&partial, "error"), json!([null, "it has no checkpoint"]));

    let impatient = store.weir("ownership_expiry = '2s'");
    wait_until("the claim to lapse", || row(&impatient, "$default", 0)["verdict"] == "stopped");
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/$default{ENTER}")).shows(r"\$default .* 11 ");
    console.press("m").shows("Triage › messages").shows(r" 0 +9 ").quit();
}

#[test]
fn any_sdks_letter_case_is_found_and_two_of_them_are_pointed_out() {
    let store = Store::new();
    store.write(json!([
        ["checkpoint/", "Billing", 0, {"Sequencenumber": "14", "Offset": "9000"}],
        ["checkpoint/", "Billing", 1, {"sequencenumber": i64::MIN.to_string(), "offset": "9000"}],
    ]));
    let weir = store.weir("");
    let alone = row(&weir, "Billing", 3);
    assert_eq!(column(&alone, "messages"), json!([5, null]));
    assert_says(&alone, "reason", "has no sequence number");

    // Blobs are dated to the second.
    std::thread::sleep(Duration::from_millis(1100));
    store.write(json!([
        ["checkpoint", "Billing", 0, 17],
        ["checkpoint", "Billing", 1, 18],
        ["", "old", 0, {}]
    ]));
    let outcome = weir.run("lag Billing --json").exits(0).complains("1 blob in an older layout");
    let both = named(&outcome.json()["consumers"], "Billing").clone();
    assert_eq!(column(&both, "messages"), json!([2, 1]));
    assert_says(&both, "reason", "/Billing and .*/billing, and an SDK sees only one");
}

#[test]
fn a_kafka_namesake_is_kept_apart() {
    let store = Store::new();
    let group = store.kafka.group_at("billing", &store.hub, &[20, 18]);
    store.write(json!([["checkpoint", group, 0, 19], ["checkpoint", group, 1, 12],]));
    let weir = store.weir("");
    let rows = &weir.run(&format!("lag --stream {} --json", store.hub)).json()["consumers"];
    assert_has(named(rows, &group), json!({"messages": 2}));
    let namesake = format!("{group} ({})", store.container);
    assert_has(named(rows, &namesake), json!({"messages": 7}));
    assert_has(&row(&weir, &namesake, 0), json!({"messages": 7}));

    weir.run(&format!("seek '{namesake}' --to-earliest --execute")).exits(0);
    assert_has(&row(&weir, &namesake, 0), json!({"messages": 40}));
    assert_eq!(store.kafka.committed(&group, &store.hub, 2), [Some(20), Some(18)]);
}

#[test]
fn a_signature_works_and_a_store_that_cannot_be_read_is_a_gap() {
    let store = Store::new();
    let signature = store.write(json!([["checkpoint", "a", 0, 18], ["checkpoint", "a", 1, 18]]));
    let url = format!("{}/{}", service_variable("WEIR_TEST_AZURITE"), store.container);
    let signed = |signature: &str| {
        namespace(&format!("checkpoints = [{{ container = '{url}', sas = '{signature}' }}]"))
    };
    assert_has(&row(&signed(&signature), "a", 0), json!({"messages": 2}));

    let lag = format!("lag --stream {}", store.hub);
    let wrong = signed(&signature.replace("sig=", "sig=s3cret"));
    wrong.run(&lag).exits(3).complains("native consumer groups are missing: .* 403 .*generate-sas");
    let wrong = store.weir("").with_variable("STORE", account().replace("Key=YXp1", "Key=AAAA"));
    wrong.run(&lag).exits(3).complains("403 .*az storage account show-connection-string");
}

/// A proxy before Azurite, with the URL of the container behind it and the requests that came.
/// `change` is given each answer's body.
fn proxied(
    store: &Store,
    change: impl Fn(&mut Vec<u8>) + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<String>>>) {
    let account = reqwest::Url::parse(&service_variable("WEIR_TEST_AZURITE")).unwrap();
    let (origin, requests) =
        (account.origin().ascii_serialization(), Arc::<Mutex<Vec<_>>>::default());
    let noted = requests.clone();
    let answer = move |request: &http::Request| {
        noted.lock().push(request.path.clone());
        let onward = ureq::http::Request::get(format!("{origin}{}", request.path));
        let (head, mut body) = http::send(onward.body(&[][..]).unwrap()).into_parts();
        change(&mut body);
        (head.status.as_u16(), String::new(), body)
    };
    let address = http::serve(answer, || None);
    (format!("http://{address}{}/{}", account.path(), store.container), requests)
}

#[test]
fn a_store_that_does_not_answer_is_asked_once_and_costs_only_the_native_groups() {
    let store = Store::new();
    let group = store.kafka.group_at("billing", &store.hub, &[20, 18]);
    let signature = store.write(json!([["checkpoint", "a", 0, 18]]));
    let (url, requests) = proxied(&store, |_| std::thread::sleep(PATIENCE));
    let weir =
        namespace(&format!("checkpoints = [{{ container = '{url}', sas = '{signature}' }}]"));
    let outcome = weir.run(&format!("lag {group} --for 1s --timeout 10s --json")).exits(3);
    let lag = outcome.complains("Blob Storage container .* in time").json();
    assert_has(named(&lag["consumers"], &group), json!({"messages": 2}));
    assert_eq!(requests.lock().len(), 1);
}

#[test]
fn a_large_store_is_listed_within_the_byte_budget_and_its_rows_say_how_old_they_are() {
    let store = Store::new();
    let signature = store.write(json!([["checkpoint", "a", 0, 18], ["checkpoint", "a", 1, 18]]));
    // That is half a minute's worth.
    let (url, requests) = proxied(&store, |body| body.resize(4 << 20, b' '));
    let weir =
        namespace(&format!("checkpoints = [{{ container = '{url}', sas = '{signature}' }}]"));
    let lag = weir.run("lag a --for 5s --json").exits(0).json();
    assert_eq!(requests.lock().len(), 2, "the top level, and the namespace's folder");
    let row = named(&lag["consumers"], "a");
    assert_has(row, json!({"messages": 2, "messages_precision": "at-most"}));
    assert_says(row, "reason", r"its checkpoints were listed \d+s ago");
}
