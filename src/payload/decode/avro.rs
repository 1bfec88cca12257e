//! Avro datums as plain JSON: unions unwrapped, decimals as numbers, times as RFC 3339.

use apache_avro::Schema;
use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use jaq_json::Val;

use super::avro_scalar::push_scalar;
use super::avro_schema::{self, MAX_SCHEMA_DEPTH};
use super::framing::Frame;
use super::scalar::push_bytes;
use super::{avro_patch, avro_pick, decimal};
use crate::model::{SchemaId, SchemaSource};
use crate::payload::json;
use crate::payload::limits::too_large;
use crate::payload::need::Need;

struct Resolved<'s> {
    root: &'s Schema,
    names: ResolvedSchema<'s>,
    datums: GenericDatumReader<'s>,
}

self_cell::self_cell!(
    pub struct Reader {
        owner: (Schema, Vec<Schema>),
        #[covariant]
        dependent: Resolved,
    }
);

impl Reader {
    pub fn parse(source: &SchemaSource) -> Result<Self, String> {
        let reader = Self::try_new(avro_schema::parse(source)?, |(root, references)| {
            let all = || references.iter().chain([root]).collect();
            let datums = GenericDatumReader::builder(root).writer_schemata(all())?.build()?;
            Ok(Resolved { root, names: ResolvedSchema::new_with_schemata(all())?, datums })
        });
        reader.map_err(|error: apache_avro::Error| error.to_string())
    }

    /// The datum in `frame`, which was printed as `old`, with the changes that `new` has.
    pub fn patch(&self, frame: Frame, old: &Val, new: &Val) -> Result<Vec<u8>, String> {
        let (Resolved { root, names, datums }, (_, references)) =
            (self.borrow_dependent(), self.borrow_owner());
        if has_no_length(root, frame) {
            return avro_patch::bytes(new).ok_or_else(|| "it must be base64".to_owned());
        }
        let stored = datums.read_value(&mut &*frame.body).map_err(|error| error.to_string())?;
        let value = avro_patch::patched(names.get_names(), root, Some((stored, old)), new)?;
        let writer =
            GenericDatumWriter::builder(root).schemata(references.iter().chain([*root]).collect());
        let written = writer.and_then(|writer| writer.build()?.write_value_to_vec(value));
        written.map_err(|error| error.to_string())
    }

    /// Only the needed fields, unless the datum is unusual.
    pub fn pick(&self, frame: Frame, need: &Need) -> Option<String> {
        let Resolved { root, names, .. } = self.borrow_dependent();
        matches!(root, Schema::Record(_))
            .then(|| avro_pick::to_json(root, names.get_names(), frame.body, need))?
    }

    pub fn to_json(&self, frame: Frame) -> Result<String, String> {
        let Resolved { root, names, datums } = self.borrow_dependent();
        let (mut body, mut out) = (frame.body, String::new());
        if has_no_length(root, frame) {
            push_bytes(&mut out, body);
            return Ok(out);
        }
        let value = datums.read_value(&mut body).map_err(|error| match error.details() {
            Details::MemoryAllocation { .. } => too_large(),
            Details::DecodeRecursionLimit { .. } => {
                format!("it is nested more than {MAX_SCHEMA_DEPTH} levels deep")
            }
            _ => format!("broken Avro: {error}"),
        })?;
        if !body.is_empty() {
            return Err(format!("broken Avro: {} bytes are left over", body.len()));
        }
        let mut writer = Writer { names: names.get_names(), problem: None };
        writer.push(&mut out, value, root);
        writer.problem.map_or(Ok(out), Err)
    }
}

/// Confluent's serializers write plain bytes without their length.
fn has_no_length(root: &Schema, frame: Frame) -> bool {
    matches!((root, frame.id), (Schema::Bytes, SchemaId::Number(_) | SchemaId::Guid(_)))
}

/// Walks the schema beside the value, since only the schema knows a decimal's scale.
struct Writer<'s> {
    names: &'s NamesRef<'s>,
    problem: Option<String>,
}

impl<'s> Writer<'s> {
    fn push(&mut self, out: &mut String, value: Value, schema: &'s Schema) {
        let schema = match schema {
            Schema::Ref { name } => self.names.get(name).copied().unwrap_or(schema),
            _ => schema,
        };
        match (value, schema) {
            (Value::Union(index, value), Schema::Union(union)) => {
                self.push(out, *value, &union.variants()[index as usize]);
            }
            (Value::Array(items), Schema::Array(array)) => {
                json::push_each(out, ['[', ']'], items, |out, item| {
                    self.push(out, item, &array.items);
                });
            }
            (Value::Map(entries), Schema::Map(map)) => {
                let mut entries: Vec<_> = entries.into_iter().collect();
                entries.sort_by(|a, b| a.0.cmp(&b.0));
                self.push_object(out, entries, std::iter::repeat(&*map.types));
            }
            (Value::Record(fields), Schema::Record(record)) => {
                self.push_object(out, fields, record.fields.iter().map(|field| &field.schema));
            }
            (Value::Decimal(unscaled), Schema::Decimal(decimal)) => {
                let scale = i64::try_from(decimal.scale).unwrap_or(i64::MAX);
                self.keep_first_error(
                    decimal::to_json(&unscaled.into(), scale).map(|text| *out += &text),
                );
            }
            (value, _) => self.keep_first_error(push_scalar(out, value)),
        }
    }

    fn push_object(
        &mut self,
        out: &mut String,
        members: Vec<(String, Value)>,
        schemas: impl Iterator<Item = &'s Schema>,
    ) {
        let members = members.into_iter().zip(schemas);
        json::push_each(out, ['{', '}'], members, |out, ((name, value), schema)| {
            json::push_name(out, &name);
            self.push(out, value, schema);
        });
    }

    fn keep_first_error(&mut self, outcome: Result<(), String>) {
        self.problem = self.problem.take().or(outcome.err());
    }
}
