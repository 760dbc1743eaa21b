//! Secrets in addresses and in HTTP's headers.

use regex::regex;

use super::text::{LONG, Text, first, group, is_among, is_quote, is_unspaced, last, leading, skip_blanks, trailing};
use super::value::{bare, has_digit, is_odd, is_opaque, is_placeholder};
use super::vocabulary::is_in_identifier;

fn is_in_url(sign: char) -> bool {
    !sign.is_whitespace() && !is_unspaced(sign) && !"\"`<>".contains(sign)
}

/// The password before a host: in a URL, in Go's `user:…@tcp(db)`, and in Oracle's `user/…@db:1521`.
pub fn logins<'a>(text: &'a Text) -> Vec<&'a str> {
    const ORACLE: &str = "sqlplus expdp impdp rman sqlldr connect conn";
    let mut found = Vec::new();
    for at in text.find("@") {
        let word = trailing(last(text.before(at), 2 * LONG), |sign| !sign.is_whitespace() && sign != '"');
        if let Some((scheme, login)) = word.rsplit_once("://") {
            let (user, password) = login.split_once(':').unwrap_or((login, &login[login.len()..]));
            let is_port = scheme.trim_end_matches('s').ends_with("http") && regex!("^[0-9]+[/?]").is_match(password);
            if !user.contains(['/', '?']) && !is_port && !password.ends_with('/') {
                found.push(password);
                found.extend(Some(user).filter(|user| is_opaque(user)));
            }
        } else if let word = word.rsplit_once("thin:").map_or(word, |(_, login)| login)
            && word.contains([':', '/'])
            && let Some(login) = group(word, regex!(r"^[[:word:]'`-]*(?:=[[:word:]'`-]*)?([:/][^/\[(]*)$"))
        {
            let host = first(text.after(at), LONG);
            let is_service = regex!("^[[:word:].-]*[:/(]").is_match(host) && !host.starts_with("sha");
            let is_oracle = last(text.before(word), 40).split_whitespace().any(|word| is_among(word, ORACLE));
            let is_login = match login.starts_with(':') {
                true => is_service || (is_odd(login) && !host.starts_with("sha")),
                false => (is_service || is_oracle) && !word.starts_with('/'),
            };
            if is_login {
                found.push(&login[1..]);
            }
        }
    }
    found.retain(|secret| !is_placeholder(secret));
    found
}

/// Parameters whose names mean a secret only in a URL. The rule for assignments takes `token`, `password` and the like.
pub fn parameters<'a>(text: &'a Text) -> Vec<&'a str> {
    const NAMES: &str = "code key sig signature auth authorization jwt ticket sid session sessionid jsessionid phpsessid \
        otp sas hmac appid code_verifier assertion client_assertion samlresponse oobcode x-amz-signature x-goog-signature";
    let value = |equals: &'a str| {
        let name = trailing(last(text.before(equals), 20), is_in_identifier);
        let is_listed = text.before(name).ends_with(['?', '&', '#', ';']) && is_among(text.lower(name), NAMES);
        let value = bare(text, text.after(equals));
        // A short code names a country, a currency or an error.
        let is_short_code = name == "code" && value.len() <= 3;
        (is_listed && !is_short_code && !is_placeholder(value)).then_some(value)
    };
    text.find("=").into_iter().filter_map(value).collect()
}

/// Addresses that let anybody in who knows the rest of their path.
pub fn webhooks<'a>(text: &'a Text) -> Vec<&'a str> {
    const SERVICES: &str = "hooks.slack.com/services/ hooks.slack.com/workflows/ hooks.slack.com/triggers/ \
        discord.com/api/webhooks/ discordapp.com/api/webhooks/ office.com/webhook hooks.zapier.com/hooks/ \
        api.telegram.org/bot /with/key/ hc-ping.com/ mcp.zapier.com/api/mcp/s/";
    const FOLDERS: &str =
        "hook/ hooks/ webhook/ webhooks/ reset/ reset-password/ password-reset/ invite/ verify/ magic-link/ token/";
    let path = |start: &'a str| {
        let path = leading(first(text.after(start), LONG), |sign| is_in_url(sign) && !"')]".contains(sign));
        path.trim_end_matches(['.', ','])
    };
    let known = SERVICES.split(' ').flat_map(|service| text.find(service)).map(path);
    let is_in_address = |folder: &&str| trailing(last(text.before(folder), LONG), is_in_url).contains("://");
    let others = text.find_any(FOLDERS).into_iter().filter(is_in_address).map(path).filter(|path| is_opaque(path));
    known.chain(others).filter(|path| !is_placeholder(path)).collect()
}

pub fn authorizations<'a>(text: &'a Text) -> Vec<&'a str> {
    const SCHEMES: &str = "bearer basic token bot apikey api-key key ssws splunk ntlm negotiate oauth";
    // In a variable such as OTEL_EXPORTER_OTLP_HEADERS, each service has its own name for the header with its key.
    let mut found = text.search(&["_headers="], || regex!(r#"[=,"'][[:word:]-]+=([^\s,"']+)"#));
    found.retain(|value| is_opaque(value));
    for scheme in text.find_any("bearer basic") {
        let value = bare(text, skip_blanks(text.after(scheme)));
        // "Basic authentication" is prose, and "Basic dXNlcjpwdw==" is not.
        let capitals = value.chars().filter(char::is_ascii_uppercase).count();
        let is_no_word = has_digit(value) || (capitals >= 3 && value.contains(char::is_lowercase));
        if text.start(value) > text.end(scheme) && value.len() >= 8 && is_no_word {
            found.push(value);
        }
    }
    for header in text.find("authorization") {
        let operator = leading(first(text.after(header), 8), |sign| is_quote(sign) || " :=>,]".contains(sign));
        let word = bare(text, text.after(operator));
        // Where the header is encoded as in a URL, the scheme and its secret are one word.
        let scheme = leading(word, |sign| sign != ' ' && sign != '+');
        if !operator.contains([':', '=', '"', '\'']) {
            continue;
        } else if is_among(text.lower(scheme), SCHEMES) {
            let rest = text.after(scheme);
            found.push(bare(text, skip_blanks(rest.strip_prefix('+').unwrap_or(rest))));
        } else if word.len() >= 8 && is_odd(word) {
            found.push(word);
        }
    }
    found.retain(|secret| !is_placeholder(secret));
    found
}

/// Any cookie may be a login, so each value goes, other than an attribute's.
pub fn cookies<'a>(text: &'a Text) -> Vec<&'a str> {
    let mut found = Vec::new();
    let flags = text.find(" -b ").into_iter().filter(|flag| last(text.before(flag), 2 * LONG).contains("curl"));
    for header in text.find("cookie").into_iter().chain(flags) {
        let rest = text.after(header);
        let operator = leading(first(rest, 8), |sign| is_quote(sign) || "s :=>,]".contains(sign));
        let mut rest = text.after(operator);
        for _ in 0..64 {
            let name = leading(first(rest, 80), |sign| is_in_identifier(sign) || sign == '.');
            let Some(next) = text.after(name).strip_prefix('=') else { break };
            let next = next.strip_prefix('"').unwrap_or(next);
            let is_in_value = |sign: char| sign != ';' && is_in_url(sign) && sign != '\'';
            let value = leading(first(next, 16 * LONG), is_in_value);
            if !is_among(text.lower(name), "path domain expires max-age samesite") && !is_placeholder(value) {
                found.push(value);
            }
            let Some(next) = text.after(value).trim_start_matches('"').strip_prefix(';') else { break };
            rest = skip_blanks(next);
        }
    }
    found
}
