//! Takes secrets out of text before it is written anywhere.

use std::sync::OnceLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

pub const MARK: &str = "[redacted]";

const NAME: &str = r"(?:api[_ -]?key|access[_ -]?key|private[_ -]?key|secret(?:[_ -]?key(?:[_-]base)?)?|token|passw(?:or)?d|passphrase|pwd|credentials?|signature|[_.-](?:key|pass|pat|auth))";
/// What joins a name to its value in JSON, YAML, Markdown, PHP, Go and the like.
const IS: &str = r#"[\\"'*`\]]*\s*(?::=|=>|[:=])(?:\*\*\s)?\s*"#;
/// A word's start. In pasted JSON and logs that may come after a line break which is written out.
const START: &str = r"(?:\b|\\[nrt])";
const NAME_HINTS: &str = "key secret token pass pwd credential sig _pat -pat .pat auth";
const SHORTEST_RANDOM: usize = 32;

struct Rule {
    /// The pattern can match only a text that holds one of these, in any case. Compiling it costs milliseconds and
    /// megabytes, which most texts never call for.
    hints: &'static str,
    /// Where it has a group, only the group is secret. `NAME`, `IS` and `START` stand for those constants.
    pattern: &'static str,
    holds: fn(&[u8]) -> bool,
    compiled: OnceLock<Regex>,
}

const fn rule(hints: &'static str, pattern: &'static str, holds: fn(&[u8]) -> bool) -> Rule {
    Rule { hints, pattern, holds, compiled: OnceLock::new() }
}

static RULES: [Rule; 25] = [
    rule("-----begin", r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z)", always),
    rule("://", r#"://[^\s:/@]*:([0-9]*[^\s/0-9"][^\s"]*[^\s/"]|[^\s/]+)@"#, always),
    // The user's name may be an address.
    rule("://", r"://[^\s:/@]+@[^\s:/@]+:([^\s/@]+)@", always),
    rule("sk- sk_ rk- rk_", r"START([sr]k[-_](?:ant|proj|live|test|or)[-_][\w-]{8,}|sk-[\w-]{20,})", is_no_word),
    rule(
        "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xox xapp- pypi- whsec_ lin_api_ ya29.",
        r"START((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|pypi-|whsec_|lin_api_|ya29\.)[\w.-]{10,})",
        always,
    ),
    rule("hf_ npm_ gsk_ ntn_", r"START((?:hf|npm|gsk|ntn)_[A-Za-z0-9]{20,})", always),
    rule("akia asia aiza", r"START((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,})", always),
    rule("eyj", r"START(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)", always),
    rule("curl", r"\s(?:-u|--user)\s+[^\s:]+:(\S+)", always),
    rule("+ /", r"(?:^|[^\w/+.-])([A-Za-z0-9+/]{40})\.?(?:$|[^\w/+.-])", is_aws_secret),
    rule("hooks.slack.com", r"hooks\.slack\.com/services/([\w/]+)", always),
    rule("bearer basic", r"(?i)\b(?:bearer|basic)\s+([\w.~+/=-]{8,})", is_no_word),
    rule(NAME_HINTS, r#"(?i)NAMEIS\\+"([^"\n]+?)\\+""#, always),
    // A variable's name may go on, as in API_KEY_PROD.
    rule(NAME_HINTS, r#"(?:API_KEY|SECRET|TOKEN|PASSWORD)_[A-Z0-9_]+IS["']?([^\s"',;]{6,})"#, is_no_setting),
    rule("--", r#"(?i)--[\w-]*(?:secret|token|password|api-?key)\s+["']?([^\s"'-][^\s"']{5,})"#, is_long_or_no_word),
    // As an argument: setPassword("..."), put("api_key", "...").
    rule(NAME_HINTS, r#"(?i)NAME(?:\(|["'],\s*)["']([^\s"']{6,})["']\s*\)"#, is_long_or_no_word),
    rule("%40", r"[\w.+-]+%40(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}\b", always),
    rule(NAME_HINTS, r#"(?i)NAMEIS(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\s]+)`|“(.+?)”|‘(.+?)’)"#, always),
    rule("</", r"(?i)<[\w:.-]*?NAME>\s*([^<]+)</[\w:.-]*?NAME>", always),
    // Outside a URL's query, a password may hold an ampersand.
    rule("pass pwd", r#"(?i)(?:^|[\s;,(])[\w.-]*(?:passw(?:or)?d|pwd)=([^\s"'>`][^\s"']*)"#, always),
    rule(NAME_HINTS, r#"(?i)(?:NAME|[?&](?:key|sig))=([^\s"'&>`][^\s"'&]*)"#, always),
    // After a colon a word may be prose, as in "my password: step by step"; it is a value if it is long or ends the line.
    rule("pass", r#"(?im)(?:passw(?:or)?d|passphrase|_pass)IS([^\s"']+)[ \t\r]*$"#, always),
    rule(NAME_HINTS, r#"(?i)NAMEIS([^\s"',;]{6,})"#, is_long_or_no_word),
    rule(NAME_HINTS, r#"(?i)(?:NAME\s+is|passw(?:or)?d|token|api[_ -]?key)\s+["']?([^\s"',;]{6,})"#, has_digit_or_sign),
    rule(
        "@",
        r"(?:[\w.%+-]|\b'\b|[\xc3-\xc5][\x80-\xbf])+@(?:(?:[A-Za-z0-9-]|[\xc3-\xc5][\x80-\xbf])+\.)+[A-Za-z]{2,}\b",
        is_address,
    ),
];

impl Rule {
    fn apply(&self, text: &[u8]) -> Vec<u8> {
        let compile = || {
            RegexBuilder::new(&self.pattern.replace("NAME", NAME).replace("IS", IS).replace("START", START))
                .unicode(false)
                .build()
        };
        let pattern = self.compiled.get_or_init(|| compile().expect("the tests compile every pattern"));
        let replaced = pattern.replace_all(text, |found: &Captures| {
            let all = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(all);
            if secret.as_bytes().windows(MARK.len()).take(4).any(|part| part == MARK.as_bytes())
                || !(self.holds)(secret.as_bytes())
            {
                return all.as_bytes().to_vec();
            }
            [&text[all.start()..secret.start()], MARK.as_bytes(), &text[secret.end()..all.end()]].concat()
        });
        replaced.into_owned()
    }
}

pub fn redact(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let rules = RULES.iter().filter(|rule| rule.hints.split(' ').any(|hint| lower.contains(hint)));
    let bytes = rules.fold(text.as_bytes().to_vec(), |bytes, rule| rule.apply(&bytes));
    without_cards(&without_runs(&bytes, looks_random))
}

/// Not a Git remote's user, nor an image such as `logo@2x.png`.
fn is_address(value: &[u8]) -> bool {
    let domain = value.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
    !value.starts_with(b"git@") && !matches!(domain, [b'1'..=b'4', b'x', b'.', ..])
}

/// Card numbers, whole or in groups. An expiry date or a second number may follow at once.
fn without_cards(text: &str) -> String {
    let (mut kept, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) = rest.find(|sign: char| sign.is_ascii_digit()) {
        kept.push_str(&rest[..start]);
        rest = &rest[start..];
        let is_in_word = kept.ends_with(|sign: char| sign.is_ascii_alphabetic());
        let is_fraction =
            kept.strip_suffix('.').is_some_and(|whole| whole.ends_with(|sign: char| sign.is_ascii_digit()));
        let card = card_length(rest).filter(|_| !is_in_word && !is_fraction);
        let length = card.unwrap_or_else(|| rest.bytes().take_while(u8::is_ascii_digit).count());
        kept.push_str(if card.is_some() { MARK } else { &rest[..length] });
        rest = &rest[length..];
    }
    kept + rest
}

/// Of the longest number at the start that has an issuer's first digit, 13 to 19 digits, and Luhn's check digit.
fn card_length(text: &str) -> Option<usize> {
    let (mut digits, mut end, mut found) = (Vec::new(), 0, None);
    for _ in 0..5 {
        let group = &text[end..];
        let length = group.bytes().take(20).take_while(u8::is_ascii_digit).count();
        digits.extend(group.bytes().take(length).map(|digit| u32::from(digit - b'0')));
        let doubled = |(place, digit): (usize, &u32)| if place % 2 == 1 { 2 * digit % 10 + digit / 5 } else { *digit };
        let is_card = (13..=19).contains(&digits.len())
            && (2..=6).contains(&digits[0])
            && digits.iter().rev().enumerate().map(doubled).sum::<u32>() % 10 == 0;
        if is_card && length > 0 && !group[length..].starts_with(|sign: char| sign.is_ascii_alphabetic()) {
            found = Some(end + length);
        }
        let gap =
            [" - ", " ", "-", ".", "\u{a0}"].into_iter().find(|gap| length >= 4 && group[length..].starts_with(gap));
        let Some(gap) = gap else { break };
        end += length + gap.len();
    }
    found
}

/// Whether the word after this one is likely a secret.
pub fn is_secret_flag(flag: &str) -> bool {
    let flag = flag.to_ascii_lowercase();
    let endings = "key token secret password pass auth bearer header credentials -pat dsn";
    flag.starts_with('-')
        && (["-h", "-k", "-p"].contains(&flag.as_str()) || endings.split(' ').any(|ending| flag.ends_with(ending)))
}

/// A command line for the shell, without what could be a secret. Nobody reads it as prose, so it errs on that side.
pub fn redact_command(words: &[String]) -> String {
    let is_variable =
        |name: &str| name == "--env" || name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let previous = std::iter::once("").chain(words.iter().map(String::as_str));
    let redacted = words.iter().zip(previous).map(|(word, previous)| match word.split_once('=') {
        _ if is_secret_flag(previous) && !word.starts_with('-') => MARK.to_owned(),
        Some((name, _)) if is_secret_flag(name) || is_variable(name) || matches!(previous, "-e" | "--env") => {
            format!("{name}={MARK}")
        }
        _ => without_runs(redact(word).as_bytes(), is_opaque),
    });
    let quoted = redacted.map(|word| shlex::try_quote(&word).map_or_else(|_| MARK.into(), String::from));
    quoted.collect::<Vec<_>>().join(" ")
}

/// Replaces each run of letters, digits and dashes that `is_secret` accepts.
fn without_runs(text: &[u8], is_secret: fn(&[u8]) -> bool) -> String {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+_-".contains(byte);
    let runs = text.chunk_by(|one, other| is_base64(one) == is_base64(other));
    let kept: Vec<&[u8]> = runs.map(|run| if is_secret(run) { MARK.as_bytes() } else { run }).collect();
    String::from_utf8_lossy(&kept.concat()).into_owned()
}

/// A UUID, or a long unbroken mix of letters and digits: in a command, most likely a key.
fn is_opaque(value: &[u8]) -> bool {
    let is_uuid = value.len() >= SHORTEST_RANDOM && value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    is_uuid
        || value.split(|byte| b"-_".contains(byte)).any(|part| part.len() >= 20 && part.iter().any(u8::is_ascii_digit))
}

/// TOKEN_LIMIT holds a number, and TOKEN_FILE a path or an address.
fn is_no_setting(value: &[u8]) -> bool {
    let is_place = b"/~.$".contains(&value[0]) || value.starts_with(b"http");
    !is_place && !value.iter().all(u8::is_ascii_digit) && is_long_or_no_word(value)
}

fn is_long_or_no_word(value: &[u8]) -> bool {
    has_digit_or_sign(value) || (value.len() >= 16 && !value.contains(&b'.'))
}

/// Forty signs of base64 that are no path: those have whole words in them.
fn is_aws_secret(value: &[u8]) -> bool {
    let count = |kind: fn(&u8) -> bool| value.iter().filter(|byte| kind(byte)).count();
    looks_random(value) || (count(u8::is_ascii_uppercase) >= 12 && count(u8::is_ascii_lowercase) >= 8)
}

fn always(_: &[u8]) -> bool {
    true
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
    if value.len() < SHORTEST_RANDOM {
        return false;
    }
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
            (format!("hf_{} or xoxb-1234567890", "a".repeat(20)), "[redacted] or [redacted]"),
            ("https://hooks.slack.com/services/T1/B2/c".into(), "https://hooks.slack.com/services/[redacted]"),
            (format!("it is {filler}"), "it is [redacted]"),
            ("open postgres://app:p@ss@db:5432/x".into(), "open postgres://app:[redacted]@db:5432/x"),
            ("Authorization: Bearer abc.def-123".into(), "Authorization: Bearer [redacted]"),
            ("set DB_PASSWORD=letmein and go".into(), "set DB_PASSWORD=[redacted] and go"),
            ("export STRIPE_KEY=abc".into(), "export STRIPE_KEY=[redacted]"),
            ("api key: abcdefghijklmnop now".into(), "api key: [redacted] now"),
            ("DB_PASS: letmein\nnext".into(), "DB_PASS: [redacted]\nnext"),
            (
                "curl -u admin:letmein mysql://root:fa/ke@db".into(),
                "curl -u admin:[redacted] mysql://root:[redacted]@db",
            ),
            (format!("aws {}/{}", &filler[..19], &filler[..20]), "aws [redacted]"),
            ("mail o'neil+x@a.example.org, <zoë@müller.de>.".into(), "mail [redacted], <[redacted]>."),
            ("'a@b.co'にメール".into(), "'[redacted]'にメール"),
            ("pay with 4111 1111 1111 1111 12/28".into(), "pay with [redacted] 12/28"),
            ("order 7 3782-822463-10005, or 5555555555554444.".into(), "order 7 [redacted], or [redacted]."),
            ("**Password:** letmein".into(), "**Password:** [redacted]"),
            ("**Token**: hunter2 ok".into(), "**Token**: [redacted] ok"),
            ("'password' => 'let me', x".into(), "'password' => '[redacted]', x"),
            ("password := \"letmein\"".into(), "password := \"[redacted]\""),
            ("password: “let me” ok".into(), "password: “[redacted]” ok"),
            ("<db:Password>let me</db:Password>".into(), "<db:Password>[redacted]</db:Password>"),
            ("SECRET_KEY_BASE=abcdef ok".into(), "SECRET_KEY_BASE=[redacted] ok"),
            ("password=ab;cd&ef,gh1 ok".into(), "password=[redacted] ok"),
            (
                format!(r#""https://x:ghp_{filler}@a.test/@b","pg://me:hush@db/x""#),
                r#""https://x:[redacted]@a.test/@b","pg://me:[redacted]@db/x""#,
            ),
            ("redis://me:a@b/c@db/0".into(), "redis://me:[redacted]@db/0"),
            ("it is qRstuvWXYZAB/CDEFGHI/jKlmnoPQRSTUVWXYZab.".into(), "it is [redacted]."),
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
    fn secrets_go_as_they_are_pasted_from_code_logs_and_configs() {
        let (secret, key) = ("Kkzdrtsa93", format!("AKIA{}", "Z".repeat(16)));
        for form in [
            r#"{\"password\": \"{}\", \"n\": 1}"#,
            r#"os.environ["API_KEY"] = "{}""#,
            "ENV['SECRET_KEY'] = '{}'",
            "$config['db_password'] = '{}';",
            r#"props.put("api_key", "{}");"#,
            r#"client.setPassword("{}");"#,
            "API_KEY_PROD={} npm start",
            "DB_PASSWORD_STAGING: '{}'",
            "login --client-secret {} --verbose",
            "imaps://bob@corp.example:{}@mail",
            "Server=db;Password={};",
            "ENV GITHUB_TOKEN={}",
        ] {
            let redacted = redact(&form.replace("{}", secret));
            assert!(!redacted.contains(secret) && redacted.contains(MARK), "{redacted}");
        }
        assert_eq!(redact(r#"{\"password\": \"let me\", \"n\": 1}"#), r#"{\"password\": \"[redacted]\", \"n\": 1}"#);
        assert_eq!(redact(&format!(r"keys:\n{key}")), r"keys:\n[redacted]");
        assert_eq!(redact("open /u?mail=bob%40corp.example&x=1"), "open /u?mail=[redacted]&x=1");
        assert_eq!(redact("card 4111 - 1111 - 1111 - 1111 - thanks"), "card [redacted] - thanks");
    }

    #[test]
    fn ordinary_requests_are_untouched() {
        for text in [
            "my password is wrong, reset the token counter",
            "read secret notes2024.txt, open signature img_001.png and sort by primary_key customer_id2",
            "open sk-learn-tutorial-notebook.ipynb and reset my password: step by step",
            "open /Users/Robin/Documents/Projects/Reports1",
            "<task>send Bearer <token> and list my issues</task>",
            "set `API_KEY=` in .env and then run `npm start`",
            r#"open "http://localhost:3000" or http://localhost:3000/a@b"#,
            "set TOKEN_LIMIT=100000 and API_KEY_FILE=/run/key1, then explain the --client-secret option",
            "explain basic authentication and bearer tokens",
            "clone git@github.com:a/b.git, install left-pad@1.3.0 and @scope/pkg@latest, open logo@2x.png",
            "order 4111 1111 1111 1112 of 2026-01-31 12:00, at 1767225600000 or 0.4111111111111111",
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

    #[test]
    fn a_command_loses_variables_and_opaque_values() {
        let line = "env A=1 SENTRY_DSN=hush srv --env=B=hush --pat hush -k hush --key HUSH1== https://x.test/s/123e4567-e89b-12d3-a456-426614174000/mcp";
        let redacted = redact_command(&shlex::split(line).unwrap());
        assert!(
            !redacted.to_lowercase().contains("hush") && redacted.contains("https://x.test/s/[redacted]/mcp"),
            "{redacted}"
        );
        let plain = "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/notes";
        assert_eq!(redact_command(&shlex::split(plain).unwrap()), plain);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_card_goes_with_one_check_digit_in_ten(start in "[2-6][0-9]{14}", gap in " |-|", after in "|, .{0,9}") {
            let written = |last| {
                let number = format!("{start}{last}");
                format!("card {}{after}", [0, 4, 8, 12].map(|at| &number[at..at + 4]).join(&gap))
            };
            prop_assert_eq!((0..10).filter(|last| redact(&written(*last)).starts_with("card [redacted]")).count(), 1);
        }

        #[test]
        fn a_key_goes_whatever_surrounds_it(before in "\\PC{0,40}", key in "[A-Za-z0-9]{36}", after in "\\PC{0,40}") {
            let redacted = redact(&format!("{before} ghp_{key} {after}"));
            prop_assert!(!redacted.contains(&key));
        }
    }
}
