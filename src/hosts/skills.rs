//! Where Claude Code and Gemini CLI show their skills.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem;
use regex::Captures;
use serde_json::{Value, json};

use super::places::children;
use crate::document;
use crate::json::{self, Node, Object};
use crate::routing::model::catalog::Tool;
use crate::routing::model::skills::{self, SkillListing, SkillNews};
use crate::routing::model::text::bounded_name;
use crate::system::files::TextFile;

/// A hook reads this much of a transcript's start, which has the first listing, and of its end, which has the news.
const START: u64 = 256 << 10;
const END: u64 = 1 << 20;
const TYPED: &str = "<command-name>/";

/// The skill that a call loads. Both hosts refuse an unknown name before any hook hears of the call.
pub fn called(tool: &str, arguments: Option<Node>) -> Option<String> {
    let keys: &[&str] = match tool {
        // Early versions of Claude Code have `command`.
        "Skill" => &["skill", "command"],
        "activate_skill" => &["name"],
        _ => return None,
    };
    let arguments = arguments?.object()?;
    Some(bounded_name(keys.iter().find_map(|key| arguments.text(key))?.trim().trim_start_matches('/')))
}

/// The command that a text of Claude Code's says was typed.
pub fn typed(text: &str) -> Option<String> {
    let (name, _) = text.split_once(TYPED)?.1.split_once("</command-name>")?;
    Some(bounded_name(name))
}

/// The listing that a record of Claude Code's transcript is. A skill's first line is `- name: description`, or
/// `- name` if its description was dropped. Only later versions say which names there are.
pub fn listing(record: &Object) -> Option<SkillListing> {
    let attachment = record.child("attachment");
    if !attachment.is("type", "skill_listing") || record.flag("isSidechain") == Some(true) {
        return None;
    }
    let names = Vec::from_iter(attachment.get("names").into_iter().flat_map(Node::items).filter_map(Node::text));
    let is_name = |name: &str| match names.is_empty() {
        true => !name.is_empty() && name.chars().all(|sign| sign.is_alphanumeric() || "-_:.".contains(sign)),
        false => names.iter().any(|listed| listed == name),
    };
    let mut listed: Vec<Tool> = Vec::new();
    for line in attachment.text("content")?.lines() {
        let entry = line.strip_prefix("- ").map(|entry| entry.split_once(": ").unwrap_or((entry, "")));
        if let Some((name, text)) = entry.filter(|(name, _)| is_name(name)) {
            listed.push(skills::tool(name, Some(text).filter(|text| !text.is_empty())));
        } else if let Some(description) = listed.last_mut().and_then(|skill| skill.description.as_mut()) {
            *description += &format!("\n{}", line.replace('\0', " "));
        }
    }
    listed.retain(|skill| !skills::is_built_in(&skill.name, skill.description.as_deref()));
    let at = record.text("timestamp")?.parse::<jiff::Timestamp>().ok()?.as_millisecond();
    Some(SkillListing { at, is_whole: attachment.flag("isInitial") != Some(false), skills: listed })
}

/// What both ends of Claude Code's transcript show. Earlier hooks have told of what lies between them.
pub fn in_transcript(path: &Path) -> Option<SkillNews> {
    let (mut file, mut news) = (File::open(path).ok()?, SkillNews::default());
    let length = file.metadata().ok()?.len();
    let parts = if length <= START + END { [(0, length), (0, 0)] } else { [(0, START), (length - END, END)] };
    for (from, size) in parts {
        let mut part = Vec::with_capacity(size as usize);
        file.seek(SeekFrom::Start(from)).ok()?;
        file.by_ref().take(size).read_to_end(&mut part).ok()?;
        // Within a JSON string these quotes would be escaped.
        for line in lines_with(&part, br#""skill_listing""#) {
            let Some(listing) = json::object(&json::readable(line)).as_ref().and_then(listing) else { continue };
            if listing.is_whole {
                news.listings.clear();
            }
            news.listings.push(listing);
        }
        for line in lines_with(&part, TYPED.as_bytes()) {
            let line = json::readable(line);
            let prompt = json::object(&line).and_then(|record| record.child("message").text("content"));
            news.typed.extend(prompt.filter(|text| text.starts_with("<command-")).and_then(|text| typed(&text)));
        }
    }
    Some(news)
}

/// Each line is searched only as far as its first match.
pub fn lines_with<'t>(text: &'t [u8], word: &[u8]) -> Vec<&'t [u8]> {
    let (mut lines, mut rest) = (Vec::new(), text);
    while let Some(at) = memmem::find(rest, word) {
        let from = memchr::memrchr(b'\n', &rest[..at]).unwrap_or(0);
        let until = memchr::memchr(b'\n', &rest[at..]).map_or(rest.len(), |length| at + length);
        lines.push(&rest[from..until]);
        rest = &rest[until..];
    }
    lines
}

/// The skills in some folders, each of which has a folder for each skill. Of two with one name, the first counts.
pub fn in_folders(folders: &[PathBuf]) -> Vec<Tool> {
    let homes = folders.iter().flat_map(|folder| children(folder));
    homes.filter_map(|home| in_file(&home.join("SKILL.md"))).collect()
}

fn in_file(path: &Path) -> Option<Tool> {
    let text = path.is_file().then(|| TextFile::read(path))?.ok()??.text;
    let fields = front_matter(&text)?;
    Some(skills::tool(fields["name"].as_str()?, Some(fields["description"].as_str()?.trim())))
}

/// Hosts put up with a value that YAML would want quoted, such as one with a colon in it.
pub fn front_matter(text: &str) -> Option<Value> {
    let text = &text.replace("\r\n", "\n");
    let yaml = &regex::regex!(r"(?s)\A---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\z)").captures(text)?;
    let yaml = yaml.get(1)?.as_str();
    let quoted = |line: &Captures| {
        if document::parse(&line[0]).is_ok() { line[0].to_owned() } else { format!("{}{}", &line[1], json!(line[2])) }
    };
    let mended = || document::parse(&regex::regex!(r"(?m)^([\w-]+:[ \t]+)(\S.*)$").replace_all(yaml, quoted));
    document::parse(yaml).or_else(|_| mended()).ok().filter(Value::is_object)
}
