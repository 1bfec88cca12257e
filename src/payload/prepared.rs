//! Works out what a copy sends for a record: an envelope's payload, and what a mend makes of that.

use super::dead_letter::{Conventions, DeadLetter, has_field};
use super::decode::Part;
use super::{Decoder, Mender, MissingSchema};
use crate::model::{FieldPath, Record};

/// A record of a copy, and what is sent for it.
#[derive(Clone)]
pub struct Prepared {
    pub stored: Record,
    /// Set only for a redrive.
    pub letter: Option<Box<DeadLetter>>,
    /// `None` if it is sent as it is stored.
    pub rewritten: Option<Box<Result<Rewritten, Unsendable>>>,
}

/// Both records have the stored one's place.
#[derive(Clone)]
pub struct Rewritten {
    /// An envelope's payload, or else the stored record.
    pub plain: Record,
    /// `None` if nothing has changed it.
    pub mended: Option<Record>,
}

/// Why a record cannot be sent, as a clause about it.
#[derive(Clone, Debug, PartialEq)]
pub enum Unsendable {
    UnclearPayload(String),
    NotMended(String),
}

impl Unsendable {
    pub fn reason(&self) -> &str {
        let (Self::UnclearPayload(reason) | Self::NotMended(reason)) = self;
        reason
    }
}

impl From<Record> for Prepared {
    fn from(stored: Record) -> Self {
        Self { stored, letter: None, rewritten: None }
    }
}

impl Prepared {
    /// With `conventions`, it is a dead letter, and an envelope is opened.
    pub fn new(
        record: &Record,
        decoder: &Decoder,
        conventions: Option<&Conventions>,
        mender: Option<&Mender>,
    ) -> Result<Self, MissingSchema> {
        let letter = conventions.map(|it| it.explain(record, decoder)).transpose()?.flatten();
        let payload = letter.as_ref().and_then(|letter| letter.payload.as_ref());
        let mend = |record: &Record| match mender {
            Some(mender) => mender.apply(record, letter.as_ref(), decoder),
            None => Ok(Ok(record.clone())),
        };
        let rewritten = |plain: Record, mended: Result<Record, String>| match mended {
            Ok(mended) => Ok(Rewritten { mended: (mended != plain).then_some(mended), plain }),
            Err(reason) => Err(Unsendable::NotMended(reason)),
        };
        let names =
            |name: Option<&String>| mender.zip(name).is_some_and(|(it, name)| it.names(name));
        let rewritten = match (payload, conventions) {
            (Some(Ok(payload)), Some(conventions)) if names(payload.path.steps.first()) => {
                let opened = match mend(record)? {
                    Ok(mended) => open(mended, &payload.path, decoder, conventions)?,
                    failed => failed,
                };
                Some(rewritten(payload.record(record), opened))
            }
            (Some(Ok(payload)), _) => {
                let plain = payload.record(record);
                let mended = mend(&plain)?;
                Some(rewritten(plain, mended))
            }
            (Some(Err(why)), _) => Some(Err(Unsendable::UnclearPayload(why.clone()))),
            (None, _) if mender.is_some() => Some(rewritten(record.clone(), mend(record)?)),
            (None, _) => None,
        };
        Ok(Self {
            stored: record.clone(),
            letter: letter.map(Box::new),
            rewritten: rewritten.map(Box::new),
        })
    }

    /// The key, value and headers that are to be sent, at the stored record's place.
    pub fn sent(&self) -> Result<&Record, &Unsendable> {
        match self.rewritten.as_deref() {
            Some(Ok(Rewritten { plain, mended })) => Ok(mended.as_ref().unwrap_or(plain)),
            Some(Err(why)) => Err(why),
            None => Ok(&self.stored),
        }
    }

    /// What would have been sent, if it has been mended.
    pub fn unmended(&self) -> Option<&Record> {
        let rewritten = self.rewritten.as_deref()?.as_ref().ok()?;
        rewritten.mended.as_ref().map(|_| &rewritten.plain)
    }

    /// Whether its key was mended, so that it no longer belongs in the partition that it was in.
    pub fn has_new_key(&self) -> bool {
        self.unmended().zip(self.sent().ok()).is_some_and(|(old, new)| old.key != new.key)
    }

    /// About how much memory this holds.
    pub fn size(&self) -> usize {
        self.stored.size() + self.rewritten.as_ref().and(self.sent().ok()).map_or(0, Record::size)
    }
}

/// The payload of an envelope that has been mended.
fn open(
    mended: Record,
    path: &FieldPath,
    decoder: &Decoder,
    conventions: &Conventions,
) -> Result<Result<Record, String>, MissingSchema> {
    let letter = conventions.explain(&mended, decoder)?;
    Ok(match letter.and_then(|letter| letter.payload) {
        Some(Ok(payload)) => Ok(payload.record(&mended)),
        // The transform has taken the payload out itself.
        _ if !has_field(&decoder.decode(&mended, Part::Value)?, path) => Ok(mended),
        _ => Err(format!("after the transform it is not an envelope, but still has {path}")),
    })
}
