//! Takes secrets out of text before it is written anywhere.
//!
//! The hook is a new process for each prompt, so a rule compiles a pattern only once it has found its own words. It
//! looks a bounded way around them, or reads the text once, which keeps the time linear.

mod command;
mod named;
mod personal;
mod programs;
mod shapes;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod value;
mod vocabulary;
mod web;

pub use command::{harmless_words, is_secret_flag, redact_command, redact_command_line, redact_output, starts_another};
use text::Text;

pub const MARK: &str = "[redacted]";
/// Taking one secret out can lay another bare. A text that still changes after this many passes goes whole.
const MOST_PASSES: usize = 6;

/// A rule returns the parts of the text that are secret.
type Rule = for<'a> fn(&'a Text<'a>) -> Vec<&'a str>;

/// The manual lists the rules under these names.
const RULES: [(&str, Rule); 21] = [
    ("private-key", shapes::private_keys),
    ("known-token", shapes::known_tokens),
    ("random-run", shapes::random_runs),
    ("hexadecimal-key", shapes::hexadecimal_keys),
    ("password-shape", shapes::strong_passwords),
    ("password-hash", shapes::password_hashes),
    ("assignment", named::assignments),
    ("sibling-value", named::sibling_values),
    ("sentence", named::sentences),
    ("table-column", tables::columns),
    ("secret-manifest", tables::secret_manifests),
    ("password-file", tables::password_files),
    ("command-flag", programs::flags),
    ("login-call", programs::login_calls),
    ("address-login", web::logins),
    ("url-parameter", web::parameters),
    ("webhook", web::webhooks),
    ("authorization", web::authorizations),
    ("cookie", web::cookies),
    ("card-number", personal::cards),
    ("email-address", personal::addresses),
];

/// Redacting the result again changes nothing.
pub fn redact(text: &str) -> String {
    let mut kept = text.to_owned();
    for _ in 0..MOST_PASSES {
        let text = Text::new(&kept);
        let redacted = text.without(RULES.iter().flat_map(|(_, rule)| rule(&text)).collect());
        if redacted == kept {
            return kept;
        }
        kept = redacted;
    }
    MARK.into()
}
