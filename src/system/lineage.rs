//! A process's ancestors.

const DEPTH: usize = 8;
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ash", "fish", "cmd", "powershell", "pwsh"];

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
    #[cfg(windows)]
    name_and_parent(std::process::id()).map(|(_, parent)| parent)
}

/// The name in `/proc/PID/stat`, which may hold anything, and the fields from the state on.
#[cfg(unix)]
pub fn stat(pid: impl std::fmt::Display) -> Option<(String, Vec<String>)> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name.into(), fields.split_whitespace().map(Into::into).collect()))
}

#[cfg(all(unix, not(target_os = "macos")))]
fn name_and_parent(pid: u32) -> Option<(String, u32)> {
    let (name, fields) = stat(pid)?;
    Some((name, fields.get(1)?.parse().ok()?))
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

/// A snapshot of all processes would tell the same, but takes longer than the rest of a hook.
#[cfg(windows)]
fn name_and_parent(pid: u32) -> Option<(String, u32)> {
    use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};

    use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
    use windows_sys::Win32::System::Threading::{
        OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_NAME_WIN32, PROCESS_QUERY_LIMITED_INFORMATION,
        QueryFullProcessImageNameW,
    };
    let (mut info, mut path) = (PROCESS_BASIC_INFORMATION::default(), [0; 1024]);
    let (size, mut length) = (size_of_val(&info) as u32, path.len() as u32);
    // SAFETY: the handle has no other owner, and each call is told the size of what it fills.
    let is_known = unsafe {
        let opened = HandleOrNull::from_raw_handle(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid));
        let process = OwnedHandle::try_from(opened).ok()?;
        let handle = process.as_raw_handle();
        NtQueryInformationProcess(handle, ProcessBasicInformation, (&raw mut info).cast(), size, &mut 0) >= 0
            && QueryFullProcessImageNameW(handle, PROCESS_NAME_WIN32, path.as_mut_ptr(), &raw mut length) != 0
    };
    if !is_known {
        return None;
    }
    let path = String::from_utf16_lossy(&path[..length as usize]).to_lowercase();
    Some((std::path::Path::new(&path).file_stem()?.to_str()?.into(), info.InheritedFromUniqueProcessId as u32))
}
