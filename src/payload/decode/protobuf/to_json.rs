//! Protobuf messages in their JSON mapping. The library's own writer fails a whole message for one
//! part that the mapping has no form for, so it is used only for the well-known types.

use prost_reflect::{
    DescriptorPool, DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage,
    SerializeOptions, Value,
};

use crate::payload::decode::scalar::{push_bare, push_bytes, push_float};
use crate::payload::json;
use crate::payload::limits::{MAX_DECODED_BYTES, MAX_DEPTH, too_deep, too_large};

/// The types in `google.protobuf`, other than `Any`, that are not shown as their fields.
const WELL_KNOWN: &str = "Timestamp Duration FieldMask Struct Value ListValue DoubleValue \
    FloatValue Int64Value UInt64Value Int32Value UInt32Value BoolValue StringValue BytesValue";

pub fn to_json(descriptor: MessageDescriptor, body: &[u8]) -> Result<String, String> {
    let message = DynamicMessage::decode(descriptor, body).map_err(|error| error.to_string())?;
    if message.fields().next().is_none() && message.unknown_fields().next().is_some() {
        return Err("none of its fields belong to this message".to_owned());
    }
    let mut writer = Writer { out: String::new(), depth: 0, unpacked_bytes: 0 };
    writer.message(&message)?;
    json::within_limits(writer.out)
}

struct Writer {
    out: String,
    depth: usize,
    /// An `Any` within an `Any` is copied once for each level.
    unpacked_bytes: usize,
}

impl Writer {
    fn message(&mut self, message: &DynamicMessage) -> Result<(), String> {
        // Two bytes of an empty message can stand for any number of default fields.
        if self.out.len().max(self.unpacked_bytes) > MAX_DECODED_BYTES {
            return Err(too_large());
        }
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        if let Some(text) = well_known(message) {
            self.out.push_str(&text);
            return Ok(());
        }
        self.depth += 1;
        self.out.push('{');
        if is_any(&message.descriptor()) {
            self.any(message)?;
        } else {
            self.fields(message)?;
        }
        self.out.push('}');
        self.depth -= 1;
        Ok(())
    }

    fn fields(&mut self, message: &DynamicMessage) -> Result<(), String> {
        for field in message.descriptor().fields() {
            if !field.supports_presence() || message.has_field(&field) {
                self.name(field.name());
                self.value(&message.get_field(&field), &field.kind())?;
            }
        }
        for (extension, value) in message.extensions() {
            self.name(extension.json_name());
            self.value(value, &extension.kind())?;
        }
        Ok(())
    }

    /// Writes an `Any`. Its content stays packed if the schema does not import its type.
    fn any(&mut self, any: &DynamicMessage) -> Result<(), String> {
        let [url, packed] = [1, 2].map(|number| any.get_field_by_number(number));
        let url = url.as_deref().and_then(Value::as_str).unwrap_or_default();
        let packed = packed.as_deref().and_then(Value::as_bytes).cloned().unwrap_or_default();
        let name = url.rsplit('/').next().unwrap_or(url);
        let descriptor = any.descriptor().parent_pool().get_message_by_name(name);
        let descriptor = descriptor.or_else(|| DescriptorPool::global().get_message_by_name(name));
        self.unpacked_bytes += packed.len();
        self.name("@type");
        json::push_string(&mut self.out, url);
        match descriptor.and_then(|it| DynamicMessage::decode(it, packed.clone()).ok()) {
            Some(inner) if is_well_known(&inner.descriptor()) || is_any(&inner.descriptor()) => {
                self.name("value");
                self.message(&inner)
            }
            Some(inner) => self.fields(&inner),
            None => {
                self.name("base64");
                push_bytes(&mut self.out, &packed);
                Ok(())
            }
        }
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result<(), String> {
        let out = &mut self.out;
        match value {
            Value::Bool(truth) => push_bare(out, truth),
            Value::I32(number) => push_bare(out, number),
            Value::I64(number) => push_bare(out, number),
            Value::U32(number) => push_bare(out, number),
            Value::U64(number) => push_bare(out, number),
            Value::F32(number) => push_float(out, *number),
            Value::F64(number) => push_float(out, *number),
            Value::String(text) => json::push_string(out, text),
            Value::Bytes(bytes) => push_bytes(out, bytes),
            Value::EnumNumber(number) => {
                match kind.as_enum().and_then(|it| it.get_value(*number)) {
                    Some(it) if it.full_name() == "google.protobuf.NULL_VALUE" => {
                        out.push_str("null")
                    }
                    Some(named) => json::push_string(out, named.name()),
                    None => push_bare(out, number),
                }
            }
            Value::Message(message) => self.message(message)?,
            Value::List(items) => {
                out.push('[');
                for item in items {
                    if self.out.len() > MAX_DECODED_BYTES {
                        return Err(too_large());
                    }
                    self.separate();
                    self.value(item, kind)?;
                }
                self.out.push(']');
            }
            Value::Map(entries) => {
                let entry = kind.as_message().ok_or("a map has no type for its entries")?;
                let kind = entry.map_entry_value_field().kind();
                let mut entries = Vec::from_iter(entries);
                entries.sort_by_key(|(key, _)| *key);
                out.push('{');
                for (key, value) in entries {
                    self.name(&key_text(key));
                    self.value(value, &kind)?;
                }
                self.out.push('}');
            }
        }
        Ok(())
    }

    fn name(&mut self, name: &str) {
        self.separate();
        json::push_name(&mut self.out, name);
    }

    fn separate(&mut self) {
        if !self.out.ends_with(['{', '[']) {
            self.out.push(',');
        }
    }
}

fn key_text(key: &MapKey) -> String {
    match key {
        MapKey::Bool(truth) => truth.to_string(),
        MapKey::I32(number) => number.to_string(),
        MapKey::I64(number) => number.to_string(),
        MapKey::U32(number) => number.to_string(),
        MapKey::U64(number) => number.to_string(),
        MapKey::String(text) => text.clone(),
    }
}

fn is_any(descriptor: &MessageDescriptor) -> bool {
    descriptor.full_name() == "google.protobuf.Any"
}

fn is_well_known(descriptor: &MessageDescriptor) -> bool {
    let name = descriptor.full_name().strip_prefix("google.protobuf.");
    name.is_some_and(|name| WELL_KNOWN.split(' ').any(|known| known == name))
}

/// The JSON form of a well-known type, unless the value has none, as a time after 9999 does not.
fn well_known(message: &DynamicMessage) -> Option<String> {
    const OPTIONS: SerializeOptions = SerializeOptions::new().stringify_64_bit_integers(false);
    if !is_well_known(&message.descriptor()) {
        return None;
    }
    let mut text = Vec::new();
    message.serialize_with_options(&mut serde_json::Serializer::new(&mut text), &OPTIONS).ok()?;
    String::from_utf8(text).ok()
}
