//! That a filter's shortcuts change no answer.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const NUMBERS: &str = r#"0 -0 1 2 -3 1000 1.0 1.10 2.5e1 1e400 9007199254740993 "2" "1.0" 123456789012345678901234567890"#;
const TEXTS: &str = r#""" "a" "ab" "ba" "2" "\u0061" "é""#;
const OTHERS: &str = r#"null true false [] {} [null] {"n":1,"n":2} {"\u006e":1}"#;
const CONSTANTS: &str = r#"0 1 2 -3 1.1 1e3 1000 "2" "a" null"#;
/// The last two are left to jaq.
const NUMBER_PATHS: &str =
    ".n .n .n .o.n .o.n? .l[] .l[]? .r[].n .missing .s .l[0] .l[1] .r[1].n .o[0] .offset .o";
const TEXT_TESTS: &str =
    r#"startswith("a") endswith("a") contains("b") test("^A.$";"i") IN("a",2) .=="a" length>1"#;
const FUNCTIONS: &str = r#"tostring tostring tonumber length length ascii_upcase ltrimstr("a") type floor abs round utf8bytelength toboolean todate|fromdate not .*. .+1 select(.>0)|."#;

fn one_of(words: &'static str) -> BoxedStrategy<String> {
    select(Vec::from_iter(words.split(' '))).prop_map(str::to_owned).boxed()
}

fn list(items: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::vec(items, 0..3).prop_map(|items| format!("[{}]", items.join(",")))
}

/// A member that is now and then missing, or of another type.
fn member(
    name: &'static str,
    usual: impl Strategy<Value = String>,
) -> impl Strategy<Value = String> {
    let value = prop_oneof![20 => usual, 1 => one_of(OTHERS), 1 => one_of(TEXTS)];
    (value, 0..20).prop_map(move |(value, luck)| {
        format!(r#""{name}{}": {value}"#, if luck == 0 { "x" } else { "" })
    })
}

fn value() -> impl Strategy<Value = String> {
    let scalars = || (member("n", one_of(NUMBERS)), member("s", one_of(TEXTS)));
    let inner = || scalars().prop_map(|(n, s)| format!("{{{n},{s}}}"));
    let nested =
        (member("o", inner()), member("l", list(one_of(NUMBERS))), member("r", list(inner())));
    (scalars(), nested, 0..30_usize).prop_map(|((n, s), (o, l, r), damage)| {
        let end = ["", "}]", r#","n":1}"#].get(damage).unwrap_or(&"}");
        format!(r#"{{{n},{s},{o},{l},{r},"offset":"10"{end}"#)
    })
}

fn operation(
    sides: BoxedStrategy<String>,
    operators: &'static str,
) -> impl Strategy<Value = String> {
    (sides.clone(), one_of(operators), sides)
        .prop_map(|(left, operator, right)| format!("({left} {operator} {right})"))
}

/// A test whose paths start at `root`.
fn test(root: &'static str) -> BoxedStrategy<String> {
    let path = one_of(NUMBER_PATHS).prop_map(move |path| format!("{root}{path}"));
    let number =
        prop_oneof![3 => path.clone(), 2 => one_of(CONSTANTS)].prop_recursive(2, 3, 2, |inner| {
            prop_oneof![
                4 => inner.clone(),
                4 => operation(inner.clone(), "+ - * / %"),
                3 => (inner.clone(), one_of(FUNCTIONS)).prop_map(|(it, then)| format!("({it} | {then})")),
                1 => operation(inner.clone(), "//"),
                1 => inner.prop_map(|inner| format!("(-({inner}))")),
            ]
        });
    let of_text = (
        one_of(".s .s .o.s .r[].s .n .n|tostring .l|length|tostring .s//\"a\""),
        one_of(TEXT_TESTS),
    );
    let simple = prop_oneof![
        6 => operation(number.boxed(), "== == != < <= > >="),
        3 => of_text.prop_map(move |(path, test)| format!("({root}{path} | {test})")),
        1 => (one_of(".o .r[] .r[0] .l .missing"), one_of("n s x")).prop_map(move |(path, name)| format!("({root}{path} | has(\"{name}\"))")),
        1 => path,
    ];
    let combined = simple.prop_recursive(2, 3, 2, |inner| {
        prop_oneof![
            2 => inner.clone(),
            3 => operation(inner.clone(), "and and or =="),
            1 => inner.prop_map(|inner| format!("({inner} | not)")),
        ]
    });
    combined.boxed()
}

fn filter() -> impl Strategy<Value = String> {
    let within = || (one_of(".o .r[]"), test(""));
    prop_oneof![
        4 => test(".value"),
        1 => test(".value").prop_map(|test| format!("select({test})")),
        1 => test("").prop_map(|test| format!(".value | {test}")),
        1 => within().prop_map(|(path, test)| format!(".value{path} | select({test})")),
        1 => (within(), test("")).prop_map(|((path, test), then)| format!(".value{path} | select({test}) | {then}")),
        1 => (within(), select(&["", " | not", " or .value.n > 1"][..]))
            .prop_map(|((path, test), more)| format!("any(.value{path}; {test}){more}")),
    ]
}

#[test]
fn the_answers_are_those_of_jaq_on_the_whole_value() {
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), max_shrink_iters: 0, ..Default::default() };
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
        r#".value.id | tostring | test("000$")"#,
        r#".value.status | ascii_upcase | ltrimstr("x") == "PAID""#,
        "(.value.lines | length) > 5 or (.value.missing // 0) > 1",
        r#".value | has("error") or (.by | has("name") | not)"#,
        ".value.lines[1].n == 1",
        ".value.lines[9].n",
        ".value.lines[] | select(.n > 100) | .n",
        r#".value | select(.city | endswith("x"))"#,
    ] {
        let filter = Filter::new(&format!("where:{jq}").parse().unwrap()).unwrap();
        assert!(is_ruled_out(&filter, &order()), "{jq}");
    }
}

#[test]
fn a_number_that_keeps_growing_is_left_to_jaq() {
    let squared = |times| {
        let jq = format!("where:.value.id + 9{} | . < 0", " | . * .".repeat(times));
        is_ruled_out(&Filter::new(&jq.parse().unwrap()).unwrap(), &order())
    };
    assert!(squared(1));
    assert!(!squared(12));
}

#[test]
fn a_long_chain_of_and_is_ruled_out_by_its_last_test() {
    let jq = format!("where:{}.value.id < 0", ".value.id >= 0 and ".repeat(20));
    assert!(is_ruled_out(&Filter::new(&jq.parse().unwrap()).unwrap(), &order()));
}
