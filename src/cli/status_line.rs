//! One line on stderr that is written over, for progress.

use std::io::{self, IsTerminal, Write};

use unicode_width::UnicodeWidthStr;

use crate::text::escape;

/// Wiped when dropped. It shows nothing unless stderr is a terminal.
pub struct StatusLine {
    pub is_interactive: bool,
    width: usize,
}

impl StatusLine {
    pub fn new() -> Self {
        Self { is_interactive: io::stderr().is_terminal(), width: 0 }
    }

    pub fn show(&mut self, line: &str) {
        if !self.is_interactive || line.is_empty() && self.width == 0 {
            return;
        }
        // A line that wraps cannot be written over.
        let columns = crossterm::terminal::size().map_or(80, |(columns, _)| columns.max(20));
        let line: String = escape(line).chars().take(usize::from(columns) - 1).collect();
        let _ = write!(io::stderr(), "\r{:1$}\r{line}", "", self.width);
        self.width = line.width();
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.show("");
    }
}
