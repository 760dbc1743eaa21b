//! Secrets that a name announces: in code and configs, in a field beside the name's own, and in sentences.

use regex::regex;

use super::text::{
    MARKED, Text, entries, first, group, is_among, is_quote, is_unspaced, last, leading, line, skip_blanks, skip_space,
};
use super::value::{
    bare, has_digit, is_code, is_homemade, is_odd, is_opaque, is_place, is_placeholder, quoted, starts_field,
};
use super::vocabulary::{CONJUNCTIONS, COPULAS, Kind, LINKS, SETTINGS, TERMS, is_common, is_in_identifier};

/// How firmly a value is tied to its name.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Tie {
    /// Only their nearness ties them.
    Loose,
    /// A colon or a spaced `=` ties them, which prose and code use too.
    Field,
    /// Quotes, tags or an unspaced `=` show that the value is a literal.
    Literal,
}

pub fn is_secret(kind: Kind, tie: Tie, value: &str) -> bool {
    // A mark counts as the secret that it replaced, so that no other word is taken for that.
    if value.chars().eq([MARKED]) {
        return true;
    }
    let is_elsewhere = is_place(value) && (kind != Kind::Password || tie == Tie::Loose || value.contains(['/', '\\']));
    let is_aside = (tie == Tie::Loose && value.starts_with(['(', '['])) || value.starts_with("--");
    if is_placeholder(value) || (tie < Tie::Literal && is_code(value)) || is_elsewhere || is_aside {
        return false;
    }
    let (length, is_number) = (value.chars().count(), value.chars().all(|sign| "0123456789.,-_ ".contains(sign)));
    let is_word = !value.contains(' ');
    match (kind, tie) {
        (Kind::Phrase, _) => {
            let (common, others): (Vec<&str>, Vec<&str>) = value.split_whitespace().partition(|word| is_common(word));
            others.len() >= 6 && others.len() >= 3 * common.len()
        }
        (Kind::Pin, _) => (is_number && length >= 3 && !value.contains('.')) || is_opaque(value),
        (Kind::Password, Tie::Literal) => true,
        (Kind::Password, Tie::Field | Tie::Loose) if is_among(&value.to_lowercase(), TERMS) => false,
        (Kind::Password, Tie::Field) => (length >= 3 || !value.is_ascii()) && !is_common(&value.to_lowercase()),
        (Kind::Password, Tie::Loose) => length >= if is_number { 4 } else { 5 } && is_odd(value),
        (Kind::Key, _) if is_number => length >= 6 && !value.contains([',', '.', '_']),
        (Kind::Key, Tie::Literal) => true,
        (Kind::Key, Tie::Field) if is_odd(value) => length >= 6,
        (Kind::Key, Tie::Field) if value.contains(char::is_uppercase) => {
            let is_jumbled =
                value.starts_with(char::is_lowercase) && value.matches(char::is_uppercase).count() * 3 >= length;
            (length >= 16 || is_jumbled) && !value.contains('_')
        }
        (Kind::Key, Tie::Field) => length >= 6 && value.is_ascii() && !value.contains('_') && !is_common(value),
        (Kind::Key, Tie::Loose) if length >= 20 && value.chars().all(|sign| sign.is_ascii_lowercase()) => true,
        (Kind::Key, Tie::Loose) => is_word && ((length >= 7 && is_odd(value) && !is_ticket(value)) || is_opaque(value)),
        (Kind::Vague, _) => is_word && is_opaque(value),
    }
}

fn is_ticket(value: &str) -> bool {
    value.rsplit_once(['-', '#', '.']).is_some_and(|(name, number)| !has_digit(name) && number.parse::<u16>().is_ok())
}

pub fn assignments<'a>(text: &'a Text) -> Vec<&'a str> {
    let found = text.names().flat_map(|(kind, name)| {
        let declared = typed(text, kind, text.after(name));
        [declared.or_else(|| assigned(text, kind, name)), enclosed(text, kind, name), spaced(text, kind, name)]
    });
    found.flatten().collect()
}

/// The content of an element of XML whose tag, or whose attribute `name` or `key`, is a secret's name.
fn enclosed<'a>(text: &'a Text, kind: Kind, name: &'a str) -> Option<&'a str> {
    let (_, opening) = last(text.before(name), 80).rsplit_once('<').filter(|(_, tag)| !tag.contains(['>', '/']))?;
    if opening.contains(' ') && !opening.contains("name=\"") && !opening.contains("key=\"") {
        return None;
    }
    let attributes = leading(line(text.after(name)), |sign| sign != '>');
    let content = first(text.after(attributes).strip_prefix('>')?, 4096);
    let inside = group(content, regex!(r"^\s*(?:<!\[CDATA\[((?s:.*?))\]\]>|([^<]*)<)"))?;
    let tag = leading(&text.plain[text.start(opening)..text.end(name)], |sign| sign != ' ');
    let closes = text.after(inside).trim_start_matches("]]>").strip_prefix("</")?.starts_with(tag);
    Some(inside.trim_end()).filter(|value| closes && is_secret(kind, Tie::Literal, value))
}

/// The secret that an operator or a bracket gives to a name.
fn assigned<'a>(text: &'a Text, mut kind: Kind, name: &'a str) -> Option<&'a str> {
    const OPERATORS: &str = ":= => === == != ?= ||= += <- -> :- ?? || ?: = : |";
    let (before, after) = (text.before(name), text.after(name));
    let closers = leading(first(after, 6), |sign| is_quote(sign) || "*])".contains(sign));
    let rest = skip_blanks(text.after(closers));
    // A browser's test finds a field by its name, and then types into it.
    let typing = entries(".send_keys( .sendKeys( .type( .fill(").find_map(|call| rest.strip_prefix(call));
    if let Some(argument) =
        typing.or(after.strip_prefix(['(', '{'])).or(rest.strip_prefix(',').filter(|_| closers.contains(is_quote)))
    {
        let value = quoted(text, skip_space(argument))?;
        let is_last = text.after(value)[1..].starts_with([')', '}']) && !value.contains(' ');
        return Some(value).filter(|value| is_secret(kind, if is_last { Tie::Literal } else { Tie::Loose }, value));
    }
    let operator =
        entries(OPERATORS).find(|operator| rest.starts_with(operator)).filter(|_| !rest.starts_with("::"))?;
    let rest = &rest[operator.len()..];
    // "Pass" is also a verb and a test's result.
    let is_verb = text.lower(name) == "pass" && closers.is_empty() && operator == ":";
    if kind == Kind::Key && name.len() > 6 && !name.contains(char::is_lowercase) && !name.contains(' ') {
        kind = Kind::Password;
    }
    if operator == "=" && after.starts_with('=') && !rest.starts_with(|sign: char| is_quote(sign) || sign == ' ') {
        // A connection string's password may hold spaces, and within braces a semicolon too.
        if kind == Kind::Password
            && before.ends_with(';')
            && let Some(value) = group(line(rest), regex!(r"^(?:\{([^}]*)\}|([^;{][^;]* [^;]*);)"))
        {
            return Some(value);
        }
        let value = bare(text, rest);
        if value == name && text.after(value).starts_with([',', ')']) {
            return None;
        }
        let is_literal = !is_code(value) || (kind == Kind::Password && !value.contains(['(', '[']));
        if is_literal {
            return Some(value).filter(|value| is_secret(kind, Tie::Literal, value));
        }
    }
    // A backtick that closes the name's own code span opens no value.
    if rest.starts_with('`') && before.ends_with('`') && closers.is_empty() {
        return None;
    }
    let value = field(text, kind, rest)?;
    let is_prose = !is_odd(value) && goes_on(text, value);
    let is_heading =
        operator == "|" && !(is_opaque(value) || (text.lower(name).ends_with("password") && is_odd(value)));
    (!(is_heading || (is_verb && (is_prose || value.contains(' ') || name == "PASS")))).then_some(value)
}

/// The secret that comes after an operator, on the same line or alone on the next.
fn field<'a>(text: &'a Text, kind: Kind, rest: &'a str) -> Option<&'a str> {
    let mut rest = skip_blanks(rest.strip_prefix("**").unwrap_or(rest));
    if is_among(line(rest).trim(), "| |- > >- ``` \\") || line(rest).is_empty() || rest.starts_with("<<") {
        rest = skip_space(text.after(line(rest)));
        rest = skip_space(rest.strip_prefix("```").or(rest.strip_prefix("- ")).unwrap_or(rest));
        let next = line(rest).trim_end();
        if kind != Kind::Phrase && (next.ends_with([':', '{']) || (next.contains(' ') && !next.starts_with(is_quote))) {
            return None;
        }
    }
    if let Some(value) = literal(text, kind, rest) {
        return Some(value);
    } else if quoted(text, rest).is_some() {
        return None;
    }
    let rest = rest.strip_prefix(is_quote).or(rest.strip_prefix("**")).unwrap_or(rest);
    let value = phrase(text, kind, rest).unwrap_or_else(|| bare(text, rest));
    // A short word with more words after it starts a sentence, in a language whose common words are not listed.
    let is_short = value.chars().count() < if kind == Kind::Password { 5 } else { 16 };
    let starts_sentence = is_short && !is_odd(value) && goes_on(text, value);
    (!starts_sentence && !text.after(value).starts_with(": ") && is_secret(kind, Tie::Field, value)).then_some(value)
}

/// Whether the sentence goes on after a word, rather than ending or going over to another field or clause.
fn goes_on(text: &Text, word: &str) -> bool {
    let rest = skip_blanks(text.after(word));
    let next = leading(first(rest, 40), char::is_alphabetic);
    !next.is_empty()
        && !starts_field(rest)
        && ![CONJUNCTIONS, "i if for on"].iter().any(|list| is_among(text.lower(next), list))
}

/// A quoted secret, perhaps after a prefix or within a constructor, as in `b"…"` and `String::from("…")`.
fn literal<'a>(text: &'a Text, kind: Kind, rest: &'a str) -> Option<&'a str> {
    let rest = rest.strip_prefix("new ").unwrap_or(rest);
    let wrapper = leading(first(rest, 60), |sign| is_in_identifier(sign) || ".:([]{@#$&<>=".contains(sign));
    let mut rest = text.after(wrapper);
    if wrapper.ends_with(['(', '[']) || wrapper.ends_with("SecureString") {
        rest = skip_space(rest.strip_prefix("||").unwrap_or(rest));
    }
    let value = quoted(text, rest)?;
    let is_constructor = entries("string str( some( byte from( secret( of( default= crypt( lazy")
        .any(|word| text.lower(wrapper).contains(word));
    let is_lookup = text.lower(wrapper).contains("get") || text.lower(wrapper).contains("env");
    let tie = if wrapper.len() <= 2 || (is_constructor && !is_lookup) { Tie::Literal } else { Tie::Loose };
    let is_variable = is_lookup && !value.contains(char::is_lowercase);
    let is_key = wrapper == "{" && text.after(value)[1..].starts_with(':');
    if is_variable || is_key || !is_secret(kind, tie, value) {
        return None;
    }
    // The other items of a list or a tuple go too, up to the next key.
    let mut item = value;
    for _ in 0..8 {
        let next = text.after(item)[1..].strip_prefix(',').and_then(|rest| quoted(text, skip_space(rest)));
        let Some(next) = next.filter(|next| !skip_blanks(&text.after(next)[1..]).starts_with([':', '='])) else {
            break;
        };
        item = next;
    }
    Some(&text.plain[text.start(value)..text.end(item)])
}

/// Several words or groups of digits that make one secret.
fn phrase<'a>(text: &'a Text, kind: Kind, rest: &'a str) -> Option<&'a str> {
    let run = match kind {
        Kind::Pin => return Some(leading(line(rest), |sign| sign.is_ascii_digit() || " -".contains(sign)).trim_end()),
        Kind::Phrase => return Some(leading(line(rest), |sign| sign.is_alphabetic() || sign == ' ').trim_end()),
        Kind::Password => leading(line(rest), |sign| sign.is_alphanumeric() || sign == ' ').trim_end(),
        _ => return None,
    };
    let is_plain = |word: &str| word == "correct" || !is_common(word);
    let words: Vec<&str> = text.lower(run).split(' ').collect();
    let next = skip_blanks(text.after(run));
    let ends = next.is_empty() || next.starts_with(['\n', ',', '.', ';']);
    let is_phrase = (2..=8).contains(&words.len()) && !has_digit(words[0]) && words.into_iter().all(is_plain);
    (is_phrase && ends && !run.contains(is_unspaced)).then_some(run)
}

/// The literal of a declaration that has a type after the name, as in `key: &str = "…"` and `var key string = "…"`.
fn typed<'a>(text: &'a Text, kind: Kind, after: &'a str) -> Option<&'a str> {
    let after = after.strip_prefix(" { get; set; }").or(after.strip_prefix(" { get; }")).unwrap_or(after);
    let between =
        leading(first(after, 60), |sign| sign.is_ascii_alphanumeric() || " :&'<>[]()?!|.*_,;$".contains(sign));
    let is_type = between.starts_with([':', ' ', '[', '$']) && between.split_whitespace().count() <= 5;
    let is_list = between.contains([',', ';']) && !between.contains(['[', '<']);
    let is_other_field = !between.ends_with([' ', ':']) && between.trim_start_matches([':', ' ']).contains(' ');
    let rest = text.after(between).strip_prefix('=').filter(|_| is_type && !is_list && !is_other_field)?;
    literal(text, kind, skip_space(rest))
}

/// A value that only a space parts from its name, as in `.netrc`, `ENV DB_PASSWORD …` and `--password …`.
fn spaced<'a>(text: &'a Text, kind: Kind, name: &'a str) -> Option<&'a str> {
    let (before, after) = (last(text.before(name), 120), text.after(name));
    let rest = skip_blanks(after.strip_prefix([' ', '\t'])?);
    let is_identifier = name.contains('_')
        || name.starts_with('-')
        || before.ends_with('.')
        || is_among(name, "requirepass masterauth rootpw bindpw");
    if quoted(text, rest).is_some() {
        let is_statement = is_identifier || !name.contains(char::is_lowercase) || text.lower(name) == "identified by";
        return literal(text, kind, rest).filter(|value| is_statement || !value.contains(' ') || kind == Kind::Phrase);
    }
    let value = bare(text, rest);
    let ends_line = line(text.after(value)).trim().is_empty();
    let is_indented = before.ends_with([' ', '\t']) && before.trim_end_matches([' ', '\t']).ends_with('\n');
    let is_aligned = after.starts_with('\t') || after.starts_with("  ");
    let earlier: Vec<&str> = text.lower(before).split_whitespace().rev().take(3).collect();
    let follows_user = earlier.first().is_some_and(|word| !is_common(word))
        && earlier.iter().skip(1).any(|word| is_among(word, "login user username machine"));
    let is_given = kind == Kind::Password
        && earlier.first().is_some_and(|word| is_among(word, "with using and mit avec con com"))
        && value.len() >= 5
        && !goes_on(text, value);
    let is_entry = name.starts_with('-')
        || follows_user
        || is_given
        || (ends_line && (is_identifier || is_indented || is_aligned));
    let kind = if kind == Kind::Key && name.starts_with("--") { Kind::Password } else { kind };
    let is_value = !value.starts_with(['-', '=']) && !is_among(text.lower(value).trim_end_matches('s'), SETTINGS);
    (is_entry && is_value && is_secret(kind, Tie::Field, value)).then_some(value)
}

/// The field `value` of a record in which another field, or the record's key, is a secret's name.
pub fn sibling_values<'a>(text: &'a Text) -> Vec<&'a str> {
    let mut fields = text.find_any("value default parametervalue stringvalue secretstring content <string");
    fields.sort_by_key(|field| text.start(field));
    let mut found = Vec::new();
    for (kind, name) in text.names() {
        let (before, after) = (last(text.before(name), 80), text.after(name));
        let label = text.lower(before).trim_end_matches(|sign| is_in_identifier(sign) || "./".contains(sign));
        let word = label.trim_end_matches(|sign| is_quote(sign) || " :=>".contains(sign));
        let is_value = word.len() < label.trim_end().len() || word.ends_with("--name");
        let is_named = is_value && entries("name key variable id type").any(|label| word.ends_with(label));
        let opens = after.trim_start_matches(|sign| is_quote(sign) || ": =".contains(sign)).starts_with(['{', '\n']);
        if !is_named && !opens {
            continue;
        }
        let next = fields.partition_point(|field| text.start(field) < text.end(name));
        let within_record = |one, other| {
            let between = text.plain.get(text.end(one)..text.start(other))?;
            (between.len() < 240 && !regex!(r"\}|/>|\n\n|><p|<key|\n\s*- ").is_match(between)).then_some(between)
        };
        let later = fields[next..].iter().take(3).filter(|field| within_record(name, field).is_some());
        let is_earlier = |field| is_named && within_record(field, name).is_some_and(|between| !between.contains('<'));
        let earlier = fields[..next].last().filter(|field| is_earlier(field));
        found.extend(later.chain(earlier).find_map(|label| {
            let rest = text.after(label);
            if let Some(inside) = rest.strip_prefix('>') {
                let value = leading(line(inside), |sign| sign != '<');
                return Some(value).filter(|value| is_secret(kind, Tie::Literal, value));
            }
            let operator = leading(first(rest, 20), |sign| " :=>".contains(sign));
            let kind = if kind == Kind::Key && is_named { Kind::Password } else { kind };
            match text.before(label).ends_with("--") {
                true => field(text, kind, text.after(operator)),
                false => assigned(text, kind, label),
            }
        }));
    }
    found
}

/// Values in prose, as in "the password for the router is …" and "use … as the token".
pub fn sentences<'a>(text: &'a Text) -> Vec<&'a str> {
    let found = text.names().flat_map(|(kind, name)| [stated_after(text, kind, name), stated_before(text, kind, name)]);
    found.flatten().collect()
}

fn stated_after<'a>(text: &'a Text, kind: Kind, name: &'a str) -> Option<&'a str> {
    let (mut rest, mut previous) =
        text.after(name).strip_prefix("'s").map_or((text.after(name), ""), |rest| (rest, "is"));
    if !rest.starts_with(|sign: char| sign.is_whitespace() || is_unspaced(sign) || sign == ',')
        && !name.ends_with(is_unspaced)
    {
        return None;
    }
    // Among the words of another script, one in Latin letters stands out as a value.
    let is_other_script = name.starts_with(|sign: char| sign > '\u{36f}');
    let is_verb = is_among(text.lower(name), "pass login") || name.ends_with("-pass");
    for place in 0..if is_verb { 2 } else { 9 } {
        rest = skip_blanks(rest);
        if rest.starts_with('\n') && (place == 0 || previous == ":") {
            let next = line(skip_space(rest)).trim_end();
            return Some(next).filter(|next| !next.contains([' ', ':', '=']) && is_secret(kind, Tie::Loose, next));
        }
        let (is_copula, is_link) = (is_among(previous, COPULAS), is_among(previous, LINKS));
        let follows_script = previous.ends_with(is_unspaced) && place == 1;
        let is_near =
            place == 0 || (is_other_script && place < 4) || follows_script || (place == 1 && !is_common(previous));
        if let Some(value) = quoted(text, rest) {
            let is_said = is_copula || is_link || follows_script;
            let tie = if is_said && (kind == Kind::Password || !value.contains(' ')) { Tie::Field } else { Tie::Loose };
            if (is_said || is_near) && is_secret(kind, tie, value) {
                return Some(value);
            }
            (previous, rest) = (value, &text.after(value)[1..]);
            continue;
        }
        let word = match rest.chars().next()? {
            // A file's ending does not end the sentence, and the next clause may go on about the same thing.
            '.' if !previous.is_empty() && text.before(rest).ends_with(' ') => bare(text, rest),
            ',' if [", it's ", ", it is ", ", which is "].iter().any(|start| rest.starts_with(start)) => &rest[..1],
            '\n' | '.' | ',' | ';' | '?' | '!' | MARKED if !is_copula || !is_odd(bare(text, rest)) => return None,
            ':' | '=' if place == 0 => return None,
            ':' | '=' => &rest[..1],
            sign if is_unspaced(sign) => leading(first(rest, 45), is_unspaced),
            _ => bare(text, rest),
        };
        let word = if word.is_empty() { &rest[..rest.ceil_char_boundary(1)] } else { word };
        if place > 0 && is_among(text.lower(word), CONJUNCTIONS) && !is_link {
            return None;
        }
        if is_copula || is_near || (is_link && name != "pin") {
            let value = phrase(text, kind, rest).filter(|_| kind != Kind::Password).unwrap_or(word);
            let ends = !goes_on(text, value);
            let is_state = entries("ed ing ly ble").any(|ending| value.ends_with(ending)) && !is_odd(value);
            let is_introduced = is_copula || (previous == "-" && place == 1) || (previous == ":" && place <= 5);
            let is_named = kind == Kind::Password && is_introduced && ends && !is_state;
            let is_foreign_link = is_link && (!previous.is_ascii() || previous == "adalah") && ends;
            let is_code_word =
                value.is_ascii() && (is_foreign_link || (is_other_script && (place == 0 || follows_script)));
            let is_said = is_named || (is_code_word && kind == Kind::Password && value.len() >= 6);
            let is_count = value.parse::<f64>().is_ok()
                && !is_other_script
                && kind != Kind::Pin
                && !is_copula
                && value.len() < 6
                && !ends;
            if !is_count && is_secret(kind, if is_said { Tie::Field } else { Tie::Loose }, value) {
                return Some(value);
            }
        }
        // Whatever the language's grammar, a word that looks like a password is taken for one.
        if kind == Kind::Password && !is_verb {
            let value = app_password(rest).unwrap_or(word);
            let is_passphrase = (is_copula || is_link) && is_passphrase(value);
            if is_passphrase || value.contains(' ') || (is_homemade(value) && is_secret(kind, Tie::Loose, value)) {
                return Some(value);
            }
        }
        // A word such as "now" or "still" keeps the copula before it in force.
        if !(is_copula && is_among(word, "now still just jetzt")) {
            previous = text.lower(word);
        }
        rest = text.after(word);
    }
    None
}

/// Google and others give a program its own password, as four groups of four letters.
fn app_password(rest: &str) -> Option<&str> {
    let groups = rest.get(..19).filter(|_| !rest[19..].starts_with(char::is_alphanumeric))?;
    let is_group =
        |group: &str| group.len() == 4 && group.bytes().all(|byte| byte.is_ascii_lowercase()) && !is_common(group);
    groups.split(' ').all(is_group).then_some(groups)
}

/// Whether the value is three or more uncommon words with dashes between them.
fn is_passphrase(value: &str) -> bool {
    value.matches('-').count() >= 2
        && value.split('-').all(|word| word.len() >= 3 && word.chars().all(char::is_alphabetic) && !is_common(word))
}

fn stated_before<'a>(text: &'a Text, kind: Kind, name: &'a str) -> Option<&'a str> {
    let mut words = last(text.before(name), 120).split_whitespace().rev().take(4);
    words.find(|word| is_among(word, "as is als ist como comme"))?;
    let value = words.next()?.trim_matches(is_quote);
    (!value.contains(MARKED) && is_secret(kind, Tie::Loose, value)).then_some(value)
}
