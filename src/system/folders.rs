//! One folder has many spellings. This is the one place that reads and compares them.

use std::env::consts::OS;
use std::path::{Path, PathBuf};

/// Whether a folder, as it is written or with its links followed, is one of the `outer` ones or lies below one.
/// Those are taken as they are written, so that whoever keeps them follows their links only once.
pub fn is_within(folder: &Path, outer: &[PathBuf]) -> bool {
    let keys = keys(folder);
    outer
        .iter()
        .map(|outer| key_on(OS, &outer.to_string_lossy()))
        .any(|outer| keys.iter().any(|key| key.starts_with(&outer)))
}

pub fn is_same(one: &Path, other: &Path) -> bool {
    let others = keys(other);
    keys(one).iter().any(|key| others.contains(key))
}

/// This does not look at the disk, where a share that is out of reach would hold the caller up.
pub fn is_written_alike(one: &str, other: &str) -> bool {
    key_on(OS, one) == key_on(OS, other)
}

/// A path as a host wrote it, in the form that this system's own programs take.
pub fn native(written: &str) -> PathBuf {
    native_on(OS, written).into()
}

/// The path with the links followed in as much of it as still exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real.to_str().map(native).unwrap_or(real))
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

/// Whether a path leads from WSL to a disk of Windows, or from Windows into WSL.
pub fn crosses_wsl(system: &str, path: &str) -> bool {
    let key = key_on(system, path);
    match system {
        "windows" => key.first().is_some_and(|server| ["wsl$", "wsl.localhost"].contains(&server.as_str())),
        _ => key.first().is_some_and(|first| has_drive(first)),
    }
}

fn keys(path: &Path) -> [Vec<String>; 2] {
    let written = path.to_string_lossy();
    [key_on(OS, &written), key_on(OS, &real(&native(&written)).to_string_lossy())]
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// `c/notes` as `c:/notes`. Git Bash, Cygwin and WSL each have a folder for every drive.
fn mounted_drive(below_mounts: &str) -> Option<String> {
    let (letter, rest) = below_mounts.split_once('/').unwrap_or((below_mounts, ""));
    Some(format!("{letter}:/{rest}")).filter(|path| has_drive(path))
}

/// `system` is a name that `std::env::consts::OS` may have.
pub fn native_on(system: &str, written: &str) -> String {
    let mut path = written.to_owned();
    if let Some(address) = written.strip_prefix("file://") {
        let address = address.strip_prefix("localhost").filter(|rest| rest.starts_with('/')).unwrap_or(address);
        path = percent_encoding::percent_decode_str(address).decode_utf8_lossy().into_owned();
        if !path.starts_with('/') && !has_drive(&path) {
            path.insert_str(0, "//");
        }
    }
    if system != "windows" {
        return path;
    }
    path = path.replace('\\', "/");
    if let Some(share) = path.strip_prefix("//?/UNC/") {
        path = format!("//{share}");
    }
    for start in ["//?/", "//./", "/", "/mnt/", "/cygdrive/"] {
        let Some(rest) = path.strip_prefix(start) else { continue };
        if has_drive(rest) {
            path = rest.to_owned();
        } else if let Some(on_drive) = mounted_drive(rest) {
            path = on_drive;
        }
    }
    if has_drive(&path) {
        path[..1].make_ascii_uppercase();
    }
    path.replace('/', "\\")
}

/// The names along a path, which are equal for all spellings that can be told without a look at the disk.
fn key_on(system: &str, written: &str) -> Vec<String> {
    let mut path = native_on(system, written);
    // Under WSL, hosts and histories of both systems name the same disks.
    let on_windows = native_on("windows", written);
    let is_mounted = path.strip_prefix("/mnt/").and_then(mounted_drive).is_some();
    if system == "windows" || (has_drive(&on_windows) && (is_mounted || path.contains(':'))) {
        path = on_windows.replace('\\', "/").to_lowercase();
    } else if system == "macos" {
        path = path.to_lowercase();
        for start in ["/system/volumes/data/", "/private/"] {
            if path.starts_with(start) {
                path.replace_range(..start.len(), "/");
            }
        }
    }
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name.to_owned()),
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_folder_on_windows_is_that_folder() {
        for spelling in [
            r"C:\Users\Zoë\My Notes",
            "c:/Users/Zoë/My Notes",
            r"\\?\C:\Users\Zoë\My Notes",
            "/c:/Users/Zoë/My Notes",
            "/c/Users/Zoë/My Notes",
            "/mnt/c/Users/Zoë/My Notes",
            "file:///c%3A/Users/Zo%C3%AB/My%20Notes",
        ] {
            assert_eq!(native_on("windows", spelling), r"C:\Users\Zoë\My Notes");
        }
        for spelling in [r"\\nas\team\a", r"\\?\UNC\nas\team\a", "//nas/team/a", "file://nas/team/a"] {
            assert_eq!(native_on("windows", spelling), r"\\nas\team\a");
        }
    }

    #[test]
    fn each_system_has_its_own_rules_for_what_is_the_same() {
        for (system, one, other, is_same) in [
            ("windows", r"C:\Users\ZOË\x\..\notes\", "c:/users/zoë/notes", true),
            ("windows", r"C:\notes", r"D:\notes", false),
            ("macos", "/private/var/Notes", "/var/notes/", true),
            ("macos", "/System/Volumes/Data/Users/zoë", "file:///Users/Zo%C3%AB", true),
            ("linux", "/home/Notes", "/home/notes", false),
            ("linux", "/private/notes", "/notes", false),
            ("linux", "/c/Notes", r"C:\Notes", false),
            ("linux", "/mnt/c/Users/Notes", r"c:\users\notes", true),
            ("linux", r"/home/a\b", "/home/a/b", false),
        ] {
            assert_eq!(key_on(system, one) == key_on(system, other), is_same, "{system}: {one}");
        }
        assert!(crosses_wsl("linux", "/mnt/c/Users/a/.codex") && crosses_wsl("windows", r"\\wsl$\Debian\home"));
        assert!(!crosses_wsl("linux", "/mnt/data/.codex") && !crosses_wsl("windows", r"C:\Users"));
    }

    #[cfg(unix)]
    #[test]
    fn a_link_is_followed_even_to_a_folder_that_has_gone() {
        let root = tempfile::tempdir().unwrap();
        let (diary, link) = (root.path().join("diary"), root.path().join("link"));
        std::fs::create_dir(&diary).unwrap();
        std::os::unix::fs::symlink(&diary, &link).unwrap();
        let outer = [real(&diary)];
        assert!(is_same(&link, &diary) && is_within(&link.join("gone"), &outer));
        assert!(!is_within(&root.path().join("diary-tools"), &outer) && !is_within(root.path(), &outer));
    }
}
