//! A convention of the config that points into the body.

use std::collections::HashMap;

use super::DeadLetter;
use super::body::Node;
use crate::model::{FailureFields, FieldPath, PartitionId, Position};

#[derive(Clone)]
pub struct BodyConvention {
    fields: FailureFields,
    /// Each of its paths by its text, so that none is parsed for each record.
    paths: HashMap<String, FieldPath>,
    pub payload: Option<FieldPath>,
    pub key: Option<FieldPath>,
}

fn path(field: &Option<String>) -> Option<FieldPath> {
    field.as_ref()?.parse().ok()
}

impl BodyConvention {
    /// `None` for one that names only headers.
    pub fn of(fields: &FailureFields) -> Option<Self> {
        fields.paths().next()?;
        Some(Self {
            payload: path(&fields.payload),
            key: path(&fields.key),
            fields: fields.clone(),
            paths: fields.paths().filter_map(|it| Some((it.clone(), it.parse().ok()?))).collect(),
        })
    }

    /// `by_headers` is what the record's headers say, by this convention or by another.
    pub fn read(&self, body: Node, by_headers: Option<&DeadLetter>) -> Option<DeadLetter> {
        let fields = &self.fields;
        let text = |field: &Option<String>| Some(body.at(self.paths.get(field.as_ref()?)?)?.text());
        let number = |field| text(field).and_then(|it| it.parse::<u64>().ok());
        // An ordinary event may well have a source or a payload, so an error is what marks it.
        let markers = [
            &[&fields.error, &fields.message, &fields.stack_trace][..],
            &[&fields.stream],
            &[&fields.payload],
        ];
        let markers = markers.into_iter().find(|it| it.iter().any(|field| field.is_some()))?;
        let own = by_headers.filter(|letter| *letter.convention == *fields.name);
        if own.is_none() && markers.iter().all(|field| text(field).is_none()) {
            return None;
        }
        let own = own.cloned().unwrap_or_default();
        Some(DeadLetter {
            convention: fields.name.as_str().into(),
            stream: text(&fields.stream).or_else(|| by_headers?.stream.clone()),
            partition: number(&fields.partition).map(PartitionId::new).or(own.partition),
            position: number(&fields.offset).map(Position::counted).or(own.position),
            consumer: text(&fields.consumer).or(own.consumer),
            error: text(&fields.error).or(own.error),
            message: text(&fields.message).or(own.message),
            stack_trace: text(&fields.stack_trace).or(own.stack_trace),
            attempts: number(&fields.attempts).or(own.attempts),
            ..DeadLetter::default()
        })
    }
}
