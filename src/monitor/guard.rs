//! Who may talk to the monitor. On loopback the danger is a web page in the user's browser; elsewhere, anyone.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use crate::config::MonitorSettings;
use crate::proxy::remote::is_local;

pub type Refusal = (StatusCode, String);

const OPEN_PATHS: [&str; 2] = ["/metrics", "/healthz"];

pub fn check(settings: &MonitorSettings, path: &str, headers: &HeaderMap) -> Result<(), Refusal> {
    let value = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if settings.listen.ip().is_loopback() {
        check_names(&settings.allowed_hosts, value(header::HOST), value(header::ORIGIN))?;
    }
    let needs_token = settings.token.is_some() || !settings.listen.ip().is_loopback();
    if needs_token && !OPEN_PATHS.contains(&path) {
        check_token(settings.token.as_deref(), offered_token(headers))?;
    }
    Ok(())
}

fn check_names(allowed: &[String], host: Option<&str>, origin: Option<&str>) -> Result<(), Refusal> {
    let is_listed = |authority: &Authority| {
        allowed.iter().any(|name| name.eq_ignore_ascii_case(authority.host()) || *authority == name.as_str())
    };

    let host =
        host.and_then(|host| host.parse::<Authority>().ok()).filter(|host| is_local(host.host()) || is_listed(host));
    // A page that some other program serves on localhost is as foreign as any.
    let is_own = |origin: &str| {
        let origin = origin.parse::<Uri>().ok().and_then(|origin| origin.authority().cloned());
        origin.is_some_and(|origin| Some(&origin) == host.as_ref() || is_listed(&origin))
    };
    let foreign = if host.is_none() { Some("Host") } else { origin.filter(|origin| !is_own(origin)).map(|_| "Origin") };
    foreign.map_or(Ok(()), |name| {
        let cure = "To allow it, add its name to `allowed_hosts` under [monitor].";
        Err((StatusCode::FORBIDDEN, format!("the {name} header names another site. {cure}")))
    })
}

/// A browser sends the token as a password, and does so for any site's request. So that form counts only from a page
/// of the monitor's own.
fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let value = |name| headers.get(name)?.to_str().ok();
    let (scheme, offered) = value(header::AUTHORIZATION)?.split_once(' ')?;
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| Some(site) == value(header::HOST));
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(offered.trim().into()),
        "basic" if value(header::ORIGIN).is_none_or(is_own) => {
            Some(BASE64_STANDARD.decode(offered.trim()).ok()?.splitn(2, |&byte| byte == b':').nth(1)?.into())
        }
        _ => None,
    }
}

fn check_token(token: Option<&str>, offered: Option<Vec<u8>>) -> Result<(), Refusal> {
    let problem = match (token, offered) {
        (Some(token), Some(offered)) if token.as_bytes().ct_eq(&offered).into() => return Ok(()),
        (Some(_), _) => {
            "send `Authorization: Bearer TOKEN`, with the `token` under [monitor]. In a browser it is the password"
        }
        (None, _) => "beyond loopback this route needs a token; set `token` under [monitor]",
    };
    Err((StatusCode::UNAUTHORIZED, problem.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    fn status(settings: &MonitorSettings, path: &str, headers: &[(&'static str, &str)]) -> u16 {
        let headers = headers.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        check(settings, path, &headers).map_or_else(|(status, _)| status.as_u16(), |()| 200)
    }

    #[test]
    fn on_loopback_only_local_names_and_its_own_pages_pass() {
        let settings = MonitorSettings { allowed_hosts: vec!["metrics.test".into()], ..Settings::default().monitor };
        for host in ["localhost:1", "127.0.0.1:1", "[::1]:1", "Metrics.test:1"] {
            assert_eq!(status(&settings, "/", &[("host", host), ("origin", &format!("http://{host}"))]), 200, "{host}");
        }
        for host in ["other.test", "127.0.0.1.other.test", "localhost.other.test:1", ""] {
            assert_eq!(status(&settings, "/metrics", &[("host", host)]), 403, "{host}");
        }
        for origin in ["https://other.test", "null", "http://localhost:2"] {
            assert_eq!(status(&settings, "/v1/turns", &[("host", "localhost:1"), ("origin", origin)]), 403, "{origin}");
        }
    }

    #[test]
    fn elsewhere_all_but_metrics_and_health_needs_the_token() {
        let open = MonitorSettings { listen: "0.0.0.0:1".parse().unwrap(), ..Settings::default().monitor };
        let locked = MonitorSettings { token: Some("sesame".into()), ..open.clone() };
        assert_eq!(OPEN_PATHS.map(|path| status(&open, path, &[("host", "other.test")])), [200, 200]);
        assert_eq!(status(&open, "/v1/turns", &[("authorization", "Bearer ")]), 401);
        assert_eq!(status(&locked, "/", &[("authorization", "Bearer sesam")]), 401);
        assert_eq!(status(&locked, "/", &[("authorization", "bearer sesame")]), 200);
        let from = |origin| [("authorization", "Basic bWU6c2VzYW1l"), ("host", "mine.test"), ("origin", origin)];
        assert_eq!(
            ["https://mine.test", "https://other.test", "null"].map(|origin| status(
                &locked,
                "/v1/labels",
                &from(origin)
            )),
            [200, 401, 401]
        );
    }
}
