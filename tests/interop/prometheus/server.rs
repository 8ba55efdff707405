//! A real Prometheus that scrapes operators.

use std::fs;

use serde_json::{Value, json};
use xtask::operator::Operator;
use xtask::port::Port;
use xtask::process::{self, Process};
use xtask::scratch::{self, TempDir};
use xtask::tools;

pub struct Prometheus {
    _process: Process,
    _directory: TempDir,
    port: Port,
    client: reqwest::Client,
}

impl Prometheus {
    /// Scrapes as the chart's ServiceMonitor does, with the operator's own namespace as a label of each target.
    pub async fn start(replicas: &[&Operator]) -> Self {
        let (directory, port) = (scratch::dir("prometheus").unwrap(), Port::claim().unwrap());
        let targets: Vec<_> = replicas.iter().map(|replica| replica.url("").replace("http://", "")).collect();
        let config = json!({"scrape_configs": [{
            "job_name": "kiteline",
            "scrape_interval": "1s",
            "honor_labels": true,
            "static_configs": [{"targets": targets, "labels": {"namespace": xtask::OPERATOR_NAMESPACE}}],
        }]});
        fs::write(directory.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = tools::PROMETHEUS.command().unwrap();
        command.current_dir(&directory).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={}", port.address()));
        let process = Process::spawn(&mut command, &directory.path().join("prometheus.log")).unwrap();
        process.ready_at("Prometheus", &format!("{}/-/ready", port.url())).await.unwrap();
        Self { _process: process, _directory: directory, port, client: process::http_client().unwrap() }
    }

    /// The values of an instant query, without NaN, which draws nothing.
    pub async fn values(&self, query: &str) -> Vec<f64> {
        let request = self.client.get(format!("{}/api/v1/query", self.port.url())).query(&[("query", query)]);
        let reply: Value = request.send().await.unwrap().json().await.unwrap();
        let series = reply["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {reply}"));
        let values = series.iter().map(|series| series["value"][1].as_str().unwrap().parse::<f64>().unwrap());
        values.filter(|value| value.is_finite()).collect()
    }

    pub async fn until(&self, query: &str, want: &[f64]) {
        xtask::wait::until(&format!("{query} to be {want:?}"), async || self.values(query).await == want).await;
    }
}
