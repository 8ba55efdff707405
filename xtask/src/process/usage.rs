//! What a process has used, from /proc.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The memory and processor time of a process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usage {
    pub rss_bytes: u64,
    pub peak_rss_bytes: u64,
    /// User and system time together.
    pub cpu: Duration,
}

impl Usage {
    pub(super) fn of(pid: u32) -> Result<Self> {
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).context("cannot read /proc");
        Self::parse(&read("status")?, &read("stat")?).context("unexpected text in /proc")
    }

    fn parse(status: &str, stat: &str) -> Option<Self> {
        let bytes = |key| {
            let kib = status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
            Some(kib.parse::<u64>().ok()? * 1024)
        };
        // utime and stime, in the kernel's fixed 10 ms ticks. The name before them may hold spaces.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = times.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        let cpu = Duration::from_millis(ticks * 10);
        Some(Self { rss_bytes: bytes("VmRSS:")?, peak_rss_bytes: bytes("VmHWM:")?, cpu })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_usage_from_proc() {
        let usage = Usage::parse("VmHWM:\t 8 kB\nVmRSS:\t 4 kB\n", "7 (a) b) S 1 7 7 0 -1 0 9 0 0 0 120 30 5 5");
        assert_eq!(usage, Some(Usage { rss_bytes: 4096, peak_rss_bytes: 8192, cpu: Duration::from_millis(1500) }));
    }
}
