//! Takes secrets out of text before it is written anywhere.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

pub const MARK: &str = "[redacted]";

const SECRET_NAME: &str = r"(?:api[_ -]?key|access[_ -]?key|private[_ -]?key|secret(?:[_ -]?key)?|token|passw(?:or)?d|passphrase|pwd|credentials?|signature|[_.-](?:key|pass|pat|auth))";

/// A pattern, and a check of what it found. Where a pattern has a group, only the group is secret.
struct Rule {
    pattern: Regex,
    holds: fn(&[u8]) -> bool,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let always: fn(&[u8]) -> bool = |_| true;
    let issued = [
        r"[sr]k[-_](?:ant|proj|live|test|or)[-_][\w-]{8,}",
        r"sk-[\w-]{20,}",
        r"(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|pypi-|whsec_|lin_api_|ya29\.)[\w.-]{10,}",
        r"(?:hf|npm|gsk|ntn)_[A-Za-z0-9]{20,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"AIza[\w-]{30,}",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    ];
    let rules = [
        (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z)".to_owned(), always),
        (format!(r"\b(?:{})", issued.join("|")), always),
        (r"://[^\s:/@]*:([^\s/]+)@".to_owned(), always),
        (r"hooks\.slack\.com/services/([\w/]+)".to_owned(), always),
        (r"(?i)\b(?:bearer|basic)\s+([\w.~+/=-]{8,})".to_owned(), is_no_word),
        (format!(r#"(?i){SECRET_NAME}["']?\s*[:=]\s*(?:"([^"\n]+)"|'([^'\n]+)')"#), always),
        (format!(r#"(?i)(?:{SECRET_NAME}|[?&](?:key|sig))=([^\s"'&]+)"#), always),
        (r#"(?i)(?:passw(?:or)?d|passphrase)\s*[:=]\s*([^\s"']+)"#.to_owned(), always),
        (format!(r#"(?i){SECRET_NAME}(?:["']?\s*[:=]\s*|\s+is\s+|\s+)["']?([^\s"',;]{{6,}})"#), has_digit_or_sign),
        (r"[A-Za-z0-9+_-]{32,}={0,2}".to_owned(), looks_random),
    ];
    let build = |pattern: &str| RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern");
    rules.into_iter().map(|(pattern, holds)| Rule { pattern: build(&pattern), holds }).collect()
});

pub fn redact(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for rule in RULES.iter() {
        let replaced = rule.pattern.replace_all(&bytes, |found: &Captures| {
            let all = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(all);
            if secret.as_bytes().starts_with(MARK.as_bytes()) || !(rule.holds)(secret.as_bytes()) {
                return all.as_bytes().to_vec();
            }
            [&bytes[all.start()..secret.start()], MARK.as_bytes(), &bytes[secret.end()..all.end()]].concat()
        });
        bytes = replaced.into_owned();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A command line for the shell, without the values of flags that carry secrets.
pub fn redact_command(words: &[String]) -> String {
    let is_secret_flag = |flag: &str| {
        let flag = flag.to_ascii_lowercase();
        let hints = ["key", "token", "secret", "password", "pass", "auth", "header", "credentials"];
        flag.starts_with('-') && (flag == "-h" || hints.iter().any(|hint| flag.ends_with(hint)))
    };
    let previous = std::iter::once("").chain(words.iter().map(String::as_str));
    let redacted = words.iter().zip(previous).map(|(word, previous)| match word.split_once('=') {
        Some((flag, _)) if is_secret_flag(flag) => format!("{flag}={MARK}"),
        Some((variable, _)) if matches!(previous, "-e" | "--env" | "env") => format!("{variable}={MARK}"),
        _ if is_secret_flag(previous) && !word.starts_with('-') => MARK.to_owned(),
        _ => redact(word),
    });
    let quoted = redacted.map(|word| shlex::try_quote(&word).map_or_else(|_| MARK.into(), String::from));
    quoted.collect::<Vec<_>>().join(" ")
}

/// "Basic authentication" is prose; "Basic dXNlcjpwdw==" is not.
fn is_no_word(value: &[u8]) -> bool {
    value[1..].iter().any(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
}

fn has_digit_or_sign(value: &[u8]) -> bool {
    value.iter().any(|byte| byte.is_ascii_digit() || b"@#$%^*".contains(byte))
}

/// Random base64 keeps changing between capitals, small letters and digits. Names, hashes and UUIDs do not.
fn looks_random(value: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_uppercase(), byte.is_ascii_lowercase(), byte.is_ascii_digit());
    let changes = value.windows(2).filter(|two| class(&two[0]) != class(&two[1])).count();
    let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
    kinds.iter().all(|kind| value.iter().any(kind)) && changes * 20 >= value.len() * 9
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn secrets_go_and_the_words_around_them_stay() {
        let filler = "a1B2".repeat(9);
        let cases = [
            (format!("use sk-ant-api03-{filler} for this"), "use [redacted] for this"),
            (format!("push with ghp_{filler}, please"), "push with [redacted], please"),
            (format!("id AKIA{}", "Z".repeat(16)), "id [redacted]"),
            (format!("eyJ{filler}.eyJ{filler}.x-y expired?"), "[redacted] expired?"),
            (format!("it is {filler}"), "it is [redacted]"),
            ("open postgres://app:p@ss@db:5432/x".into(), "open postgres://app:[redacted]@db:5432/x"),
            ("Authorization: Bearer abc.def-123".into(), "Authorization: Bearer [redacted]"),
            ("set DB_PASSWORD=letmein and go".into(), "set DB_PASSWORD=[redacted] and go"),
            ("export STRIPE_KEY=abc".into(), "export STRIPE_KEY=[redacted]"),
            ("Password: letmein".into(), "Password: [redacted]"),
            (r#"{"apiKey": "two words", "n": 1}"#.into(), r#"{"apiKey": "[redacted]", "n": 1}"#),
            ("my password is hunter2, log in".into(), "my password is [redacted], log in"),
            ("get https://x.test/a?key=abc&page=2".into(), "get https://x.test/a?key=[redacted]&page=2"),
            ("-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nok?".into(), "[redacted]\nok?"),
            ("ключ -----BEGIN PRIVATE KEY-----\nMII".into(), "ключ [redacted]"),
        ];
        for (text, expected) in cases {
            assert_eq!(redact(&text), expected);
        }
    }

    #[test]
    fn ordinary_requests_are_untouched() {
        for text in [
            "my password is wrong, reset the token counter",
            "explain basic authentication and bearer tokens",
            "show commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
            "open 123e4567-e89b-12d3-a456-426614174000 in https://example.test:8080/a@b",
            "rename AbstractSingletonProxyFactoryBean2Impl to Quarterly_Report_2026_Final_Version_3",
            "ask-the-task-force-about-risk-management ファイルを表示",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    #[test]
    fn a_command_loses_its_secret_flags() {
        let words = ["srv", "--api-key", "abc", "--token=def", "-e", "A=b", "--header", "X: y", "/My Notes"];
        assert_eq!(
            redact_command(&words.map(String::from)),
            "srv --api-key '[redacted]' '--token=[redacted]' -e 'A=[redacted]' --header '[redacted]' '/My Notes'"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_goes_whatever_surrounds_it(before in "\\PC{0,40}", key in "[A-Za-z0-9]{36}", after in "\\PC{0,40}") {
            let redacted = redact(&format!("{before} ghp_{key} {after}"));
            prop_assert!(!redacted.contains(&key));
        }
    }
}
