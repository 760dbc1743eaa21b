//! Splits a command line as people write it, on any system.

/// Quotes group. A backslash escapes only within double quotes, and only `"` or itself, so Windows paths survive.
pub fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '"' | '\'') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            (Some('"'), '\\') => {
                word.get_or_insert_default().push(characters.next_if(|next| matches!(next, '"' | '\\')).unwrap_or('\\'))
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_command_is_split_as_people_write_it() {
        let words = split(r#" C:\bin\srv.exe "C:\My Notes" 'a "b"' "" "q\"" "#).unwrap();
        assert_eq!(words, [r"C:\bin\srv.exe", r"C:\My Notes", r#"a "b""#, "", "q\""]);
        assert_eq!(split("srv 'open"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_harvested_command_splits_into_its_words(words in prop::collection::vec(r#"[a $`'"\\!^é]{0,6}"#, 0..4)) {
            prop_assert_eq!(split(&shlex::try_join(words.iter().map(String::as_str)).unwrap()).unwrap(), words);
        }
    }
}
