//! A column's title, alignment, value and order.

use super::{Notation, SortKey, Value};

/// How a column is aligned, and how the console cuts it when space is short.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Left-aligned and never cut.
    Word,
    /// Right-aligned, never cut, and sorted greatest first.
    Figure,
    /// Cut in the middle, down to this width.
    Name(u16),
    /// Cut at the end, down to this width.
    Prose(u16),
}

pub struct ColumnDef<T> {
    pub title: &'static str,
    pub kind: Kind,
    pub is_sortable: bool,
    value: fn(&T) -> Value<'_>,
    /// Replaces the order of the values.
    sort_key: Option<fn(&T) -> SortKey>,
}

impl<T> ColumnDef<T> {
    pub const fn new(title: &'static str, kind: Kind, value: fn(&T) -> Value<'_>) -> Self {
        Self { title, kind, is_sortable: true, value, sort_key: None }
    }

    pub const fn figure(title: &'static str, value: fn(&T) -> Value<'_>) -> Self {
        Self::new(title, Kind::Figure, value)
    }

    pub const fn titled(self, title: &'static str) -> Self {
        Self { title, ..self }
    }

    pub const fn sorted_by(self, sort_key: fn(&T) -> SortKey) -> Self {
        Self { sort_key: Some(sort_key), ..self }
    }

    pub const fn unsorted(self) -> Self {
        Self { is_sortable: false, ..self }
    }

    pub fn text(&self, row: &T, notation: Notation) -> String {
        (self.value)(row).text(notation)
    }

    pub fn sort_key(&self, row: &T) -> SortKey {
        self.sort_key.map_or_else(|| (self.value)(row).sort_key(), |key| key(row))
    }
}

// A derive would require the same of `T`.
impl<T> Clone for ColumnDef<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ColumnDef<T> {}
