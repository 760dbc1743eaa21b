//! A program that is asked questions on its standard input. Each of its pipes has a thread, so that one which neither
//! reads nor writes cannot outlast its deadline.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde_json::Value;

const LARGEST_MESSAGE: u64 = 16 << 20;
const LAST_WORDS: Duration = Duration::from_millis(500);

/// How a program ends when its [`Process`] is dropped.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Its input is closed, and it has a moment to end by itself.
    Gentle,
    /// It is killed with all that it has started, since npm's packages run the real program as a child of their own.
    WithChildren,
}

pub struct Process {
    child: Child,
    input: Option<Sender<String>>,
    output: Receiver<String>,
    ending: Ending,
    pub deadline: Instant,
    #[cfg(windows)]
    _job: Option<super::windows::Job>,
}

impl Process {
    pub fn start(command: &mut Command, time_limit: Duration, ending: Ending) -> io::Result<Self> {
        #[cfg(unix)]
        if ending == Ending::WithChildren {
            std::os::unix::process::CommandExt::process_group(command, 0);
        }
        #[cfg(windows)]
        if ending == Ending::WithChildren {
            use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;
            std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
        }
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (input, to_write) = mpsc::channel::<String>();
        std::thread::spawn(move || to_write.iter().try_for_each(|text| stdin.write_all(text.as_bytes())));
        let (read, output) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut stdout = BufReader::new(stdout);
            std::iter::from_fn(|| message(&mut stdout))
                .filter(|text| !text.is_empty())
                .try_for_each(|text| read.send(text))
        });
        Ok(Self {
            #[cfg(windows)]
            _job: match ending {
                Ending::Gentle => None,
                Ending::WithChildren => {
                    Some(super::windows::Job::of(std::os::windows::io::AsRawHandle::as_raw_handle(&child))?)
                }
            },
            child,
            input: Some(input),
            output,
            ending,
            deadline: Instant::now() + time_limit,
        })
    }

    /// A program that has ended is no error here, since it says why in what it printed.
    pub fn write(&self, text: String) {
        if let Some(input) = &self.input {
            let _ = input.send(text);
        }
    }

    pub fn has_printed(&self) -> bool {
        self.output.try_recv().is_ok()
    }

    /// The next message that it prints, or `None` at its end. The only error is that the deadline has passed.
    pub fn read(&self) -> io::Result<Option<String>> {
        let time_left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        match self.output.recv_timeout(time_left) {
            Ok(message) => Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => Err(io::ErrorKind::TimedOut.into()),
        }
    }

    /// What it prints up to the first message that `is_last`, or up to its end. What is not JSON becomes a string.
    pub fn read_until(&self, is_last: impl Fn(&Value) -> bool) -> io::Result<Vec<Value>> {
        let mut messages = Vec::new();
        while !messages.last().is_some_and(&is_last)
            && let Some(text) = self.read()?
        {
            messages.push(serde_json::from_str(&text).unwrap_or(text.into()));
        }
        Ok(messages)
    }

    /// Gives it the last of its input, and returns all that it goes on to print.
    pub fn finish(mut self, text: String) -> io::Result<Vec<Value>> {
        self.write(text);
        self.input = None;
        self.read_until(|_| false)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.input = None;
        let closed = Instant::now();
        while self.ending == Ending::Gentle
            && closed.elapsed() < LAST_WORDS
            && matches!(self.child.try_wait(), Ok(None))
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        #[cfg(unix)]
        if self.ending == Ending::WithChildren {
            // SAFETY: the child has not been waited for, so its id still names its own group.
            unsafe { libc::killpg(self.child.id().cast_signed(), libc::SIGKILL) };
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One line, or one body after its `Content-Length`.
fn message(printed: &mut impl BufRead) -> Option<String> {
    let mut bytes = Vec::new();
    printed.take(LARGEST_MESSAGE).read_until(b'\n', &mut bytes).ok().filter(|&length| length > 0)?;
    let header = bytes.strip_prefix(b"Content-Length:").map(String::from_utf8_lossy);
    if let Some(length) = header.and_then(|length| length.trim().parse().ok()) {
        bytes.clear();
        printed.skip_until(b'\n').ok()?;
        printed.take(LARGEST_MESSAGE.min(length)).read_to_end(&mut bytes).ok()?;
    }
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_neither_reads_nor_ends_is_stopped_at_the_time_limit() {
        for text in [String::new(), "x".repeat(1 << 20)] {
            let process =
                Process::start(Command::new("sleep").arg("600"), Duration::from_millis(100), Ending::WithChildren)
                    .unwrap();
            assert_eq!(process.finish(text).unwrap_err().kind(), io::ErrorKind::TimedOut);
        }
    }
}
