//! Takes the terminal over, and gives it back however weir ends.

use std::io::{self, BufWriter, Stdout, Write, stdout};
use std::time::Duration;

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::style::ResetColor;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use parking_lot::FairMutex;
use ratatui::backend::CrosstermBackend;
use tokio::sync::mpsc;

use super::signals::{self, Stop};

/// Buffered, so that a frame crosses an SSH link in one piece.
pub type Terminal = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

/// Whoever holds this reads the keys: the console, or a program that it has started.
static KEYBOARD: FairMutex<()> = FairMutex::new(());
const KEYBOARD_TURN: Duration = Duration::from_millis(200);

/// Restores the terminal when dropped.
pub struct Guard;

pub fn enter() -> io::Result<(Guard, Terminal)> {
    let report = std::panic::take_hook();
    // A panic on any thread ends the console: one that lost a poller would show old data as new.
    std::panic::set_hook(Box::new(move |panic| {
        restore();
        report(panic);
        let _ = writeln!(io::stderr(), "weir: died of the fault above, and is no longer watching.");
        crate::process::exit(101);
    }));
    let mut sequence = vec![];
    leave_screen(&mut sequence)?;
    signals::restore_on_death(sequence);
    let guard = Guard;
    take_over()?;
    Ok((guard, Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout())))?))
}

/// Reads keys on a thread of its own. crossterm reads a closed terminal for ever, which on the
/// console's thread would keep it from ending.
pub fn events() -> mpsc::Receiver<Event> {
    let (sender, events) = mpsc::channel(256);
    std::thread::spawn(move || {
        let next = || {
            let _turn = KEYBOARD.lock();
            event::poll(KEYBOARD_TURN)?.then(event::read).transpose()
        };
        while next()
            .is_ok_and(|event| event.is_none_or(|event| sender.blocking_send(event).is_ok()))
        {
        }
    });
    events
}

/// Gives the terminal to the shell, and takes it again after `fg`.
pub fn suspend(terminal: &mut Terminal, what: Stop) -> io::Result<()> {
    restore();
    signals::stop(what);
    resume(terminal)
}

/// Gives the terminal to a program, such as an editor, for as long as `run` takes.
pub fn lend<T>(terminal: &mut Terminal, run: impl FnOnce() -> T) -> io::Result<T> {
    let _keyboard = KEYBOARD.lock();
    restore();
    let outcome = signals::stopping_as_usual(run);
    resume(terminal).map(|()| outcome)
}

/// After a stop, the shell may have set its own modes and written on the screen.
pub fn resume(terminal: &mut Terminal) -> io::Result<()> {
    terminal::disable_raw_mode()?;
    take_over()?;
    let size = terminal.size()?;
    terminal.resize(size.into())
}

fn take_over() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn leave_screen(out: &mut impl Write) -> io::Result<()> {
    execute!(out, ResetColor, DisableBracketedPaste, LeaveAlternateScreen, cursor::Show)
}

/// After a hang-up there is no terminal left, so failures are ignored.
fn restore() {
    let _ = leave_screen(&mut stdout());
    let _ = terminal::disable_raw_mode();
}

impl Drop for Guard {
    fn drop(&mut self) {
        restore();
    }
}
