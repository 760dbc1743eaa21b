//! Finds where JSON values end, and whether they are valid, without recursion.
//!
//! serde_json can do the same, but made reading a small call take twice as long. Each function takes the place at
//! which its part begins, and returns the place after it.

use smallvec::SmallVec;

#[inline]
pub fn blanks(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = json.get(at) {
        at += 1;
    }
    at
}

/// The sign, and the blanks around it.
#[inline]
pub fn sign(json: &[u8], at: usize, sign: u8) -> Option<usize> {
    let at = blanks(json, at);
    (*json.get(at)? == sign).then(|| blanks(json, at + 1))
}

/// Also says whether it holds an escape.
#[inline]
pub fn string(json: &[u8], at: usize) -> Option<(usize, bool)> {
    let (mut at, mut has_escapes) = ((*json.get(at)? == b'"').then_some(at + 1)?, false);
    loop {
        at += plain_bytes(&json[at..]);
        at += match json[at..] {
            [b'"', ..] => return Some((at + 1, has_escapes)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        has_escapes = true;
    }
}

/// How many bytes come before the first quote, backslash or control character. It looks at eight at a time.
#[inline]
fn plain_bytes(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let (words, rest) = text.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let found =
            below(word, b' ') | below(word ^ (ONES * u64::from(b'"')), 1) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

fn number(json: &[u8], at: usize) -> Option<usize> {
    let after = |at: usize, signs: &[u8]| at + usize::from(json.get(at).is_some_and(|byte| signs.contains(byte)));
    let digits = |at: usize| {
        Some(at + json[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|&end| end > at)
    };
    let at = after(at, b"-");
    let mut at = if json.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if json.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(json.get(at), Some(b'e' | b'E')) { digits(after(at + 1, b"+-")) } else { Some(at) }
}

pub fn value(json: &[u8], mut at: usize) -> Option<usize> {
    let mut closers = SmallVec::<[u8; 16]>::new();
    let begin_item = |at, closer| if closer == b'}' { sign(json, string(json, at)?.0, b':') } else { Some(at) };
    loop {
        at = match json[at..] {
            [b'"', ..] => string(json, at)?.0,
            [opener @ (b'{' | b'['), ..] => {
                let (inside, closer) = (blanks(json, at + 1), opener + 2);
                if json.get(inside) != Some(&closer) {
                    closers.push(closer);
                    at = begin_item(inside, closer)?;
                    continue;
                }
                inside + 1
            }
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => at + 4,
            [b'f', b'a', b'l', b's', b'e', ..] => at + 5,
            _ => number(json, at)?,
        };
        at = loop {
            let Some(&closer) = closers.last() else { return Some(at) };
            at = blanks(json, at) + 1;
            match *json.get(at - 1)? {
                b',' => break begin_item(blanks(json, at), closer)?,
                byte if byte == closer => closers.pop(),
                _ => return None,
            };
        };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;
    use serde_json::value::RawValue;

    use super::*;

    fn json() -> impl Strategy<Value = Value> {
        let text = "[a\"\\\\\n\u{1}é ]{0,20}".prop_map(Value::from);
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            (-99..99).prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text
        ];
        leaf.prop_recursive(3, 20, 3, |inner| {
            let members = prop::collection::vec(("[a\"]{0,2}", inner.clone()), 0..3).prop_map(Value::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), members]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, ..crate::seeded() })]

        #[test]
        fn it_agrees_with_serde_json_on_texts_with_a_slip_or_none(
            sent in json(),
            is_pretty: bool,
            (place, lost, added) in (any::<prop::sample::Index>(), 0..2usize, "[\\]\\[{}\",:\\\\0.eu\n -]?"),
        ) {
            let mut text = if is_pretty { format!("{sent:#}") } else { sent.to_string() };
            let at = text.floor_char_boundary(place.index(text.len()));
            text.replace_range(at..text.ceil_char_boundary(at + lost), &added);
            let text = text.trim();
            let is_valid = serde_json::from_str::<&RawValue>(text).is_ok();
            prop_assert_eq!(value(text.as_bytes(), 0) == Some(text.len()), is_valid);
            prop_assert_eq!(crate::json::object(text).is_some(), is_valid && text.starts_with('{'));
        }
    }
}
