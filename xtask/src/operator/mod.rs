//! `kiteline operator` as a process of its own, to be stopped, frozen and killed.

mod metrics;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::metrics::Metrics;
use crate::port::Port;
use crate::process::{self, Process, Usage, remove_variables};
use crate::scratch::{self, TempDir};
use crate::{log_file, wait};

/// Settings and credentials of the developer's own, which must not reach an operator under test.
const FOREIGN_VARIABLES: &[&str] = &["KITELINE_", "KUBERNETES_", "AWS_", "AZURE_", "GOOGLE_", "OTEL_", "BUILDKITE_"];

/// How to run an operator.
#[derive(Clone, Debug, Default)]
pub struct OperatorSpec {
    pub binary: PathBuf,
    pub kubeconfig: PathBuf,
    /// After `operator`, and without the two listen flags.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Whether to pass `--webhook-listen`.
    pub webhooks: bool,
}

/// One replica. It keeps its ports and its log across restarts.
pub struct Operator {
    process: Mutex<Option<Arc<Process>>>,
    spec: Mutex<OperatorSpec>,
    port: Port,
    webhook_port: Port,
    log: PathBuf,
    _dir: TempDir,
}

impl Operator {
    /// A replica that does not run yet.
    pub fn new(spec: OperatorSpec) -> Result<Self> {
        let dir = scratch::dir("operator")?;
        Ok(Self {
            process: Mutex::default(),
            spec: Mutex::new(spec),
            port: Port::claim()?,
            webhook_port: Port::claim()?,
            log: dir.path().join("operator.log"),
            _dir: dir,
        })
    }

    pub fn spec(&self) -> OperatorSpec {
        self.spec.lock().clone()
    }

    /// Changes how it runs from its next start on.
    pub fn configure(&self, change: impl FnOnce(&mut OperatorSpec)) {
        change(&mut self.spec.lock());
    }

    /// Gives it this `--name=value` from its next start on, in place of any flag of that name.
    pub fn set_arg(&self, arg: &str) {
        let args = &mut self.spec.lock().args;
        args.retain(|other| other.split('=').next() != arg.split('=').next());
        args.push(arg.to_owned());
    }

    /// Starts it, after killing it if it runs, and waits for `/readyz`.
    pub async fn restart(&self) -> Result<()> {
        self.spawn()?;
        self.running()?.ready_at("the operator", &self.url("/readyz")).await
    }

    /// Like [`Self::restart`], without the wait.
    pub fn spawn(&self) -> Result<()> {
        self.kill();
        let spec = self.spec();
        let mut command = process::command(&spec.binary);
        remove_variables(&mut command, FOREIGN_VARIABLES);
        command.env("KUBECONFIG", &spec.kubeconfig).env("NO_COLOR", "1").envs(&spec.env);
        command.arg("operator").arg(format!("--listen={}", self.port.address())).args(&spec.args);
        if spec.webhooks {
            command.arg(format!("--webhook-listen={}", self.webhook_port.address()));
        }
        *self.process.lock() = Some(Arc::new(Process::spawn(&mut command, &self.log)?));
        Ok(())
    }

    /// `kill -9`. It is gone when this returns.
    pub fn kill(&self) {
        if let Some(process) = self.process.lock().take() {
            process.kill();
        }
    }

    /// Sends SIGTERM and waits for its end.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.running()?.signal("TERM")?;
        self.ended().await
    }

    /// Waits for it to end by itself.
    pub async fn ended(&self) -> Result<ExitStatus> {
        self.running()?.ended(wait::deadline()).await
    }

    /// SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.running()?.signal("STOP")
    }

    /// SIGCONT.
    pub fn thaw(&self) -> Result<()> {
        self.running()?.signal("CONT")
    }

    pub fn is_running(&self) -> bool {
        self.running().is_ok_and(|process| process.status().is_none())
    }

    /// Memory and processor time since its last start. Linux only.
    pub fn usage(&self) -> Result<Usage> {
        self.running()?.usage()
    }

    /// The address of a path such as `/metrics`.
    pub fn url(&self, path: &str) -> String {
        self.port.url() + path
    }

    /// The address of a path such as `/webhooks/default`.
    pub fn webhook_url(&self, path: &str) -> String {
        self.webhook_port.url() + path
    }

    /// Scrapes `/metrics`.
    pub async fn metrics(&self) -> Result<Metrics> {
        let reply = process::http_client()?.get(self.url("/metrics")).send().await?;
        Ok(Metrics { text: reply.error_for_status()?.text().await? })
    }

    /// All that it has printed, over all its starts.
    pub fn log(&self) -> String {
        log_file::read(&self.log)
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    fn running(&self) -> Result<Arc<Process>> {
        self.process.lock().clone().context("the operator has not been started")
    }
}
