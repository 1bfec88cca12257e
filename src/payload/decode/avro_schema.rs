//! Parses an Avro schema as a Java consumer does, which checks neither names nor defaults.

use std::sync::Once;

use apache_avro::validator::{
    self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator,
    SchemaNamespaceValidator,
};
use apache_avro::{AvroResult, Schema};
use serde_json::Value;

use crate::model::SchemaSource;
use crate::payload::limits::MAX_DECODED_BYTES;

/// A union and a name each count as a level. The library needs a lot of stack for each.
pub const MAX_SCHEMA_DEPTH: usize = 48;

/// Parses a schema, and those that it refers to.
pub fn parse(source: &SchemaSource) -> Result<(Schema, Vec<Schema>), String> {
    configure_library();
    let references = source.references.iter().map(|(_, text)| for_reading(text));
    let references = references.collect::<Result<Vec<_>, _>>()?;
    Schema::parse_str_with_list(&for_reading(&source.text)?, references)
        .map_err(|it| it.to_string())
}

/// Sets the Avro library's limits and validators, which are global.
fn configure_library() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // A few hostile bytes can claim any length or depth.
        apache_avro::util::max_allocation_bytes(MAX_DECODED_BYTES);
        apache_avro::util::max_decode_recursion_depth(MAX_SCHEMA_DEPTH);
        // These fail only if a schema has been parsed before.
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
    });
}

fn for_reading(text: &str) -> Result<String, String> {
    let mut schema = serde_json::from_str(text).map_err(|error| error.to_string())?;
    simplify(&mut schema);
    Ok(schema.to_string())
}

/// Removes what plays no part in reading a datum with the schema that wrote it.
fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(members) => members.iter_mut().for_each(simplify),
        Value::Object(object) => {
            let is_fixed = object.get("type").is_some_and(|kind| kind == "fixed");
            object.retain(|key, value| match key.as_str() {
                "default" | "aliases" | "doc" | "order" => false,
                "namespace" => value.is_string(),
                // Producers put any text in a UUID's string, and consumers read it as text.
                "logicalType" => value.as_str().is_some_and(|name| name != "uuid" || is_fixed),
                _ => true,
            });
            for key in ["type", "fields", "items", "values"] {
                object.get_mut(key).into_iter().for_each(simplify);
            }
            if let Some(kind) = object.get_mut("type").filter(|kind| **kind == "error") {
                *kind = "record".into();
            }
        }
        _ => {}
    }
}

struct AnyName;

impl SchemaNameValidator for AnyName {
    /// Where the name starts, after its namespace.
    fn validate(&self, full_name: &str) -> AvroResult<usize> {
        Ok(full_name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}
