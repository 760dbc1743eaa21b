//! Secrets that only their place in a command line or a call gives away.

use super::text::{LONG, Text, entries, first, is_among, is_quote, last, leading, skip_blanks, skip_space};
use super::value::{bare, is_odd, is_place, is_placeholder, quoted, quoted_or_bare};
use super::vocabulary::is_common;

/// Where a flag has its secret.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    /// The secret is joined to the flag. After a space comes something else, unless the user slipped.
    Joined,
    /// The secret is joined to the flag, or is the next word.
    Value,
    /// The value is a user's name, then this sign, then the secret.
    Login(char),
    /// The secret is the word after the next.
    Second,
    /// The secret is the command's last word.
    Last,
}

/// Programs, and those of their flags that take a secret. Flags such as `--password` fall to the rule for assignments.
const FLAGS: [(&str, &str, Takes); 23] = [
    ("codecov", "-t", Takes::Value),
    ("mysql mysqldump mysqladmin mysqlimport mysqlsh mariadb mariadb-dump 7z 7za rar unrar", "-p", Takes::Joined),
    (
        "sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell",
        "-p",
        Takes::Value,
    ),
    ("sqlcmd bcp osql isql zip unzip mosquitto_pub mosquitto_sub ipmitool", "-P", Takes::Value),
    ("redis-cli valkey-cli", "-a AUTH", Takes::Value),
    ("ldapsearch ldapmodify ldapadd ldapdelete ldapwhoami add-generic-password", "-w", Takes::Value),
    ("ssh-keygen", "-N -P", Takes::Value),
    ("openssl", "-k -K", Takes::Value),
    ("snmpwalk snmpget", "-c -A -X", Takes::Value),
    ("secret", "--body -b", Takes::Value),
    ("secret", "--from-literal", Takes::Login('=')),
    ("snmp-server", "community", Takes::Value),
    ("net", "use", Takes::Last),
    ("nmcli", "password", Takes::Value),
    ("xfreerdp", "/p:", Takes::Joined),
    ("vault", "login unseal", Takes::Value),
    ("curl", "-u -U --user --proxy-user -su", Takes::Login(':')),
    ("http https xh", "-a --auth", Takes::Login(':')),
    ("smbclient rpcclient", "-U --user", Takes::Login('%')),
    ("lftp", "-u", Takes::Login(',')),
    ("rabbitmqctl net", "add_user change_password user", Takes::Second),
    ("htpasswd", "-b -bc -cb -nb -bn -Bb -bB -Bbn -nbB -Bbc", Takes::Last),
    ("wpa_passphrase", "*", Takes::Last),
];

/// After these words, `login` is a subcommand and no prose.
const WITH_LOGIN: &str = "docker podman nerdctl buildah skopeo crane oras registry az acr oc cf fly ibmcloud";

pub fn flags<'a>(text: &'a Text) -> Vec<&'a str> {
    let mut found = Vec::new();
    for (programs, flags, takes) in FLAGS {
        for program in text.find_any(programs) {
            let parent = last(text.before(program), 20).split_whitespace().next_back().unwrap_or_default();
            if text.lower(program) == "login" && !is_among(parent, WITH_LOGIN) {
                continue;
            }
            let after = text.after(program);
            let words = arguments(text, after.strip_prefix(".exe").unwrap_or(after));
            for (at, word) in words.iter().enumerate() {
                let is_flag = |flag: &&str| {
                    word == flag || *flag == "*" || ((flag.len() == 2 || flag.ends_with(':')) && word.starts_with(flag))
                };
                let long = word.split_once('=').map(|(name, _)| name).filter(|name| is_among(name, flags));
                let Some(flag) = entries(flags).find(is_flag).or(long) else { continue };
                let joined = word.get(flag.len()..).unwrap_or_default().trim_start_matches('=');
                let value = match takes {
                    Takes::Last => words.last().copied(),
                    Takes::Second => words.get(at + 2).copied().filter(|_| at == 0),
                    _ if !joined.is_empty() => Some(quoted_or_bare(text, &text.plain[text.start(joined)..])),
                    Takes::Joined => words.get(at + 1).copied().filter(|next| is_odd(next) && !next.starts_with('-')),
                    _ => words.get(at + 1).copied().filter(|next| !next.starts_with('-')),
                };
                // A subcommand is also a word of prose, as in "the vault login page".
                let value = value.filter(|value| {
                    flag.starts_with(['-', '/']) || is_among(flag, "password community") || is_odd(value)
                });
                found.extend(match takes {
                    // A key may stand in the user's place, with no password.
                    Takes::Login(sign) => value.and_then(|login| match login.split_once(sign) {
                        Some((user, "")) => Some(user),
                        Some((_, password)) => Some(password),
                        None => text.after(login).starts_with(sign).then_some(login),
                    }),
                    _ => value,
                });
                // The same flag once more is another program's.
                if program == "sshpass" || takes == Takes::Joined {
                    break;
                }
            }
        }
    }
    for echo in text.find_any("echo printf") {
        let words = arguments(text, text.after(echo));
        let Some(word) = words.last() else { continue };
        let reader = leading(first(text.after(word), 120), |sign| sign != '\n');
        if entries("--password-stdin chpasswd --stdin --with-token kinit").any(|sign| reader.contains(sign))
            || reader.contains("sudo -S")
        {
            found.push(word.split_once(':').filter(|_| reader.contains("chpasswd")).map_or(word, |(_, secret)| secret));
        }
    }
    found.retain(|secret| !is_placeholder(secret) && !is_common(secret));
    found
}

/// The words after a program's name, without their quotes, up to the command's end.
fn arguments<'a>(text: &'a Text, mut rest: &'a str) -> Vec<&'a str> {
    let mut words = Vec::new();
    let start = text.start(rest);
    while rest.starts_with([' ', '\t']) && words.len() < 24 && text.start(rest) - start < 4 * LONG {
        rest = skip_blanks(rest);
        if let Some(next) = rest.strip_prefix('\\').filter(|next| skip_blanks(next).starts_with('\n')) {
            rest = skip_space(next);
        }
        if rest.is_empty() || rest.starts_with(['|', '&', ';', '\n', '>', '<']) {
            break;
        }
        let inside = quoted(text, rest);
        let word = inside.unwrap_or_else(|| leading(first(rest, LONG), |sign| !sign.is_whitespace()));
        words.push(inside.unwrap_or_else(|| bare(text, word)));
        rest = &text.after(word)[usize::from(inside.is_some())..];
    }
    words
}

/// The password that follows a user's name: in a call such as `login("ann", "…")`, or as in "login: ann / …".
pub fn login_calls<'a>(text: &'a Text) -> Vec<&'a str> {
    const CALLS: &str = "login auth authenticate credential credentials getconnection connect mysqli pdo signin andpassword jwt.sign jwt.verify jwt.encode jwt.decode createhmac";
    let mut found = Vec::new();
    for call in entries(CALLS).flat_map(|call| text.find(call)) {
        let Some(mut rest) = text.after(call).trim_start_matches([' ', '=']).strip_prefix('(') else { continue };
        let mut values = Vec::new();
        while values.len() < 4 {
            rest = skip_space(rest);
            let inside = quoted(text, rest);
            values.push(inside);
            let end = inside.map_or_else(
                || text.after(leading(first(rest, 60), |sign| !",)".contains(sign))),
                |inside| &text.after(inside)[1..],
            );
            let Some(next) = end.strip_prefix(',') else { break };
            rest = next;
        }
        // A database's calls take its address first.
        if text.lower(call) == "connect" && values.len() < 3 {
            continue;
        }
        let place = if text.lower(call).starts_with("jwt") { 1 } else { values.len().clamp(2, 3) - 1 };
        found.extend(values.get(place).copied().flatten());
    }
    for label in text
        .find_any("login creds credentials u/p zugangsdaten логин доступ доступы 账号 账户")
        .into_iter()
        .chain(["log in", "sign in"].into_iter().flat_map(|words| text.find(words)))
    {
        // In a pasted chat, the answer to a question about a login is on the next line.
        let said = first(text.after(label), 100);
        let said = &said[..said.match_indices('\n').nth(1).map_or(said.len(), |(at, _)| at)];
        let is_apart = !last(text.before(label), 1).contains('/')
            && !said.starts_with(|sign: char| sign.is_ascii_alphanumeric() || sign == '/');
        let mut gaps = said.match_indices(['/', ':', '|', '\\', '-']).filter(|(at, _)| *at > 2 && is_apart);
        let pair = gaps.find_map(|(at, sign)| {
            let (user, rest) = (said[..at].split_whitespace().next_back()?, &said[at + 1..]);
            let value = quoted_or_bare(text, if sign == ":" { rest } else { skip_blanks(rest) });
            let is_spaced = rest.starts_with(' ');
            // Prose has dashes and bars too, so what follows one must have a sign that passwords are made with.
            let is_parted = "/:".contains(sign) || (is_spaced && value.contains(['@', '#', '$', '%', '!', '+', '=']));
            let is_path = user.contains(['/', ':']) || (value.contains('/') && !is_spaced);
            let is_pair = is_parted && !is_path && !is_quote(user.chars().next_back()?);
            (is_pair && value.len() >= 6 && is_odd(value) && value.contains(char::is_alphabetic) && !is_place(value))
                .then_some(value)
        });
        found.extend(pair);
    }
    found.retain(|secret| !is_placeholder(secret));
    found
}
