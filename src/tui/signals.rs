//! What tokio's signals cannot do: act on a fatal signal, and stop the process.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::{MaybeUninit, zeroed};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Each ends the process unless it is handled.
const FATAL: [(c_int, &str); 12] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGSYS, "SIGSYS"),
    (libc::SIGQUIT, "SIGQUIT"),
    (libc::SIGXCPU, "SIGXCPU"),
    (libc::SIGALRM, "SIGALRM"),
    (libc::SIGUSR1, "SIGUSR1"),
    (libc::SIGUSR2, "SIGUSR2"),
];

/// What the handler needs, made beforehand since it may not allocate or lock.
struct Restoration {
    modes: libc::termios,
    sequence: Vec<u8>,
}

static RESTORATION: OnceLock<Restoration> = OnceLock::new();
static HAS_DIED: AtomicBool = AtomicBool::new(false);

/// From now on a fatal signal writes `sequence` to the terminal, gives it its present modes back,
/// and says that weir has died.
pub fn restore_on_death(sequence: Vec<u8>) {
    let mut modes = MaybeUninit::uninit();
    // SAFETY: `tcgetattr` fills `modes` when it succeeds. An all-zero `sigaction` is valid, and the
    // handler makes only calls that are safe in one.
    unsafe {
        if libc::tcgetattr(libc::STDIN_FILENO, modes.as_mut_ptr()) != 0 {
            return;
        }
        RESTORATION.get_or_init(|| Restoration { modes: modes.assume_init(), sequence });
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = on_fatal_signal as extern "C" fn(c_int) as libc::sighandler_t;
        // The other stack is for a thread that has overflowed its own.
        action.sa_flags = libc::SA_ONSTACK | libc::SA_RESETHAND | libc::SA_NODEFER;
        for (signal, _) in FATAL {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// No frame may be drawn once this is true, or it would land on the shell's screen.
pub fn has_died() -> bool {
    HAS_DIED.load(Ordering::Relaxed)
}

extern "C" fn on_fatal_signal(signal: c_int) {
    HAS_DIED.store(true, Ordering::Relaxed);
    let name = FATAL.iter().find(|(number, _)| *number == signal).map_or("", |(_, name)| name);
    // SAFETY: each call is async-signal-safe, and each pointer is to live data of that length.
    unsafe {
        let write = |file, bytes: &[u8]| libc::write(file, bytes.as_ptr().cast(), bytes.len());
        if let Some(Restoration { modes, sequence }) = RESTORATION.get() {
            write(libc::STDOUT_FILENO, sequence);
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, modes);
        }
        for part in ["weir: died of ", name, ", and is no longer watching.\n"] {
            write(libc::STDERR_FILENO, part.as_bytes());
        }
        libc::raise(signal);
    }
}

#[derive(Clone, Copy)]
pub enum Stop {
    Process,
    /// As ctrl-z does, so that a script that started weir stops with it.
    Job,
}

/// Returns once the process is continued, or at once if no shell is there to continue it.
pub fn stop(what: Stop) {
    // SAFETY: neither call takes a pointer.
    stopping_as_usual(|| unsafe {
        match what {
            Stop::Process => libc::raise(libc::SIGTSTP),
            Stop::Job => libc::kill(0, libc::SIGTSTP),
        }
    });
}

/// While `run` runs, ctrl-z stops weir at once, and so together with a program that it waits for.
pub fn stopping_as_usual<T>(run: impl FnOnce() -> T) -> T {
    // SAFETY: an all-zero `sigaction` is the default action.
    let earlier = unsafe {
        let (default, mut earlier): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
        libc::sigaction(libc::SIGTSTP, &default, &mut earlier);
        earlier
    };
    let outcome = run();
    // SAFETY: it puts back the action that was there.
    unsafe { libc::sigaction(libc::SIGTSTP, &earlier, ptr::null_mut()) };
    outcome
}
