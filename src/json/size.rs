//! How large a JSON text would be once built, and how to cut one down. Nothing here recurses or builds a value.
//!
//! serde_json would refuse a whole schema for one part that is too deep, and sets no limit on the number of values.

use std::borrow::Cow;

/// A built value takes up to 400 bytes, however short its text.
const MOST_VALUES: usize = 10_000;
/// serde_json reads 128 levels, and the spool and the store put a few around a value.
const DEEPEST: usize = 100;

/// The commas and brackets outside strings, with their places.
fn structure(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_in_string && matches!(byte, b',' | b'{' | b'[' | b'}' | b']')
    })
}

/// About how many values a text holds.
pub fn count_values(json: &str) -> usize {
    structure(json).filter(|(_, sign)| b",{[".contains(sign)).count()
}

/// Valid JSON with few enough values and levels. Its longest arrays and objects lose their ends.
pub fn pruned(json: &str) -> Cow<'_, str> {
    let mut pruned = Cow::from(json);
    for most_items in [MOST_VALUES, 1000, 100, 10, 1] {
        if let Some(shorter) = cut(&pruned, most_items) {
            pruned = shorter.into();
        }
        if count_values(&pruned) <= MOST_VALUES {
            break;
        }
    }
    pruned
}

/// Empties what lies too deep, and leaves each array and object its first items. `None` if nothing needs to go.
fn cut(json: &str, most_items: usize) -> Option<String> {
    let (mut kept, mut done) = (String::new(), 0);
    // For each open bracket the items before the present one, and how deep the part that is left out goes here.
    let (mut counts, mut skipping) = (Vec::new(), 0usize);
    for (at, sign) in structure(json) {
        let cut_at = match (sign, skipping) {
            (b'{' | b'[', 0) if counts.len() < DEEPEST => {
                counts.push(0);
                continue;
            }
            (b'{' | b'[', 0) => at + 1,
            (b',', 0) => match counts.pop().map(|count: usize| count + 1) {
                Some(count) if count < most_items => {
                    counts.push(count);
                    continue;
                }
                _ => at,
            },
            (_, 0) => {
                counts.pop();
                continue;
            }
            _ => {
                skipping = skipping + usize::from(b"{[".contains(&sign)) - usize::from(b"}]".contains(&sign));
                done = at;
                continue;
            }
        };
        kept.push_str(&json[done..cut_at]);
        skipping = 1;
    }
    (done > 0).then(|| kept + &json[done..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn shorten(value: &Value, most: usize) -> Value {
        match value {
            Value::Array(items) => items.iter().take(most).map(|item| shorten(item, most)).collect(),
            Value::Object(members) => members.iter().take(most).map(|(key, item)| (key, shorten(item, most))).collect(),
            plain => plain.clone(),
        }
    }

    #[test]
    fn what_stands_beside_a_long_list_stays() {
        let schema = |length| json!({"properties": {"a": {"enum": vec![0; length]}}, "required": ["a"]}).to_string();
        assert_eq!(pruned(&schema(100_000)), schema(1000));
        assert_eq!(pruned(&schema(9000)), schema(9000));
    }

    #[test]
    fn what_lies_too_deep_is_emptied() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(pruned(&nested(1_000_000)), nested(DEEPEST + 1));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn cutting_the_text_is_cutting_the_value(
            value in r#"[a"\\{\],]{0,4}"#.prop_map(Value::from).prop_recursive(4, 60, 5, |inner| prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec(("[a-d,]", inner), 0..5).prop_map(Value::from_iter),
            ]),
            most in 1..4usize,
        ) {
            let text = format!("{value:#}");
            let cut = cut(&text, most).unwrap_or(text);
            prop_assert_eq!(serde_json::from_str::<Value>(&cut).unwrap(), shorten(&value, most));
        }
    }
}
