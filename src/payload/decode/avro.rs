//! Avro datums as plain JSON: unions unwrapped, decimals as numbers, times as RFC 3339.

use std::fmt::{Display, Write};
use std::sync::Once;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::tz::Offset;

use super::decimal;
use crate::model::SchemaSource;
use crate::payload::{MAX_DECODED_BYTES, json};

/// A union and a name each count as a level. The library needs a lot of stack for each.
const MAX_SCHEMA_DEPTH: usize = 48;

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
        // A few hostile bytes can claim any length or depth. The library's limits are global.
        static LIMITS: Once = Once::new();
        LIMITS.call_once(|| {
            apache_avro::util::max_allocation_bytes(MAX_DECODED_BYTES);
            apache_avro::util::max_decode_recursion_depth(MAX_SCHEMA_DEPTH);
        });
        let references = source.references.iter().map(|(_, text)| text);
        let reader = Schema::parse_str_with_list(&source.text, references).and_then(|schemas| {
            Self::try_new(schemas, |(root, references)| {
                let all = || references.iter().chain([root]).collect();
                let datums = GenericDatumReader::builder(root).writer_schemata(all())?.build()?;
                Ok(Resolved { root, names: ResolvedSchema::new_with_schemata(all())?, datums })
            })
        });
        reader.map_err(|error| error.to_string())
    }

    pub fn to_json(&self, mut body: &[u8]) -> Result<String, String> {
        let Resolved { root, names, datums } = self.borrow_dependent();
        let value =
            datums.read_value(&mut body).map_err(|error| format!("broken Avro: {error}"))?;
        if !body.is_empty() {
            return Err(format!("broken Avro: {} bytes are left over", body.len()));
        }
        let mut writer = Writer { names: names.get_names(), problem: None };
        let mut out = String::new();
        writer.push(&mut out, value, root);
        writer.problem.map_or(Ok(out), Err)
    }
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
                self.note(decimal::to_json(&unscaled.into(), scale).map(|text| *out += &text));
            }
            (value, _) => self.note(push_scalar(out, value)),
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

    fn note(&mut self, outcome: Result<(), String>) {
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
        Value::Float(number) if number.is_finite() => push_bare(out, format_args!("{number:?}")),
        Value::Double(number) if number.is_finite() => push_bare(out, format_args!("{number:?}")),
        Value::Float(number) => json::push_string(out, &number.to_string()),
        Value::Double(number) => json::push_string(out, &number.to_string()),
        Value::String(text) | Value::Enum(_, text) => json::push_string(out, &text),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => {
            json::push_string(out, &BASE64_STANDARD.encode(bytes));
        }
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
            push_bare(
                out,
                format_args!(r#"{{"months":{months},"days":{days},"millis":{millis}}}"#),
            );
        }
        Value::Union(..)
        | Value::Array(_)
        | Value::Map(_)
        | Value::Record(_)
        | Value::Decimal(_) => return Err("its schema names a type that is missing".to_owned()),
    }
    Ok(())
}

fn push_bare(out: &mut String, value: impl Display) {
    let _ = write!(out, "{value}");
}

/// A count beyond the calendar, such as the largest long used for "never", stays a number.
fn push_time<T: Display>(out: &mut String, count: i64, nanos: i128, form: impl Fn(Timestamp) -> T) {
    let nanos = i128::from(count) * nanos;
    let calendar = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    match calendar.contains(&nanos).then(|| Timestamp::from_nanosecond(nanos)) {
        Some(Ok(at)) => push_bare(out, format_args!("\"{}\"", form(at))),
        _ => push_bare(out, count),
    }
}
