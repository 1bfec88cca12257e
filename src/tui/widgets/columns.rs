//! A list's columns, and how they share the width.

use std::borrow::Borrow;

use ratatui::style::Style;
use ratatui::text::Span;

use super::{Canvas, span};
use crate::columns::{ColumnDef, Kind, Notation, SortKey};

/// A column whose `spare` is at most this is worth narrower gaps, and is widened before the rest.
const WORTH_CROWDING: u8 = 2;
pub const LONG_NAME: u16 = 40;
/// Left free at the right, unless that costs a column.
pub const MARGIN: u16 = 1;

type Cell<R> = Box<dyn Fn(&R, &Canvas) -> Span<'static>>;
pub type Sorter<R> = Box<dyn Fn(&R) -> SortKey>;

pub struct Column<R> {
    pub title: String,
    pub kind: Kind,
    /// When the columns do not fit, the one with the highest number goes first. Zero never goes.
    pub spare: u8,
    pub cell: Cell<R>,
    pub sorter: Option<Sorter<R>>,
}

impl<R> Column<R> {
    pub fn new(
        title: &str,
        kind: Kind,
        cell: impl Fn(&R, &Canvas) -> Span<'static> + 'static,
    ) -> Self {
        Self { title: title.to_owned(), kind, spare: 0, cell: Box::new(cell), sorter: None }
    }

    pub fn plain(title: &str, kind: Kind, text: impl Fn(&R) -> String + 'static) -> Self {
        Self::new(title, kind, move |row, canvas| match text(row) {
            text if text == "-" => span(text, canvas.theme.muted),
            text if text == "?" => span(text, canvas.theme.unknown),
            text => span(text, Style::new()),
        })
    }

    /// Shows a text of the row's, and sorts by it.
    pub fn named(title: &str, kind: Kind, text: fn(&R) -> &str) -> Self
    where
        R: 'static,
    {
        Self::plain(title, kind, move |row| text(row).to_owned())
            .sorted(move |row| SortKey::text(text(row)))
    }

    /// Keeps the text, and chooses its style.
    pub fn styled(self, style: impl Fn(&R, &Canvas) -> Style + 'static) -> Self
    where
        R: 'static,
    {
        let cell = self.cell;
        Self {
            cell: Box::new(move |row, canvas| cell(row, canvas).style(style(row, canvas))),
            ..self
        }
    }

    pub fn sorted(self, key: impl Fn(&R) -> SortKey + 'static) -> Self {
        Self { sorter: Some(Box::new(key)), ..self }
    }

    pub fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }
}

impl<R: 'static> Column<R> {
    pub fn of<T: 'static>(definition: ColumnDef<T>) -> Self
    where
        R: Borrow<T>,
    {
        Self::of_part(definition, |row| row.borrow())
    }

    /// For rows that hold more than the column is about.
    pub fn of_part<T: 'static>(definition: ColumnDef<T>, part: fn(&R) -> &T) -> Self {
        let text = move |row: &R| definition.text(part(row), Notation::Brief);
        let column = Self::plain(definition.title, definition.kind, text);
        if definition.is_sortable {
            column.sorted(move |row| definition.sort_key(part(row)))
        } else {
            column
        }
    }
}

pub struct Demand {
    pub least: u16,
    pub wanted: u16,
    pub spare: u8,
}

/// The gap between columns, and the width of each, or `None` for one that is left out.
pub fn fit(demands: &[Demand], room: u16) -> (u16, Vec<Option<u16>>) {
    let kept = |widths: &[Option<u16>]| {
        let columns = widths.iter().zip(demands);
        columns.filter(|(width, demand)| width.is_some() && demand.spare <= WORTH_CROWDING).count()
    };
    let tighter = [(1, share(demands, room, 1)), (1, share(demands, room + MARGIN, 1))];
    tighter.into_iter().fold((2, share(demands, room, 2)), |best, other| {
        if kept(&other.1) > kept(&best.1) { other } else { best }
    })
}

fn share(demands: &[Demand], room: u16, gap: u16) -> Vec<Option<u16>> {
    let mut widths: Vec<_> =
        demands.iter().map(|demand| (demand.wanted > 0).then_some(demand.least)).collect();
    let used = |widths: &[Option<u16>]| {
        widths
            .iter()
            .flatten()
            .map(|width| u32::from(width + gap))
            .sum::<u32>()
            .saturating_sub(gap.into())
    };
    // A name is not cut short for the sake of an extra column, unless it is very long.
    let uncut = demands.iter().filter(|demand| demand.spare == 0);
    let uncut: u32 = uncut
        .map(|demand| u32::from(demand.wanted.min(LONG_NAME).saturating_sub(demand.least)))
        .sum();
    let has_extras = |widths: &[Option<u16>]| {
        widths
            .iter()
            .zip(demands)
            .any(|(width, demand)| width.is_some() && demand.spare > WORTH_CROWDING)
    };
    while used(&widths) + uncut * u32::from(has_extras(&widths)) > room.into() {
        let kept = (0..demands.len()).filter(|index| widths[*index].is_some());
        // With nothing spare left, columns go from the right: a figure cut short would be a lie.
        match kept.max_by_key(|index| demands[*index].spare) {
            Some(index) => widths[index] = None,
            None => break,
        }
    }
    for _ in used(&widths)..room.into() {
        let short = widths.iter_mut().zip(demands).filter_map(|(width, demand)| {
            Some((
                demand.spare > WORTH_CROWDING,
                width.as_mut().filter(|width| **width < demand.wanted)?,
            ))
        });
        match short.min_by_key(|(is_extra, width)| (*is_extra, **width)) {
            Some((_, width)) => *width += 1,
            None => break,
        }
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_columns_go_first_and_names_take_what_is_left() {
        let demand = |least, wanted, spare| Demand { least, wanted, spare };
        let demands = [demand(8, 8, 0), demand(10, 40, 0), demand(6, 6, 2), demand(6, 6, 1)];
        assert_eq!(fit(&demands, 100), (2, vec![Some(8), Some(40), Some(6), Some(6)]));
        assert_eq!(fit(&demands, 33), (1, vec![Some(8), Some(10), Some(6), Some(6)]));
        assert_eq!(fit(&demands, 32), fit(&demands, 33));
        assert_eq!(fit(&demands, 31), (2, vec![Some(8), Some(13), None, Some(6)]));
        assert_eq!(fit(&demands, 9), (2, vec![Some(8), None, None, None]));
    }
}
