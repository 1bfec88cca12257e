//! Takes the terminal over, and gives it back however weir ends.

use std::io::{self, BufWriter, Stdout, Write, stdout};
use std::time::Duration;

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::style::{Print, ResetColor};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use parking_lot::FairMutex;
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use tokio::sync::mpsc;

use super::signals::{self, Stop};

/// Buttons and the wheel, in the encoding that has no last column. crossterm's own command also asks
/// for every movement, each of which would cross an SSH link.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1000l\x1b[?1006l";

pub struct Terminal {
    /// Buffered, so that a frame crosses an SSH link in one piece.
    screen: ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    reports_mouse: bool,
}

/// Whoever holds this reads the keys: the console, or a program that it has started.
static KEYBOARD: FairMutex<()> = FairMutex::new(());
const KEYBOARD_TURN: Duration = Duration::from_millis(200);

/// Restores the terminal when dropped.
pub struct Guard;

pub fn enter(reports_mouse: bool) -> io::Result<(Guard, Terminal)> {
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
    take_over(reports_mouse)?;
    let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, stdout()));
    Ok((guard, Terminal { screen: ratatui::Terminal::new(backend)?, reports_mouse }))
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

impl Terminal {
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.screen.draw(draw).map(drop)
    }

    pub fn report_mouse(&mut self, is_on: bool) -> io::Result<()> {
        self.reports_mouse = is_on;
        execute!(stdout(), Print(if is_on { MOUSE_ON } else { MOUSE_OFF }))
    }

    /// Gives the terminal to the shell, and takes it again after `fg`.
    pub fn suspend(&mut self, what: Stop) -> io::Result<()> {
        restore();
        signals::stop(what);
        self.resume()
    }

    /// Gives the terminal to a program, such as an editor, for as long as `run` takes.
    pub fn lend<T>(&mut self, run: impl FnOnce() -> T) -> io::Result<T> {
        let _keyboard = KEYBOARD.lock();
        restore();
        let outcome = signals::stopping_as_usual(run);
        self.resume().map(|()| outcome)
    }

    /// After a stop, the shell may have set its own modes and written on the screen.
    pub fn resume(&mut self) -> io::Result<()> {
        terminal::disable_raw_mode()?;
        take_over(self.reports_mouse)?;
        let size = self.screen.size()?;
        self.screen.resize(size.into())
    }
}

fn take_over(reports_mouse: bool) -> io::Result<()> {
    terminal::enable_raw_mode()?;
    let mouse = if reports_mouse { MOUSE_ON } else { "" };
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(mouse))
}

fn leave_screen(out: &mut impl Write) -> io::Result<()> {
    execute!(
        out,
        Print(MOUSE_OFF),
        ResetColor,
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    )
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    /// No input makes the binary panic, so this test starts itself again in a pseudo-terminal.
    #[test]
    fn a_panic_gives_the_terminal_and_its_mouse_back() {
        const IS_CHILD: &str = "WEIR_TEST_PANICS";
        if std::env::var_os(IS_CHILD).is_some() {
            let _console = enter(true).unwrap();
            let _ = std::thread::spawn(|| panic!("a poller has failed")).join();
            unreachable!("the console has outlived a panic");
        }
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_gives_the_terminal_and_its_mouse_back"]);
        command.env(IS_CHILD, "1");
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut output = vec![];
        // Linux reports the end of a pseudo-terminal as an error.
        let _ = pair.master.try_clone_reader().unwrap().read_to_end(&mut output);
        assert_eq!(child.wait().unwrap().exit_code(), 101);
        let output = String::from_utf8_lossy(&output);
        let order = [MOUSE_ON, MOUSE_OFF, "a poller has failed", "no longer watching"];
        assert!(order.map(|part| output.rfind(part).unwrap()).is_sorted(), "{output:?}");
    }
}
