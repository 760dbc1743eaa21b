//! What a server's texts say, without the values that it fills in at each start: counts, dates, ids, paths and the like.

use std::sync::LazyLock;

use regex::{Captures, Regex, regex};
use serde_json::Value;

/// It stands for any such value.
const MARK: &str = "\u{fffc}";
const MONTH: &str = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?";
const WEEKDAY: &str = "(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun";
/// What follows one of these, as in `user: sam`, names this run of the server and says nothing of its tools.
const LABEL: &str = "user|user ?name|login|account|owner|host|hostname|machine|session|instance|workspace|project|branch|\
                     database|tenant|org|organi[sz]ation|team|region|time ?zone|directory|folder|cwd|root|build|commit|\
                     revision|version|port|pid|uptime|id|nonce";

fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are fixed")
}

/// Values that are known by their form, or by the words before them. The first group of each match is kept.
static VALUES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let name = r#"(?:[A-Z]\w*(?: [A-Z]\w*){1,2}|["'`][^"'`\n]{1,60}["'`]|@?\w(?:[\w./@\\-]*\w)?)"#;
    let day = r"\d{1,2}(?:st|nd|rd|th)?";
    [
        r#"()\b[a-z][a-z0-9+]*://[^\s"'`<>]*[\w/]"#.into(),
        r"()\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+".into(),
        format!(r"((?i:\b(?:(?:logged|signed) (?:in|on)|authenticated|running|connected|acting) as(?: user)?|\bas user) ){name}"),
        format!(r"((?i:\b(?:current|active|connected|default) (?:{LABEL}) is|\bconnected to(?: the)? (?:{LABEL})|\bon(?: the)? branch|\btoday is) ){name}"),
        format!(r#"((?i:\b(?:{LABEL})) )["'`][^"'`\n]{{1,60}}["'`]"#),
        format!(r"(?m)((?i:(?:\b|_)(?:{LABEL}))\**\s?[:=]\** ?){name}(?:[.,;)](?:\s|$)|\s*$)"),
        format!(r"(?i)()\b(?:(?:{WEEKDAY}),? )?(?:{day} (?:of )?(?:{MONTH})\b(?:,? \d{{4}})?|(?:{MONTH})\.? +(?:\d{{4}}|{day}\b(?:,? \d{{4}})?))"),
        r"()(?:\bv\d+(?:\.\d+)+|\b\d+(?:\.\d+){2,})(?:[-+][\w.]*\w)?".into(),
        format!(r"(?i)()\b(?:(?:{WEEKDAY}),? )?\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}(?:T[\d:.+-]*\dZ?|\b)(?: \((?:{WEEKDAY})\))?"),
        r"()\b\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?(?i:[ap]m)\b)?(?: ?(?:Z|[A-Z]{1,3}T|UTC)\b)?(?: ?[+-]\d\d:?\d\d)?".into(),
        r"()\b(?:(?:\d[\d.]* ?|an? (?:few )?)[a-z]+ ago|(?:moments|seconds) ago|just now|yesterday)\b".into(),
        r"(\w:)\d{2,5}\b".into(),
    ]
    .iter()
    .map(|pattern: &String| compiled(pattern))
    .collect()
});

/// A file's path, with the HTTP method that would make it an endpoint instead.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let part = r#"[^\s"'`,;()<>/\\]*[^\s"'`,;()<>/\\.:]"#;
    let start = format!(r"(?:~|\.\.?|[A-Za-z]:|/{part})");
    compiled(&format!(
        r#"(?m)(^|[\s"'`(=:\[])((?:GET|POST|PUT|PATCH|DELETE) )?({start}(?:(?: [A-Z]\w*)*[/\\]+{part})+[/\\]?)"#
    ))
});

static BEFORE_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"(?i)(?:\b(?:max(?:imum)?|min(?:imum)?|limit(?:s|ed)?|cap(?:s|ped)?|defaults?|timeout|times out|truncat\w+|exceed\w*)(?:[ _]\w+){0,3}|\b(?:up to|at most|at least|than|under|below|above|first|last|latest|newest|top|next|past|only|exactly|within|between|every|after|returns?|shows?|costs?|(?:pages|batches|chunks) of)|\d ?(?:and|to|-|–)|[<>≤≥])[\s:=.($]*$",
    )
});
static AFTER_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    compiled(
        r"(?i)^(?: ?(?:-|–|to) ?\d|[ -]?(?:results?|char(?:acter)?s?|ms|seconds?|minutes?|hours?|days?|weeks?|months?|years?)\b|(?: \w+)? \(?(?:max(?:imum)?|at most|at a time|at once|or (?:more|fewer|less)|per|each|by default)\b)",
    )
});
static UNIT: LazyLock<Regex> = LazyLock::new(|| compiled(&format!(r"{MARK} ?(?:[kKMGT]i?B|[kKMB]|bytes?)\b")));
/// Several values in a row are a list, whose length may change too.
static RUN: LazyLock<Regex> =
    LazyLock::new(|| compiled(&format!(r#"{MARK}(?:(?:[\s,;"'`*-]|\band\b|\bat\b)*{MARK})*"#)));
/// The words around a count may be in the singular or the plural.
static COUNTED: LazyLock<Regex> = LazyLock::new(|| compiled(&format!(r"(?:\b(?:is|are) )?{MARK}((?: \w+){{0,2}})")));

/// Whether a token was made by a machine, unlike `utf8`, `sha256`, `search_v2` or `100MB`.
fn is_id(token: &str) -> bool {
    let is_random = |part: &str| {
        let is_digit: Vec<bool> = part.bytes().map(|byte| byte.is_ascii_digit()).collect();
        let switches = is_digit.windows(2).filter(|two| two[0] != two[1]).count();
        let is_hex = part.bytes().all(|byte| byte.is_ascii_hexdigit()) && (is_digit.contains(&true) || part.len() >= 7);
        part.len() >= 6 && (is_hex || switches >= 2)
    };
    let mut parts = token.split(['-', '_']);
    let is_numbered = |part: &str| part.len() >= 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    parts.clone().any(is_random) || parts.nth(1).is_some_and(is_numbered)
}

/// A number counts as wording only where the words around it make it a limit, a default or a range.
fn is_limit(before: &str, after: &str) -> bool {
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(60))..];
    (BEFORE_LIMIT.is_match(before) || AFTER_LIMIT.is_match(after))
        && !regex!(r"(?i)^(?: \w+)? (?:remaining|left|so far)\b").is_match(after)
}

/// The text with a mark in the place of each value. Two texts have the same wording if this makes them equal.
pub fn steady(text: &str) -> String {
    let mut text = text.to_owned();
    for pattern in VALUES.iter() {
        text = pattern.replace_all(&text, format!("${{1}}{MARK} ")).into_owned();
    }
    let text =
        PATH.replace_all(&text, |found: &Captures| match found.get(2).is_some() || found[3].starts_with("/api/") {
            true => found[0].to_owned(),
            false => format!("{}{MARK}", &found[1]),
        });
    // A run of letters and digits may be a number or an id.
    let token = regex!(r"[0-9]+(?:[.,][0-9]+)+|[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*");
    let text = token.replace_all(&text, |found: &Captures| {
        let token = found.get_match();
        let number =
            token.as_str().strip_suffix(['k', 'K', 'M']).filter(|rest| !rest.is_empty()).unwrap_or(token.as_str());
        let is_value = match number.bytes().all(|byte| byte.is_ascii_digit() || b".,-".contains(&byte)) {
            true => !token.as_str().contains('-') && !is_limit(&text[..token.start()], &text[token.end()..]),
            false => is_id(token.as_str()),
        };
        if is_value { MARK } else { token.as_str() }.to_owned()
    });
    // A server that keeps some words in a set lists them in any order.
    let series = regex!(r"\w[\w-]*(?:,(?: and| or)? \w[\w-]*){2,}(?: (?:and|or) \w[\w-]*)?");
    let text = series.replace_all(&text, |found: &Captures| {
        let mut words: Vec<&str> = found[0].split([',', ' ']).collect();
        words.sort_unstable();
        words.join(" ")
    });
    let text = RUN.replace_all(&UNIT.replace_all(&text, MARK), MARK).split_whitespace().collect::<Vec<_>>().join(" ");
    let in_either_number = |found: &Captures| {
        let stems = found[1].split_whitespace().map(|word| word.trim_end_matches(['s', 'e', 'i', 'y']));
        format!("{MARK}{}", stems.collect::<Vec<_>>().join(" "))
    };
    COUNTED.replace_all(&text, in_either_number).replace(&format!("{MARK} "), MARK)
}

pub fn is_same(one: Option<&str>, other: Option<&str>) -> bool {
    one == other || one.map(steady) == other.map(steady)
}

/// Does the same to the texts, defaults and examples in the schema of the parameter `name`. Its bounds stay as they are.
pub fn steady_schema(schema: &mut Value, name: &str) {
    let Some(members) = schema.as_object_mut() else {
        return schema.as_array_mut().into_iter().flatten().for_each(|branch| steady_schema(branch, name));
    };
    for (key, value) in members {
        match (key.as_str(), &mut *value) {
            ("description" | "title", Value::String(text)) => *text = steady(text),
            ("default" | "const" | "example" | "examples" | "enum", _) => steady_value(value, name),
            ("properties", Value::Object(properties)) => {
                properties.iter_mut().for_each(|(name, property)| steady_schema(property, name));
            }
            _ => steady_schema(value, name),
        }
    }
}

/// Does the same to a value that the schema of the parameter `name` gives, and sorts a list.
pub fn steady_value(value: &mut Value, name: &str) {
    static IS_LABEL: LazyLock<Regex> = LazyLock::new(|| compiled(&format!("(?i)(?:^|_)(?:{LABEL})$")));
    /// Larger numbers are times since the epoch.
    const LARGEST_SETTING: f64 = 1e9;
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| steady_value(item, name));
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
        }
        Value::String(_) | Value::Number(_) if IS_LABEL.is_match(name) => *value = MARK.into(),
        Value::String(text) => *text = steady(text),
        Value::Number(number) if number.as_f64().is_some_and(|number| number > LARGEST_SETTING) => *value = MARK.into(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each text has two values between braces, which a bar parts. Returns those of which the two forms are judged so.
    fn judged_same(texts: &[&'static str], is_wanted: bool) -> Vec<(String, String)> {
        let forms = |text: &&str| {
            let [start, one, other, end] = text.split(['{', '|', '}']).collect::<Vec<_>>()[..] else {
                panic!("{text}")
            };
            (steady(&format!("{start}{one}{end}")), steady(&format!("{start}{other}{end}")))
        };
        texts.iter().map(forms).filter(|(one, other)| (one == other) == is_wanted).collect()
    }

    #[test]
    fn values_that_a_server_fills_in_are_no_wording() {
        let texts = [
            "Search the {1,204|998} indexed documents.",
            "You have {1 open entry|12 open entries}.",
            "There {is 1 document|are 2 documents} available.",
            "Records: {9|1234567}",
            "Rate limit: {4987|12} requests remaining.",
            "Today is {2026-12-31|2027-01-01}.",
            "Today is {Friday|Saturday}.",
            "Dates are relative to {Thursday, December 31st, 2026|Friday, January 1st, 2027}.",
            "As of {31 Dec 2026 23:59:01 GMT|1 Jan 2027 00:00:07 GMT}, it works.",
            "Started {Thu Dec 31 23:59:01 2026|Fri Jan  1 00:00:07 2027}",
            "Index built {2026-12-31T23:59:01.123Z|2027-01-01T00:00:07+02:00}.",
            "The time is {11:59 AM|12:01 PM}.",
            "Synced {5 minutes|1 hour} ago.",
            "Uptime: {35s|2h}",
            "Balance: ${9.50|8.50}.",
            "You have {432 of 500 credits remaining ($5.50|9 of 500 credits remaining ($0.10}).",
            "Repository on branch {main at 5ba93c9|fix-login at bf8b453}.",
            "The vault holds {30 notes (88 KB|2k notes (1.1 GB}).",
            "The vault holds {1 note (900 B|1,300 notes (4 MB}).",
            "Index last refreshed {just now|5 minutes ago}.",
            "Index last refreshed {yesterday|an hour ago}.",
            "Supported formats: {pdf, csv, html, docx|html, docx, pdf, csv}",
            "Reads {pdf, csv, html and docx|docx, html, pdf and csv} files.",
            "Session {3f2b8c1e-9a4d-4e0b-8c55-0a1b2c3d4e5f|00000000-aaaa-4bbb-8ccc-123456789012} is open.",
            "Build {a1b2c3d|1234567}.",
            "Trace {run_8Kq2Zx91|run_p0Lm3nB7}.",
            "Worker {job-1042|job-977} answers.",
            "Reads files under {/home/sam/shop|/tmp/.tmpAbCdEf}.",
            r"Allowed: {C:\Users\Sam Lee\shop|~/a, ~/b and ./c}. Nothing else.",
            "Server {v1.9|2.0.0-rc.1} of the notes API.",
            "Listens on port {8080|51234}.",
            "Connects to {localhost:5432|localhost:6543}.",
            "See {http://127.0.0.1:3000/a|https://b.example.com}.",
            "Logged in as {sam|Ada Lovelace}.",
            "Sends mail from {sam@example.com|ada.l@example.org}.",
            "Current user: {sam|ada}. Ask before you delete.",
            "Works in the project {'shop'|'the blog'} only.",
        ];
        assert_eq!(judged_same(&texts, false), []);
    }

    #[test]
    fn one_word_or_a_limit_is_wording() {
        let texts = [
            "{Search|Find} the 12 notes.",
            "Search the 12 {notes|drafts}.",
            "Returns up to {100|50} rows.",
            "Returns {10|20} hits.",
            "Gives {10|20} results.",
            "A call costs ${1|2}.",
            "Reads up to 5 {KB|MB}.",
            "Supported formats: pdf, csv, {html|docx}",
            "The maximum page size is {100000|500000}.",
            "Lists {20|50} issues per page.",
            "Covers the last {7|30} days.",
            "How many (default: {10|25})",
            "Files must be smaller than {10MB|20MB}.",
            "A priority, {1-5|1-10}.",
            "A priority from 1 to {5|10}.",
            "Exports {mp3|mp4} files.",
            "Prefer {search_v1|search_v2}.",
            "Calls GET {/repos/issues|/repos/pulls}.",
            "Type {/search|/find} first.",
            "Lists the user {settings|profile}.",
            "project: {name|id} of the project",
            "You {may|must} ask first.",
            "Reads {and/or|and} writes.",
        ];
        assert_eq!(judged_same(&texts, true), []);
    }

    #[test]
    fn a_schemas_defaults_may_be_such_values_and_its_bounds_are_not() {
        let steady = |port: u16, folder: &str, most: u32| {
            let mut schema = json!({"properties": {
                "port": {"default": port},
                "path": {"default": folder, "description": format!("Below {folder}")},
                "count": {"default": most, "maximum": 100},
            }});
            steady_schema(&mut schema, "");
            schema
        };
        assert_eq!(steady(80, "/srv/a", 10), steady(8080, "/home/b/c", 10));
        assert_ne!(steady(80, "/srv/a", 10), steady(80, "/srv/a", 20));
    }
}
