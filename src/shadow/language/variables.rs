//! The variables by which a model is reached, in files. A monitor that a host starts gets none from the shell.

use std::path::Path;

use serde_json::Value;

use crate::providers::{Provider, WITHHELD};

/// Lines of `VARIABLE=value`, as a shell takes them. A line with no name, such as a key alone, has the empty name.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let named = |line: &str| {
        let (name, value) = line.trim_start_matches("export ").split_once('=')?;
        let (name, value) = (name.trim(), value.trim());
        // A key in base64 or base32 ends with such signs, and so does a variable that was left empty.
        let is_unset = value.is_empty() && name.contains('_') && name == name.to_uppercase();
        if value.chars().all(|sign| sign == '=') && !is_unset {
            return None;
        }
        let unquoted = serde_json::from_str(value).unwrap_or_else(|_| value.trim_matches(['"', '\'']).to_owned());
        Some((name.to_owned(), unquoted))
    };
    lines.map(|line| named(line).unwrap_or_else(|| (String::new(), line.to_owned()))).collect()
}

pub fn line(name: &str, value: &str) -> String {
    let is_plain = value.chars().all(|sign| sign.is_ascii_graphic() && !"\"'".contains(sign));
    let is_plain = is_plain && value.contains(|sign| sign != '=');
    if is_plain { format!("{name}={value}\n") } else { format!("{name}={}\n", Value::from(value)) }
}

/// The provider's variables for a gateway that a host has, and that were kept from this monitor.
pub fn withheld(provider: &Provider) -> Vec<&'static str> {
    let Some(folder) = std::env::var_os(WITHHELD) else { return Vec::new() };
    provider.gateway_variables.iter().copied().filter(|name| Path::new(&folder).join(name).exists()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_is_read_back() {
        for value in ["sk-1==", "", "a: 1\nb: \"2\"", r"C:\new folder", "'x'", "12"] {
            assert_eq!(parse(&line("NAME", value)), [("NAME".into(), value.into())]);
        }
        assert_eq!(parse("# a key\r\nc2s1Zg==\r\n"), [(String::new(), "c2s1Zg==".into())]);
        for key in ["MFRGGZDFMZTWQ2LK42======", "MFRGGZA=", "12345678==", "AB_CD=="] {
            assert_eq!(parse(key), [(String::new(), key.into())]);
        }
        assert_eq!(parse("OPENAI_API_KEY="), [("OPENAI_API_KEY".into(), String::new())]);
    }
}
