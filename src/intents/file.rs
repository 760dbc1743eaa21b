//! An intents file on disk. It is only ever added to, and an edit is read back before it is saved.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::append;
use super::suite::IN_CONTEXT;
use crate::document::{parse, render};
use crate::system::files::{self, TextFile, line_ending};

pub struct IntentsFile {
    path: PathBuf,
    file: TextFile,
    content: Value,
}

impl IntentsFile {
    /// The file at `path`; or, where that holds nothing yet, one for the server that `command` starts.
    pub fn open(path: &Path, command: Option<&str>) -> Result<Self> {
        let file = TextFile::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Self::from_text(path, file.unwrap_or_default(), command).map_err(|error| {
            anyhow!("{}: {error:#}\nIt was left as it is. Correct it, or name another file.", path.display())
        })
    }

    pub fn from_text(path: &Path, mut file: TextFile, command: Option<&str>) -> Result<Self> {
        if parse(&file.text)?.is_null() {
            let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
            let start = skeleton(is_json, command).replace('\n', line_ending(&file.text));
            let gap = if file.text.is_empty() || file.text.ends_with('\n') { "" } else { line_ending(&file.text) };
            file.text = format!("{}{gap}{start}", file.text);
        }
        let content = parse(&file.text)?;
        let Some(members) = content.as_object() else { bail!("it must be a mapping with an `intents` list") };
        for key in ["intents", IN_CONTEXT, "unreviewed", "harvested"] {
            ensure!(content[key].is_null() || content[key].is_array(), "`{key}` must be a list");
            if let Some(other) = members.keys().find(|other| *other != key && other.trim().eq_ignore_ascii_case(key)) {
                bail!("`{other}` must be spelt `{key}`, or tools that read the file pass it over");
            }
        }
        Ok(Self { path: path.to_owned(), file, content })
    }

    pub fn names_server(&self) -> bool {
        !self.content["server"].is_null()
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.content[key].as_array().map_or(&[], Vec::as_slice)
    }

    /// Whether the model must pick a tool, so that no intent may expect none.
    pub fn must_pick(&self) -> bool {
        self.content["mode"].as_str().is_some_and(|mode| mode.trim().eq_ignore_ascii_case("select"))
    }

    pub fn text(&self) -> &str {
        &self.file.text
    }

    /// Adds items to the list under a key. If the file lacks that key, it is added below the comment.
    pub fn append(&mut self, key: &str, comment: &str, items: &[Value]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let mut expected = self.content.clone();
        expected[key] = [self.list(key), items].concat().into();
        let edited = append::append(&self.file.text, key, comment, items).and_then(|text| Ok((parse(&text)?, text)));
        let Some((content, text)) = edited.ok().filter(|(content, _)| is_same(content, &expected)) else {
            bail!(
                "cannot add to `{key}` in {} without changing what is there; write it as a plain list",
                self.path.display()
            );
        };
        self.content = content;
        self.file.text = text;
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        files::replace(&self.path, &self.file.encode()).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn skeleton(is_json: bool, command: Option<&str>) -> String {
    let command = command.map(|command| render::flow(&command.into()));
    if is_json {
        return format!(
            "{{\n{}  \"intents\": []\n}}\n",
            command.map(|command| format!("  \"server\": {command},\n")).unwrap_or_default()
        );
    }
    format!(
        "# Real requests, harvested by routewatch. They are users' own words: read them before you share this file.\n\
         # Edit it freely. A later harvest only adds.\n{}intents: []\n",
        command.map(|command| format!("server: {command}\n")).unwrap_or_default()
    )
}

/// Equal, but for the newline that a block of text gains when it no longer ends the file.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::String(one), Value::String(other)) => one.trim_end_matches('\n') == other.trim_end_matches('\n'),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len() && one.iter().all(|(key, a)| other.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => one == other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn opened(name: &str, text: &str) -> Result<IntentsFile> {
        IntentsFile::from_text(Path::new(name), TextFile::decode(text.as_bytes())?, Some("npx 'a: b'"))
    }

    #[test]
    fn a_file_that_is_no_intents_file_is_refused_with_the_cause() {
        let error = |text| opened("a.yaml", text).err().unwrap().to_string();
        assert!(error("intents:\n  - query: \"open\n").contains("line 2"));
        assert_eq!(error("- a"), "it must be a mapping with an `intents` list");
        assert_eq!(error("intents: 3"), "`intents` must be a list");
        assert!(error("Intents: []").starts_with("`Intents` must be spelt `intents`"));
    }

    #[test]
    fn comments_in_json_stay() {
        let text = "// é\r\n{\"intents\": [ /* first: é */ {\"query\": \"a // b\"} // last\r\n]}";
        let mut file = opened("a.json", text).unwrap();
        file.append("intents", "", &[json!({"query": "c"})]).unwrap();
        assert_eq!(file.list("intents"), [json!({"query": "a // b"}), json!({"query": "c"})]);
        assert!(["// é\r\n", "/* first: é */", "// last\r\n"].iter().all(|comment| file.text().contains(comment)));
    }

    #[test]
    fn an_edit_that_would_change_other_content_is_refused() {
        let mut file = opened("a.yaml", "intents: &all\n  - query: a\ncopy: *all\n").unwrap();
        assert!(file.append("intents", "", &[json!({"query": "b"})]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_stays_that_text(
            queries in prop::collection::vec(prop_oneof![any::<String>(), "(?s).{0,9}", "no|null|1e3|0x1f|e5|- a|a: b|[a-z_-]{1,3}"], 1..4),
            start in prop::sample::select(vec![("a.yaml", ""), ("a.json", ""), ("a.yml", "# mine\r\n"), ("a.yaml", "intents: [{query: a}]")]),
        ) {
            let mut file = opened(start.0, start.1).unwrap();
            for query in queries {
                file.append("intents", "", &[json!({"query": query, "host": [query]})]).unwrap();
                prop_assert_eq!(file.list("intents").last(), Some(&json!({"query": query, "host": [query]})));
            }
            prop_assert!(start.0 != "a.json" || serde_json::from_str::<Value>(file.text()).is_ok());
        }
    }
}
