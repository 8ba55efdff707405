//! Commands that end by themselves.

use std::ffi::OsStr;
use std::fs::File;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Process;
use crate::scratch::{self, TempDir};
use crate::{log_file, wait};

/// A command that is expected to end, such as kubectl. Await it for its [`Output`].
#[derive(Debug)]
pub struct Job {
    pub process: Process,
    line: String,
    dir: TempDir,
}

impl Job {
    /// Starts a [`super::command`].
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let dir = scratch::dir("job")?;
        let stderr = dir.path().join("stderr");
        command.stdout(File::create(dir.path().join("stdout"))?).stderr(File::create(&stderr)?);
        let line = command.get_args().skip(3).map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        Ok(Self { process: Process::start(command, &stderr)?, line, dir })
    }

    pub fn is_running(&self) -> bool {
        self.process.status().is_none()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        log_file::read(&self.dir.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        log_file::read(&self.dir.path().join("stderr"))
    }

    /// Waits for its end, at most for `limit`.
    pub async fn output_within(self, limit: Duration) -> Result<Output> {
        let status = self.process.ended(limit).await.with_context(|| format!("{}\n{}", self.line, self.stdout()))?;
        Ok(Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr(), line: self.line })
    }
}

impl IntoFuture for Job {
    type Output = Output;
    type IntoFuture = futures::future::BoxFuture<'static, Output>;

    /// Panics if the job does not end by the [`wait::deadline`].
    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.output_within(wait::deadline()).await.unwrap_or_else(|error| panic!("{error:#}")) })
    }
}

/// How a [`Job`] ended.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    line: String,
}

impl Output {
    /// Its standard output, or an error with all that it printed.
    pub fn checked(self) -> Result<String> {
        ensure!(self.code == Some(0), "`{}` ended with {:?}:\n{}{}", self.line, self.code, self.stdout, self.stderr);
        Ok(self.stdout)
    }

    /// Asserts that it succeeded, and gives its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        match self.checked() {
            Ok(stdout) => stdout,
            Err(error) => panic!("{error}"),
        }
    }

    /// Asserts that it failed, and gives its standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(self.code, Some(0), "`{}` should have failed:\n{}{}", self.line, self.stdout, self.stderr);
        self.stderr
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::process::command;

    /// A zombie counts as gone: in a container, nothing may be there to reap it.
    fn is_alive(pid: &str) -> bool {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        String::from_utf8_lossy(&state).trim().chars().next().is_some_and(|state| state != 'Z')
    }

    #[tokio::test]
    async fn a_job_reports_its_code_and_both_streams() {
        let output = Job::spawn(command("sh").args(["-c", "echo out; echo err >&2; exit 3"])).unwrap().await;
        assert_eq!((output.code, &*output.stdout, &*output.stderr), (Some(3), "out\n", "err\n"));
    }

    /// Runs itself again as the parent that gets killed.
    #[tokio::test]
    async fn children_and_directories_go_when_the_parent_is_killed() {
        if std::env::var_os("BE_THE_PARENT").is_some() {
            let (running, frozen) = (Job::spawn(command("sleep").arg("600")), Job::spawn(command("sleep").arg("600")));
            let (running, frozen) = (running.unwrap(), frozen.unwrap());
            let name = async |job: &Job| {
                Job::spawn(command("ps").args(["-o", "comm=", "-p", &job.process.pid().to_string()])).unwrap().await
            };
            wait::until("the watchdog to be in place", async || name(&frozen).await.stdout.contains("sleep")).await;
            frozen.process.signal("STOP").unwrap();
            eprintln!("{} {} {}", running.process.pid(), frozen.process.pid(), running.dir.path().display());
            running.await;
            return;
        }
        let mut command = command(std::env::current_exe().unwrap());
        command.args(["children_and_directories_go", "--nocapture"]).env("BE_THE_PARENT", "1");
        let parent = Job::spawn(&mut command).unwrap();
        wait::until("the parent's report", async || parent.stderr().ends_with('\n')).await;
        let report = parent.stderr();
        let [running, frozen, dir] = report.trim().splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{report}") };
        assert!(is_alive(running) && is_alive(frozen) && Path::new(dir).exists(), "{report}");

        parent.process.signal("KILL").unwrap();
        wait::until("all to be gone", async || !is_alive(running) && !is_alive(frozen) && !Path::new(dir).exists())
            .await;
    }
}
