//! Plain aligned tables for a terminal or a pipe.

use std::borrow::{Borrow, Cow};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::columns::{ColumnDef, Kind, Notation};
use crate::model::{ConsumerReport, Verdict};
use crate::text::escape;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

type Column<'a, R> = (String, Align, Box<dyn Fn(&R) -> (String, Style) + 'a>);

/// A column that is empty or `-` in every row is left out.
pub struct Table<'a, R> {
    columns: Vec<Column<'a, R>>,
    footnote: Option<fn(&R) -> Option<&str>>,
    spare: Vec<String>,
}

/// `None` for a pipe, where nothing is wrapped or left out, so that a script finds it all.
pub fn terminal_width() -> Option<usize> {
    terminal_size().map(|(columns, _)| usize::from(columns).max(40))
}

pub fn terminal_height() -> Option<usize> {
    terminal_size().map(|(_, rows)| rows.into())
}

fn terminal_size() -> Option<(u16, u16)> {
    io::stdout().is_terminal().then(crossterm::terminal::size)?.ok()
}

pub fn write_wrapped(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let lines = wrap(text, terminal_width().unwrap_or(usize::MAX));
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// Never within a word, which may be a name that someone will copy.
pub fn wrap(text: &str, width: usize) -> Vec<Cow<'_, str>> {
    let options = textwrap::Options::new(width).break_words(false);
    textwrap::wrap(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}

impl<'a, R> Table<'a, R> {
    pub fn new() -> Self {
        Self { columns: vec![], footnote: None, spare: vec![] }
    }

    pub fn column(mut self, title: &str, align: Align, text: impl Fn(&R) -> String + 'a) -> Self {
        let cell = move |row: &R| (text(row), Style::new());
        self.columns.push((title.to_uppercase(), align, Box::new(cell)));
        self
    }

    pub fn column_if(
        self,
        shown: bool,
        title: &str,
        align: Align,
        text: impl Fn(&R) -> String + 'a,
    ) -> Self {
        if shown { self.column(title, align, text) } else { self }
    }

    pub fn with<T: 'a>(self, column: ColumnDef<T>) -> Self
    where
        R: Borrow<T>,
    {
        self.with_if(true, column)
    }

    pub fn with_if<T: 'a>(self, shown: bool, column: ColumnDef<T>) -> Self
    where
        R: Borrow<T>,
    {
        self.with_where(move |_| shown, column)
    }

    /// Leaves the cell empty in the rows for which it is not `shown`.
    pub fn with_where<T: 'a>(self, shown: impl Fn(&T) -> bool + 'a, column: ColumnDef<T>) -> Self
    where
        R: Borrow<T>,
    {
        let align = if column.kind == Kind::Figure { Align::Right } else { Align::Left };
        self.column(column.title, align, move |row| {
            let row: &T = row.borrow();
            if shown(row) { column.text(row, Notation::Full) } else { String::new() }
        })
    }

    pub fn verdict_of(mut self, report: impl Fn(&R) -> &ConsumerReport + 'a) -> Self {
        let cell = move |row: &R| {
            (report(row).verdict_word().to_owned(), verdict_style(report(row).verdict))
        };
        self.columns.push(("VERDICT".to_owned(), Align::Left, Box::new(cell)));
        self
    }

    pub fn verdict(mut self, verdict: impl Fn(&R) -> Verdict + 'a) -> Self {
        let cell = move |row: &R| (verdict(row).word().to_owned(), verdict_style(verdict(row)));
        self.columns.push(("VERDICT".to_owned(), Align::Left, Box::new(cell)));
        self
    }

    /// An indented line under the rows that have one.
    pub fn footnote(self, footnote: fn(&R) -> Option<&str>) -> Self {
        Self { footnote: Some(footnote), ..self }
    }

    /// The columns that a narrow terminal may do without, the least useful first.
    pub fn spare(self, titles: &[&str]) -> Self {
        Self { spare: titles.iter().map(|title| title.to_uppercase()).collect(), ..self }
    }

    /// How many lines of the terminal a row takes, with its footnote.
    pub fn height_of(&self, row: &R, width: usize) -> usize {
        let footnote = self.footnote.and_then(|footnote| footnote(row));
        1 + footnote.map_or(0, |text| wrap(text, width - 2).len())
    }

    pub fn write(&self, out: &mut dyn Write, rows: &[R]) -> io::Result<()> {
        self.write_within(terminal_width().unwrap_or(usize::MAX), out, rows)
    }

    fn write_within(&self, room: usize, out: &mut dyn Write, rows: &[R]) -> io::Result<()> {
        let mut columns = vec![];
        for (title, align, cell) in &self.columns {
            let escaped = |(text, style): (String, Style)| (escape(&text).into_owned(), style);
            let mut cells: Vec<_> = rows.iter().map(cell).map(escaped).collect();
            if cells.iter().any(|(text, _)| !text.is_empty() && text != "-") {
                cells.insert(0, (title.clone(), Style::new().bold()));
                let width = cells.iter().map(|(text, _)| text.width()).max().unwrap_or_default();
                columns.push((cells, *align, width));
            }
        }
        if columns.is_empty() {
            return Ok(());
        }
        let mut left_out = vec![];
        for title in &self.spare {
            let is_too_wide = columns.iter().map(|(.., width)| width + 2).sum::<usize>() - 2 > room;
            let index = columns.iter().position(|(cells, ..)| cells[0].0 == *title);
            if let Some(index) = index.filter(|_| is_too_wide) {
                columns.remove(index);
                left_out.push(title.as_str());
            }
        }
        let dim = Style::new().dimmed();
        for line in 0..=rows.len() {
            // Padding is written only in front of text, so that no line ends in spaces.
            let mut owed = 0;
            for (cells, align, width) in &columns {
                let (text, style) = &cells[line];
                let padding = width - text.width();
                let (before, after) =
                    if *align == Align::Left { (0, padding) } else { (padding, 0) };
                owed += before;
                if !text.is_empty() {
                    write!(out, "{}{style}{text}{style:#}", " ".repeat(std::mem::take(&mut owed)))?;
                }
                owed += after + 2;
            }
            writeln!(out)?;
            let row = line.checked_sub(1).map(|index| &rows[index]);
            if let Some(text) = self.footnote.zip(row).and_then(|(footnote, row)| footnote(row)) {
                for line in wrap(&escape(text), room - 2) {
                    writeln!(out, "  {dim}{line}{dim:#}")?;
                }
            }
        }
        if !left_out.is_empty() {
            writeln!(out, "{dim}A wider terminal also shows {}.{dim:#}", left_out.join(", "))?;
        }
        Ok(())
    }
}

pub fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Lost | Verdict::AtRisk | Verdict::Stalled | Verdict::Stopped => {
            AnsiColor::Red.on_default().bold()
        }
        Verdict::Behind => AnsiColor::Yellow.on_default(),
        Verdict::Unknown => AnsiColor::Magenta.on_default(),
        Verdict::CatchingUp => AnsiColor::Cyan.on_default(),
        Verdict::Ok => AnsiColor::Green.on_default(),
        Verdict::Dormant => Style::new().dimmed(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(room: usize) -> String {
        let mut out = anstream::StripStream::new(vec![]);
        Table::<&str>::new()
            .column("name", Align::Left, |_| "orders".into())
            .column("owner", Align::Left, |_| "Debezium".into())
            .column("client", Align::Left, |_| "192.0.2.1".into())
            .spare(&["owner", "client"])
            .footnote(|text| Some(text))
            .write_within(room, &mut out, &["Start its-own-consumer again."])
            .unwrap();
        String::from_utf8(out.into_inner()).unwrap()
    }

    #[test]
    fn a_narrow_terminal_loses_spare_columns_and_is_told_so() {
        let whole = "NAME    OWNER     CLIENT\norders  Debezium  192.0.2.1\n";
        assert_eq!(within(usize::MAX), format!("{whole}  Start its-own-consumer again.\n"));
        assert_eq!(within(27), format!("{whole}  Start its-own-consumer\n  again.\n"));
        let narrow = within(26);
        assert!(narrow.starts_with("NAME    CLIENT\n") && narrow.ends_with("also shows OWNER.\n"));
    }
}
