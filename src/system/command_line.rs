//! The words with which another process of this user was started.

/// There are none where the system does not show them, as on Windows.
pub fn of(pid: u32) -> Vec<String> {
    let bytes = read(pid).unwrap_or_default();
    bytes.split(|&byte| byte == 0).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

#[cfg(not(target_os = "macos"))]
fn read(pid: u32) -> Option<Vec<u8>> {
    if cfg!(windows) { None } else { std::fs::read(format!("/proc/{pid}/cmdline")).ok() }
}

/// The system gives the number of words, the program's path with padding, the words, and then the environment.
#[cfg(target_os = "macos")]
fn read(pid: u32) -> Option<Vec<u8>> {
    const MOST_BYTES: usize = 1 << 20;
    let (mut name, mut size) = ([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()], MOST_BYTES);
    let mut bytes = vec![0u8; size];
    // SAFETY: the call is told the lengths of the name and of the buffer, and is given nothing to set.
    let status = unsafe {
        libc::sysctl(name.as_mut_ptr(), 3, bytes.as_mut_ptr().cast(), &raw mut size, std::ptr::null_mut(), 0)
    };
    let (count, rest) = bytes.get(..size).filter(|_| status == 0)?.split_first_chunk()?;
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    Some(words.take(u32::from_ne_bytes(*count) as usize).collect::<Vec<_>>().join(&0))
}
