//! That a filter's shortcuts change no answer.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "-0",
    "1",
    "2",
    "-3",
    "1000",
    "1.0",
    "1.10",
    "2.5e1",
    "1e400",
    "9007199254740993",
    "123456789012345678901234567890",
    r#""""#,
    r#""a""#,
    r#""ab""#,
    r#""2""#,
    r#""1.0""#,
    r#""\u0061""#,
    r#""é""#,
];
const CONSTANTS: &[&str] =
    &["null", "true", "false", "0", "1", "2", "-3", "1.1", "1e3", r#""a""#, r#""2""#, r#""é""#];
const NAMES: &[&str] = &["a", "b", "offset", r"\u0061"];
const PATHS: &[&str] =
    &[".a", ".b", ".a", ".b", ".a.b", ".b.a?", ".a[]", ".b[].a", ".a[]?", ".offset", ".c", ".a[0]"];
const TESTS: &[&str] = &[
    r#"startswith("a")"#,
    r#"endswith("a")"#,
    r#"contains("b")"#,
    r#"test("^A.$"; "i")"#,
    r#"test("2")"#,
    r#"IN("a", 2, 1.1)"#,
];
const OPERATORS: &[&str] =
    &["==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "and", "or"];

fn object(values: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let member = (select(NAMES), values).prop_map(|(name, value)| format!(r#""{name}": {value}"#));
    prop::collection::vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(",")))
}

fn value() -> impl Strategy<Value = String> {
    let values = select(SCALARS).prop_map(str::to_owned).prop_recursive(2, 6, 3, |inner| {
        let list = prop::collection::vec(inner.clone(), 0..3);
        prop_oneof![object(inner), list.prop_map(|items| format!("[{}]", items.join(",")))]
    });
    // Some are cut off, or have more after their end.
    (object(values), 0..20).prop_map(|(json, damage)| match damage {
        0 => json[..json.len() - 1].to_owned(),
        1 => json + "]",
        _ => json,
    })
}

/// An expression whose paths start at `root`.
fn expression(root: &'static str) -> impl Strategy<Value = String> {
    let path = move || select(PATHS).prop_map(move |path| format!("{root}{path}"));
    let text_test = (path(), select(TESTS));
    let leaves = prop_oneof![
        4 => path(),
        3 => select(CONSTANTS).prop_map(str::to_owned),
        2 => text_test.prop_map(|(path, test)| format!("({path} | {test})")),
    ];
    leaves.prop_recursive(3, 8, 2, |inner| {
        let operation = (inner.clone(), select(OPERATORS), inner.clone());
        prop_oneof![
            8 => operation.prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
            1 => inner.clone().prop_map(|inner| format!("({inner} | not)")),
            1 => inner.prop_map(|inner| format!("(-({inner}))")),
        ]
    })
}

fn filter() -> impl Strategy<Value = String> {
    let within = || (select(PATHS), expression(""));
    prop_oneof![
        4 => expression(".value"),
        1 => expression(".value").prop_map(|test| format!("select({test})")),
        1 => expression("").prop_map(|test| format!(".value | {test}")),
        1 => within().prop_map(|(path, test)| format!(".value{path} | select({test})")),
        1 => (within(), select(&["", " | not", " or .value.b"][..]))
            .prop_map(|((path, test), more)| format!("any(.value{path}; {test}){more}")),
    ]
}

#[test]
fn the_answers_are_those_of_jaq_on_the_whole_value() {
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() };
    let (decoder, conventions) = (Decoder::default(), Conventions::default());
    let (tried, ruled_out) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    proptest!(config, |(jq in filter(), values in prop::collection::vec(value(), 40))| {
        let compile = |jq: &str| Filter::new(&Query { jq: Some(jq.to_owned()), ..Query::default() });
        // Here the value is parsed whole, and only jaq runs.
        let whole = format!("{{value: (.value | tojson | fromjson)}} | {jq}");
        let (quick, plain) = (compile(&jq).unwrap(), compile(&whole).unwrap());
        for json in values {
            let record = record(&json);
            let [found, expected] = [&quick, &plain].map(|it| it.test(&record, &decoder, &conventions).unwrap());
            let is_ruled_out = is_ruled_out(&quick, &record);
            if crate::payload::json::check(&json).is_ok() {
                prop_assert_eq!(&found, &expected, "{} on {}", jq, json);
            }
            prop_assert!(!is_ruled_out || expected == Outcome::Miss, "{jq} on {json}");
            tried.set(tried.get() + 1);
            ruled_out.set(ruled_out.get() + usize::from(is_ruled_out));
        }
    });
    assert!(ruled_out.get() * 10 > tried.get(), "only {ruled_out:?} of {tried:?} took a shortcut");
}

#[test]
fn the_usual_searches_are_ruled_out_without_jaq() {
    for jq in [
        ".value.id % 1000 == 0",
        ".value.by.tier > 2 and .value.id > 5",
        ".value.lines[].n > 5 or .value.missing.deeper",
        r#"(.value.status | IN("paid", "sent")) or (.value.by.name | test("^b"; "i"))"#,
        r#"(.value.lines | length) > 1 and .value.status == "paid""#,
        "any(.value.lines[]; .n * 2 < -1.5)",
        r#".value | select(.city | endswith("x"))"#,
    ] {
        let filter = Filter::new(&format!("where:{jq}").parse().unwrap()).unwrap();
        assert!(is_ruled_out(&filter, &order()), "{jq}");
    }
}
