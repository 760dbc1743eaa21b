//! Every relative link in the project's Markdown files leads to a file, and every anchor to a heading.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

static FENCED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?ms)^ *```.*?^ *```").unwrap());
static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"`[^`\n]*`").unwrap());
static HEADING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^#+ (.+)").unwrap());
/// The target of `[text](target)`, of `[name]: target`, or of an HTML attribute.
static TARGET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)(?:\]\(|^\[[^\]]+\]: +|\b(?:href|src)=")([^\s)"]+)"#).unwrap());

fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = !name.starts_with('.') && name != "target" && name != "node_modules";
        if entry.file_type().unwrap().is_dir() && is_ours {
            found.extend(pages(&entry.path()));
        } else if name.ends_with(".md") {
            found.push(entry.path());
        }
    }
    found
}

fn prose(page: &Path) -> String {
    FENCED.replace_all(&fs::read_to_string(page).unwrap(), "").into_owned()
}

/// The anchors that GitHub gives a page's headings. It numbers those that repeat.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in HEADING.captures_iter(&prose(page)) {
        let mut plain = heading[1].trim().to_lowercase().replace(' ', "-");
        plain.retain(|sign| sign.is_alphanumeric() || sign == '-' || sign == '_');
        let mut numbered = std::iter::once(plain.clone()).chain((1..).map(|number| format!("{plain}-{number}")));
        anchors.push(numbered.find(|anchor| !anchors.contains(anchor)).unwrap());
    }
    anchors
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if anchor.is_empty() || target.extension().is_none_or(|ending| ending != "md") {
        return target.exists();
    }
    target.exists() && anchors(&target).iter().any(|known| known == anchor)
}

fn broken_links(page: &Path) -> Vec<String> {
    let text = CODE.replace_all(&prose(page), "").into_owned();
    let links = TARGET.captures_iter(&text).map(|found| found[1].to_owned());
    links.filter(|link| !link.contains(':') && !leads_somewhere(page, link)).collect()
}

#[test]
fn every_relative_link_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = pages(root);
    assert!(pages.contains(&root.join("docs/reference/commands.md")));
    let mut broken = Vec::new();
    for page in &pages {
        for link in broken_links(page) {
            broken.push(format!("{}: {link}", page.strip_prefix(root).unwrap().display()));
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_found_and_code_is_passed_over() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text = "# A host's `--flag`\n## Twice\n## Twice\n```sh\n# comment\n[fenced](no.md)\n```\n\
                `[code](no.md)` [web](https://example.com/no.md) [`own`](#a-hosts---flag) [second](a.md#twice-1)\n\
                [file](b.md) [third](a.md#twice-2) [comment](#comment) <img src=\"c.png\">\n\n[named]: d.md\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["b.md", "a.md#twice-2", "#comment", "c.png", "d.md"]);
}
