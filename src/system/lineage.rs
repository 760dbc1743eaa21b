//! A process's ancestors. Windows has none here, so there all copies of a host count as one.

const DEPTH: usize = 8;

/// The ids of this process's ancestors, nearest first.
pub fn ancestors() -> Vec<u32> {
    std::iter::successors(parent(), |&pid| parent_of(pid)).take_while(|&pid| pid > 1).take(DEPTH).collect()
}

pub fn parent() -> Option<u32> {
    #[cfg(unix)]
    return Some(std::os::unix::process::parent_id());
    #[cfg(not(unix))]
    None
}

/// The fields of `/proc/PID/stat` from the state on. The name before them may hold anything.
pub fn stat(pid: impl std::fmt::Display) -> Option<Vec<String>> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().map(Into::into).collect())
}

#[cfg(not(target_os = "macos"))]
fn parent_of(pid: u32) -> Option<u32> {
    stat(pid)?.get(1)?.parse().ok()
}

#[cfg(target_os = "macos")]
fn parent_of(pid: u32) -> Option<u32> {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: zeroes are a valid `proc_bsdinfo`, and the call is told its size.
    unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let written = libc::proc_pidinfo(pid.cast_signed(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size);
        (written == size).then_some(info.pbi_ppid)
    }
}
