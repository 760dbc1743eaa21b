//! Secrets that are known by their own shape.

use regex::regex;

use super::text::{LONG, Text, entries, first, group, is_among, is_quote, last, leading, starts_with_any};
use super::value::{changes, has_digit};
use super::vocabulary::is_in_identifier;

/// The prefixes that issuers give their keys, by the fewest signs that follow. Most are those that gitleaks knows.
const PREFIXES: [(usize, &str); 4] = [
    (
        8,
        "sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or- sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ whsec_ \
         ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- glcbt- gldt- glffct- glft- glimt- glagent- gloas- glptt- \
         glsoat- GR1348941 xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp- lin_api_ lin_oauth_ ya29. \
         GOCSPX- FLWSECK AGE-SECRET-KEY-",
    ),
    (
        16,
        "AKIA ASIA ABIA ACCA LTAI AKID sm_aat_ sm_pat_ sm_sat_ dckr_pat_ dckr_oat_ sb_secret_ sbp_ pypi- tskey- tvly- \
         sq0atp- sq0csp- shpat_ shpca_ shppa_ shpss_ shippo_live_ shippo_test_ duffel_live_ duffel_test_ sntrys_ sntryu_ \
         pscale_tkn_ pscale_pw_ pscale_oauth_ doo_v1_ dop_v1_ dor_v1_ dp.pt. dp.st. dp.sa. dp.ct. hvs. hvb. hvr. glc_ \
         glsa_ xkeysib- xsmtpsib- rubygems_ CLOJARS_ PMAK- HRKU- NRAK- NRII- ATATT ATBB figd_ lsv2_ pplx- nvapi- pcsk_ \
         sha256~ bedrock-api-key- s-s4t2 ops_eyJ fio-u- dt0c01.",
    ),
    (
        20,
        "sk- sk_ hf_ api_org_ npm_ gsk_ ntn_ secret_ xai- r8_ re_ fc- csk- phx_ napi_ nfp_ rnd_ SG. fo1_ fm1a_ fm1r_ \
         fm2_ pnu_ pul- rdme_ sgp_ ico- p8e- tk-us- A3- API- EAAA sk.eyJ eyJ 1//0",
    ),
    (30, "AIza AKCp cmVmd ABSK EZAK EZTK EAA dapi 4b1d key- pat pat. sat. sl. v1.0- SK ZXlK"),
];

pub fn known_tokens<'a>(text: &'a Text) -> Vec<&'a str> {
    let is_in_token = |sign: char| is_in_identifier(sign) || "~.+/=".contains(sign);
    let mut found = Vec::new();
    for (shortest, prefixes) in PREFIXES {
        for prefix in entries(prefixes) {
            for start in text.find_any(&prefix.to_ascii_lowercase()).into_iter().filter(|start| *start == prefix) {
                let rest = first(text.after(start), LONG);
                let head =
                    leading(rest, |sign| is_in_identifier(sign) || (sign == '.' && prefix.ends_with(['J', '.'])));
                let piece = head.split(['-', '_', '.']).max_by_key(|piece| piece.len()).unwrap_or_default();
                // A prefix that ordinary names have too needs more to show that no words follow it.
                let is_key = match shortest {
                    8 => has_digit(head) || head.contains(char::is_uppercase) || piece.len() >= 16,
                    16 => has_digit(piece) || changes(piece) >= 6 || piece.len() >= 16,
                    _ if prefix == "hf_" || prefix == "A3-" => {
                        piece.len() >= shortest || !head.contains(char::is_lowercase)
                    }
                    _ => piece.len() >= 14 && (has_digit(piece) || changes(piece) * 2 >= piece.len()),
                };
                let dotted = leading(rest, |sign| is_in_identifier(sign) || sign == '.');
                if is_key && dotted.len() >= shortest {
                    let body = leading(rest, is_in_token).trim_end_matches('.');
                    found.push(&text.plain[text.start(start)..text.end(body)]);
                }
            }
        }
    }
    // A Telegram bot's token starts with its number, and Azure and Terraform put their marks in the middle.
    let marked = || regex!(r"(?-u)[\w~.]{0,20}(?:\d:AA|\dQ~|\.atlasv1\.)[\w~.-]{29,}[\w~-]");
    [found, text.search(&[":aa", "q~", ".atlasv1."], marked)].concat()
}

/// The blocks of PEM, OpenSSH, PGP and PuTTY. One that is cut short takes the rest of the text.
pub fn private_keys<'a>(text: &'a Text) -> Vec<&'a str> {
    let pem = || regex!(r"(?s)-[- ]{0,5}(?i:begin) [^-\n]*(?:PRIVATE KEY|Static key).*?(?:-END [^-\n]*-*|$)");
    let putty = || regex!(r"(?s)Private-Lines:.*?(?:Private-MAC:[^-\n]*-*|$)");
    [text.search(&["private key", "static key"], pem), text.search(&["private-lines:"], putty)].concat()
}

/// A hexadecimal number of 32 digits or more that stands alone is a key, unless it is called a hash or an id, or is as
/// long as a commit's.
pub fn hexadecimal_keys<'a>(text: &'a Text) -> Vec<&'a str> {
    const OTHER_THINGS: &str = "digest sum commit rev etag fingerprint id trace span container image tx";
    let is_key = |run: &&str| {
        let (before, after) = (last(text.before(run), 40), first(text.after(run), 30));
        // Some services take their key in the path, after the API's version.
        let is_alone = !before.ends_with(['/', '@']) || regex!("/v[/1-4]*/$").is_match(before);
        let has_ending = after.strip_prefix('.').is_some_and(|ending| ending.starts_with(char::is_alphabetic));
        let goes_on = has_ending || after.starts_with('/') || after.starts_with("  ");
        let mut words =
            [before, after].into_iter().flat_map(|part| text.lower(part).split(|sign: char| !sign.is_alphanumeric()));
        is_alone
            && !goes_on
            && !words.any(|word| is_among(word, OTHER_THINGS) || starts_with_any(word, "sha hash checksum md5"))
    };
    let runs = text.plain.split(|sign: char| !sign.is_ascii_alphanumeric());
    runs.filter(|run| run.len() >= 32 && run.len() != 40 && run.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .filter(is_key)
        .collect()
}

/// Random base64 keeps changing between capitals, small letters and digits. Names, paths, hashes and UUIDs do not.
pub fn random_runs<'a>(text: &'a Text) -> Vec<&'a str> {
    let percent = |run: &str, kind: fn(&u8) -> bool| 100 * run.bytes().filter(kind).count() / run.len();
    let has_both_cases = |run: &str, least| {
        percent(run, u8::is_ascii_uppercase) >= least && percent(run, u8::is_ascii_lowercase) >= least
    };
    let is_random = |run: &&str| {
        let is_unbroken = !run.contains(['-', '_', '/']) && !run.chars().all(|sign| sign.is_ascii_hexdigit());
        let runs_of_digits = run.split(|sign: char| !sign.is_ascii_digit()).filter(|digits| !digits.is_empty()).count();
        let changing = 100 * changes(run) / run.len();
        (has_both_cases(run, 1) && has_digit(run) && changing >= 45)
            || (has_both_cases(run, 30) && changing >= 35)
            || (is_unbroken && runs_of_digits >= 4)
    };
    let mut found = Vec::new();
    for run in
        text.plain.split(|sign: char| !is_in_identifier(sign) && !"+/".contains(sign)).filter(|run| run.len() >= 32)
    {
        // A path has whole words in it, and so few capitals. The secret keys of AWS have forty signs.
        let is_base64 = !run.contains(['-', '_']) && has_both_cases(run, 20);
        if is_base64 && (is_random(&run) || (run.len() == 40 && percent(run, u8::is_ascii_uppercase) >= 30)) {
            found.push(run);
        }
        found.extend(run.split('/').filter(|part| part.len() >= 32).filter(is_random));
    }
    found
}

/// A word with all that a password's rules ask for: capitals, small letters, a digit and a sign.
pub fn strong_passwords<'a>(text: &'a Text) -> Vec<&'a str> {
    let words = text.plain.split(|sign: char| !sign.is_ascii_graphic() || is_quote(sign));
    let trimmed = words
        .map(|word| word.trim_start_matches(['(', '*', '@', '#', '$']).trim_end_matches(['.', ',', ';', ')', '*']));
    let is_strong = |word: &&str| {
        let is_sign = |sign: char| "!@#$%^&*".contains(sign);
        let is_issue =
            word.rsplit_once('#').is_some_and(|(_, number)| number.trim_start_matches('L').parse::<u16>().is_ok());
        (8..=40).contains(&word.len())
            && word.chars().all(|sign| is_in_identifier(sign) || is_sign(sign))
            && [char::is_uppercase, char::is_lowercase, char::is_numeric].iter().all(|kind| word.contains(*kind))
            && word.contains(is_sign)
            && !is_issue
            && !word.starts_with('-')
    };
    trimmed.filter(is_strong).collect()
}

/// The forms of `/etc/shadow` and `.htpasswd`, from which a weak password can be worked out.
pub fn password_hashes<'a>(text: &'a Text) -> Vec<&'a str> {
    let starts =
        text.find_any("$1$ $2a$ $2b$ $2y$ $5$ $6$ $y$ $apr1$ $argon2 $scrypt$ $pbkdf2 pbkdf2_sha256$ {sha} {ssha}");
    let body = |start| group(first(text.after(start), LONG), regex!("^[[:alnum:]$./+=,-]{19,}[[:alnum:]$/+=-]"));
    starts.into_iter().filter_map(|start| Some(&text.plain[text.start(start)..text.end(body(start)?)])).collect()
}
