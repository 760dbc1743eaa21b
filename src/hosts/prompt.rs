//! Tells what a person typed from what only passes for a prompt.

use crate::routing::model::text::{MAX_TEXT, for_storage, head};

/// Gemini CLI puts the files that a prompt mentions after this line.
const ATTACHMENTS: &str = "--- Content from referenced files ---";
/// Cursor may put the plan's title before this.
const CURSORS_PLAN: &str = "Implement the plan as specified, it is attached";
/// How the texts begin that hosts send in their users' place.
const INJECTED: [&str; 19] = [
    "[Request interrupted",
    "System: Please continue",
    "This session is being continued from",
    "Stop hook feedback:",
    "Another Claude session sent a message",
    "Base directory for this skill:",
    "Unknown skill:",
    "Unknown slash command:",
    // The plan that follows is the model's own.
    "Implement the following plan:\n",
    "PLEASE IMPLEMENT THIS PLAN:",
    CURSORS_PLAN,
    "Briefly inform the user about the task result",
    "Perform any necessary follow-up actions",
    "Execute the selected diff-tab",
    "Caveat: The messages below were generated",
    "# AGENTS.md instructions for",
    "This is an app-generated request",
    "You are an expert at upholding safety and compliance standards for Codex",
    "You are a helpful assistant. You will be presented with a user prompt, and your job is to provide a short title",
];
/// The whole texts that hosts send in their users' place.
const STOCK: [&str; 3] = ["Warmup", "Tool loaded.", "Continue from where you left off."];
/// The tags of blocks that hosts, and apps that run them, put beside the user's words.
const CONTEXT_TAGS: [&str; 21] = [
    "system_reminder",
    "system-instruction",
    "system_instruction",
    "hook_context",
    "user-prompt-submit-hook",
    "session-start-hook",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "environment_context",
    "user_instructions",
    "session_context",
    "additional_data",
    "attached_files",
    "uploaded_files",
    "image_files",
    "user_info",
    "git_status",
    "open_and_recently_viewed_files",
    "current_datetime",
    "task-notification",
];
/// The hosts' tags that are one plain word. Any other, such as `<task>`, is the user's.
const PLAIN_TAGS: [&str; 4] = ["tick", "skill", "heartbeat", "image"];
/// The tags that hosts put around the user's own words.
const WRAPPING_TAGS: [&str; 2] = ["pasted_content", "user_query"];
/// Whatever a host says before one of these, the message is another agent's or a schedule's.
const SENDER_TAGS: [&str; 5] =
    ["<teammate-message", "<cross-session-message", "<scheduled-task", "<task-notification", "<channel source="];
/// How the marks begin that stand for what was pasted or attached.
const PLACEHOLDERS: [&str; 4] = ["[Image #", "[Image: ", "[Pasted text #", "[Pasted Content "];
/// Each search for a closing tag that is not there reads the rest of the prompt.
const MOST_UNCLOSED: usize = 8;
/// No more bytes than this can reach the store, so the rest of a prompt is not searched.
const MOST_KEPT: usize = 8 * MAX_TEXT;
/// Codex's editor and app put what is open or attached first, and the user's words after one of these lines.
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];

/// The user's words, redacted; absent for a slash command or a text that the host made.
pub fn users_words(prompt: &str) -> Option<String> {
    // A file's contents go first, since they may quote any of the lines by which a prompt is cut.
    let prompt = without_marks(prompt, Marks::Private);
    let prompt = prompt.split(ATTACHMENTS).next().unwrap_or_default();
    let cleaned = without_context(after_heading(prompt));
    let text = cleaned.trim();
    // What the user pasted is theirs, whatever it looks like.
    let is_pasted = prompt.trim_start().starts_with("<pasted_content");
    let is_injected = is_slash_command(text)
        || is_tagged(text)
        || is_from_another(prompt)
        || asks_for_suggestions(text)
        || text.lines().nth(2).is_some_and(|line| line.starts_with(CURSORS_PLAN))
        || STOCK.contains(&text)
        || INJECTED.iter().any(|start| text.starts_with(start));
    if is_injected && !is_pasted { None } else { for_storage(text) }
}

/// Whether one block of a message is all the host's.
pub fn is_hosts_block(block: &str) -> bool {
    let rest = without_context(block);
    rest.trim().is_empty() || (is_tagged(&rest) && !block.trim_start().starts_with("<pasted_content"))
}

fn is_from_another(prompt: &str) -> bool {
    let mut lines = prompt.trim_start().lines();
    let first = lines.next().unwrap_or_default();
    let line = if first.ends_with(':') { lines.next().unwrap_or_default() } else { first };
    SENDER_TAGS.iter().any(|tag| line.starts_with(tag))
}

#[derive(Clone, Copy, PartialEq)]
enum Marks {
    /// The blocks that hold the contents of files. They go wherever they stand.
    Private,
    All,
}

fn is_private(tag: &str) -> bool {
    tag.starts_with("<ide_") || tag.starts_with("<system-reminder>") || tag.starts_with("<system-reminder ")
}

fn without_context(text: &str) -> String {
    without_marks(text, Marks::All)
}

/// The text less the host's blocks, tags and marks. A block within a sentence or a code fence is the user's subject.
fn without_marks(text: &str, marks: Marks) -> String {
    let most_kept = if marks == Marks::All { MOST_KEPT } else { usize::MAX };
    let (mut kept, mut rest, mut unclosed) = (String::new(), text, 0);
    let (mut last_mark, mut is_fenced) = (0, false);
    while let Some(at) = rest.find(['<', '[']).filter(|_| unclosed < MOST_UNCLOSED && kept.len() < most_kept) {
        kept.push_str(&rest[..at]);
        is_fenced ^= rest[..at].matches("```").count() % 2 == 1;
        let is_apart = kept.ends_with('\n') || kept[last_mark..].trim_end().is_empty();
        rest = &rest[at..];
        let is_wanted = marks == Marks::All || is_private(rest);
        let length = match if is_wanted { hosts_mark(rest, is_apart && !is_fenced) } else { None } {
            Some((length, None)) => Some(length),
            Some((_, Some(closing))) => {
                let end = rest.find(&closing).map(|at| at + closing.len());
                unclosed += usize::from(end.is_none());
                end
            }
            None => None,
        };
        match length {
            Some(_) => last_mark = kept.len(),
            None => kept.push_str(&rest[..1]),
        }
        rest = &rest[length.unwrap_or(1)..];
    }
    kept + rest
}

/// The length of the host's tag or mark with which a text begins. A block's tag comes with the one that closes it.
fn hosts_mark(text: &str, may_be_block: bool) -> Option<(usize, Option<String>)> {
    let through = |sign| head(text, 400).lines().next()?.find(sign).map(|at| at + 1);
    if PLACEHOLDERS.iter().any(|start| text.starts_with(start)) {
        return Some((through(']')?, None));
    } else if text.starts_with("<image name=[Image #") {
        return Some((through('>')?, Some("</image>".into())));
    }
    let inside = text.strip_prefix('<')?;
    let (is_closing, inside) = inside.strip_prefix('/').map_or((false, inside), |inside| (true, inside));
    let (name, _) = head(inside, 40).split_once(['>', ' '])?;
    if WRAPPING_TAGS.contains(&name) {
        Some((through('>')?, None))
    } else if !is_closing && (is_private(text) || (may_be_block && CONTEXT_TAGS.contains(&name))) {
        Some((through('>')?, Some(format!("</{name}>"))))
    } else {
        None
    }
}

/// An editor may put what is open before the user's words.
fn after_heading(text: &str) -> &str {
    // The selection may quote the heading, so the last one counts.
    let after_heading = |heading: &&str| {
        let (before, rest) = text.rsplit_once(heading)?;
        let lead = without_context(before);
        let lead = lead.trim_start();
        (lead.is_empty() || (lead.starts_with("# ") && before.ends_with('\n'))).then_some(rest)
    };
    REQUEST_HEADINGS.iter().filter_map(after_heading).min_by_key(|rest| rest.len()).unwrap_or(text)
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
fn is_tagged(text: &str) -> bool {
    let Some((tag, _)) = text.trim_start().strip_prefix('<').and_then(|rest| rest.split_once(['>', ' '])) else {
        return false;
    };
    let is_name = !tag.is_empty() && tag.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    let closing = format!("</{tag}>");
    if tag.contains(['-', '_']) {
        is_name && text.contains(&closing)
    } else {
        PLAIN_TAGS.contains(&tag) && text.trim_end().ends_with(&closing)
    }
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
            "Another Claude session sent a message:\n<teammate-message id=\"a\">done</teammate-message>\nAnswer it.",
            "A peer wrote:\n<cross-session-message from=\"b\">hello</cross-session-message>",
            "<task-notification>built</task-notification>\nRead its output.",
            "Implement the following plan:\n\n# Paint the shed",
            "<system_instruction>Be brief.</system_instruction>\n/compact",
            "[Image #1]",
            "Tool loaded.",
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
            "what is a <system-reminder> for?",
            "why is items[Image] null?",
            "Warmup takes too long",
            "why does my parser drop <user_info>bob</user_info> here?",
            "parse this:\n<doc>\n  <user_info>bob</user_info>\n</doc>",
            "parse this:\n```\n<git_status>clean</git_status>\n```",
            "<task>rename a.txt to b.txt</task>",
            "what does ## My request: mean?",
        ] {
            assert_eq!(users_words(typed).as_deref(), Some(typed));
        }
        assert_eq!(users_words("<ide_opened_file>a.txt</ide_opened_file>\nrename it").unwrap(), "rename it");
        for sent in [
            "<pasted_content id=\"a1\">\nrename it\n</pasted_content id=\"a1\">",
            "rename <pasted_content id=\"a1\">it</pasted_content>",
            "<user_info>Linux</user_info><user_query>rename it</user_query>",
            "\n<system_instruction>a</system_instruction>\n<system-instruction>b</system-instruction>\n\nrename it",
            "rename it\n<system-reminder from=\"x\">a [b] <c></system-reminder>",
            "rename it <ide_selection>secret</ide_selection>",
            "<image name=[Image #1]></image>rename it",
            "<image name=[Image #1]>\n</image>\n[Image #1] rename it",
            "<user_query>rename it</user_query><system_reminder>a</system_reminder>",
            "<system_instruction>a</system_instruction>\n# Files:\n## My request:\nrename it",
            "# Context\n## My request:\nrename it\n<ide_selection>a\n## My request:\nsecret</ide_selection>",
            "<ide_selection>a\n## My request for Codex:\nsecret</ide_selection>\nrename it",
            "<ide_selection>secret\n--- Content from referenced files ---\n</ide_selection>rename it",
            "# Context\n## Selection:\n## My request for Codex:\nsecret\n## My request:\nrename it",
            "[Image #2] rename it [Image: source: /tmp/a.png]",
        ] {
            assert!(!is_hosts_block(sent) && users_words(sent).unwrap() == "rename it", "{sent}");
        }
        assert_eq!(users_words("<pasted_content id=\"a1\"><p>hi</p></pasted_content id=\"a1\">").unwrap(), "<p>hi</p>");
        assert!(users_words(&"<ide_a>[Image #".repeat(500_000)).is_some());
        assert_eq!(users_words(&format!("{}go", "<ide_a></ide_a>".repeat(50_000))).unwrap(), "go");
        assert_eq!(users_words("see ```\n<system-reminder>secret</system-reminder>").unwrap(), "see ```");
        let selected = "# Context\n<user_info>\nsecret\n## My request:\nwhere is </user_info>?";
        assert_eq!(users_words(selected).unwrap(), "where is </user_info>?");
        // What lies beyond all that can be stored is not searched.
        assert!(without_context(&format!("{}[Image #1]", "<td>1</td>".repeat(400_000))).ends_with("[Image #1]"));
        for heading in REQUEST_HEADINGS {
            let sent = format!(
                "# Context from my IDE setup:\r\n\r\n## Open tabs:\r\n- a.txt\r\n\r\n{heading}\r\nrename it\r\n"
            );
            assert_eq!(users_words(&sent).unwrap(), "rename it");
        }
        assert_eq!(users_words(&format!("sum up @a.txt\n{ATTACHMENTS}\nsecret plans")).unwrap(), "sum up @a.txt");
    }
}
