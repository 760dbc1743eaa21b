//! A description as words, in any script.

use crate::routing::model::text::split_name;
use crate::shadow::words::stem;

/// Each row holds verbs between which a model has no reason to choose.
const SYNONYMS: [&[&str]; 6] = [
    &["get", "fetch", "retrieve", "read", "return", "show", "obtain"],
    &["search", "find", "lookup"],
    &["create", "add", "make"],
    &["update", "edit", "modify", "change"],
    &["delete", "remove"],
    &["run", "execute"],
];

/// In lower case. In a script without spaces, a word is as many letters as one usually has.
pub fn words(text: &str) -> Vec<String> {
    let word = regex::regex!(
        r"(?x) \p{Han}{1,2} | \p{Hangul}{1,3} | \p{Hiragana}+ | [\p{Katakana}ー]+
        | [\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{1,6}
        | [\w--\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]+"
    );
    word.find_iter(text).map(|found| found.as_str().to_lowercase()).collect()
}

/// Equal for a word's forms and for synonyms. A participle stays apart, since "a closed issue" closes nothing.
pub fn meaning(word: &str) -> String {
    if word.ends_with("ed") {
        return word.into();
    }
    let stemmed = stem(word);
    let is_same = |verb: &&str| verb.trim_end_matches(['e', 'y']) == stemmed.trim_end_matches(['e', 'i']);
    SYNONYMS.iter().find(|verbs| verbs.iter().any(is_same)).map_or(stemmed.clone(), |verbs| verbs[0].into())
}

pub fn meanings_of_name(name: &str) -> Vec<String> {
    words(&split_name(name)).iter().map(|word| meaning(word)).collect()
}
