//! Draws a list. Only the visible rows are ever formatted.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{List, Row, Widest};
use crate::columns::Kind;
use crate::text::cut::{cut_end, cut_middle};
use crate::tui::mouse::Target;
use crate::tui::widgets::columns::{self, Demand};
use crate::tui::widgets::{Canvas, span, take_top};

/// For the selection's pointer and the mark.
const GUTTER: u16 = 3;
const WIDEST_CELL: usize = 500;

/// Enough for three names in four. A few very long ones are cut, or they would push the figures of
/// every other row far from its name.
fn room_for_names(widths: impl Iterator<Item = usize>) -> usize {
    let mut widths = Vec::from_iter(widths);
    widths.sort_unstable();
    let usual = widths.get(widths.len().saturating_sub(1) * 3 / 4).copied().unwrap_or(0);
    usual.clamp(columns::LONG_NAME.into(), WIDEST_CELL)
}

impl<R: Row> List<R> {
    /// The height that shows every row.
    pub fn height(&self) -> u16 {
        u16::try_from(self.shown.len() + 1).unwrap_or(u16::MAX)
    }

    /// `empty` is said where there are no rows at all.
    pub fn draw(&self, canvas: &mut Canvas, mut area: Rect, empty: &str) {
        if self.shown.is_empty() && self.is_behind() {
            return;
        } else if self.shown.is_empty() {
            let filtered =
                format!("Nothing matches \"{}\". Esc clears the filter.", self.filter.text());
            return canvas.placeholder(area, if self.rows.is_empty() { empty } else { &filtered });
        }
        let heading = take_top(&mut area, 1);
        self.keep_selection_in_view(area.height.into());
        let cells =
            |row: &R| self.columns.iter().map(|column| (column.cell)(row, canvas)).collect();
        let cells: Vec<Vec<Span>> = self.visible().take(area.height.into()).map(cells).collect();
        let fit = columns::fit(
            &self.demands(&cells),
            area.width.saturating_sub(GUTTER + columns::MARGIN),
        );

        let titles = (0..self.columns.len()).map(|column| {
            if self.sort.column == Some(column) {
                span(self.title(column), canvas.theme.key)
            } else {
                span(self.title(column), canvas.theme.heading)
            }
        });
        self.draw_cells(canvas, heading, titles.collect(), &fit);
        for (index, ((row, cells), line)) in self.visible().zip(cells).zip(area.rows()).enumerate()
        {
            let is_selected = self.offset.get() + index == self.selected;
            canvas.targets.push((line, Target::Row(self.offset.get() + index)));
            self.draw_cells(canvas, line, cells, &fit);
            if row.connection().is_some_and(|name| canvas.state.staleness(name).is_some()) {
                canvas.buffer.set_style(line, canvas.theme.muted.not_bold());
            }
            let is_marked = !self.marks.is_empty() && self.marks.contains(&row.key());
            let mark = span(if is_marked { "●" } else { " " }, canvas.theme.marked);
            canvas.line(
                line,
                vec![mark, span(if is_selected { "▸" } else { " " }, canvas.theme.accent)],
            );
            if is_selected {
                canvas.buffer.set_style(line, canvas.theme.selected);
            }
        }
    }

    fn keep_selection_in_view(&self, page: usize) {
        let page = page.max(1);
        let offset =
            self.offset.get().clamp((self.selected + 1).saturating_sub(page), self.selected);
        self.offset.set(offset.min(self.shown.len().saturating_sub(page)));
        self.page.set(page);
    }

    fn title(&self, column: usize) -> String {
        let title = self.columns[column].title.to_uppercase();
        if self.sort.column != Some(column) {
            title
        } else if self.is_descending() {
            title + "↓"
        } else {
            title + "↑"
        }
    }

    /// A column that has been empty in every row so far wants no room.
    fn demands(&self, cells: &[Vec<Span>]) -> Vec<Demand> {
        let mut widths = self.widths.borrow_mut();
        let demand = |(index, widest): (usize, &mut Widest)| {
            let most = match self.columns[index].kind {
                Kind::Name(_) => room_for_names(cells.iter().map(|row| row[index].width())),
                _ => WIDEST_CELL,
            };
            for (row, cells) in self.visible().zip(cells).filter(|(_, it)| it[index].content != "-")
            {
                let width = cells[index].width().min(most) as u16;
                widest.of_all = widest.of_all.max(width);
                if !row.is_minor() {
                    widest.of_major = widest.of_major.max(width);
                }
            }
            let column = &self.columns[index];
            let title = self.title(index).chars().count() as u16;
            let wanted = if widest.of_all == 0 { 0 } else { title.max(widest.of_all) };
            let least = match column.kind {
                Kind::Word | Kind::Figure => wanted,
                Kind::Name(least) if widest.of_major > 0 => {
                    wanted.min(least.min(widest.of_major).max(title))
                }
                Kind::Name(least) | Kind::Prose(least) => wanted.min(least.max(title)),
            };
            Demand {
                least,
                wanted,
                spare: if self.sort.column == Some(index) { 0 } else { column.spare },
            }
        };
        widths.iter_mut().enumerate().map(demand).collect()
    }

    fn draw_cells(
        &self,
        canvas: &mut Canvas,
        line: Rect,
        cells: Vec<Span>,
        (gap, widths): &(u16, Vec<Option<u16>>),
    ) {
        let mut x = line.x + GUTTER;
        for ((cell, column), width) in cells.into_iter().zip(&self.columns).zip(widths) {
            let Some(width) = *width else { continue };
            let place = Rect { x, width, ..line };
            let fitted = |text| vec![Span::styled(text, cell.style)];
            match column.kind {
                Kind::Figure => _ = canvas.line_right(place, vec![cell]),
                Kind::Word => canvas.line(place, vec![cell]),
                Kind::Name(_) => {
                    canvas.line(place, fitted(cut_middle(&cell.content, width.into())))
                }
                Kind::Prose(_) => canvas.line(place, fitted(cut_end(&cell.content, width.into()))),
            }
            x += width + gap;
        }
    }
}
