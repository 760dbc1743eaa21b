//! Values as people type them, in flags, variables and the config file. An error says what was expected.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::routing::Millis;

pub fn text(value: &str) -> Result<String, String> {
    if value.is_empty() { Err("it must not be empty".into()) } else { Ok(value.to_owned()) }
}

pub fn list(value: &str) -> Result<Vec<String>, String> {
    Ok(value.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
}

/// A list whose items may hold commas.
pub fn lines(value: &str) -> impl Iterator<Item = &str> {
    value.lines().map(str::trim).filter(|item| !item.is_empty())
}

pub fn size(value: &str) -> Result<u64, String> {
    let lower = value.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(|sign: char| sign.is_alphabetic()).unwrap_or(lower.len()));
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["k", "m", "g", "t"].iter().position(|known| *known == prefix);
    match number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * base.powi(power as i32 + 1)) {
        Some(bytes) if bytes >= 1.0 => Ok(bytes as u64),
        _ => Err("use a size with its unit, such as 500MB or 10GB".into()),
    }
}

pub fn path(value: &str) -> Result<PathBuf, String> {
    super::home::expand_tilde(Path::new(&text(value)?)).map_err(|error| error.to_string())
}

pub fn switch(value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("use true or false".into()),
    }
}

pub fn share(value: &str) -> Result<f64, String> {
    let share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| "use a number from 0 to 1, such as 0.25".into())
}

pub fn count(value: &str) -> Result<u64, String> {
    value.parse().map_err(|_| "use a whole number, such as 300".into())
}

pub fn up_to<const MOST: u8, T: From<u8>>(value: &str) -> Result<T, String> {
    let count = value.parse().ok().filter(|count| (1..=MOST).contains(count));
    count.map(T::from).ok_or_else(|| format!("use a whole number from 1 to {MOST}"))
}

pub fn threads(value: &str) -> Result<usize, String> {
    up_to::<64, _>(value)
}

pub fn span(value: &str) -> Result<Millis, String> {
    // To the parser `m` is a minute and `M` a month; no other unit depends on its case.
    let span = humantime::parse_duration(value).or_else(|_| humantime::parse_duration(&value.to_lowercase()));
    let span = span.ok().map(crate::system::millis).filter(|&span| span > 0);
    span.ok_or_else(|| "use a span with its unit, such as 90min, 24h or 7d".into())
}

/// For a span that decides what is deleted, where six months must not be taken for six minutes.
pub fn no_bare_m(value: &str) -> Result<&str, String> {
    match value.strip_suffix('m').map(str::trim).filter(|number| number.parse::<f64>().is_ok()) {
        Some(number) => Err(format!("write {number}min or {number}months")),
        None => Ok(value),
    }
}

/// The time until now.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Period {
    Last(Millis),
    From(Millis),
}

impl Period {
    pub fn start(self) -> Millis {
        match self {
            Self::Last(span) => crate::system::before(span),
            Self::From(time) => time,
        }
    }
}

pub fn since(value: &str) -> Result<Millis, String> {
    period(value).map(Period::start)
}

/// A span back from now, a date or a time.
pub fn period(value: &str) -> Result<Period, String> {
    if let Ok(span) = span(value) {
        return Ok(Period::Last(span));
    }
    let time =
        humantime::parse_rfc3339_weak(value).or_else(|_| humantime::parse_rfc3339(&format!("{value}T00:00:00Z")));
    let since_epoch = time.ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    since_epoch
        .map(|time| Period::From(crate::system::millis(time)))
        .ok_or_else(|| "use a span such as 24h or 7d, or a date such as 2026-01-31".into())
}

pub fn address(value: &str) -> Result<SocketAddr, String> {
    let lower = value.to_lowercase();
    let port = lower.strip_prefix("localhost:").unwrap_or(&lower);
    let address = port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port))).or_else(|_| value.parse());
    address.map_err(|_| "use an IP address and a port, such as 127.0.0.1:19464".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(span("7D"), Ok(7 * 86_400_000));
        assert_eq!(span("2 hours"), Ok(7_200_000));
        assert_eq!(since("1970-01-02"), Ok(86_400_000));
        assert_eq!(address("LocalHost:80"), address("127.0.0.1:80"));
        assert_eq!(address("80"), address("127.0.0.1:80"));
        assert_eq!(switch("False"), Ok(false));
        assert_eq!([size("1.5 GB"), size("2mib"), size("3k")], [Ok(1_500_000_000), Ok(2 << 20), Ok(3000)]);
    }

    #[test]
    fn doubtful_values_are_refused() {
        assert!(span("7").is_err() && span("0s").is_err());
        assert!(share("50").is_err() && share("NaN").is_err() && share("0,5").is_err());
        assert!(address("example.test:80").is_err());
        assert!(size("500").is_err() && size("-1GB").is_err() && size("1 gigs").is_err());
    }
}
