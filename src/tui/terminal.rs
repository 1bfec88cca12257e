//! Takes the terminal over, and gives it back however weir ends.

use std::io::{self, BufWriter, Stdout, stdout};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;

/// Buffered, so that a frame crosses an SSH link in one piece.
pub type Terminal = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// Restores the terminal when dropped.
pub struct Guard;

pub fn enter() -> io::Result<(Guard, Terminal)> {
    let report = std::panic::take_hook();
    // A panic on any thread ends the console: one that lost a poller would show old data as new.
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        std::process::exit(101);
    }));
    terminal::enable_raw_mode()?;
    let guard = Guard;
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
    Ok((guard, Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout())))?))
}

/// After a hang-up there is no terminal left, so failures are ignored.
fn restore() {
    let _ = execute!(stdout(), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
    let _ = terminal::disable_raw_mode();
}

impl Drop for Guard {
    fn drop(&mut self) {
        restore();
    }
}
