//! Card numbers and e-mail addresses.

use regex::regex;

use super::text::{Text, first, group, is_unspaced, last, leading, trailing};

/// Card numbers, whole or in groups. An expiry date or a second number may follow at once.
pub fn cards<'a>(text: &'a Text) -> Vec<&'a str> {
    let (mut found, mut rest) = (Vec::new(), text.plain.as_str());
    while let Some(start) = rest.find(|sign: char| sign.is_ascii_digit()) {
        rest = &rest[start..];
        let before = text.before(rest);
        let word = trailing(last(before, 8), |sign| sign.is_ascii_alphanumeric());
        let is_in_word = !matches!(text.lower(word), "" | "cc" | "card");
        let is_fraction =
            before.strip_suffix('.').is_some_and(|whole| whole.ends_with(|sign: char| sign.is_ascii_digit()));
        let card = card(rest).filter(|_| !is_in_word && !is_fraction);
        found.extend(card);
        rest = text.after(card.unwrap_or_else(|| leading(rest, |sign| sign.is_ascii_digit())));
    }
    found
}

/// The longest number at the start that has an issuer's first digits, 13 to 19 digits, and Luhn's check digit.
fn card(text: &str) -> Option<&str> {
    let (mut digits, mut end, mut found) = (Vec::new(), 0, None);
    while digits.len() < 19 {
        let group = leading(first(&text[end..], 20), |sign| sign.is_ascii_digit());
        digits.extend(group.bytes().map(|digit| u32::from(digit - b'0')));
        end += group.len();
        let doubled = |(place, digit): (usize, &u32)| if place % 2 == 1 { 2 * digit % 10 + digit / 5 } else { *digit };
        let is_card = (13..=19).contains(&digits.len())
            && (22..70).contains(&(10 * digits[0] + digits[1]))
            && digits.iter().rev().enumerate().map(doubled).sum::<u32>() % 10 == 0;
        if is_card && !group.is_empty() && !text[end..].starts_with(|sign: char| sign.is_ascii_alphabetic()) {
            found = Some(&text[..end]);
        }
        let gap = leading(first(&text[end..], 8), |sign| sign.is_whitespace() || "-._/,|*+:•ー".contains(sign));
        // Only a first group of four, as cards print it, tells a card from a list of other numbers.
        if gap.is_empty()
            || gap.contains(", ")
            || !(4..=8).contains(&group.len())
            || (digits.len() == group.len() && group.len() % 4 != 0)
        {
            break;
        }
        end += gap.len();
    }
    found
}

pub fn addresses<'a>(text: &'a Text) -> Vec<&'a str> {
    let is_letter = |sign: char| sign.is_alphanumeric() && !is_unspaced(sign);
    let address = |at: &'a str| {
        let user = trailing(last(text.before(at), 128), |sign| is_letter(sign) || "._%+-'".contains(sign));
        let user = user.trim_start_matches('\'');
        let domain = leading(first(text.after(at), 255), |sign| is_letter(sign) || ".-".contains(sign));
        if user.is_empty() || !domain.contains('.') {
            return None;
        }
        let domain =
            group(domain, regex!(r"^(.*\.(?:[a-zA-Z]{2}|[a-zA-Z]?[[:^ascii:]])[a-zA-Z[:^ascii:]]*)(?:[.-]|$)"))?;
        // A Git remote's user is no address, and neither is an image such as `logo@2x.png`.
        let is_image = matches!(domain.as_bytes(), [b'1'..=b'4', b'x', b'.', ..]);
        let is_password =
            text.before(user).ends_with(':') && last(text.before(user), 80).rsplit(' ').next()?.contains("://");
        let is_address = user != "git" && !is_image && !is_password;
        is_address.then(|| &text.plain[text.start(user)..text.end(domain)])
    };
    text.find("@").into_iter().filter_map(address).collect()
}
