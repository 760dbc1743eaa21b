//! Checks `config/config.toml` against what the program reads, and makes the manual's page of settings from it.

use std::collections::BTreeSet;

use super::Settings;
use super::tests::load;

const SAMPLE: &str = include_str!("../../config/config.toml");

const INTRODUCTION: &str = "# Settings

Settings go in `~/.routewatch/config.toml`, and each one has a variable too. A [flag](commands.md) outranks the variable, which
outranks the file. [`config/config.toml`](../../config/config.toml) is a file to start from.

```toml
[shadow]
model = \"claude-code:haiku\"
sample_rate = 0.25
```

Run `routewatch stop` after a change, because the monitor [reads its settings when it starts](monitor.md#settings).
`ROUTEWATCH_HOME` moves the whole folder. In a variable, separate a list's items with commas, but give each item of `redact` and
`exclude_folders`, and a `command:` model, a line of its own.
";

/// A paragraph of the sample: a comment, and then `key = value`, which is commented out if the setting has no default.
struct Setting {
    section: &'static str,
    key: &'static str,
    value: &'static str,
    is_default: bool,
    meaning: String,
}

impl Setting {
    fn variable(&self) -> String {
        format!("ROUTEWATCH_{}_{}", self.section, self.key).to_uppercase()
    }
}

fn settings() -> Vec<Setting> {
    let mut settings = Vec::new();
    for part in SAMPLE.split("\n[").skip(1) {
        let (section, paragraphs) = part.split_once("]\n").unwrap();
        for paragraph in paragraphs.trim().split("\n\n") {
            let (comment, line) = paragraph.rsplit_once('\n').expect("each setting needs a comment above it");
            let (key, value) = line.trim_start_matches("# ").split_once(" = ").expect(line);
            let meaning = comment.trim_start_matches("# ").replace("\n# ", " ");
            settings.push(Setting { section, key, value, is_default: !line.starts_with('#'), meaning });
        }
    }
    settings
}

#[test]
fn the_sample_has_every_setting_that_is_read_and_no_other() {
    let in_sample: BTreeSet<String> = settings().iter().map(Setting::variable).collect();
    assert_eq!(in_sample, Settings::variables().into_iter().collect());
}

#[test]
fn the_sample_states_the_defaults() {
    assert_eq!(format!("{:?}", load(SAMPLE, &[]).unwrap()), format!("{:?}", Settings::default()));
}

#[test]
fn the_examples_are_accepted_and_state_a_hosted_models_limits() {
    let line = |setting: &Setting| format!("{}.{} = {}\n", setting.section, setting.key, setting.value);
    let examples: String = settings().iter().map(line).collect();
    let hosted = [("ROUTEWATCH_SHADOW_MODEL", "claude-haiku-4-5")];
    let (stated, unset) = (load(&examples, &hosted).unwrap().shadow, load("", &hosted).unwrap().shadow);
    assert_eq!(stated.batch_size(), unset.batch_size());
    assert_eq!(stated.budget(), unset.budget());
}

#[test]
fn the_page_of_settings_is_up_to_date() {
    let mut page = INTRODUCTION.to_owned();
    for section in settings().chunk_by(|one, next| one.section == next.section) {
        page += &format!("\n## `[{}]`\n\n", section[0].section);
        page += "| Setting and variable | Default | Meaning |\n|---|---|---|\n";
        for setting @ Setting { key, value, meaning, .. } in section {
            let names = format!("`{key}`<br>`{}`", setting.variable());
            if setting.is_default {
                page += &format!("| {names} | `{value}` | {meaning} |\n");
            } else {
                page += &format!("| {names} | Not set | {meaning} Example: `{value}` |\n");
            }
        }
    }
    crate::check_generated_page("settings.md", "config/config.toml", &page);
}
