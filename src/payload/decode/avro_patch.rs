//! Turns changed JSON back into an Avro datum. What was not changed keeps its stored value, and
//! what would have to be rounded is refused.

use std::collections::HashMap;

use apache_avro::schema::NamesRef;
use apache_avro::types::Value;
use apache_avro::{Decimal, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::BigDecimal;
use jaq_json::Val;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use crate::payload::tree;

const DAY: i128 = 86_400_000_000_000;
/// Scaling a decimal takes time that grows with its exponent.
const MAX_EXPONENT: u64 = 4096;

/// A stored value, and the JSON that it was printed as.
type Stored<'v> = Option<(Value, &'v Val)>;

pub fn patched(
    names: &NamesRef,
    schema: &Schema,
    stored: Stored,
    new: &Val,
) -> Result<Value, String> {
    let schema = match schema {
        Schema::Ref { name } => names.get(name).copied().unwrap_or(schema),
        _ => schema,
    };
    let (stored, old) = match stored {
        Some((stored, old)) if tree::is_same(old, new) => return Ok(stored),
        Some((stored, old)) => (stored, old),
        None => (Value::Null, &Val::Null),
    };
    let within = |name: &str, schema, stored: Option<Value>, new| {
        let stored = stored.zip(tree::member(old, name));
        patched(names, schema, stored, new).map_err(|reason| format!("{name}: {reason}"))
    };
    match (schema, new) {
        (Schema::Union(union), _) => {
            let (own, mut inner) = match stored {
                Value::Union(index, value) => (Some(index as usize), Some((*value, old))),
                _ => (None, None),
            };
            // The branch that it had comes first, and its complaint says the most unless it was null.
            let mut complaint = None;
            for index in
                own.into_iter().chain((0..union.variants().len()).filter(|it| Some(*it) != own))
            {
                let branch = &union.variants()[index];
                match patched(names, branch, inner.take(), new) {
                    Ok(value) => return Ok(Value::Union(index as u32, Box::new(value))),
                    Err(_) if *branch == Schema::Null => {}
                    Err(reason) => complaint = complaint.or(Some(reason)),
                }
            }
            Err(complaint.unwrap_or_else(|| "it must be null".to_owned()))
        }
        (Schema::Record(record), Val::Obj(members)) => {
            let is_known = |name| record.fields.iter().any(|field| field.name == name);
            if let Some((name, _)) = tree::members(members).find(|(name, _)| !is_known(*name)) {
                return Err(format!("{} has no field {name}", record.name));
            }
            let mut stored: HashMap<_, _> = match stored {
                Value::Record(fields) => fields.into_iter().collect(),
                _ => HashMap::new(),
            };
            let fields = record.fields.iter().map(|field| {
                let (name, new) =
                    (&field.name, tree::member(new, &field.name).unwrap_or(&Val::Null));
                Ok((name.clone(), within(name, &field.schema, stored.remove(name), new)?))
            });
            fields.collect::<Result<_, _>>().map(Value::Record)
        }
        (Schema::Map(map), Val::Obj(members)) => {
            let mut stored =
                if let Value::Map(entries) = stored { entries } else { HashMap::new() };
            let entries = tree::members(members).map(|(name, new)| {
                Ok((name.to_owned(), within(name, &map.types, stored.remove(name), new)?))
            });
            entries.collect::<Result<_, _>>().map(Value::Map)
        }
        (Schema::Array(array), Val::Arr(items)) => {
            let mut stored =
                if let Value::Array(items) = stored { items } else { vec![] }.into_iter();
            let items = items.iter().enumerate().map(|(index, new)| {
                patched(names, &array.items, stored.next().zip(tree::item(old, index)), new)
            });
            items.collect::<Result<_, _>>().map(Value::Array)
        }
        _ => scalar(schema, new).ok_or_else(|| format!("it must be {}", describe(schema))),
    }
}

pub fn bytes(value: &Val) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(tree::string(value)?).ok()
}

fn scalar(schema: &Schema, new: &Val) -> Option<Value> {
    let text = tree::string(new);
    let digits = matches!(new, Val::Num(_)).then(|| new.to_string());
    let exact = || {
        let number: BigDecimal = digits.as_ref()?.parse().ok()?;
        (number.fractional_digit_count().unsigned_abs() <= MAX_EXPONENT).then_some(number)
    };
    let whole = || {
        exact().filter(BigDecimal::is_integer)?.with_scale(0).to_plain_string().parse::<i64>().ok()
    };
    let float =
        || digits.as_deref().or(text.filter(|it| matches!(*it, "NaN" | "Infinity" | "-Infinity")));
    // A time is text, or the count that Avro stores.
    let count = |unit: i128, parse: fn(&str) -> Option<Timestamp>| match text {
        Some(text) => {
            let nanos = parse(text)?.as_nanosecond();
            (nanos % unit == 0).then(|| i64::try_from(nanos / unit).ok())?
        }
        None => whole(),
    };
    fn utc(at: DateTime) -> Option<Timestamp> {
        Offset::UTC.to_timestamp(at).ok()
    }
    let instant = |text: &str| text.parse().ok();
    let local = |text: &str| utc(text.parse().ok()?);
    let of_day =
        |text: &str| utc(Date::constant(1970, 1, 1).to_datetime(text.parse::<Time>().ok()?));
    Some(match (schema, new) {
        (Schema::Null, Val::Null) => Value::Null,
        (Schema::Boolean, Val::Bool(truth)) => Value::Boolean(*truth),
        (Schema::Int, _) => Value::Int(whole()?.try_into().ok()?),
        (Schema::Long, _) => Value::Long(whole()?),
        (Schema::Float, _) => Value::Float(float()?.parse().ok()?),
        (Schema::Double, _) => Value::Double(float()?.parse().ok()?),
        (Schema::String, _) => Value::String(text?.to_owned()),
        (Schema::Bytes, _) => Value::Bytes(bytes(new)?),
        (Schema::Fixed(fixed), _) => {
            Value::Fixed(fixed.size, bytes(new).filter(|it| it.len() == fixed.size)?)
        }
        (Schema::Enum(choices), _) => {
            let index = choices.symbols.iter().position(|symbol| Some(&**symbol) == text)?;
            Value::Enum(index as u32, text?.to_owned())
        }
        (Schema::Uuid(_), _) => Value::Uuid(text?.parse().ok()?),
        (Schema::Decimal(decimal), _) => {
            let number = exact()?;
            let scaled = number.with_scale(decimal.scale.try_into().ok()?);
            let fits = scaled == number && scaled.digits() <= decimal.precision.get() as u64;
            let unscaled = fits.then(|| scaled.into_bigint_and_scale().0)?;
            Value::Decimal(Decimal::new(unscaled.to_signed_bytes_be()).ok()?)
        }
        (Schema::BigDecimal, _) => Value::BigDecimal(exact()?),
        (Schema::Date, _) => Value::Date(count(DAY, local)?.try_into().ok()?),
        (Schema::TimeMillis, _) => Value::TimeMillis(count(1_000_000, of_day)?.try_into().ok()?),
        (Schema::TimeMicros, _) => Value::TimeMicros(count(1000, of_day)?),
        (Schema::TimestampMillis, _) => Value::TimestampMillis(count(1_000_000, instant)?),
        (Schema::TimestampMicros, _) => Value::TimestampMicros(count(1000, instant)?),
        (Schema::TimestampNanos, _) => Value::TimestampNanos(count(1, instant)?),
        (Schema::LocalTimestampMillis, _) => Value::LocalTimestampMillis(count(1_000_000, local)?),
        (Schema::LocalTimestampMicros, _) => Value::LocalTimestampMicros(count(1000, local)?),
        (Schema::LocalTimestampNanos, _) => Value::LocalTimestampNanos(count(1, local)?),
        _ => return None,
    })
}

fn describe(schema: &Schema) -> String {
    match schema {
        Schema::Record(_) | Schema::Map(_) => "an object".to_owned(),
        Schema::Array(_) => "a list".to_owned(),
        Schema::Enum(choices) => format!("one of {}", choices.symbols.join(", ")),
        Schema::Decimal(it) => {
            format!("a number of at most {} digits, {} after the point", it.precision, it.scale)
        }
        Schema::Duration(_) => "left as it is".to_owned(),
        _ => format!("of the type {}", serde_json::to_string(schema).unwrap_or_default()),
    }
}
