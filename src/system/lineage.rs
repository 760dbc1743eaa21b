//! A process's ancestors. Windows has none here, so there all copies of a host count as one.

const DEPTH: usize = 8;
const SHELLS: [&str; 6] = ["sh", "bash", "dash", "zsh", "ash", "fish"];

/// The ids of this process's ancestors, nearest first. They end before a second copy of any program but a shell, since
/// a host that another copy has started has nothing to do with that one's servers.
pub fn ancestors() -> Vec<u32> {
    let (mut ids, mut names, mut next) = (Vec::new(), Vec::new(), parent());
    while let Some(pid) = next.filter(|&pid| pid > 0 && ids.len() < DEPTH) {
        let Some((name, parent)) = name_and_parent(pid) else {
            ids.push(pid);
            break;
        };
        if names.contains(&name) && !SHELLS.contains(&name.as_str()) {
            break;
        }
        ids.push(pid);
        names.push(name);
        next = Some(parent);
    }
    ids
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
fn name_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name.into(), fields.split_whitespace().nth(1)?.parse().ok()?))
}

#[cfg(target_os = "macos")]
fn name_and_parent(pid: u32) -> Option<(String, u32)> {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: zeroes are a valid `proc_bsdinfo`, and the call is told its size.
    unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let written = libc::proc_pidinfo(pid.cast_signed(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size);
        let name = info.pbi_comm.iter().take_while(|&&byte| byte != 0).map(|&byte| char::from(byte as u8));
        (written == size).then_some((name.collect(), info.pbi_ppid))
    }
}
