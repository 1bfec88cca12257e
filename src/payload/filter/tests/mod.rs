mod answers;
mod meaning;
mod shortcuts;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{SchemaId, SchemaLanguage, SchemaSource};
use crate::payload::testing::{header, record};

const ORDER: &str = r#"{"id": 9007199254740993, "status": "failed", "city": "Z\u00fcrich",
    "by": {"name": "Ada", "tier": 2}, "lines": [{"n": 1}, {"n": 5}], "field": "status"}"#;

fn order() -> Record {
    let headers = vec![header("trace", "t-1"), header("trace", "a=b")];
    Record { key: Some("order-7".into()), headers, ..record(ORDER) }
}

fn outcome(line: &str, record: &Record) -> Outcome {
    let mut decoder = Decoder::default();
    let text = r#""string""#.to_owned();
    let strings = SchemaSource { language: SchemaLanguage::Avro, text, references: vec![] };
    decoder.learn(SchemaId::Number(1), Ok(&strings));
    decoder.learn(SchemaId::Number(2), Err("the registry does not have it".to_owned()));
    let filter = Filter::new(&line.parse().unwrap()).unwrap_or_else(|it| panic!("{line}: {it}"));
    let outcome = filter.test(record, &decoder, &Conventions::default()).unwrap();
    let is_no = matches!(outcome, Outcome::Miss | Outcome::Failed(_));
    assert!(is_no || !is_ruled_out(&filter, record), "{line}");
    outcome
}

fn is_ruled_out(filter: &Filter, record: &Record) -> bool {
    let headers = Vec::from_iter(record.headers.iter().map(|it| (&*it.name, it.value.as_deref())));
    let (key, value) = (record.key.as_deref(), record.value.as_deref());
    filter.rules_out(&Received { key, value, headers: &headers }, &Encodings::default())
}

fn refusal(line: &str) -> String {
    let filter = line.parse().and_then(|query| Filter::new(&query));
    filter.err().unwrap_or_else(|| panic!("{line} was accepted")).to_string()
}

#[test]
fn every_test_must_pass() {
    let matching = [
        "",
        "key:order-7 header:trace header:trace=a=b",
        "failed Ada order-7 t-1",
        "Zürich",
        "/Z.rich/",
        "FAILED /ADA/ case:any",
        r#"failed .key == "order-7""#,
    ];
    for line in matching {
        assert_eq!(outcome(line, &order()), Outcome::Match, "{line}");
    }
    let missing = [
        "key:order",
        "header:trace=t",
        "header:span",
        "failed Bob",
        "FAILED",
        "Z.rich",
        "Bob .key",
    ];
    for line in missing {
        assert_eq!(outcome(line, &order()), Outcome::Miss, "{line}");
    }
}

#[test]
fn encoded_keys_and_values_are_searched_decoded() {
    let avro = b"\0\0\0\0\x01\x04hi";
    let encoded = Record { key: Some(avro[..].into()), ..record(avro) };
    for line in ["key:hi", r#"/^"hi"$/"#, r#".value == "hi""#] {
        assert_eq!(outcome(line, &encoded), Outcome::Match, "{line}");
    }
    assert_eq!(outcome(r#"key:"""#, &record("")), Outcome::Miss, "a null key is not empty");
}

#[test]
fn picking_fields_changes_no_answer() {
    let cases = [
        (r#".value.status == "failed" and .partition == "3""#, true),
        (".value.id == 9007199254740993", true),
        (".value.id == 9007199254740992", false),
        (".value.by.tier * 2 == 4 and (.value.by | length) == 2", true),
        (r#".value | select(.by.tier > 1) | .city == "Zürich""#, true),
        (r#".value[.value.field] == "failed""#, true),
        (".value.lines[].n > 4", true),
        (".value | .by as $by | .lines[$by.tier - 1].n == 5", true),
        (r#".value | if .nope then .a else .by end | .name == "Ada""#, true),
        (r#".value | (.nope // .by) | has("tier")"#, true),
        (r#"any(.headers[]; .value == "t-1")"#, true),
        (r#".value | "\(.by.name)!" == "Ada!""#, true),
        (r#".value | {status} == {status: "failed"}"#, true),
        (r#"[.. | strings] | index("Ada") != null"#, true),
        (r#".value.city == "Zürich" and "Ada" == .value.by.name"#, true),
        (".value.nope.deeper", false),
        (".value_error or .dead_letter", false),
    ];
    for (jq, expected) in cases {
        let expected = if expected { Outcome::Match } else { Outcome::Miss };
        assert_eq!(outcome(&format!("where:{jq}"), &order()), expected, "{jq}");
        let whole = format!("where:first(.) | {jq}");
        assert_eq!(outcome(&whole, &order()), expected, "{whole}");
    }
}

#[test]
fn a_shortcut_loses_no_match() {
    let plain = &br#"{"status": "failed", "tags": ["a", "b"]}"#[..];
    let cases = [
        (plain, r#".value.status == "absent" or .value.tags[] == "b""#),
        (plain, r#".value.status == "absent" or (.value.tags | length) == 2"#),
        (plain, r#".value.status != "absent" and (.value.status | startswith("fa"))"#),
        (plain, r#".value.status == "absent" | not"#),
        (plain, r#".value.status == "fa\u0069led""#),
        (plain, r#".stream == "orders""#),
        (br#"{"status": "fa\u0069led"}"#, r#".value.status == "failed""#),
        (b"{\xff", r#".value.base64 == "e/8=""#),
        (br#"{"n": 1e2}"#, r#".value.n == "100""#),
    ];
    for (value, jq) in cases {
        assert_eq!(outcome(&format!("where:{jq}"), &record(value)), Outcome::Match, "{jq}");
    }
}

#[test]
fn plain_misses_are_ruled_out_before_they_are_copied_and_encoded_ones_are_not() {
    let plain = Record { value: Some(r#"{"status": "failed"}"#.into()), ..order() };
    let by_header = |name| Record { headers: vec![header(name, b"\0\0\0\0\x01")], ..plain.clone() };
    for (line, in_the_way) in [
        ("absent", "__key_schema_id"),
        ("/ab.ent/", "__value_schema_id"),
        ("key:other", "__key_schema_id"),
        (r#".value.status == "absent""#, "__value_schema_id"),
    ] {
        let filter = Filter::new(&line.parse().unwrap()).unwrap();
        assert!(filter.can_rule_out() && is_ruled_out(&filter, &plain), "{line}");
        assert!(!is_ruled_out(&filter, &by_header(in_the_way)), "{line}");
    }
}

#[test]
fn mistakes_and_loops_are_refused_with_a_reason() {
    let cases = [
        ("where:def f: f; f", "`def` could run forever"),
        ("where:[repeat(1)]", "`repeat` could"),
        (r#"where:"\(until(false; .))""#, "`until` could"),
        ("where:. as {(last(range(1e18))): $x} | 1", "`range` could"),
        (".value[recurse(.)]", "`recurse` could"),
        ("where:env.HOME", "no function `env`"),
        ("where:$ENV.HOME", "`$ENV` is not defined"),
        ("where:halt", "no function `halt`"),
        ("where:input", "no function `input`"),
        (".value.a = 1", "use `==`"),
        (".status == 1", "Did you mean `.value.status`?"),
        (".value | lenght", "Did you mean `length`?"),
        (".value ==", "stops too early: it needs a value, such as a field"),
        (".value | (.a", "stops too early: it needs a closing `)`"),
        (".value == | 1", "has `|` where it needs a value"),
        (".value == 'a'", "has an unexpected `'a'`"),
        (".value 1", "has an unexpected `1`"),
        ("where:if . else 1 end", "has `else` where it needs `then`"),
        (r#".headers.tenant == "a""#, "from_entries"),
        ("where:_pay(0)", "no function `_pay`"),
        (r#".value.a | test("a(?=b)")"#, "look-around"),
        (r#".value.a | gsub("("; "")"#, "unclosed group"),
        (r#".value.a | split("[";"g")"#, "unclosed character class"),
        (r#".value.a | test(.b; "q")"#, "no flag `q`"),
        ("/(/", "unclosed group"),
        ("\"open", "quote is not closed"),
        ("cause:nope", "not the id of a cause"),
    ];
    for (line, reason) in cases {
        assert!(refusal(line).contains(reason), "{line}: {}", refusal(line));
    }
}

#[test]
fn no_expression_overflows_the_stack() {
    for (open, close) in [("-", ""), (".|", ""), ("1+", ""), ("[", "]")] {
        let line = format!("where:{}1{}", open.repeat(999), close.repeat(999));
        assert!(refusal(&line).contains("200 steps"), "{open}");
    }
    let parenthesised = format!("where:{}1{}", "(".repeat(999), ")".repeat(999));
    assert_eq!(outcome(&parenthesised, &order()), Outcome::Match);
}

#[test]
fn work_that_multiplies_is_cut_short() {
    let deep = record(format!(r#"{{"text": "{}"}}"#, "[".repeat(1_000_000)));
    let cases = [
        (format!("where:try (.value.text{}) catch true", " | . + .".repeat(40)), "too much work"),
        (format!(".value.text{} | false", " | (., .)".repeat(40)), "too much work"),
        (format!(".value.text{} | tojson", " | [., .]".repeat(40)), "too much work"),
        (format!("where:7{}", " | . * .".repeat(40)), "too much work"),
        (r#"where:"x" * 99999999999999"#.to_owned(), "only numbers"),
        (".value.text | tonumber".to_owned(), "nested too deeply"),
    ];
    for (line, reason) in cases {
        let outcome = outcome(&line, &deep);
        assert!(matches!(&outcome, Outcome::Undecided(why) if why.contains(reason)), "{outcome:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_line_survives_being_shown(
        line in r#"(key:|header:|case:any|where:|[ a/."\\é:]){0,12}"#,
    ) {
        if let Ok(query) = line.parse::<Query>() {
            prop_assert_eq!(query.to_string().parse(), Ok(query));
        }
    }
}

#[test]
fn a_debezium_key_is_found_as_it_is_shown() {
    let key =
        r#"{"schema":{"type":"struct","name":"shop.orders.Key","fields":[]},"payload":{"id":1}}"#;
    let change = Record { key: Some(key.into()), ..record("{}") };
    assert_eq!(outcome(r#"key:"{\"id\":1}""#, &change), Outcome::Match);
}
