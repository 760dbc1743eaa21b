//! Who may talk to the monitor. On loopback the danger is a web page in the user's browser; elsewhere, anyone.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode, Uri, header};
use subtle::ConstantTimeEq;

use super::routes::Failure;
use crate::config::MonitorSettings;
use crate::proxy::remote::is_local;

const OPEN_PATHS: [&str; 2] = ["/metrics", "/healthz"];

pub fn check(settings: &MonitorSettings, path: &str, headers: &HeaderMap) -> Result<(), Failure> {
    let is_loopback = settings.listen.ip().is_loopback();
    if is_loopback && let Some(name) = foreign_header(&settings.allowed_hosts, headers) {
        let cure = "To allow it, add its name to `allowed_hosts` under [monitor].";
        return Err(Failure(StatusCode::FORBIDDEN, format!("the {name} header names another site. {cure}")));
    }
    let problem = match (&settings.token, offered_token(headers)) {
        _ if OPEN_PATHS.contains(&path) => return Ok(()),
        (None, _) if is_loopback => return Ok(()),
        (None, _) => "beyond loopback this route needs a token; set `token` under [monitor]",
        (Some(token), Some(offered)) if token.as_bytes().ct_eq(&offered).into() => return Ok(()),
        _ => "send `Authorization: Bearer TOKEN`, with the `token` under [monitor]. In a browser it is the password",
    };
    Err(Failure(StatusCode::UNAUTHORIZED, problem.into()))
}

/// The header that names another site, if one does.
fn foreign_header(allowed: &[String], headers: &HeaderMap) -> Option<&'static str> {
    let is_listed = |authority: &Authority| {
        allowed.iter().any(|name| name.eq_ignore_ascii_case(authority.host()) || *authority == name.as_str())
    };
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = host.filter(|host| is_local(host.host()) || is_listed(host)) else { return Some("Host") };
    let origin = Uri::try_from(headers.get(header::ORIGIN)?.as_bytes()).ok().and_then(|uri| uri.into_parts().authority);
    // A page that some other program serves on localhost is as foreign as any.
    if origin.is_some_and(|origin| origin == host || is_listed(&origin)) { None } else { Some("Origin") }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    fn status(settings: &MonitorSettings, path: &str, headers: &[(&'static str, &str)]) -> u16 {
        let headers = headers.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        check(settings, path, &headers).map_or_else(|Failure(status, _)| status.as_u16(), |()| 200)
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
