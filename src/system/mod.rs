//! The machine: its clock, files, locks and standard error.

pub mod command_line;
pub mod files;
pub mod folders;
pub mod lineage;
pub mod locks;
pub mod process;
pub mod signals;
#[cfg(windows)]
pub mod windows;
pub mod words;

use std::fmt::Display;
use std::io::Write;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::routing::Millis;
pub use crate::routing::timestamp;

/// Tells the current folder from others without naming it.
pub fn folder_hash() -> Option<String> {
    std::env::current_dir().ok().map(|folder| path_hash(&folder))
}

/// An edge's folder is looked for among a hook's by this.
pub fn path_hash(path: &std::path::Path) -> String {
    crate::routing::short_hash(folders::real(path).as_os_str().as_encoded_bytes())
}

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis)
}

/// How long the machine has been up, its sleep included. Setting the clock does not change it.
pub fn uptime() -> Option<Millis> {
    #[cfg(target_os = "linux")]
    {
        let seconds: f64 = std::fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Some((seconds * 1000.0) as Millis)
    }
    #[cfg(all(unix, not(target_os = "linux")))]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a value of the type that the call fills in.
        (unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) } == 0).then(|| time.tv_sec * 1000)
    }
    #[cfg(windows)]
    {
        // SAFETY: the call takes nothing and cannot fail.
        unsafe { windows_sys::Win32::System::SystemInformation::GetTickCount64() }.try_into().ok()
    }
}

/// The CPU time that all of this process's threads have had.
pub fn cpu_time() -> Duration {
    #[cfg(unix)]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a value of the type that the call fills in.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
    #[cfg(windows)]
    {
        use windows_sys::Win32::Foundation::FILETIME;
        use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};
        let [mut began, mut ended, mut kernel, mut user] = [FILETIME { dwLowDateTime: 0, dwHighDateTime: 0 }; 4];
        // SAFETY: the pointers are to values of the type that the call fills in.
        unsafe { GetProcessTimes(GetCurrentProcess(), &raw mut began, &raw mut ended, &raw mut kernel, &raw mut user) };
        let ticks = |time: FILETIME| (u64::from(time.dwHighDateTime) << 32) | u64::from(time.dwLowDateTime);
        Duration::from_nanos(100 * (ticks(kernel) + ticks(user)))
    }
}

/// One reading of both clocks, by which the instants before it get their time of day.
#[derive(Clone, Copy)]
pub struct Clock(Instant, SystemTime);

impl Clock {
    pub fn read() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub fn time_of(self, past: Instant) -> Millis {
        self.1.duration_since(UNIX_EPOCH + self.0.duration_since(past)).map_or(0, millis)
    }
}

/// The time that lies `span` back from now.
pub fn before(span: Millis) -> Millis {
    now().saturating_sub(span).max(0)
}

pub fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// A timestamp as people read it: "2026-01-02 15:04".
pub fn to_the_minute(timestamp: &str) -> String {
    timestamp[..16].replace('T', " ")
}

/// "3 minutes ago".
pub fn ago(at: Millis) -> String {
    let seconds = (now() - at) / 1000;
    match [(86_400, "day"), (3600, "hour"), (60, "minute")].into_iter().find(|&(length, _)| seconds >= length) {
        Some((length, name)) => format!("{} ago", crate::routing::model::text::counted(seconds / length, name)),
        None => "just now".into(),
    }
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// After an upgrade Linux names the running program "… (deleted)"; the new one is at the old path.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    let program = std::env::current_exe()?;
    Ok(program.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(program.clone(), Into::into))
}

/// A name that no other process has or will have.
pub fn unique_id() -> String {
    let fallback = || crate::routing::short_hash(format!("{:?} {}", SystemTime::now(), std::process::id()));
    getrandom::u64().map_or_else(|_| fallback(), |random| format!("{random:016x}"))
}

/// Tells the user something on stderr, in one write. A closed stderr is no reason to stop.
pub fn notice(message: impl Display) {
    let _ = std::io::stderr().write_all(format!("routewatch: {message}\n").as_bytes());
}

/// Raises the limit on open files as far as is allowed, and returns it.
pub fn allow_many_open_files() -> usize {
    const MANY: usize = 1 << 22;
    #[cfg(unix)]
    return rlimit::increase_nofile_limit(MANY as u64)
        .or_else(|_| rlimit::Resource::NOFILE.get_soft())
        .map_or(MANY, |limit| limit.min(MANY as u64) as usize);
    #[cfg(windows)]
    MANY
}

/// Makes a write past `ulimit -f` fail where it would end the process.
pub fn survive_file_size_limit() {
    #[cfg(unix)]
    let _ = signal_hook::flag::register(libc::SIGXFSZ, std::sync::Arc::default());
}

/// The command that starts the program of this name, with no window of its own.
pub fn command(name: impl AsRef<std::ffi::OsStr>) -> std::io::Result<std::process::Command> {
    #[cfg(windows)]
    return windows::command(name.as_ref());
    #[cfg(unix)]
    Ok(std::process::Command::new(name))
}
