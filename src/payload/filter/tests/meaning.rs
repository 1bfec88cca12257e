//! What comparisons and functions mean. Each expression is expected to be true.

use super::*;

fn assert_all_match(expressions: &[&str]) {
    let payload = r#"{"price": 19.99, "total": 1234567890123456789.0123456780, "text": "150",
        "word": "abc", "none": null, "flag": true, "list": [1, "2"], "zip": "007", "huge": 1e999999999,
        "by": {"name": "éé", "tier": 2}}"#;
    let record = Record { value: Some(payload.into()), ..order() };
    for jq in expressions {
        assert_eq!(outcome(&format!("where:{jq}"), &record), Outcome::Match, "{jq}");
    }
}

#[test]
fn decimals_are_exact() {
    assert_all_match(&[
        ".value.total == 1234567890123456789.012345678",
        ".value.total != 1234567890123456789.012345679",
        ".value.total < 1234567890123456789.012345679",
        ".value.total > 1234567890123456789",
        "9007199254740993 > 9007199254740992.5",
        ".value.price * 100 == 1999 and 1999 / 100 == .value.price",
        "0.1 + 0.2 == 0.3 and 0.3 - 0.1 == 0.2 and ([0.1, 0.2] | add) == 0.3",
        "[.value.total] != [1234567890123456789.012345679]",
        ".value.huge > 1 and .value.huge + 1 > 1",
        "-0.0 == 0 and 1e2 == 100 and .5 == 0.5",
    ]);
}

#[test]
fn text_that_holds_a_number_is_that_number_beside_another() {
    assert_all_match(&[
        ".partition == 3 and .offset == 41 and .offset > 5 and (.offset > 100 | not)",
        r#".offset == "41" and .offset > "9" and "9" < .offset and .offset % 2 == 1"#,
        ".value.text > 99.5 and .value.text < 1000 and 150.0 == .value.text",
        r#".value.price == "19.990" and .value.zip == 7 and .value.list == [1, 2]"#,
        r#".value.zip != "7" and .value.text < "99" and .value.zip + "1" == "0071""#,
        ".partition | IN(1, 3)",
        r#"[null, "5", 20] | min == 5 and max == 20"#,
    ]);
}

#[test]
fn other_unlike_types_have_no_order() {
    for value in [".word", ".none", ".absent", ".flag", ".list", ".by", r#""""#, r#""inf""#, "nan"]
    {
        let orders = format!("[{value} | . < 5, . <= 5, . > 5, . >= 5, 5 < ., 5 > ., . == 5]");
        assert_all_match(&[&format!(".value | ({orders} | any | not) and {value} != 5")]);
    }
    assert_all_match(&[
        r#".value | [.none < "a", .price < "a", .none <= .absent, .list > "a"] | any | not"#,
        r#".value.word > "abb" and .time >= "2026-03-01" and [1, 2] < [1, 10]"#,
    ]);
}

#[test]
fn everyday_functions_do_what_they_do_in_jq() {
    assert_all_match(&[
        r#".headers | from_entries == {trace: "a=b"}"#,
        r#"{a: false} | with_entries(.) == {a: false}"#,
        r#".value.by.name | test("^\\w+$") and test("\\p{L}") and test("É"; "i")"#,
        ".value.price % 2 == 1 and -7.9 % 2.5 == -1",
        r#".value.none | ltrimstr("a") == null and rtrimstr("a") == null and .[1:2] == null"#,
        r#".value.word | ltrimstr("a") == "bc" and .[1:] == "bc" and .[:-1] == "ab""#,
        r#".value.word | IN("x", "abc") and (IN("x") | not)"#,
        "IN(.value.list[]; 5, 1)",
        r#".value.by | del(.name, .a.b) == {tier: 2} and [leaf_paths] == [["name"], ["tier"]]"#,
        "[0, 1, 2, 3] | del(.[0, 1]) == [2, 3] and del(.[] | select(. > 1)) == [0, 1]",
        "[0, 1, 2, 3] | del(.[1:3]) == [0, 3]",
        "[[1], 2] | walk(if isnumber then . + 1 end) == [[2], 3]",
        "-1.5 | fabs == 1.5",
        r#"[1, "a\"b", null, ""] | @csv == "1,\"a\"\"b\",,\"\"""#,
        r#"[1, "a\tb"] | @tsv == "1\ta\\tb""#,
        r#"["a", null, 1] | join("-") == "a--1" and ([] | join("-")) == """#,
        r#""a,b" | split(",") == ["a", "b"] and split(", *"; null) == ["a", "b"]"#,
        r#""é1é22" | [match("\\d+"; "g") | .offset, .length] == [1, 1, 3, 2]"#,
        r#""é1é22" | gsub("(?<n>\\d+)"; "<\(.n)>") == "é<1>é<22>" and sub("é"; "") == "1é22""#,
        r#""ab" | capture("(?<a>a)(?<x>x)?") == {a: "a", x: null} and [scan(".")] == ["a", "b"]"#,
        r#""é" | gsub(""; "-") == "-é-""#,
        r#"["ab"] | contains(["a"]) and inside(["abc"]) and index("ab") == 0"#,
        r#"0 | strftime("%Y") == "1970" and ("ab" | explode) == [97, 98]"#,
        "[label $out | 1, (break $out or true), 2] == [1]",
    ]);
}
