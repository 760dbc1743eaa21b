//! Which names a request may carry in `Host` and `Origin`, and which `Host` the upstream is sent.

use hyper::Uri;
use hyper::http::uri::Authority;

use crate::proxy::remote::is_local;

#[derive(Clone)]
pub struct Names {
    /// On loopback, a web page in the user's browser could otherwise reach the server.
    pub is_guarded: bool,
    /// A server on this machine takes any local name, and builds its login's addresses from it.
    pub upstream_is_local: bool,
    /// Accepted, and replaced by the upstream's own name.
    pub allowed: Vec<Authority>,
    /// Accepted, and passed on.
    pub passed: Vec<Authority>,
}

/// For flags. People paste whole addresses.
pub fn parse(name: &str) -> Result<Authority, String> {
    let authority = name.trim().parse::<Uri>().ok().and_then(|address| address.into_parts().authority);
    authority.filter(|name| !name.as_str().contains('*')).ok_or_else(|| "use one name, such as mcp.example.com".into())
}

fn is_among(names: &[Authority], name: &Authority) -> bool {
    names.iter().any(|listed| listed == name || listed.as_str().eq_ignore_ascii_case(name.host()))
}

impl Names {
    /// Whether the upstream is sent the caller's `Host`; or why the request is refused.
    pub fn check(&self, host: Option<&[u8]>, origin: Option<&[u8]>) -> Result<bool, &'static str> {
        let is_welcome =
            |name: &Authority| is_local(name.host()) || is_among(&self.allowed, name) || is_among(&self.passed, name);
        // A browser always sends a `Host`, so a request without one is no web page's.
        let has_host = host.is_some();
        let host = host.and_then(|host| Authority::try_from(host).ok());
        let site = |origin: &[u8]| Uri::try_from(origin).ok()?.into_parts().authority;
        if self.is_guarded && has_host && !host.as_ref().is_some_and(is_welcome) {
            return Err(
                "the Host header names another site. To accept it, start the proxy with `--allow-host NAME`, or \
                        with `--pass-host NAME` if the upstream is to see that name too.",
            );
        } else if self.is_guarded && origin.is_some_and(|origin| !site(origin).as_ref().is_some_and(is_welcome)) {
            return Err(
                "the Origin header names another site. To accept it, start the proxy with `--allow-host NAME`.",
            );
        }
        Ok(host.is_some_and(|host| {
            is_among(&self.passed, &host)
                || (self.upstream_is_local && is_local(host.host()) && !is_among(&self.allowed, &host))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_passed_replaced_or_refused() {
        let names = |is_guarded, upstream_is_local| Names {
            is_guarded,
            upstream_is_local,
            allowed: vec![parse("https://App.test/mcp").unwrap(), parse("localhost:9").unwrap()],
            passed: vec![parse("public.test").unwrap()],
        };
        let check = |names: Names, host: &str, origin: Option<&str>| {
            names.check(Some(host.as_bytes()), origin.map(str::as_bytes)).ok()
        };
        let hosts = ["127.0.0.1:1", "[::1]:1", "localhost:9", "app.test:1", "PUBLIC.test", "localhost.other.test", ""];
        let (passed, replaced) = (Some(true), Some(false));
        let cases = [
            (true, true, [passed, passed, replaced, replaced, passed, None, None]),
            (true, false, [replaced, replaced, replaced, replaced, passed, None, None]),
            (false, true, [passed, passed, replaced, replaced, passed, replaced, replaced]),
        ];
        for (is_guarded, is_local, wanted) in cases {
            assert_eq!(hosts.map(|host| check(names(is_guarded, is_local), host, None)), wanted);
        }
        let origins = ["http://localhost:6274", "https://app.test", "https://other.test", "null"];
        assert_eq!(
            origins.map(|origin| check(names(true, true), "localhost", Some(origin))),
            [passed, passed, None, None]
        );
    }
}
