//! JSON as jq holds it, with every number's digits, and what differs between two such values.

use std::collections::BTreeMap;

use jaq_json::{Map, Val};
use serde_json::value::RawValue;

use super::json;
use crate::model::{FieldChange, FieldPath};

pub fn parse(text: &str) -> Result<Val, String> {
    json::check(text)?;
    jaq_json::read::parse_single(text.as_bytes()).map_err(|error| format!("broken JSON: {error}"))
}

pub fn string(value: &Val) -> Option<&str> {
    let Val::TStr(text) = value else { return None };
    str::from_utf8(text).ok()
}

pub fn member<'v>(object: &'v Val, name: &str) -> Option<&'v Val> {
    let Val::Obj(members) = object else { return None };
    members.get(&Val::utf8_str(name.to_owned()))
}

pub fn item(list: &Val, index: usize) -> Option<&Val> {
    let Val::Arr(items) = list else { return None };
    items.get(index)
}

/// The members whose names are text, as JSON's are.
pub fn members(object: &Map) -> impl Iterator<Item = (&str, &Val)> {
    object.iter().filter_map(|(name, value)| Some((string(name)?, value)))
}

/// Unlike jq's equality, this tells 1.10 from 1.1.
pub fn is_same(a: &Val, b: &Val) -> bool {
    match (a, b) {
        (Val::Num(a), Val::Num(b)) => a.to_string() == b.to_string(),
        (Val::Arr(a), Val::Arr(b)) => {
            a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| is_same(a, b))
        }
        (Val::Obj(a), Val::Obj(b)) => {
            a.len() == b.len()
                && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

/// Appends `new`. What it shares with `old`, which was parsed from that text, is copied from there.
pub fn push_keeping(out: &mut String, new: &Val, old: Option<(&Val, &str)>) {
    let text = old.map_or("", |(_, text)| text);
    match (new, old.map(|(old, _)| old)) {
        (_, Some(old)) if is_same(old, new) => out.push_str(text),
        (Val::Obj(object), Some(old @ Val::Obj(before))) => {
            let texts: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
            let mut ordered = Vec::from_iter(object.iter());
            ordered.sort_by_key(|(name, _)| before.get_index_of(*name).unwrap_or(usize::MAX));
            json::push_each(out, ['{', '}'], ordered, |out, (name, value)| {
                *out += &format!("{name}:");
                let old = string(name).and_then(|name| member(old, name).zip(texts.get(name)));
                push_keeping(out, value, old.map(|(old, text)| (old, text.get())));
            });
        }
        (Val::Arr(items), Some(Val::Arr(before))) => {
            let texts: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            let mut olds = before.iter().zip(texts).map(|(old, text)| (old, text.get()));
            json::push_each(out, ['[', ']'], &**items, |out, it| {
                push_keeping(out, it, olds.next())
            });
        }
        _ => *out += &new.to_string(),
    }
}

/// Adds the innermost fields that differ.
pub fn add_changes(
    path: &str,
    old: Option<&Val>,
    new: Option<&Val>,
    changes: &mut Vec<FieldChange>,
) {
    match (old, new) {
        (Some(old), Some(new)) if is_same(old, new) => {}
        (Some(old @ Val::Obj(before)), Some(new @ Val::Obj(after))) => {
            let added = members(after).filter(|(name, _)| member(old, name).is_none());
            for (name, _) in members(before).chain(added) {
                let path = format!("{path}{}", FieldPath::spell(name));
                add_changes(&path, member(old, name), member(new, name), changes);
            }
        }
        (Some(old @ Val::Arr(before)), Some(new @ Val::Arr(after))) => {
            for at in 0..before.len().max(after.len()) {
                add_changes(&format!("{path}[{at}]"), item(old, at), item(new, at), changes);
            }
        }
        _ => {
            let [before, after] = [old, new].map(|it| it.map(Val::to_string));
            changes.push(FieldChange { path: path.to_owned(), before, after });
        }
    }
}
