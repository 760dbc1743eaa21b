//! The settings under `[otlp]`.

use anyhow::{Result, anyhow};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{Layers, parse};
use crate::routing::{MINUTE, Millis};

#[derive(Debug, Clone, PartialEq)]
pub struct OtlpSettings {
    pub endpoint: Option<Url>,
    pub headers: HeaderMap,
    pub interval: Millis,
}

impl OtlpSettings {
    pub(super) fn read(layers: &mut Layers) -> Result<Self> {
        Ok(Self {
            endpoint: layers.get("otlp.endpoint", endpoint)?,
            headers: layers.get("otlp.headers", headers)?.unwrap_or_default(),
            interval: layers.get("otlp.interval", parse::span)?.unwrap_or(MINUTE),
        })
    }

    /// With OpenTelemetry's own variables, if no endpoint is set. A monitor that an edge starts gets none of them.
    /// Where they name this machine and `own_port`, they are there for an agent's traces, and nothing is pushed.
    pub fn or_standard(self, variable: impl Fn(&str) -> Option<String>, own_port: u16) -> Result<Self> {
        let standard = |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
        // The variable for metrics holds the whole address.
        let url = match (&self.endpoint, standard("METRICS_ENDPOINT"), standard("ENDPOINT")) {
            (None, Some(whole), _) => http_address(&whole),
            (None, None, Some(start)) => endpoint(&start),
            _ => return Ok(self),
        };
        let url = url.map_err(|cure| anyhow!("OTEL_EXPORTER_OTLP_ENDPOINT: {cure}"))?;
        if url.port() == Some(own_port) && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            return Ok(self);
        }
        let given = standard("METRICS_HEADERS").or(standard("HEADERS")).unwrap_or_default();
        Ok(Self {
            endpoint: Some(url),
            headers: headers(&given).map_err(|cure| anyhow!("OTEL_EXPORTER_OTLP_HEADERS: {cure}"))?,
            ..self
        })
    }
}

fn http_address(value: &str) -> Result<Url, String> {
    let url = Url::parse(value).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "use the receiver's HTTP address, such as http://localhost:4318".into())
}

fn endpoint(value: &str) -> Result<Url, String> {
    let mut url = http_address(value)?;
    url.set_path(&format!("{}/v1/metrics", url.path().trim_end_matches('/').trim_end_matches("/v1/metrics")));
    Ok(url)
}

fn headers(value: &str) -> Result<HeaderMap, String> {
    let header = |line: &String| {
        let (name, value) = line.split_once([':', '='])?;
        let mut value = HeaderValue::from_bytes(&percent_decode_str(value.trim()).collect::<Vec<_>>()).ok()?;
        value.set_sensitive(true);
        Some((name.trim().parse::<HeaderName>().ok()?, value))
    };
    parse::list(value)?.iter().map(header).collect::<Option<_>>().ok_or_else(|| "write each as \"Name: value\"".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_general_variable_gets_the_path_for_metrics() {
        let path = |set: &str| {
            let variable =
                |name: &str| (name == format!("OTEL_EXPORTER_OTLP_{set}")).then(|| "http://a.test/in".into());
            crate::config::Settings::default()
                .otlp
                .or_standard(variable, 1)
                .unwrap()
                .endpoint
                .unwrap()
                .path()
                .to_owned()
        };
        assert_eq!([path("ENDPOINT"), path("METRICS_ENDPOINT")], ["/in/v1/metrics", "/in"]);
    }
}
