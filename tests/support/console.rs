//! Drives weir in a pseudo-terminal, and reads its screen as a terminal would show it.

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize, native_pty_system};
use vt100::{MouseProtocolEncoding, MouseProtocolMode};

use super::weir::{Weir, assert_discreet, matches, send_signal};
use super::{eventually, wait_until};

pub const ENTER: &str = "\r";
pub const CTRL_C: &str = "\x03";
/// On a plan: from Cancel to Apply, and press it.
pub const APPLY: &str = "\x1b[C\r";
pub const REFRESH: &str = "\x12";
/// Wait for its effect before the next key, or the two are read as one key with Alt.
pub const ESCAPE: &str = "\x1b";

const ROWS: NonZeroU16 = NonZeroU16::new(40).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(160).unwrap();

struct Received {
    terminal: vt100::Parser,
    bytes: Vec<u8>,
}

/// Killed when dropped.
pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    pty: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    received: Arc<Mutex<Received>>,
    reader: JoinHandle<()>,
    modes_before: String,
    _weir: Weir,
}

impl Console {
    pub(super) fn start(weir: &Weir, program: &str, arguments: Vec<String>) -> Self {
        let size = PtySize { rows: ROWS.get(), cols: COLUMNS.get(), ..PtySize::default() };
        let pair = native_pty_system().openpty(size).unwrap();
        let modes_before = modes(&*pair.master);
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(weir.home());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        weir.variables().for_each(|(name, value)| command.env(name, value));
        let child = pair.slave.spawn_command(command).unwrap();

        let terminal = vt100::Parser::new(ROWS, COLUMNS, 0);
        let received = Arc::new(Mutex::new(Received { terminal, bytes: vec![] }));
        let (mut output, shared) = (pair.master.try_clone_reader().unwrap(), received.clone());
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                let mut received = shared.lock();
                received.terminal.process(&buffer[..count]);
                received.bytes.extend(&buffer[..count]);
            }
        });
        let keyboard = pair.master.take_writer().unwrap();
        let _weir = weir.clone();
        Self { child, pty: pair.master, keyboard, received, reader, modes_before, _weir }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.keyboard.flush().unwrap();
        self
    }

    /// Presses and releases the left button on the first cell of `text`.
    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.shows(&regex::escape(text)).screen();
        let place = screen.lines().enumerate().find_map(|(row, line)| {
            Some(format!("{};{}", line[..line.find(text)?].chars().count() + 1, row + 1))
        });
        let place = place.unwrap();
        self.press(&format!("\x1b[<0;{place}M\x1b[<0;{place}m"))
    }

    /// Waits until the terminal is asked for buttons and the wheel and no movement, or for nothing.
    #[track_caller]
    pub fn reports_mouse(&mut self, is_on: bool) -> &mut Self {
        let wanted = if is_on {
            (MouseProtocolMode::PressRelease, MouseProtocolEncoding::Sgr)
        } else {
            (MouseProtocolMode::None, MouseProtocolEncoding::Default)
        };
        let received = self.received.clone();
        self.wait_until(&format!("{wanted:?}"), |_| {
            let received = received.lock();
            let screen = received.terminal.screen();
            (screen.mouse_protocol_mode(), screen.mouse_protocol_encoding()) == wanted
        })
    }

    pub fn signal(&mut self, name: &str) -> &mut Self {
        send_signal(self.child.process_id().unwrap(), name);
        self
    }

    /// Signals one thread, as the kernel does for a fault in it.
    #[allow(unsafe_code)]
    pub fn signal_thread(&mut self, name_prefix: &str, signal: i32) -> &mut Self {
        let pid = self.child.process_id().unwrap();
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let name = |thread: &std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm"));
        let thread = threads.find(|it| name(it).is_ok_and(|it| it.starts_with(name_prefix)));
        let thread: u32 = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the call takes only numbers.
        assert_eq!(unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, signal) }, 0);
        self
    }

    /// To no more than its size at the start.
    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.pty.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self
    }

    pub fn screen(&self) -> String {
        let received = self.received.lock();
        received.terminal.screen().rows(0, COLUMNS.get()).collect::<Vec<_>>().join("\n")
    }

    /// All that it has written, with its escape sequences.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.received.lock().bytes).into_owned()
    }

    /// Waits until the screen matches a regular expression.
    #[track_caller]
    pub fn shows(&mut self, pattern: &str) -> &mut Self {
        self.wait_until(&format!("/{pattern}/"), |screen| matches(pattern, screen))
    }

    #[track_caller]
    pub fn stops_showing(&mut self, pattern: &str) -> &mut Self {
        self.wait_until(&format!("the end of /{pattern}/"), |screen| !matches(pattern, screen))
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&str) -> bool) -> &mut Self {
        let held = eventually(|| {
            let ended = self.reader.is_finished();
            let held = holds(&self.screen());
            (held || ended).then_some(held)
        });
        let ending = self.child.try_wait().unwrap().map(|status| format!(" ({status})"));
        let (ending, screen) = (ending.unwrap_or_default(), self.screen());
        assert!(held == Some(true), "gave up waiting for {what}{ending} on:\n{screen}");
        self
    }

    #[track_caller]
    pub fn exits(&mut self, code: u32) -> &mut Self {
        let status = self.ending();
        let ending = (status.exit_code(), status.signal());
        assert_eq!(ending, (code, None), "its exit code and signal, on:\n{}", self.screen());
        self
    }

    /// Waits for the end, and checks that weir gave the terminal back and leaked nothing to it.
    #[track_caller]
    pub fn ending(&mut self) -> ExitStatus {
        let Some(status) = eventually(|| self.child.try_wait().unwrap()) else {
            panic!("it does not end:\n{}", self.screen())
        };
        wait_until("the last output", || self.reader.is_finished());
        let received = self.received.lock();
        assert_discreet(&String::from_utf8_lossy(&received.bytes));
        let screen = received.terminal.screen();
        assert!(!screen.alternate_screen(), "the alternate screen is still on");
        assert!(!screen.hide_cursor(), "the cursor is still hidden");
        assert!(!screen.bracketed_paste(), "bracketed paste is still on");
        assert_eq!(screen.mouse_protocol_mode(), MouseProtocolMode::None, "the mouse is still on");
        assert_eq!(modes(&*self.pty), self.modes_before, "the terminal's modes are not restored");
        status
    }

    #[track_caller]
    pub fn quit(&mut self) {
        self.press("q").exits(0);
    }
}

fn modes(pty: &dyn MasterPty) -> String {
    let modes = pty.get_termios().unwrap();
    format!("{:?}", (modes.input_flags, modes.output_flags, modes.local_flags))
}

impl Drop for Console {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
