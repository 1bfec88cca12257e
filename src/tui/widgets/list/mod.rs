//! The one table that every screen uses: selection, marks, filter and sort.

mod arrange;
mod draw;

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::hash::Hash;

use super::columns::{Column, Sorter};
use super::filter::Filter;
use crate::columns::{Kind, SortKey};
use crate::tui::action::Action;

const ARRANGING: &str = "arranging…";

pub trait Row {
    /// Identifies a row from one poll to the next.
    type Key: Clone + Eq + Hash;

    fn key(&self) -> Self::Key;
    /// What the filter searches.
    fn terms(&self) -> Vec<&str>;
    /// One line for a chat or a ticket.
    fn summary(&self) -> String;
    /// The row is dimmed while this connection's data is stale.
    fn connection(&self) -> Option<&str>;
    /// Its names are cut short before the other rows lose a column.
    fn is_minor(&self) -> bool {
        false
    }
}

/// A list as the console drives it, whatever its rows are.
pub trait AnyList {
    /// False for an action that is not a list's.
    fn act(&mut self, action: Action) -> bool;
    /// Moves the view, and the selection as far as it must to stay in view. Once the view is at
    /// that end, it moves the selection by one row.
    fn scroll(&mut self, is_down: bool, rows: usize);
    /// Selects the shown row of this index. True if that was selected already.
    fn point_at(&mut self, row: usize) -> bool;
    fn filter(&self) -> &str;
    fn set_filter(&mut self, text: &str);
    fn has_marks(&self) -> bool;
    /// Clears the marks, and gives false if there were none.
    fn clear_marks(&mut self) -> bool;
    /// Moves to the marked row, if any is marked. False if there is no one such row in the list.
    fn select_marked(&mut self) -> bool;
    fn sortable(&self) -> Vec<(usize, &str)>;
    fn sort_by(&mut self, column: usize);
    /// A line for each marked row, or else for the selected one.
    fn summaries(&self) -> Vec<String>;
    /// `3/214`, and how many are filtered out or marked.
    fn status(&self) -> String;
    /// It has a step of work to do while no key is waiting.
    fn is_busy(&self) -> bool;
    /// True if the step has changed what it shows.
    fn work(&mut self) -> bool;
    /// Brings it up to date at once, for a key that is about its rows.
    fn settle(&mut self);
    /// Lets go of very many rows while it is out of sight. Its selection and marks stay.
    fn release(&mut self);
}

#[derive(Clone, Copy, Default)]
struct Sort {
    /// `None` is the order in which the rows were given.
    column: Option<usize>,
    reversed: bool,
}

pub struct List<R: Row> {
    columns: Vec<Column<R>>,
    rows: Vec<R>,
    /// Indexes of the rows that pass the filter, in sorted order.
    shown: Vec<usize>,
    filter: Filter,
    sort: Sort,
    /// The default order, in place of that in which the rows were given.
    usual_order: Option<Sorter<R>>,
    arranging: Option<Arranging<R>>,
    /// Rows that have been replaced, and are freed a step at a time.
    spent: Vec<Vec<R>>,
    /// Each refresh gives it all its rows again.
    is_fed: bool,
    selected: usize,
    /// The row that the selection follows. Until the user moves, it stays on the first row.
    chosen: Option<R::Key>,
    marks: HashSet<R::Key>,
    // What the last frame found: the first visible row, how many fit, and each column's widest
    // cell so far. Columns never shrink, so figures do not jitter.
    offset: Cell<usize>,
    page: Cell<usize>,
    widths: RefCell<Vec<Widest>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Falling(Reverse<SortKey>),
    Rising(SortKey),
}

/// A filter and sort that is under way.
struct Arranging<R> {
    /// Rows that will replace the list's: those taken so far, and the rest.
    incoming: Option<(Vec<R>, Box<dyn Iterator<Item = R>>)>,
    /// How many rows have been filtered.
    seen: usize,
    unsorted: BinaryHeap<Reverse<(Rank, usize)>>,
    shown: Vec<usize>,
    /// The user has changed the filter or the order, and means their next key for the outcome.
    is_asked: bool,
}

#[derive(Clone, Copy, Default)]
struct Widest {
    of_all: u16,
    /// Leaving out the rows that are minor.
    of_major: u16,
}

impl<R: Row> List<R> {
    pub fn new(columns: Vec<Column<R>>) -> Self {
        Self {
            widths: RefCell::new(vec![Widest::default(); columns.len()]),
            columns,
            rows: vec![],
            shown: vec![],
            filter: Filter::default(),
            sort: Sort::default(),
            usual_order: None,
            arranging: None,
            spent: vec![],
            is_fed: false,
            selected: 0,
            chosen: None,
            marks: HashSet::new(),
            offset: Cell::new(0),
            page: Cell::new(10),
        }
    }

    pub fn ordered_by(self, key: impl Fn(&R) -> SortKey + 'static) -> Self {
        Self { usual_order: Some(Box::new(key)), ..self }
    }

    /// For a list whose columns depend on its data. Does nothing once it has some.
    pub fn ensure_columns(&mut self, columns: impl FnOnce() -> Vec<Column<R>>) {
        if self.columns.is_empty() {
            self.columns = columns();
            self.widths.replace(vec![Widest::default(); self.columns.len()]);
        }
    }

    pub fn set_rows(&mut self, rows: Vec<R>) {
        self.rows = rows;
        self.arranging = None;
        self.rearrange();
        self.settle();
    }

    pub fn rows(&self) -> &[R] {
        &self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    pub fn selected(&self) -> Option<&R> {
        self.shown.get(self.selected).map(|index| &self.rows[*index])
    }

    pub fn select(&mut self, key: R::Key) {
        self.chosen = Some(key);
        self.follow();
    }

    /// The selected row, on which the selection then stays.
    pub fn choose(&mut self) -> Option<&R> {
        self.chosen = self.selected().map(Row::key);
        self.selected()
    }

    /// Moves to the next row that is `wanted`, going round past the end. False if there is no other.
    pub fn select_next(&mut self, wanted: impl Fn(&R) -> bool) -> bool {
        let mut onward =
            (1..self.shown.len()).map(|step| (self.selected + step) % self.shown.len());
        let found = onward.find(|row| wanted(&self.rows[self.shown[*row]]));
        found.map(|row| self.move_to(row)).is_some()
    }

    pub fn is_at_end(&self) -> bool {
        self.selected + 1 >= self.shown.len()
    }

    pub fn shown(&self) -> impl Iterator<Item = &R> {
        self.shown.iter().map(|index| &self.rows[*index])
    }

    pub fn marked(&self) -> impl Iterator<Item = &R> {
        self.rows.iter().filter(|row| self.marks.contains(&row.key()))
    }

    pub fn visible(&self) -> impl Iterator<Item = &R> {
        self.shown().skip(self.offset.get()).take(self.page.get())
    }

    /// What it shows is not yet what the user has asked for.
    fn is_behind(&self) -> bool {
        self.arranging.as_ref().is_some_and(|work| work.is_asked || self.shown.is_empty())
    }

    fn is_descending(&self) -> bool {
        let is_figure =
            self.sort.column.is_some_and(|column| self.columns[column].kind == Kind::Figure);
        is_figure != self.sort.reversed
    }

    fn follow(&mut self) {
        let Some(chosen) = &self.chosen else { return self.selected = 0 };
        let is_chosen = |row: &usize| {
            self.shown.get(*row).is_some_and(|index| self.rows[*index].key() == *chosen)
        };
        // It has seldom moved far.
        let outwards = (0..=self.shown.len().max(self.selected))
            .flat_map(|step| [Some(self.selected + step), self.selected.checked_sub(step)]);
        let found = outwards.flatten().find(is_chosen);
        self.selected = found.unwrap_or(self.selected.min(self.shown.len().saturating_sub(1)));
    }

    fn move_to(&mut self, row: usize) {
        self.selected = row.min(self.shown.len().saturating_sub(1));
        self.choose();
    }

    /// A new order is read from its top.
    fn set_sort(&mut self, sort: Sort) {
        self.sort = sort;
        self.chosen = None;
        self.rearrange();
    }

    fn step_sort(&mut self, forward: bool) {
        let columns = self.sortable().into_iter().map(|(column, _)| Some(column));
        let choices: Vec<_> = [None].into_iter().chain(columns).collect();
        let current = choices.iter().position(|choice| *choice == self.sort.column).unwrap_or(0);
        let step = if forward { 1 } else { choices.len() - 1 };
        self.set_sort(Sort { column: choices[(current + step) % choices.len()], reversed: false });
    }

    fn toggle_mark(&mut self) {
        if let Some(key) = self.selected().map(Row::key)
            && !self.marks.remove(&key)
        {
            self.marks.insert(key);
        }
        self.move_to(self.selected + 1);
    }
}

impl<R: Row> AnyList for List<R> {
    fn act(&mut self, action: Action) -> bool {
        let sorts = matches!(action, Action::SortNext | Action::SortPrevious | Action::SortReverse);
        if self.is_behind() && !sorts {
            self.settle();
        }
        match action {
            Action::Up => self.move_to(self.selected.saturating_sub(1)),
            Action::Down => self.move_to(self.selected + 1),
            Action::PageUp => self.move_to(self.selected.saturating_sub(self.page.get())),
            Action::PageDown => self.move_to(self.selected + self.page.get()),
            Action::Top => self.move_to(0),
            Action::Bottom => self.move_to(usize::MAX),
            Action::SortNext => self.step_sort(true),
            Action::SortPrevious => self.step_sort(false),
            Action::SortReverse => {
                self.set_sort(Sort { reversed: !self.sort.reversed, ..self.sort })
            }
            Action::Mark => self.toggle_mark(),
            _ => return false,
        }
        true
    }

    fn scroll(&mut self, is_down: bool, rows: usize) {
        if self.is_behind() {
            self.settle();
        }
        let (before, page) = (self.offset.get(), self.page.get());
        let last = self.shown.len().saturating_sub(page);
        let offset = if is_down { before + rows } else { before.saturating_sub(rows) }.min(last);
        self.offset.set(offset);
        if offset == before {
            self.act(if is_down { Action::Down } else { Action::Up });
        } else {
            self.move_to(self.selected.clamp(offset, offset + page - 1));
        }
    }

    fn point_at(&mut self, row: usize) -> bool {
        let was_selected = row == self.selected && row < self.shown.len();
        self.move_to(row);
        was_selected
    }

    fn filter(&self) -> &str {
        self.filter.text()
    }

    fn set_filter(&mut self, text: &str) {
        if text != self.filter.text() {
            // Narrowing shows the best match first; clearing keeps the row that was found.
            let was_found = text.is_empty() && !self.is_behind();
            self.chosen = self.selected().map(Row::key).filter(|_| was_found);
            self.filter = Filter::new(text);
            self.rearrange();
        }
    }

    fn has_marks(&self) -> bool {
        !self.marks.is_empty()
    }

    fn clear_marks(&mut self) -> bool {
        !std::mem::take(&mut self.marks).is_empty()
    }

    fn select_marked(&mut self) -> bool {
        let row = self.shown().position(|row| self.marks.contains(&row.key()));
        let only = row.filter(|_| self.marks.len() == 1);
        only.into_iter().for_each(|row| self.move_to(row));
        only.is_some() || self.marks.is_empty()
    }

    fn sortable(&self) -> Vec<(usize, &str)> {
        let widths = self.widths.borrow();
        let columns = self.columns.iter().enumerate();
        let sortable =
            columns.filter(|(index, column)| column.sorter.is_some() && widths[*index].of_all > 0);
        sortable.map(|(index, column)| (index, column.title.as_str())).collect()
    }

    fn sort_by(&mut self, column: usize) {
        self.set_sort(Sort { column: Some(column), reversed: false });
    }

    fn summaries(&self) -> Vec<String> {
        let rows: Vec<&R> = if self.marks.is_empty() {
            self.selected().into_iter().collect()
        } else {
            self.marked().collect()
        };
        rows.into_iter().map(|row| crate::text::escape(&row.summary()).into_owned()).collect()
    }

    fn status(&self) -> String {
        if self.is_behind() {
            return ARRANGING.to_owned();
        }
        let mut parts = vec![];
        if !self.marks.is_empty() {
            parts.push(format!("{} marked", self.marks.len()));
        }
        if !self.shown.is_empty() {
            parts.push(format!("{}/{}", self.selected + 1, self.shown.len()));
        }
        if self.shown.len() < self.rows.len() {
            parts.push(format!("{} filtered out", self.rows.len() - self.shown.len()));
        }
        parts.join(", ")
    }

    fn is_busy(&self) -> bool {
        self.arranging.is_some() || !self.spent.is_empty()
    }

    fn work(&mut self) -> bool {
        let was_arranging = self.arranging.is_some();
        self.step();
        was_arranging && self.arranging.is_none()
    }

    fn settle(&mut self) {
        while self.arranging.is_some() {
            self.step();
        }
    }

    fn release(&mut self) {
        if self.is_fed && self.rows.len() > arrange::ROWS_A_STEP {
            (self.rows, self.shown, self.arranging, self.spent) = Default::default();
        }
    }
}
