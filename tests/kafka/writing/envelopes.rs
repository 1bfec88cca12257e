//! Dead letters whose error is in the body.

use serde_json::json;

use super::{apply, assert_plan_says, blockers, plan};
use crate::support::console::{APPLY, ENTER};
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{draft, read, write};
use crate::support::records::text;
use crate::support::weir::{Weir, assert_has, items};

fn causes(weir: &Weir, line: &str) -> Vec<String> {
    let causes = weir.run(&format!("dlq causes {line} --json")).exits(0).json()["causes"].take();
    items(&causes).iter().map(|it| format!("{} {}", it["count"], text(&it["error"]))).collect()
}

#[test]
fn causes_are_found_in_the_body_and_only_the_payload_goes_back() {
    let kafka = Cluster::shared();
    let (origin, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    let payload = |n: u32| format!(r#"{{"n": {n}, "total": 1.10, "shop": "s{}"}}"#, n % 2);
    let letter = |n: u32| {
        let error = json!({"type": if n < 3 { "Invalid" } else { "Timeout" }, "message": "failed"});
        draft(format!(
            r#"{{"error":{error},"topic":"{origin}","key":"k{n}","payload":{}}}"#,
            payload(n)
        ))
    };
    write(&kafka, &queue, (0..5).map(letter));
    let weir = kafka.weir();
    assert_eq!(causes(&weir, &queue), ["3 Invalid", "2 Timeout"]);
    weir.run(&format!("dlq causes {queue} --by .value.payload.shop"))
        .exits(0)
        .prints(" 3 .*\n +s0")
        .prints(" 2 .*\n +s1");

    let one = apply(&weir, &format!("dlq redrive {queue} --limit 1"));
    assert_has(&one["plan"]["sample"][0]["value"], json!({"n": 0}));
    assert_plan_says(&one["plan"], "only the payload is sent: .value.payload");

    let mut console = weir.console("");
    console.shows("Triage").press(&format!("4/{queue}{ENTER}")).shows(&format!("▸ .*{queue}"));
    console.press(ENTER).shows("▸ .*Invalid").press(&format!("d{ENTER}")).shows("▸Cancel");
    console.press(APPLY).shows("applied").quit();
    let sent = read(&kafka, &origin, 1);
    assert_eq!(Vec::from_iter(sent.iter().map(|it| it.text())), [0, 1, 2].map(payload));
    assert_eq!(sent[1].key.as_deref(), Some(&b"k1"[..]));
}

#[test]
fn an_unclear_payload_blocks_the_plan_until_it_is_named() {
    let kafka = Cluster::shared();
    let (origin, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    let body =
        json!({"data": {"a": 1}, "error": "no", "payload": {"b": 2}, "topic": origin}).to_string();
    write(&kafka, &queue, [draft(&body)]);
    let (weir, redrive) = (kafka.weir(), format!("dlq redrive {queue}"));
    assert_eq!(blockers(&plan(&weir, &redrive)), ["unclear-payload"]);
    weir.run(&format!("{redrive} --execute"))
        .exits(4)
        .complains(".value.data, .value.payload(?s:.*)--payload");
    assert_eq!(
        blockers(&plan(&weir, &format!("{redrive} --payload .value.none"))),
        ["unclear-payload"]
    );

    apply(&weir, &format!("{redrive} --payload .value.data"));
    apply(&weir, &format!("{redrive} --payload .value --again"));
    let convention = "[[dead_letters.conventions]]\nname = 'ours'\nerror = '.value.error'\n\
        stream = '.value.topic'\npayload = '.value.payload'";
    apply(&kafka.weir_with(convention), &format!("{redrive} --again"));
    let sent = read(&kafka, &origin, 1);
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| it.text())),
        [r#"{"a":1}"#, &body, r#"{"b":2}"#]
    );
}
