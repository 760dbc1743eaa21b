//! Where a value ends, and what it looks like.

use super::text::{LONG, MARKED, Text, entries, first, is_among, is_quote, is_unspaced, leading, starts_with_any};
use super::vocabulary::{KEYWORDS, is_in_identifier};

const FILE_ENDINGS: &str = "txt md json yaml yml toml xml ini conf cfg env csv log pdf png jpg svg html css js mjs \
    cjs jsx ts tsx py rb rs go java kt php cs sh ps1 bat cmd exe jar dll sql db sqlite pem crt key docx xlsx zip";

/// What stands between the quotes at the start. The closing quote is the one that is escaped as the opening one is.
pub fn quoted<'a>(text: &'a Text, rest: &'a str) -> Option<&'a str> {
    let quote = rest.chars().next().filter(|sign| is_quote(*sign))?;
    let count = if rest.bytes().take(3).eq([quote as u8; 3]) { 3 } else { 1 };
    let (opening, inside) = (&rest[..count], first(&rest[count..], 16 * LONG));
    let slashes = |sign: &str| text.written(sign).bytes().take_while(|byte| *byte == b'\\').count();
    for (at, sign) in inside.match_indices([quote, '\n']) {
        if sign == "\n" && count == 1 && text.written(sign) == "\n" {
            break;
        }
        // SQL and YAML write a quote twice where it does not close.
        let is_doubled = count == 1 && at > 0 && (inside[at + 1..].starts_with(quote) || inside[..at].ends_with(quote));
        if inside[at..].starts_with(opening) && slashes(sign) == slashes(opening) && !(is_doubled && quote == '\'') {
            return Some(&inside[..at]);
        }
    }
    None
}

/// The unquoted value at the start. It ends at a space, at the next field, or where Chinese or the like goes on.
pub fn bare<'a>(text: &'a Text, rest: &'a str) -> &'a str {
    let (rest, starts_unspaced) = (first(rest, LONG), rest.starts_with(is_unspaced));
    let is_end = |&(at, sign): &(usize, char)| {
        let (written, next) = rest[at..].split_at(sign.len_utf8());
        let is_end = match sign {
            '&' | ';' | ',' | '|' => starts_unspaced || starts_field(next.trim_start_matches(is_quote)),
            '.' | '?' => starts_unspaced,
            '<' => next.starts_with('/'),
            '"' | '\'' | '`' => !next.starts_with(|sign: char| sign.is_ascii_alphanumeric()),
            _ => sign.is_whitespace() || (is_unspaced(sign) && !starts_unspaced),
        };
        is_end && !text.written(written).starts_with('%')
    };
    match rest.char_indices().find(is_end) {
        None if rest.len() + 4 > LONG => rest,
        end => {
            let value = &rest[..end.map_or(rest.len(), |(at, _)| at)];
            value.trim_end_matches(['.', ',', ';', ':', '?', ')', ']', '}', '\\']).trim_end_matches("**")
        }
    }
}

pub fn quoted_or_bare<'a>(text: &'a Text, rest: &'a str) -> &'a str {
    quoted(text, rest).unwrap_or_else(|| bare(text, rest.strip_prefix(is_quote).unwrap_or(rest)))
}

/// Whether a name and its `=` or `:` come next.
pub fn starts_field(rest: &str) -> bool {
    let name = leading(first(rest, 40), |sign| is_in_identifier(sign) || sign.is_alphabetic());
    !name.is_empty() && rest[name.len()..].trim_start_matches(is_quote).starts_with(['=', ':'])
}

/// Whether the value only stands for a secret: a variable, a template's hole, a mask or a keyword.
pub fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| {
        name.chars().all(|sign| sign.is_ascii_alphanumeric() || "_.:".contains(sign))
            && !(has_digit(name) && name.contains(char::is_lowercase))
    };
    !value.contains(char::is_alphanumeric)
        || value.starts_with(MARKED)
        || starts_with_any(value, "${ $( {{ #{ <% %( &'")
        || value.strip_prefix(['$', '%']).is_some_and(|name| is_variable(name.trim_end_matches('%')))
        || (value.starts_with(['<', '{', '[']) && (!has_digit(value) || value.contains(['_', '.'])))
        || value.chars().all(|sign| matches!(sign, 'x' | 'X' | '.'))
        || is_among(&value.trim_start_matches(['&', '*']).to_lowercase(), KEYWORDS)
}

/// Whether the value says where something is: a path, a file or a URL.
pub fn is_place(value: &str) -> bool {
    let is_path =
        value.strip_prefix('/').is_some_and(|path| path.contains('/') && path.starts_with(char::is_alphabetic));
    (is_path && !value.contains(['+', '=']))
        || starts_with_any(value, "./ ../ ~/ http:// https://")
        || value.get(1..3) == Some(":\\")
        || is_file(value)
}

pub fn is_file(value: &str) -> bool {
    value.rsplit_once('.').is_some_and(|(_, ending)| is_among(ending, FILE_ENDINGS))
}

/// Whether an unquoted value is a call, an index, a generic type or a member, as in `settings.db.password`.
pub fn is_code(value: &str) -> bool {
    let name = leading(value, |sign| sign.is_ascii_alphanumeric() || "_.:?".contains(sign));
    let rest = &value[name.len()..];
    match rest.strip_prefix(['(', '[', '<']) {
        Some(_) if !name.starts_with(|sign: char| sign.is_alphabetic() || sign == '_') => false,
        Some(inside) => name.contains(['.', '_']) || !has_digit(value) || inside.is_empty() || value.ends_with('('),
        None if name.ends_with(|sign: char| sign.is_ascii_digit()) || name.split('.').any(is_opaque) => false,
        None => {
            let member = name.rsplit(['.', ':']).next().unwrap_or_default().to_lowercase();
            let is_telling = entries("pass pw token secret key cred auth value data").any(|word| member.contains(word));
            matches!(rest, "" | "!")
                && member.len() < name.len()
                && (is_telling || name.matches(['.', ':', '_']).count() > 1)
        }
    }
}

pub fn has_digit(value: &str) -> bool {
    value.contains(|sign: char| sign.is_ascii_digit())
}

/// Whether the value is no word of any language, since it has a digit or a sign that words lack.
pub fn is_odd(value: &str) -> bool {
    has_digit(value) || value.trim_matches(['*', '!']).contains(['@', '#', '$', '%', '^', '&', '*', '!', '+', '~'])
}

/// Whether the value is what people make passwords of: a word with digits, too long for a user's name such as `bob42`.
pub fn is_homemade(value: &str) -> bool {
    value.chars().count() >= 7
        && has_digit(value)
        && value.matches(char::is_alphabetic).count() >= 4
        && !value.contains(['/', '\\', '.', ':', '=', '>'])
}

/// Whether a machine made the value: it has a long piece that keeps changing between letters and digits, or cases.
pub fn is_opaque(value: &str) -> bool {
    let is_hexadecimal = value.len() >= 12 && value.chars().all(|sign| sign.is_ascii_hexdigit() || sign == '-');
    let is_made = |piece: &str| piece.len() >= 8 && changes(piece) * 5 >= piece.len() * 2 && has_digit(piece);
    let pieces = || value.split(|sign: char| !sign.is_ascii_alphanumeric());
    let is_serial = pieces().filter(|piece| piece.len() >= 4 && !piece.contains(char::is_lowercase)).count() >= 4;
    (value.len() >= 12 && (pieces().any(is_made) || (is_serial && has_digit(value))))
        || (is_hexadecimal && value.contains(char::is_alphabetic))
        || pieces().any(|piece| piece.len() >= 16 && (has_digit(piece) || changes(piece) * 2 >= piece.len()))
}

/// How often the value changes between capitals, small letters, digits and other signs.
pub fn changes(value: &str) -> usize {
    let class = |byte: u8| (byte.is_ascii_uppercase(), byte.is_ascii_lowercase(), byte.is_ascii_digit());
    value.as_bytes().windows(2).filter(|two| class(two[0]) != class(two[1])).count()
}
