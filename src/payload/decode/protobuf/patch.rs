//! Changes the fields of a Protobuf message whose JSON has changed, and leaves the others alone.

use jaq_json::Val;
use prost_reflect::prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, ReflectMessage, Value};

use crate::payload::tree;

pub fn patch(
    descriptor: MessageDescriptor,
    body: &[u8],
    old: &Val,
    new: &Val,
) -> Result<Vec<u8>, String> {
    let mut message =
        DynamicMessage::decode(descriptor, body).map_err(|error| error.to_string())?;
    patch_fields(&mut message, old, new)?;
    Ok(message.encode_to_vec())
}

fn patch_fields(message: &mut DynamicMessage, old: &Val, new: &Val) -> Result<(), String> {
    let (Val::Obj(before), Val::Obj(after)) = (old, new) else {
        return Err(format!("{} must be an object", message.descriptor().name()));
    };
    let descriptor = message.descriptor();
    let field = |name: &str| {
        descriptor
            .get_field_by_name(name)
            .ok_or_else(|| format!("{} has no field {name}", descriptor.name()))
    };
    for (name, _) in tree::members(before).filter(|(name, _)| tree::member(new, name).is_none()) {
        message.clear_field(&field(name)?);
    }
    for (name, value) in tree::members(after) {
        let earlier = tree::member(old, name);
        if earlier.is_some_and(|earlier| tree::is_same(earlier, value)) {
            continue;
        }
        let field = field(name)?;
        let is_plain = |it: &MessageDescriptor| it.package_name() != "google.protobuf";
        let mut rivals =
            field.containing_oneof().into_iter().flat_map(|it| Vec::from_iter(it.fields()));
        if let Some(rival) =
            rivals.find(|it| *it != field && tree::member(new, it.name()).is_some())
        {
            return Err(format!("only one of {name} and {} may be set", rival.name()));
        } else if let (Some(earlier @ Val::Obj(_)), Val::Obj(_)) = (earlier, value)
            && field.kind().as_message().is_some_and(is_plain)
            && let Value::Message(inner) = message.get_field_mut(&field)
        {
            patch_fields(inner, earlier, value)?;
            continue;
        } else if has_unknown_fields(&message.get_field(&field)) {
            return Err(format!("{name} has fields that the schema lacks, which would be lost"));
        }
        let json = format!("{{\"{name}\":{value}}}");
        let parsed = DynamicMessage::deserialize(
            descriptor.clone(),
            &mut serde_json::Deserializer::from_str(&json),
        );
        let reason = |error: serde_json::Error| {
            let error = error.to_string();
            format!("{name}: {}", error.split(" at line ").next().unwrap_or_default())
        };
        match parsed.map_err(reason)?.take_field(&field) {
            Some(value) => message.set_field(&field, value),
            None => message.clear_field(&field),
        }
    }
    Ok(())
}

fn has_unknown_fields(value: &Value) -> bool {
    match value {
        Value::Message(it) => {
            it.unknown_fields().next().is_some()
                || it.fields().any(|(_, it)| has_unknown_fields(it))
        }
        Value::List(items) => items.iter().any(has_unknown_fields),
        Value::Map(entries) => entries.values().any(has_unknown_fields),
        _ => false,
    }
}
