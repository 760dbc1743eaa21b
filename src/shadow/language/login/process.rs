//! A host's program while it runs: what it prints, its time limit, and the folder that is deleted after it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::hosts::places::children;
use crate::system::locks;

const FOLDER_PREFIX: &str = "routewatch-login-";
/// A run locks this file in its folder before it puts anything else there.
const IN_USE: &str = ".lock";
/// No run lasts this long, so an older folder is of a routewatch that was killed, even if it has no lock to show that.
const ABANDONED: Duration = Duration::from_secs(15 * 60);
const LARGEST_MESSAGE: u64 = 16 << 20;

pub struct Folder {
    // The fields are dropped in this order, and Windows may not delete a folder with an open file.
    _lock: File,
    folder: TempDir,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A new folder that only the user can read.
pub fn folder() -> io::Result<Folder> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix(FOLDER_PREFIX).tempdir()?;
    Ok(Folder { _lock: locks::wait_for(&folder.path().join(IN_USE))?, folder })
}

fn is_abandoned(folder: &Path) -> bool {
    let lock = folder.join(IN_USE);
    let age = folder.metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok());
    age > Some(ABANDONED) || (children(folder).len() > 1 && lock.exists() && !locks::is_held(&lock))
}

pub fn remove_abandoned_folders() {
    for path in children(&std::env::temp_dir()) {
        let is_own = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(FOLDER_PREFIX));
        if is_own && is_abandoned(&path) {
            let _ = std::fs::remove_dir_all(path);
        }
    }
}

pub struct Process {
    child: Child,
    input: Option<ChildStdin>,
    output: Receiver<Value>,
    deadline: Instant,
    #[cfg(windows)]
    _job: crate::system::windows::Job,
}

impl Process {
    pub fn start(command: &mut Command, time_limit: Duration) -> io::Result<Self> {
        // The npm packages start the real program as a child of their own, which a group or a job lets us end too.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            command,
            windows_sys::Win32::System::Threading::CREATE_NO_WINDOW,
        );
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (sender, output) = mpsc::channel();
        let mut printed = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        std::thread::spawn(move || while message(&mut printed).is_some_and(|message| sender.send(message).is_ok()) {});
        Ok(Self {
            #[cfg(windows)]
            _job: crate::system::windows::Job::of(std::os::windows::io::AsRawHandle::as_raw_handle(&child))?,
            input: child.stdin.take(),
            child,
            output,
            deadline: Instant::now() + time_limit,
        })
    }

    /// Writes on a thread, so that a program that does not read cannot outlast the time limit.
    pub fn write(&mut self, text: String) -> io::Result<()> {
        let ((sender, written), mut input) = (mpsc::channel(), self.input.take().ok_or(io::ErrorKind::BrokenPipe)?);
        std::thread::spawn(move || {
            // A program that has ended says why in what it printed.
            let _ = input.write_all(text.as_bytes());
            sender.send(input)
        });
        self.input = Some(written.recv_timeout(self.time_left()).map_err(|_| io::ErrorKind::TimedOut)?);
        Ok(())
    }

    /// What it prints up to the first message that `is_last`, or up to its end.
    pub fn read_until(&mut self, is_last: impl Fn(&Value) -> bool) -> io::Result<Vec<Value>> {
        let mut messages = Vec::new();
        while !messages.last().is_some_and(&is_last) {
            match self.output.recv_timeout(self.time_left()) {
                Ok(message) => messages.push(message),
                Err(RecvTimeoutError::Timeout) => return Err(io::ErrorKind::TimedOut.into()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(messages)
    }

    /// Gives it the last of its input, and returns all that it goes on to print.
    pub fn finish(mut self, text: String) -> io::Result<Vec<Value>> {
        self.write(text)?;
        self.input = None;
        self.read_until(|_| false)
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: the child has not been waited for, so its id still names its own group.
        #[cfg(unix)]
        unsafe {
            libc::killpg(self.child.id().cast_signed(), libc::SIGKILL)
        };
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One line, or one body after its `Content-Length`. What is not JSON becomes a string.
fn message(printed: &mut impl BufRead) -> Option<Value> {
    let mut bytes = Vec::new();
    printed.take(LARGEST_MESSAGE).read_until(b'\n', &mut bytes).ok().filter(|&length| length > 0)?;
    let line = String::from_utf8_lossy(&bytes).into_owned();
    if let Some(length) = line.strip_prefix("Content-Length:").and_then(|length| length.trim().parse().ok()) {
        bytes.clear();
        printed.skip_until(b'\n').ok()?;
        printed.take(LARGEST_MESSAGE.min(length)).read_to_end(&mut bytes).ok()?;
    }
    Some(serde_json::from_slice(&bytes).unwrap_or(line.into()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_neither_reads_nor_ends_is_stopped_at_the_time_limit() {
        for text in [String::new(), "x".repeat(1 << 20)] {
            let process = Process::start(Command::new("sleep").arg("600"), Duration::from_millis(100)).unwrap();
            assert_eq!(process.finish(text).unwrap_err().kind(), io::ErrorKind::TimedOut);
        }
    }
}
