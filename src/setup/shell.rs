//! The command line of a hook, for whichever shell its host runs it in.
//!
//! On Windows that shell cannot be known. Claude Code takes Git Bash or else PowerShell, Codex takes PowerShell or else
//! cmd, and Cursor and Devin run Claude Code's file in shells of their own. Claude Code's `args` would need no shell, but
//! Cursor drops them and then blocks the prompt. So one line is written that means the same in all of them.

use anyhow::Result;

use super::program::{Program, is_routewatch};
use crate::hosts::Hooks;
use crate::system::folders::native_on;

/// cmd hands these words to the hook, which ignores them.
const WINDOWS_ENDING: &str = " ; exit 0";

/// The command succeeds even once routewatch is gone or cannot start, since some hosts block a prompt whose hook fails.
pub fn hook_command(program: &Program, host: &str, hooks: &Hooks) -> Result<String> {
    let quote = |path: &str| if program.is_windows { Ok(windows_word(path)) } else { unix_word(path) };
    let mut call = format!("{} hook {host}", quote(&program.path)?);
    if let Some(home) = &program.home {
        call += &format!(" --home {}", quote(home)?);
    }
    Ok(if program.is_windows {
        call + WINDOWS_ENDING
    } else if hooks.may_get_here_document {
        format!(r#"/bin/sh -c '"$0" "$@" 2>/dev/null || true' {call}"#)
    } else {
        format!("{call} 2>/dev/null || true")
    })
}

/// Whether a command that `init` once wrote is in a form that some of the host's shells cannot run.
pub fn is_outdated(command: &str, hooks: &Hooks, is_windows: bool) -> bool {
    if is_windows {
        !command.ends_with(WINDOWS_ENDING)
    } else {
        hooks.may_get_here_document && command.ends_with("|| true")
    }
}

/// Whether a command runs routewatch's hook, however it is quoted.
pub fn is_hook(command: &str) -> bool {
    command.match_indices(" hook ").any(|(at, _)| is_routewatch(&command[..at].replace(['"', '\''], "")))
}

/// The program that a command of [`hook_command`] runs.
pub fn program_of(command: &str) -> Option<String> {
    Some(shlex::split(command)?.windows(2).find(|two| two[1] == "hook")?[0].clone())
}

/// Gemini CLI fills in `$NAME` anywhere in its settings, so each `$` is parted from what follows it.
fn unix_word(path: &str) -> Result<String> {
    Ok(shlex::try_quote(path)?.replace('$', "$''"))
}

/// PowerShell takes a word that begins with a quote for a text, and not for a program. So the quotes go around single
/// names, as in `C:/"My Tools"/routewatch.exe`.
fn windows_word(path: &str) -> String {
    // PowerShell takes typographic quotes for plain ones.
    let is_special = |character: &char| "$`\"“”„".contains(*character);
    let quoted = |name: &str| {
        if name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.:".contains(character)) {
            return name.to_owned();
        }
        let characters: Vec<char> = name.chars().collect();
        let runs = characters.chunk_by(|one, next| is_special(one) == is_special(next));
        runs.map(|run| format!("{0}{1}{0}", if is_special(&run[0]) { '\'' } else { '"' }, String::from_iter(run)))
            .collect()
    };
    native_on("windows", path).split('\\').map(quoted).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(host: &str, path: &str, home: &str, is_windows: bool) -> String {
        let program = Program { path: path.into(), home: Some(home.into()), is_windows };
        hook_command(&program, host, crate::hosts::find(host).unwrap().hooks.as_ref().unwrap()).unwrap()
    }

    #[test]
    fn on_windows_only_the_names_that_need_it_are_quoted() {
        let command = command("codex", r"\\?\c:\My hook Tools\routewatch.exe", r"D:\it's\a$b", true);
        assert_eq!(command, r#"C:/"My hook Tools"/routewatch.exe hook codex --home D:/"it's"/"a"'$'"b" ; exit 0"#);
        assert!(is_hook(&command));
        assert_eq!(program_of(&command).unwrap(), "C:/My hook Tools/routewatch.exe");
    }

    #[test]
    fn what_earlier_releases_wrote_is_known_as_ours_and_as_outdated() {
        let hooks = crate::hosts::find("claude-code").unwrap().hooks.as_ref().unwrap();
        for old in [
            r#""C:\My Tools\routewatch.exe" hook codex --home "D:\it's""#,
            r"try { & 'C:\My Tools\routewatch.exe' hook cursor } catch {}",
            r#""C:\\My Tools\\routewatch.exe" hook claude-code 2>/dev/null || true"#,
        ] {
            assert!(is_hook(old) && is_outdated(old, hooks, true), "{old}");
        }
        assert!(is_outdated("/bin/routewatch hook claude-code 2>/dev/null || true", hooks, false));
        for is_windows in [false, true] {
            assert!(!is_outdated(&command("claude-code", "/bin/routewatch", "/home", is_windows), hooks, is_windows));
        }
        assert!(!is_hook("/opt/routewatch/lint hook claude-code"));
    }

    /// Runs a hook's command for a program that prints its arguments and its input, in folders with awkward names.
    /// `script` makes the shell's script of the command and the payload.
    #[cfg(unix)]
    fn check(shell: &[&str], is_windows: bool, script: fn(&str, &str) -> String) {
        use std::io::Write;
        use std::os::unix::fs::PermissionsExt;
        use std::process::{Command, Stdio};

        const PAYLOAD: &str = "{\"prompt\":\"grüß 世界\"}";
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("My Tools (x86)/O'Brien’s “a” & b;c/$HOME `x` 100%PATH% #!,@{}[1]^/Zoë–世界");
        let path = folder.join("routewatch");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(&path, "#!/bin/sh\nprintf '%s|' \"$@\"; cat").unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        let command = command("cursor", path.to_str().unwrap(), folder.to_str().unwrap(), is_windows);
        assert!(!command.contains("$HOME"), "Gemini CLI would fill that in: {command}");
        let run = || {
            let script = script(&command, PAYLOAD);
            let mut child = Command::new(shell[0]);
            child.args(&shell[1..]).arg(&script).env_clear().env("HOME", root.path());
            child.env("PATH", std::env::var_os("PATH").unwrap()).env("LANG", "C.UTF-8");
            child.env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
            let mut child = child.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let _ = child.stdin.take().unwrap().write_all(if script == command { PAYLOAD.as_bytes() } else { b"" });
            let output = child.wait_with_output().unwrap();
            assert!(output.status.success(), "{script}: {output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        assert_eq!(run().trim_end(), format!("hook|cursor|--home|{}|{PAYLOAD}", folder.display()));
        std::fs::write(&path, "#!/bin/sh\nexit 2").unwrap();
        assert_eq!(run(), "");
        std::fs::remove_file(&path).unwrap();
        assert_eq!(run(), "");
    }

    #[cfg(unix)]
    #[test]
    fn a_posix_shell_runs_both_forms_and_cursors_here_document_reaches_the_hook() {
        for shell in ["sh", "bash"] {
            check(&[shell, "-c"], true, |command, _| command.into());
            check(&[shell, "-c"], false, |command, _| command.into());
            check(&[shell, "-c"], false, |command, payload| format!("{command} <<'END'\n{payload}\nEND"));
        }
    }

    #[cfg(unix)]
    #[test]
    #[ignore = "needs PowerShell; scripts/test runs it"]
    fn powershell_runs_the_windows_form_alone_and_in_cursors_pipelines() {
        let shell = ["pwsh", "-NoProfile", "-NonInteractive", "-Command"];
        check(&shell, true, |command, _| command.into());
        check(&shell, true, |command, payload| format!("'{payload}' | & {{ $input | {command} }}"));
        check(&shell, true, |command, payload| format!("@'\n{payload}\n'@ | & {command}"));
    }
}
