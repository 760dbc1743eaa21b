//! Starting and ending programs on Windows, which has no `#!` lines, signals or process groups of Unix's kind.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::GetConsoleWindow;
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectExtendedLimitInformation,
    SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

/// Starts whatever a host on the TypeScript SDK would start by this name. `Command` alone finds only `.exe` files, and
/// `npx` is `npx.cmd`. Given a batch file's full name, it quotes the arguments for cmd.exe.
pub fn command(name: &OsStr) -> io::Result<Command> {
    // Explorer copies a path with quotes around it, and the shell that hosts go through takes those off.
    let program = find(name.to_str().map_or(name, |name| name.trim_matches('"').as_ref()))?;
    let extension = program.extension().unwrap_or_default().to_ascii_lowercase();
    let mut command;
    if ["exe", "com", "bat", "cmd"].iter().any(|known| extension == *known) {
        command = Command::new(program);
    } else if let Some(line) = interpreter_line(&program) {
        let mut words = line.split_whitespace().skip_while(|word| word.ends_with("/env") || *word == "-S");
        command = Command::new(find(words.next().and_then(|path| path.rsplit('/').next()).unwrap_or("").as_ref())?);
        command.args(words).arg(program);
    } else if extension.is_empty() {
        return Err(io::Error::other("it has neither an ending nor a `#!` line"));
    } else {
        // The shell knows which program opens this kind of file.
        command = Command::new("cmd.exe");
        command.args(["/d", "/c", "call"]).arg(program);
    }
    // SAFETY: it only reads.
    if unsafe { GetConsoleWindow() }.is_null() {
        command.creation_flags(CREATE_NO_WINDOW);
    }
    Ok(command)
}

fn find(name: &OsStr) -> io::Result<PathBuf> {
    let found = which::which(name).or_else(|_| which::which(Path::new(".").join(name)));
    // A script without an ending is no program to `which`.
    let script = || std::path::absolute(name).ok().filter(|path| path.is_file());
    found.ok().or_else(script).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "program not found"))
}

/// What follows a script's `#!`.
fn interpreter_line(script: &Path) -> Option<String> {
    let line = BufReader::new(File::open(script).ok()?.take(1024)).lines().next()?.ok()?;
    Some(line.strip_prefix("#!")?.to_owned())
}

/// A child inherits every inheritable handle, whatever its own standard streams are.
pub fn keep_stdio_from_children() {
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: it changes a flag of a handle that this process owns, and refuses a null one.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// A process and all that it goes on to start. They end when this is dropped, or when its owner is killed. Only a
/// program that asks to, as the monitor does, breaks away.
pub struct Job(OwnedHandle);

impl Job {
    pub fn of(process: RawHandle) -> io::Result<Self> {
        // SAFETY: null asks for an unnamed job with default rights, and the handle that comes back has no other owner.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        // SAFETY: both handles are open.
        let has_joined = job.limit(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK)
            && unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process) } != 0;
        if has_joined { Ok(job) } else { Err(io::Error::last_os_error()) }
    }

    /// Lets the members live on.
    pub fn release(&self) {
        self.limit(JOB_OBJECT_LIMIT_BREAKAWAY_OK);
    }

    fn limit(&self, flags: JOB_OBJECT_LIMIT) -> bool {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (job, size) = (self.0.as_raw_handle(), size_of_val(&limits) as u32);
        // SAFETY: `limits` has the type and the size that the class asks for.
        unsafe {
            SetInformationJobObject(job, JobObjectExtendedLimitInformation, (&raw const limits).cast(), size) != 0
        }
    }
}
