//! Turns only some fields of an Avro datum into JSON. The others are checked and passed over.
//!
//! The library builds every field, which takes many times as long. So this is a filter's shortcut:
//! it gives up on anything broken, large or rare, and the library then decodes that or says why not.

use apache_avro::Schema;
use apache_avro::schema::{InnerDecimalSchema, NamesRef, NamespaceRef, UuidSchema};
use apache_avro::types::Value;
use num_bigint::BigInt;
use prost_reflect::prost::encoding::decode_varint;

use super::avro_scalar::push_scalar;
use super::decimal;
use super::scalar::push_bytes;
use crate::payload::json;
use crate::payload::need::Need;

/// These stay well within the library's limits, so that what passes here would pass there.
const MAX_DEPTH: usize = 32;
const MAX_WORK: usize = 4 << 20;
const WORK_OF_A_VALUE: usize = 128;
const LONGEST_DECIMAL: usize = 32;
const LARGEST_SCALE: usize = 100;

/// `None` if it has given up.
pub fn to_json(root: &Schema, names: &NamesRef, body: &[u8], need: &Need) -> Option<String> {
    let work_left = MAX_WORK.checked_sub(body.len())?;
    let mut picker = Picker { names, rest: body, out: String::new(), work_left };
    picker.value(root, None, Some(need), 0)?;
    picker.rest.is_empty().then_some(picker.out)
}

struct Picker<'a> {
    names: &'a NamesRef<'a>,
    rest: &'a [u8],
    out: String,
    work_left: usize,
}

impl<'a> Picker<'a> {
    /// Without a need, the value is only passed over.
    fn value(
        &mut self,
        schema: &Schema,
        namespace: NamespaceRef,
        need: Option<&Need>,
        depth: usize,
    ) -> Option<()> {
        self.spend(WORK_OF_A_VALUE).filter(|()| depth < MAX_DEPTH)?;
        match schema {
            Schema::Ref { name } => {
                let name = name.fully_qualified_name(namespace);
                self.value(self.names.get(&*name)?, name.namespace(), need, depth + 1)
            }
            Schema::Union(union) => {
                let index = usize::try_from(self.long()?).ok()?;
                self.value(union.variants().get(index)?, namespace, need, depth + 1)
            }
            Schema::Record(record) => {
                let namespace = record.name.namespace().or(namespace);
                self.push(need, '{');
                for field in &record.fields {
                    self.spend(field.name.len())?;
                    let need = need.and_then(|need| need.member(&field.name));
                    if need.is_some() {
                        self.separate();
                        json::push_name(&mut self.out, &field.name);
                    }
                    self.value(&field.schema, namespace, need, depth + 1)?;
                }
                self.push(need, '}');
                Some(())
            }
            Schema::Array(array) => {
                self.push(need, '[');
                self.each_item(|picker| {
                    need.inspect(|_| picker.separate());
                    picker.value(&array.items, namespace, need.and(Some(&Need::All)), depth + 1)
                })?;
                self.push(need, ']');
                Some(())
            }
            Schema::Map(map) if need.is_none() => self.each_item(|picker| {
                picker.text()?;
                picker.value(&map.types, namespace, None, depth + 1)
            }),
            _ => self.scalar(schema, need.is_some()),
        }
    }

    fn scalar(&mut self, schema: &Schema, is_needed: bool) -> Option<()> {
        let value = match schema {
            Schema::String => {
                let text = self.text()?;
                is_needed.then(|| json::push_string(&mut self.out, text));
                return Some(());
            }
            Schema::Enum(symbols) => {
                let symbol = symbols.symbols.get(usize::try_from(self.long()?).ok()?)?;
                is_needed.then(|| json::push_string(&mut self.out, symbol));
                return self.spend(symbol.len());
            }
            Schema::Bytes | Schema::Fixed(_) => {
                let size = if let Schema::Fixed(fixed) = schema { Some(fixed.size) } else { None };
                let bytes = self.bytes(size)?;
                is_needed.then(|| push_bytes(&mut self.out, bytes));
                return Some(());
            }
            Schema::Decimal(kind) if kind.scale <= LARGEST_SCALE => {
                let size = if let InnerDecimalSchema::Fixed(it) = &kind.inner {
                    Some(it.size)
                } else {
                    None
                };
                let bytes =
                    self.bytes(size).filter(|it| (1..=LONGEST_DECIMAL).contains(&it.len()))?;
                if is_needed {
                    let unscaled = BigInt::from_signed_bytes_be(bytes);
                    self.out += &decimal::to_json(&unscaled, kind.scale as i64).ok()?;
                }
                return Some(());
            }
            Schema::Null => Value::Null,
            Schema::Boolean => match self.array()? {
                [byte @ (0 | 1)] => Value::Boolean(byte == 1),
                _ => return None,
            },
            Schema::Float => Value::Float(f32::from_le_bytes(self.array()?)),
            Schema::Double => Value::Double(f64::from_le_bytes(self.array()?)),
            Schema::Uuid(UuidSchema::Fixed(fixed)) if fixed.size == 16 => {
                Value::Uuid(uuid::Uuid::from_bytes(self.array()?))
            }
            Schema::Int => Value::Int(self.int()?),
            Schema::Date => Value::Date(self.int()?),
            Schema::TimeMillis => Value::TimeMillis(self.int()?),
            Schema::Long => Value::Long(self.long()?),
            Schema::TimeMicros => Value::TimeMicros(self.long()?),
            Schema::TimestampMillis => Value::TimestampMillis(self.long()?),
            Schema::TimestampMicros => Value::TimestampMicros(self.long()?),
            Schema::TimestampNanos => Value::TimestampNanos(self.long()?),
            Schema::LocalTimestampMillis => Value::LocalTimestampMillis(self.long()?),
            Schema::LocalTimestampMicros => Value::LocalTimestampMicros(self.long()?),
            Schema::LocalTimestampNanos => Value::LocalTimestampNanos(self.long()?),
            _ => return None,
        };
        if is_needed { push_scalar(&mut self.out, value).ok() } else { Some(()) }
    }

    /// A list or a map comes in blocks. A negative count is followed by the block's size in bytes.
    fn each_item(&mut self, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        loop {
            let count = match self.long()? {
                0 => return Some(()),
                count @ ..0 => self.long().and(count.checked_neg())?,
                count => count,
            };
            (0..count).try_for_each(|_| item(self))?;
        }
    }

    fn push(&mut self, need: Option<&Need>, bracket: char) {
        need.inspect(|_| self.out.push(bracket));
    }

    fn separate(&mut self) {
        if !self.out.ends_with(['{', '[']) {
            self.out.push(',');
        }
    }

    fn spend(&mut self, work: usize) -> Option<()> {
        self.work_left = self.work_left.checked_sub(work)?;
        Some(())
    }

    fn long(&mut self) -> Option<i64> {
        let zigzag = decode_varint(&mut self.rest).ok()?;
        Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn int(&mut self) -> Option<i32> {
        self.long()?.try_into().ok()
    }

    /// Without a size, the length comes first.
    fn bytes(&mut self, size: Option<usize>) -> Option<&'a [u8]> {
        let size = size.or_else(|| self.long()?.try_into().ok())?;
        self.rest.split_off(..size)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(Some(N))?.try_into().ok()
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes(None)?).ok()
    }
}
