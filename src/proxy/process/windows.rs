//! A host ends a server with TerminateProcess, which nothing can catch. So `wrap` and the server's whole tree share a
//! job that the system ends when `wrap` goes.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Win32::System::Console::{
    GetConsoleWindow, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetConsoleCtrlHandler, SetStdHandle,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, GetCurrentProcess};

use crate::system::{keep_stdio_from_children, notice};

const POLL: Duration = Duration::from_millis(2);

pub struct Server {
    child: Child,
    job: Option<Job>,
}

impl Server {
    /// Returns the server with its input and its output.
    pub fn spawn(command: &[OsString]) -> io::Result<(Self, File, File)> {
        // `Command` adds only `.exe`, and `npx` is `npx.cmd`. Given a batch file's full name it quotes for cmd.exe.
        let program = which::which(&command[0]).map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))?;
        let mut server = Command::new(program);
        server.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        keep_stdio_from_children();
        // SAFETY: the handler is a function that lives as long as the program.
        unsafe {
            SetConsoleCtrlHandler(Some(leave_to_server), 1);
            if GetConsoleWindow().is_null() {
                server.creation_flags(CREATE_NO_WINDOW);
            }
        }
        let job = Job::join().inspect_err(|error| notice(format!("the server may outlive this process: {error}"))).ok();
        let mut child = server.spawn().inspect_err(|_| job.iter().for_each(Job::release))?;
        let (Some(input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both are piped")
        };
        Ok((Self { child, job }, OwnedHandle::from(input).into(), OwnedHandle::from(output).into()))
    }

    /// Returns once the server has ended and `drained`, told whether it succeeded, says that its output has been passed on.
    pub fn wait(mut self, mut drained: impl FnMut(bool) -> bool) -> ExitStatus {
        let status = self.child.wait().unwrap_or_else(|_| std::os::windows::process::ExitStatusExt::from_raw(1));
        while !drained(status.success()) {
            std::thread::sleep(POLL);
        }
        self.job.iter().for_each(Job::release);
        status
    }
}

/// Ctrl-C reaches the server too, which decides what it means.
unsafe extern "system" fn leave_to_server(_event: u32) -> i32 {
    1
}

/// Never closed by this program: closing it would end every member, this process included.
struct Job(std::os::windows::io::RawHandle);

impl Job {
    /// Joins before the server starts, so that none of its children can slip out. The monitor breaks away.
    fn join() -> io::Result<Self> {
        // SAFETY: null asks for an unnamed job with default rights; a failure gives a null that the next calls refuse.
        let job = Self(unsafe { CreateJobObjectW(null(), null()) });
        let joined = job.limit(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK)
            && unsafe { AssignProcessToJobObject(job.0, GetCurrentProcess()) } != 0;
        if joined { Ok(job) } else { Err(io::Error::last_os_error()) }
    }

    /// What a server leaves running when it ends by itself stays, as it would unwrapped.
    fn release(&self) {
        self.limit(JOB_OBJECT_LIMIT_BREAKAWAY_OK);
    }

    fn limit(&self, flags: JOB_OBJECT_LIMIT) -> bool {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let size = size_of_val(&limits) as u32;
        // SAFETY: `limits` has the type and the size that the class asks for.
        unsafe {
            SetInformationJobObject(self.0, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) != 0
        }
    }
}

/// Takes standard input and output for the relay alone: closing the files closes them, and nothing else can write there.
pub fn take_stdio() -> io::Result<(File, File)> {
    let (input, output) = (io::stdin().as_raw_handle(), io::stdout().as_raw_handle());
    // SAFETY: once they are no longer the standard handles, nothing else owns them.
    unsafe {
        SetStdHandle(STD_INPUT_HANDLE, null_mut());
        SetStdHandle(STD_OUTPUT_HANDLE, null_mut());
        Ok((File::from_raw_handle(input), File::from_raw_handle(output)))
    }
}

/// A write of no bytes fails on a pipe whose other end is closed.
pub fn has_reader(mut pipe: &File) -> bool {
    io::Write::write(&mut pipe, &[]).is_ok()
}

pub fn wait_until_ready(_file: &File, _writing: bool) {
    std::thread::sleep(POLL);
}

/// Exit codes have 32 bits here, which `ExitCode` cannot hold.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
