//! A host ends a server with TerminateProcess, which nothing can catch. So `wrap` and the server's whole tree share a
//! job that the system ends when `wrap` goes.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::{Child, ExitCode, ExitStatus, Stdio};
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetConsoleCtrlHandler, SetStdHandle};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::system::windows::{Job, keep_stdio_from_children};
use crate::system::{self, notice};

const POLL: Duration = Duration::from_millis(2);

pub struct Server {
    child: Child,
    /// It holds this process too, so it is released before it is dropped.
    job: Option<Job>,
}

impl Server {
    /// Returns the server with its input and its output.
    pub fn spawn(command: &[OsString]) -> io::Result<(Self, File, File)> {
        let mut server = system::command(&command[0])?;
        server.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped());
        keep_stdio_from_children();
        // SAFETY: the handler is a function that lives as long as the program.
        unsafe { SetConsoleCtrlHandler(Some(leave_to_server), 1) };
        // `wrap` joins before the server starts, so that none of the server's children can slip out.
        // SAFETY: it only returns a constant.
        let job = Job::of(unsafe { GetCurrentProcess() });
        let job = job.inspect_err(|error| notice(format!("the server may outlive this process: {error}"))).ok();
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
        // What a server leaves running when it ends by itself stays, as it would unwrapped.
        self.job.iter().for_each(Job::release);
        status
    }
}

/// Ctrl-C reaches the server too, which decides what it means.
unsafe extern "system" fn leave_to_server(_event: u32) -> i32 {
    1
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
