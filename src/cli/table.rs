//! Plain aligned tables for a terminal or a pipe.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use crate::model::Verdict;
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
}

impl<'a, R> Table<'a, R> {
    pub fn new() -> Self {
        Self { columns: vec![], footnote: None }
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

    pub fn verdict(mut self, verdict: impl Fn(&R) -> Verdict + 'a) -> Self {
        let cell = move |row: &R| (verdict(row).word().to_owned(), style(verdict(row)));
        self.columns.push(("VERDICT".to_owned(), Align::Left, Box::new(cell)));
        self
    }

    /// An indented line under the rows that have one.
    pub fn footnote(self, footnote: fn(&R) -> Option<&str>) -> Self {
        Self { footnote: Some(footnote), ..self }
    }

    pub fn write(&self, out: &mut dyn Write, rows: &[R]) -> io::Result<()> {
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
                let style = Style::new().dimmed();
                writeln!(out, "  {style}{}{style:#}", escape(text))?;
            }
        }
        Ok(())
    }
}

fn style(verdict: Verdict) -> Style {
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
