//! Avro datums as plain JSON: unions unwrapped, decimals as numbers, times as RFC 3339.

use std::fmt::Display;

use apache_avro::Schema;
use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use jaq_json::Val;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::avro_schema::{self, MAX_SCHEMA_DEPTH};
use super::framing::Frame;
use super::scalar::{self, push_bare, push_bytes, push_float};
use super::{avro_patch, decimal};
use crate::model::{SchemaId, SchemaSource};
use crate::payload::json;
use crate::payload::limits::too_large;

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

fn push_scalar(out: &mut String, value: Value) -> Result<(), String> {
    const DAY: i128 = 86_400_000_000_000;
    let local = |at| Offset::UTC.to_datetime(at);
    match value {
        Value::Null => out.push_str("null"),
        Value::Boolean(truth) => push_bare(out, truth),
        Value::Int(number) => push_bare(out, number),
        Value::Long(number) => push_bare(out, number),
        Value::Float(number) => push_float(out, number),
        Value::Double(number) => push_float(out, number),
        Value::String(text) | Value::Enum(_, text) => json::push_string(out, &text),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => push_bytes(out, &bytes),
        Value::Uuid(uuid) => json::push_string(out, &uuid.to_string()),
        Value::BigDecimal(number) => {
            let (unscaled, scale) = number.into_bigint_and_exponent();
            out.push_str(&decimal::to_json(&unscaled, scale)?);
        }
        Value::Date(days) => push_time(out, days.into(), DAY, |at| local(at).date()),
        Value::TimeMillis(count) => push_time(out, count.into(), 1_000_000, |at| local(at).time()),
        Value::TimeMicros(count) => push_time(out, count, 1000, |at| local(at).time()),
        Value::TimestampMillis(count) => push_time(out, count, 1_000_000, |at| at),
        Value::TimestampMicros(count) => push_time(out, count, 1000, |at| at),
        Value::TimestampNanos(count) => push_time(out, count, 1, |at| at),
        Value::LocalTimestampMillis(count) => push_time(out, count, 1_000_000, local),
        Value::LocalTimestampMicros(count) => push_time(out, count, 1000, local),
        Value::LocalTimestampNanos(count) => push_time(out, count, 1, local),
        Value::Duration(span) => {
            let [months, days, millis]: [u32; 3] =
                [span.months().into(), span.days().into(), span.millis().into()];
            *out += &format!(r#"{{"months":{months},"days":{days},"millis":{millis}}}"#);
        }
        Value::Union(..)
        | Value::Array(_)
        | Value::Map(_)
        | Value::Record(_)
        | Value::Decimal(_) => return Err("its schema names a type that is missing".to_owned()),
    }
    Ok(())
}

/// A count beyond the calendar, such as the largest long used for "never", stays a number.
fn push_time<T: Display>(out: &mut String, count: i64, nanos: i128, form: impl Fn(Timestamp) -> T) {
    match scalar::time(i128::from(count) * nanos) {
        Some(at) => push_bare(out, format_args!("\"{}\"", form(at))),
        None => push_bare(out, count),
    }
}
