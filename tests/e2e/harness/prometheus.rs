//! A real Prometheus, or a store that is queried like one.

use std::fs::File;

use serde_json::Value;

use super::{Laptop, Running, project_file, wait_for};

pub struct Prometheus {
    pub url: String,
    _process: Running,
}

impl Prometheus {
    /// With the `prometheus.yml` in the laptop's folder.
    pub fn start(laptop: &Laptop) -> Self {
        let mut command = laptop.program("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]);
        let process = Running(command.stderr(File::create(laptop.path("prometheus.log")).unwrap()).spawn().unwrap());
        let port = || {
            let log = laptop.read("prometheus.log");
            let mut ports = log.split("address=127.0.0.1:").skip(1).filter(|_| log.contains("ready to receive"));
            ports.find_map(|rest| rest.split_whitespace().next()?.parse().ok().filter(|&port: &u16| port > 0))
        };
        Self { url: format!("http://127.0.0.1:{}", wait_for("Prometheus", port)), _process: process }
    }

    /// VictoriaMetrics, which takes OTLP at `/opentelemetry`.
    pub fn receiving(laptop: &Laptop) -> Self {
        let address = format!("127.0.0.1:{}", super::ports::lasting_port());
        let mut command = laptop.program(project_file("target/receiver/usr/bin/victoria-metrics"));
        command.args([
            "-httpListenAddr",
            &address,
            "-opentelemetry.usePrometheusNaming",
            "-search.latencyOffset=1ms",
            "-search.disableCache",
        ]);
        let process = Running(command.stderr(File::create(laptop.path("receiver.log")).unwrap()).spawn().unwrap());
        wait_for("VictoriaMetrics", || super::client().get(format!("http://{address}/health")).send().ok());
        Self { url: format!("http://{address}"), _process: process }
    }

    pub fn value(&self, query: &str) -> Option<f64> {
        let url = reqwest::Url::parse_with_params(&format!("{}/api/v1/query", self.url), [("query", query)]).unwrap();
        let reply: Value = serde_json::from_str(&super::client().get(url).send().unwrap().text().unwrap()).unwrap();
        assert_eq!(reply["status"], "success", "{query}: {reply}");
        reply["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}
