//! Avro's single values as JSON.

use std::fmt::Display;

use apache_avro::types::Value;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::decimal;
use super::scalar::{self, push_bare, push_bytes, push_float};
use crate::payload::json;

pub fn push_scalar(out: &mut String, value: Value) -> Result<(), String> {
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
