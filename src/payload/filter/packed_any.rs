//! Finds a Protobuf `Any` of an unknown type, which stays packed in a value that otherwise decodes.

use serde_json::Value;

use crate::payload::decode::{Content, Decoded};
use crate::payload::need::Need;

/// Why a filter that has this `need` of a value cannot tell, if it reaches into such an `Any`.
pub fn doubt(value: &Decoded, need: &Need) -> Option<String> {
    let Content::Json(text) = &value.content else { return None };
    if value.format != "protobuf" || !text.contains(r#""base64":"#) {
        return None;
    }
    let value = serde_json::from_str(text).ok()?;
    Some(format!("its value holds a {}, which its schema does not import", reached(&value, need)?))
}

/// The type of the first packed `Any` that `need` reaches into.
fn reached<'v>(value: &'v Value, need: &Need) -> Option<&'v str> {
    match value {
        Value::Object(members)
            if members.contains_key("@type") && members.contains_key("base64") =>
        {
            let looks_inside = match need {
                Need::All => true,
                Need::Members(wanted) => wanted.iter().any(|(name, _)| !members.contains_key(name)),
            };
            members["@type"].as_str().filter(|_| looks_inside)
        }
        Value::Object(members) => {
            members.iter().find_map(|(name, it)| reached(it, need.member(name)?))
        }
        Value::Array(items) => items.iter().find_map(|item| reached(item, need)),
        _ => None,
    }
}
