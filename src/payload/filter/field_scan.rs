//! Finds some fields of a JSON document in one pass, which also checks the rest and builds nothing.

use std::fmt;

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A member has one bit in a `u64`.
const MAX_MEMBERS: usize = 64;
/// A list with more wanted values than this is left to jaq.
const MAX_FOUND: usize = 1024;

#[derive(Clone, Copy)]
pub enum Step<'n> {
    Member(&'n str),
    Item(usize),
    Items,
}

/// The paths to the wanted fields, as a tree. Each field has a number.
#[derive(Default)]
pub enum Fields {
    #[default]
    None,
    Field(usize),
    Members(Vec<(String, Fields)>),
    Item(usize, Box<Fields>),
    Items(Box<Fields>),
}

/// The JSON of each value that was found, with the number of its field.
pub type Found<'j> = Vec<(usize, &'j str)>;
/// Is found for a field that its object lacks. jq takes it for null.
pub const MISSING: &str = "";

impl Fields {
    /// Adds a path as the field `number`, unless it has a number already. `None` if another path
    /// takes the same value for another type.
    pub fn add(&mut self, path: &[Step], number: usize) -> Option<usize> {
        if let Self::None = self {
            *self = match path.first() {
                None => Self::Field(number),
                Some(Step::Member(_)) => Self::Members(vec![]),
                Some(Step::Item(index)) => Self::Item(*index, Box::default()),
                Some(Step::Items) => Self::Items(Box::default()),
            };
        }
        match (self, path) {
            (Self::Field(known), []) => Some(*known),
            (Self::Item(known, item), [Step::Item(index), rest @ ..]) if known == index => {
                item.add(rest, number)
            }
            (Self::Items(items), [Step::Items, rest @ ..]) => items.add(rest, number),
            (Self::Members(members), [Step::Member(name), rest @ ..]) => {
                let index = members.iter().position(|(known, _)| known == name);
                let index = index.unwrap_or_else(|| {
                    members.push(((*name).to_owned(), Self::None));
                    members.len() - 1
                });
                members[index].1.add(rest, number).filter(|_| index < MAX_MEMBERS)
            }
            _ => None,
        }
    }

    /// What lies within null is found as null, as in jq. `None` if the JSON is broken, repeats a wanted
    /// name, or has a value on the way that jq could not index.
    pub fn scan<'j>(&self, json: &'j str) -> Option<Found<'j>> {
        let (mut parser, mut found) = (serde_json::Deserializer::from_str(json), vec![]);
        Scan(self, &mut found).deserialize(&mut parser).ok()?;
        parser.end().ok().map(|()| found)
    }

    fn add_nulls(&self, found: &mut Found) -> Option<()> {
        match self {
            Self::Field(number) => found.push((*number, "null")),
            Self::Members(members) => members.iter().try_for_each(|(_, it)| it.add_nulls(found))?,
            Self::Item(_, item) => item.add_nulls(found)?,
            Self::Items(_) | Self::None => return None,
        }
        Some(())
    }
}

struct Scan<'s, 'j>(&'s Fields, &'s mut Found<'j>);

fn unusual<E: Error>() -> E {
    E::custom("")
}

impl<'j> DeserializeSeed<'j> for Scan<'_, 'j> {
    type Value = ();

    fn deserialize<D: Deserializer<'j>>(self, value: D) -> Result<(), D::Error> {
        match self.0 {
            _ if self.1.len() >= MAX_FOUND => Err(unusual()),
            Fields::Field(number) => {
                <&RawValue>::deserialize(value).map(|raw| self.1.push((*number, raw.get())))
            }
            _ => value.deserialize_any(self),
        }
    }
}

impl<'j> Visitor<'j> for Scan<'_, 'j> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.0.add_nulls(self.1).ok_or_else(unusual)
    }

    fn visit_seq<A: SeqAccess<'j>>(self, mut list: A) -> Result<(), A::Error> {
        match self {
            Self(Fields::Items(items), found) => {
                while list.next_element_seed(Scan(items, found))?.is_some() {}
            }
            Self(Fields::Item(index, item), found) => {
                let mut passed = 0;
                while passed < *index && list.next_element::<IgnoredAny>()?.is_some() {
                    passed += 1;
                }
                if list.next_element_seed(Scan(item, found))?.is_none() {
                    item.add_nulls(found).ok_or_else(unusual)?;
                }
                while list.next_element::<IgnoredAny>()?.is_some() {}
            }
            _ => return Err(unusual()),
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'j>>(self, mut object: A) -> Result<(), A::Error> {
        let Self(Fields::Members(members), found) = self else { return Err(unusual()) };
        let mut seen = 0_u64;
        while let Some(index) = object.next_key_seed(Lookup(members))? {
            match index {
                None => _ = object.next_value::<IgnoredAny>()?,
                Some(index) if seen & (1 << index) != 0 => return Err(unusual()),
                Some(index) => {
                    seen |= 1 << index;
                    object.next_value_seed(Scan(&members[index].1, found))?;
                }
            }
        }
        let missing = members.iter().enumerate().filter(|(index, _)| seen & (1 << index) == 0);
        for (_, (_, fields)) in missing {
            match fields {
                Fields::Field(number) => found.push((*number, MISSING)),
                _ => fields.add_nulls(found).ok_or_else(unusual)?,
            }
        }
        Ok(())
    }
}

/// Finds the index of a member's name among those wanted, without copying it.
pub struct Lookup<'n, T>(pub &'n [(String, T)]);

impl<'de, T> DeserializeSeed<'de> for Lookup<'_, T> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, names: D) -> Result<Self::Value, D::Error> {
        names.deserialize_str(self)
    }
}

impl<T> Visitor<'_> for Lookup<'_, T> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, found: &str) -> Result<Self::Value, E> {
        Ok(self.0.iter().position(|(name, _)| name == found))
    }
}
