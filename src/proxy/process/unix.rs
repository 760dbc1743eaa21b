//! The server stays in the host's process group, so that a terminal, a password prompt and a kill of the whole group
//! reach it as they would unwrapped. Signals sent to `wrap` alone are passed on.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, pid_t};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;

use super::tree::Tree;

const ENDING: [c_int; 4] = [SIGTERM, SIGINT, SIGHUP, SIGQUIT];
const OTHERS: [c_int; 3] = [SIGUSR1, SIGUSR2, SIGALRM];
/// After SIGTERM the server has this long to stop its own children, and then this long to stop at all.
const CHILDREN_GRACE: Duration = Duration::from_millis(500);
const SERVER_GRACE: Duration = Duration::from_secs(5);
/// What outlives the server has this long. Hosts send SIGKILL after about two seconds, and `wrap` must be done by then.
const ORPHAN_GRACE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(2);

pub struct Server {
    pid: pid_t,
    signals: SignalsInfo<WithOrigin>,
    guard: Option<Guard>,
    exit: Option<(ExitStatus, Instant)>,
    tree: Tree,
    /// When the latest signal came that usually ends a process, and when the first SIGTERM did.
    signalled: Option<Instant>,
    terminated: Option<Instant>,
}

impl Server {
    /// Returns the server with its input and its output. Call it on the main thread, with whose end the server dies.
    pub fn spawn(command: &[OsString]) -> io::Result<(Self, File, File)> {
        // What the host ignores, as under nohup, stays ignored.
        let caught = ENDING.into_iter().chain(OTHERS).filter(|&signal| !is_ignored(signal));
        let signals = SignalsInfo::new(caught.chain([SIGCHLD]))?;
        crate::system::survive_file_size_limit();
        let mut server = Command::new(&command[0]);
        server.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        #[cfg(target_os = "linux")]
        adopt_and_bind(&mut server);
        let mut child = server.spawn()?;
        let pid = child.id().cast_signed();
        let guard = if cfg!(target_os = "linux") { None } else { Guard::over(pid).ok() };
        let (Some(input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        let server = Self { pid, signals, guard, exit: None, tree: Tree::new(pid), signalled: None, terminated: None };
        Ok((server, OwnedFd::from(input).into(), OwnedFd::from(output).into()))
    }

    /// Returns once the server has ended and `drained`, told whether it succeeded, says that its output has been passed on.
    pub fn wait(mut self, mut drained: impl FnMut(bool) -> bool) -> ExitStatus {
        let mut asked = Vec::new();
        loop {
            let is_calm = self.exit.is_none() && self.terminated.is_none();
            let signals: Vec<Origin> = if is_calm { self.signals.wait() } else { self.signals.pending() }.collect();
            signals.iter().for_each(|signal| self.pass_on(signal));
            self.reap();
            let is_clear = self.sweep(&mut asked);
            if let Some((status, at)) = self.exit {
                // A host that has signalled may have stopped reading.
                let gave_up =
                    self.signalled.is_some_and(|signalled| signalled.max(at).elapsed() > ORPHAN_GRACE * 3 / 2);
                if (is_clear && drained(status.success())) || gave_up {
                    return status;
                }
            }
            if !is_calm {
                let is_prompt = is_clear && self.exit.is_none_or(|(_, at)| at.elapsed() < ORPHAN_GRACE);
                std::thread::sleep(if is_prompt { POLL } else { 10 * POLL });
            }
        }
    }

    fn pass_on(&mut self, origin: &Origin) {
        let signal = origin.signal;
        if ENDING.contains(&signal) {
            self.tree.refresh();
            self.signalled = Some(Instant::now());
        } else if !OTHERS.contains(&signal) {
            return;
        }
        if signal == SIGTERM {
            self.terminated = self.terminated.or(self.signalled);
        }
        // A terminal sends Ctrl-C to the whole group, the server included.
        let from_terminal = matches!(signal, SIGINT | SIGQUIT) && origin.process.is_none();
        if self.exit.is_none() && !from_terminal {
            kill(self.pid, signal);
        }
    }

    /// Collects the server's status, and that of any orphan that fell to this process.
    fn reap(&mut self) {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            if pid == self.pid {
                self.exit = Some((ExitStatus::from_raw(status), Instant::now()));
                self.guard.take().into_iter().for_each(Guard::dismiss);
                // A server that lived on after a signal, and ended later, was not ended by it.
                self.signalled = self.signalled.filter(|at| self.terminated.is_some() || at.elapsed() < SERVER_GRACE);
            }
        }
    }

    /// Ends the server's tree where a signal calls for it. False while some of it is left.
    fn sweep(&mut self, asked: &mut Vec<pid_t>) -> bool {
        let overdue = match (self.exit, self.signalled, self.terminated) {
            (Some((_, ended)), Some(signalled), _) => ended.max(signalled).elapsed() > ORPHAN_GRACE,
            (None, _, Some(terminated)) if terminated.elapsed() > CHILDREN_GRACE => terminated.elapsed() > SERVER_GRACE,
            _ => return true,
        };
        let left = self.tree.refresh();
        for &pid in &left {
            if overdue {
                kill(pid, SIGKILL);
            } else if pid != self.pid && !asked.contains(&pid) {
                asked.push(pid);
                kill(pid, SIGTERM);
            }
        }
        left.is_empty()
    }
}

/// Makes orphans of the server's tree fall to this process, and makes the server die with it.
#[cfg(target_os = "linux")]
fn adopt_and_bind(server: &mut Command) {
    // SAFETY: the closure makes only async-signal-safe calls, and none of the calls takes a pointer.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        let parent = libc::getpid();
        server.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, SIGKILL);
            if libc::getppid() == parent { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
        });
    }
}

/// Where the kernel cannot tie a child to its parent: a shell that kills the server once its pipe from `wrap` closes.
struct Guard(Child);

impl Guard {
    fn over(pid: pid_t) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _ || kill -KILL $0", &pid.to_string()]);
        shell.env_clear().current_dir("/").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: `setsid` is async-signal-safe.
        unsafe { shell.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) };
        shell.spawn().map(Self)
    }

    fn dismiss(self) {
        let _ = self.0.stdin.map(|mut pipe| io::Write::write_all(&mut pipe, b"\n"));
    }
}

fn kill(pid: pid_t, signal: c_int) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(pid, signal) };
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and without a new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Takes standard input and output for the relay alone: closing the files closes them, and nothing else can write there.
pub fn take_stdio() -> io::Result<(File, File)> {
    let taken = (io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into());
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        // SAFETY: both descriptors stay open; they only change what they refer to.
        unsafe { (libc::dup2(null.as_raw_fd(), 0), libc::dup2(null.as_raw_fd(), 1)) };
    }
    Ok(taken)
}

pub fn has_reader(pipe: &File) -> bool {
    let mut state = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: `state` outlives the call.
    unsafe { libc::poll(&raw mut state, 1, 0) };
    state.revents & (libc::POLLERR | libc::POLLHUP) == 0
}

pub fn wait_until_ready(file: &File, writing: bool) {
    let mut wanted =
        libc::pollfd { fd: file.as_raw_fd(), events: if writing { libc::POLLOUT } else { libc::POLLIN }, revents: 0 };
    // SAFETY: `wanted` outlives the call.
    unsafe { libc::poll(&raw mut wanted, 1, -1) };
}

/// Ends as the server did: with its code, or by its signal.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: the limit outlives its call. It keeps this process's core from overwriting the server's.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_kills_the_server_unless_it_is_dismissed() {
        let run = |seconds, end: fn(Guard)| {
            let mut server = Command::new("sleep").arg(seconds).spawn().unwrap();
            end(Guard::over(server.id().cast_signed()).unwrap());
            server.wait().unwrap()
        };
        assert_eq!(run("60", drop).signal(), Some(SIGKILL));
        assert!(run("0.3", Guard::dismiss).success());
    }
}
