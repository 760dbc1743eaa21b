//! `check` on folders of skills.

use serde_json::Value;

use crate::harness::*;

pub fn write_skill(laptop: &Laptop, folder: &str, fields: &str) {
    let name = folder.rsplit('/').next().unwrap();
    laptop.write(&format!("{folder}/SKILL.md"), format!("---\nname: {name}\n{fields}\n---\n# Steps\n\n---\n"));
}

fn items(checked: &Value) -> Vec<String> {
    let line = |item: &Value| format!("{} {} {}", item["level"], item["kind"], item["tools"]).replace('"', "");
    checked["items"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn well_kept_skills_pass_however_they_are_written_and_named() {
    let laptop = Laptop::new();
    for set in ["shop/.claude/skills", "shop/.agents/skills"] {
        write_skill(&laptop, &format!("{set}/release"), "description: >-\n  Cut a release,\n  and tag it.");
    }
    write_skill(&laptop, "shop/plugin/skills/triage", "description: Sort bugs. Use when: one is new\nhint: [a] [b]");
    write_skill(&laptop, "shop/plugin/skills/deploy", "description: Go\ndisable-model-invocation: true");
    write_skill(&laptop, "shop/node_modules/other/broken", "description: TODO");
    laptop.write("shop/skills/pdf/SKILL.md", "\u{feff}---\r\nname: pdf\r\ndescription: 'Fill in PDF forms.'\r\n---");
    #[cfg(unix)]
    std::os::unix::fs::symlink(laptop.path("shop"), laptop.path("shop/skills/loop")).unwrap();

    let output = laptop.run("check shop");
    assert!(output.starts_with("**Passed**, with no error or warning.") && output.contains("(3 skills)"), "{output}");
    assert!(!output.contains("tool"), "{output}");
    for one in ["shop/skills/pdf", "shop/skills/pdf/SKILL.md"] {
        assert_eq!(laptop.json(&format!("check {one}"), 0)["tokens"], 7);
    }
    assert!(laptop.run("check shop/plugin/skills/deploy").starts_with("**Passed**"));
    laptop.write("empty/notes.txt", "");
    assert!(laptop.fail("check ./empty", 2).contains("found no SKILL.md"));
}

#[test]
fn each_flaw_is_named_in_words_that_fit_skills() {
    let laptop = Laptop::new();
    let long = |words: usize, topic: &str| format!("Explains {}", format!("{topic} ").repeat(words));
    laptop.write("skills/bare/SKILL.md", "# Bare\n");
    laptop.write("skills/nameless/SKILL.md", "---\ndescription: Waters the plants.\n---\n");
    laptop.write("skills/other/SKILL.md", "---\nname: tea\ndescription: Brews a pot of coffee.\n---\n");
    write_skill(&laptop, "skills/tea", "description: Brews a pot of green tea.");
    write_skill(&laptop, "skills/torn", "description: Reads mail\n  when: asked\n nicely");
    write_skill(&laptop, "skills/news", "description: Posts the week's news to #general in Slack.");
    write_skill(&laptop, "skills/bugs", "description: 'Closes a bug such as #12.'");
    write_skill(&laptop, "skills/pulls", "description: Merges pull requests. Use when: one such as #12 is ready.");
    write_skill(&laptop, "skills/silent", "license: MIT");
    write_skill(&laptop, "skills/vague", "description: This skill does stuff.");
    write_skill(&laptop, "skills/lint-tool", "description: Tidies the code.");
    write_skill(&laptop, "skills/format", "description: Tidies the code.");
    write_skill(&laptop, "skills/wordy", &format!("description: {}", long(220, "maps")));
    write_skill(&laptop, "skills/cut", &format!("description: {}\nwhen_to_use: {0}", long(160, "tide")));
    assert_eq!(
        items(&laptop.json("check skills", 1)),
        [
            "error front_matter [bare,torn]",
            "error same_name [other,tea]",
            "error no_description [silent]",
            "error twins [format,lint-tool]",
            "error thin [vague]",
            "error cut [cut]",
            "warning front_matter [nameless]",
            "warning cut [news]",
            "warning specification [wordy]",
            "warning specification [other]",
        ]
    );
    let output = laptop.exit_with("check skills", 1).0;
    assert_eq!(output.matches("tool").count(), output.matches("lint-tool").count(), "{output}");

    for number in 0..9 {
        assert!(number == 0 || items(&laptop.json("check many", 0)).is_empty());
        write_skill(
            &laptop,
            &format!("many/s{number}"),
            &format!("description: {}", long(190, &format!("map{number}"))),
        );
    }
    assert_eq!(items(&laptop.json("check many", 0)), ["warning cut []"]);
}
