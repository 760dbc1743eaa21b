//! Secrets in rows, whose name stands in a heading or nowhere.

use regex::regex;

use super::named::{Tie, is_secret};
use super::text::{Text, first, group, is_quote, last, leading, line, skip_space, trailing};
use super::value::{is_placeholder, quoted};

/// The cells under a secret's name, in CSV, a Markdown table or SQL's `INSERT`.
pub fn columns<'a>(text: &'a Text) -> Vec<&'a str> {
    let (mut found, mut read_until, mut readings) = (Vec::new(), 0, 0);
    for (kind, name) in text.names() {
        let before = trailing(last(text.before(name), 400), |sign| sign != '\n' && sign != '(');
        let after = leading(line(text.after(name)), |sign| sign != ')');
        let is_padding = |sign| sign == ' ' || is_quote(sign);
        let edges = [
            before.trim_end_matches(is_padding).chars().next_back(),
            after.trim_start_matches(is_padding).chars().next(),
        ];
        let Some(gap) = edges.into_iter().flatten().find(|sign| ",;|\t".contains(*sign)) else { continue };
        let column = before.matches(gap).count();
        let gaps = column + after.matches(gap).count();
        let above = last(text.before(before), 400).strip_suffix('\n').and_then(|above| above.rsplit('\n').next());
        let is_row = above.is_some_and(|above| above.matches(gap).count() == gaps);
        // The same rows are read for only a few names, which bounds the time.
        readings = if text.start(name) < read_until { readings + 1 } else { 0 };
        if edges[1].is_some_and(|sign| sign != gap) || is_row || readings > 4 {
            continue;
        }
        let mut rest = text.after(after);
        let is_sql = rest.strip_prefix(')').is_some_and(|next| text.lower(skip_space(next)).starts_with("values"));
        let (opening, closing) = if is_sql { ('(', ')') } else { ('\n', '\n') };
        while let Some(at) = first(rest, if is_sql { 40 } else { 1 }).find(opening) {
            let row = leading(line(&rest[at + 1..]), |sign| sign != closing);
            let Some(cell) = row.split(gap).nth(column).filter(|_| row.matches(gap).count() == gaps) else { break };
            let cell = cell.trim();
            let inside = quoted(text, cell).filter(|inside| inside.len() < cell.len());
            let is_value = inside.is_some() || (!is_sql && !cell.contains([' ', '(']));
            // A list of names in code has one on each line, and a comma after it.
            let is_list = gaps == 1 && row.trim_end().ends_with(gap);
            if is_value && !is_list && is_secret(kind, Tie::Field, inside.unwrap_or(cell)) {
                found.push(inside.unwrap_or(cell));
            }
            rest = text.after(row);
        }
        read_until = read_until.max(text.start(rest));
    }
    found
}

/// Every value under `data` or `stringData`, in a text that holds a Kubernetes Secret.
pub fn secret_manifests<'a>(text: &'a Text) -> Vec<&'a str> {
    if text.find("kind: secret").is_empty() {
        return Vec::new();
    }
    let (mut found, mut depth) = (Vec::new(), None);
    for line in text.plain.lines() {
        let indent = leading(line, |sign| sign == ' ').len();
        if depth.is_some_and(|depth| indent > depth) {
            let value = line.split_once(": ").map_or(line, |(_, value)| value).trim().trim_matches(is_quote);
            if !is_placeholder(value) && !value.ends_with(':') {
                found.push(value);
            }
        } else {
            depth = matches!(line.trim(), "data:" | "stringData:").then_some(indent);
        }
    }
    found
}

/// The lines of PostgreSQL's `.pgpass`, which are `host:port:database:user:password`.
pub fn password_files<'a>(text: &'a Text) -> Vec<&'a str> {
    let password = |word: &'a str| {
        let row = regex!(r#"^[^:]*:(?:\*|[0-9]{4,5}):(?:(?:\*|[a-zA-Z[:^ascii:]][^:/"]*):){2}(.*)"#);
        group(word, row).filter(|_| !word.chars().all(|sign| sign.is_ascii_hexdigit() || sign == ':'))
    };
    text.plain.split_whitespace().filter(|word| word.matches(':').count() >= 4).filter_map(password).collect()
}
