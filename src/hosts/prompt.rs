//! Tells what a person typed from what only passes for a prompt.

use crate::routing::text::for_storage;

/// Gemini CLI puts the files that a prompt mentions after this line.
const ATTACHMENTS: &str = "--- Content from referenced files ---";
const INJECTED: [&str; 4] =
    ["[Request interrupted", "System: Please continue", "This session is being continued from", "Stop hook feedback:"];

/// The user's words, redacted; absent for a slash command or a text that the host made.
pub fn users_words(prompt: &str) -> Option<String> {
    let text = without_context(prompt.split(ATTACHMENTS).next().unwrap_or_default()).trim();
    let is_injected = is_slash_command(text) || is_tagged(text) || INJECTED.iter().any(|start| text.starts_with(start));
    if is_injected { None } else { for_storage(text) }
}

/// An editor may put what is open before the user's words.
fn without_context(text: &str) -> &str {
    let tag = text.trim_start().strip_prefix('<').and_then(|rest| rest.split_once('>'));
    let context = tag.filter(|(tag, _)| tag.starts_with("ide_") || *tag == "system-reminder");
    context
        .and_then(|(tag, rest)| rest.split_once(&format!("</{tag}>")))
        .map_or(text, |(_, rest)| without_context(rest))
}

/// "/review 12" is a command; "/etc/hosts looks wrong" is a request.
fn is_slash_command(text: &str) -> bool {
    let word = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    let is_folder = |word: &&str| ["tmp", "etc", "var", "usr", "opt", "srv", "home", "mnt", "bin"].contains(word);
    word.filter(|word| !is_folder(word))
        .is_some_and(|word| word.chars().all(|c| c.is_alphanumeric() || "-_:?".contains(c)))
}

/// Hosts wrap what they inject in tags such as `<task-notification>`. "<div> is not centred" is a request.
pub fn is_tagged(text: &str) -> bool {
    let Some((tag, _)) = text.trim_start().strip_prefix('<').and_then(|rest| rest.split_once(['>', ' '])) else {
        return false;
    };
    let is_name = !tag.is_empty() && tag.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    let closing = format!("</{tag}>");
    is_name && if tag.contains(['-', '_']) { text.contains(&closing) } else { text.trim_end().ends_with(&closing) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_person_asked_is_kept() {
        for made in [
            "/compact",
            "/kit:review 12",
            "<command-name>/x</command-name> y",
            "<tick>9</tick>",
            "[Request interrupted by user]",
            " ",
        ] {
            assert_eq!(users_words(made), None, "{made}");
        }
        for typed in [
            "/etc/hosts looks wrong",
            "/notes.txt is gone",
            "<div> is not centred",
            "a < b?",
            "<my-button> is grey",
            "/tmp is full",
        ] {
            assert_eq!(users_words(typed).as_deref(), Some(typed));
        }
        assert_eq!(users_words("<ide_opened_file>a.txt</ide_opened_file>\nrename it").unwrap(), "rename it");
        assert_eq!(users_words(&format!("sum up @a.txt\n{ATTACHMENTS}\nsecret plans")).unwrap(), "sum up @a.txt");
    }
}
