//! Tells what a person typed from what only passes for a prompt.

use crate::routing::text::for_storage;

/// Gemini CLI puts the files that a prompt mentions after this line.
const ATTACHMENTS: &str = "--- Content from referenced files ---";
/// How the texts begin that hosts send in their users' place.
const INJECTED: [&str; 9] = [
    "[Request interrupted",
    "System: Please continue",
    "This session is being continued from",
    "Stop hook feedback:",
    "Caveat: The messages below were generated",
    "# AGENTS.md instructions for",
    "This is an app-generated request",
    "You are an expert at upholding safety and compliance standards for Codex",
    "You are a helpful assistant. You will be presented with a user prompt, and your job is to provide a short title",
];
/// Codex's editor and app put what is open or attached first, and the user's words after one of these lines.
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];

/// The user's words, redacted; absent for a slash command or a text that the host made.
pub fn users_words(prompt: &str) -> Option<String> {
    let text = without_context(prompt.split(ATTACHMENTS).next().unwrap_or_default()).trim();
    let is_injected = is_slash_command(text)
        || is_tagged(text)
        || asks_for_suggestions(text)
        || INJECTED.iter().any(|start| text.starts_with(start));
    if is_injected { None } else { for_storage(text) }
}

/// An editor may put what is open before the user's words.
fn without_context(mut text: &str) -> &str {
    fn after_tag(text: &str) -> Option<&str> {
        let (tag, rest) = text.trim_start().strip_prefix('<')?.split_once('>')?;
        let is_context = tag.starts_with("ide_") || tag == "system-reminder";
        is_context.then(|| rest.split_once(&format!("</{tag}>")))?.map(|(_, rest)| rest)
    }
    while let Some(rest) = after_tag(text) {
        text = rest;
    }
    // The selection may quote the heading, so the last one counts.
    let after_heading = |heading: &&str| {
        let (before, rest) = text.trim_start().rsplit_once(heading)?;
        (before.is_empty() || (before.starts_with("# ") && before.ends_with('\n'))).then_some(rest)
    };
    REQUEST_HEADINGS.iter().find_map(after_heading).unwrap_or(text)
}

/// Codex's app asks its model in the background what the user might do next.
fn asks_for_suggestions(text: &str) -> bool {
    let task = text.trim_start_matches(['#', ' ']).strip_prefix("Overview").map(str::trim_start);
    task.and_then(|task| task.lines().next()).is_some_and(|line| line.contains("hyperpersonalized suggestions"))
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
            "# Overview\n\nGenerate 0 to 3 hyperpersonalized suggestions for what this user can do with Codex",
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
            "what does ## My request: mean?",
        ] {
            assert_eq!(users_words(typed).as_deref(), Some(typed));
        }
        assert_eq!(users_words("<ide_opened_file>a.txt</ide_opened_file>\nrename it").unwrap(), "rename it");
        assert_eq!(users_words(&format!("{}go", "<ide_a></ide_a>".repeat(50_000))).unwrap(), "go");
        for heading in REQUEST_HEADINGS {
            let sent = format!(
                "# Context from my IDE setup:\r\n\r\n## Open tabs:\r\n- a.txt\r\n\r\n{heading}\r\nrename it\r\n"
            );
            assert_eq!(users_words(&sent).unwrap(), "rename it");
        }
        assert_eq!(users_words(&format!("sum up @a.txt\n{ATTACHMENTS}\nsecret plans")).unwrap(), "sum up @a.txt");
    }
}
