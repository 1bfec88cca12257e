//! Filters and sorts a list a step at a time, so that no key waits for a hundred thousand rows.
//! Until the last step, the list stays as it was.

use std::cmp::Reverse;

use super::{Arranging, List, Rank, Row};
use crate::columns::SortKey;

/// A millisecond or two of work. A shorter list is arranged at once.
pub const ROWS_A_STEP: usize = 2000;

impl<R: Row> List<R> {
    /// As [`Self::set_rows`], for rows that may be very many.
    pub fn feed(&mut self, rows: impl Iterator<Item = R> + 'static) {
        self.is_fed = true;
        let earlier = self.arranging.take();
        let is_asked = earlier.as_ref().is_some_and(|it| it.is_asked);
        self.spent.extend(earlier.and_then(|it| it.incoming).map(|(taken, _)| taken));
        self.begin(Some((vec![], Box::new(rows))), is_asked);
    }

    /// After a change of the filter or the order.
    pub(super) fn rearrange(&mut self) {
        let incoming = self.arranging.take().and_then(|it| it.incoming);
        self.begin(incoming, true);
    }

    fn begin(&mut self, incoming: Option<(Vec<R>, Box<dyn Iterator<Item = R>>)>, is_asked: bool) {
        let (unsorted, shown) = Default::default();
        self.arranging = Some(Arranging { incoming, seen: 0, unsorted, shown, is_asked });
        self.step();
    }

    /// With no arranging left, frees some of the rows that have been replaced.
    pub(super) fn step(&mut self) {
        if let Some(mut work) = self.arranging.take() {
            if !(self.take_in(&mut work) && sort_some(&mut work)) {
                return self.arranging = Some(work);
            }
            if let Some((rows, _)) = work.incoming {
                self.spent.push(std::mem::replace(&mut self.rows, rows));
            }
            if self.sort.column.is_none() && self.sort.reversed {
                work.shown.reverse();
            }
            self.shown = work.shown;
            self.follow();
        }
        if let Some(rows) = self.spent.last_mut() {
            rows.truncate(rows.len().saturating_sub(ROWS_A_STEP));
            self.spent.pop_if(|rows| rows.is_empty());
        }
    }

    /// True once every row has been filtered.
    fn take_in(&self, work: &mut Arranging<R>) -> bool {
        let end = work.seen + ROWS_A_STEP;
        if let Some((taken, rest)) = &mut work.incoming {
            let lacking = end.saturating_sub(taken.len());
            taken.extend(rest.take(lacking));
        }
        let rows = work.incoming.as_ref().map_or(&self.rows, |(taken, _)| taken);
        let column = self.sort.column.and_then(|column| self.columns[column].sorter.as_ref());
        let (sorter, is_falling) =
            (column.or(self.usual_order.as_ref()), column.is_some() && self.is_descending());
        for (index, row) in rows.iter().enumerate().take(end).skip(work.seen) {
            if !self.filter.accepts(|| row.terms()) {
                continue;
            }
            match sorter.map(|sorter| sorter(row)) {
                None => work.shown.push(index),
                Some(key) if is_falling && key != SortKey::Unknown => {
                    work.unsorted.push(Reverse((Rank::Falling(Reverse(key)), index)))
                }
                Some(key) => work.unsorted.push(Reverse((Rank::Rising(key), index))),
            }
        }
        work.seen = end.min(rows.len());
        work.seen < end
    }
}

/// True once all are in order.
fn sort_some<R>(work: &mut Arranging<R>) -> bool {
    let first = std::iter::from_fn(|| work.unsorted.pop()).take(ROWS_A_STEP);
    work.shown.extend(first.map(|Reverse((_, index))| index));
    work.unsorted.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::columns::Kind;
    use crate::tui::action::Action;
    use crate::tui::widgets::columns::Column;
    use crate::tui::widgets::list::AnyList;

    const ROWS: usize = 3 * ROWS_A_STEP;

    impl Row for String {
        type Key = Self;

        fn key(&self) -> Self {
            self.clone()
        }

        fn terms(&self) -> Vec<&str> {
            vec![self]
        }

        fn summary(&self) -> String {
            self.clone()
        }

        fn connection(&self) -> Option<&str> {
            None
        }
    }

    fn numbers(range: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = String> {
        range.map(|number| number.to_string())
    }

    fn list() -> List<String> {
        let column = Column::plain("n", Kind::Figure, String::clone);
        let mut list = List::new(vec![column.sorted(|n| SortKey::number(n.parse::<u64>().ok()))]);
        list.set_rows(numbers(0..ROWS).collect());
        list
    }

    #[test]
    fn new_rows_replace_the_old_all_at_once_and_the_selection_keeps_its_row() {
        let mut list = list();
        list.feed(numbers(2..ROWS + 9));
        (0..5).for_each(|_| _ = list.act(Action::Down));
        assert!(list.is_busy() && list.shown().cloned().eq(numbers(0..ROWS)));
        while list.is_busy() {
            list.work();
        }
        assert!(list.shown().cloned().eq(numbers(2..ROWS + 9)));
        assert_eq!(list.selected().unwrap(), "5");
    }

    #[test]
    fn a_released_list_comes_back_with_its_selection_and_marks() {
        let mut list = list();
        list.feed(numbers(0..ROWS));
        [Action::Down, Action::Mark].into_iter().for_each(|action| _ = list.act(action));
        list.release();
        assert!(list.rows().is_empty());
        list.feed(numbers(1..ROWS));
        list.settle();
        assert_eq!(list.selected().unwrap(), "2");
        assert!(list.marked().eq(["1"]));
    }

    #[test]
    fn a_key_after_a_filter_or_a_sort_acts_on_its_outcome_whatever_has_arrived_between() {
        let mut list = list();
        list.feed(numbers(0..ROWS + 50));
        list.sort_by(0);
        list.set_filter("!9");
        list.feed(numbers(0..ROWS + 100));
        assert_eq!(list.status(), "arranging…");
        list.act(Action::Down);
        let expected: Vec<_> = numbers(0..ROWS + 100).rev().filter(|n| !n.contains('9')).collect();
        assert!(list.shown().eq(&expected));
        assert_eq!(list.selected(), expected.get(1));
    }
}
