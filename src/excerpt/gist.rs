//! The parts of an excerpt by which a failure is indexed, compared and summed up.

use super::{frame, signs};

/// The lines of an excerpt that name an error.
pub(crate) fn error_lines(excerpt: &str) -> impl Iterator<Item = &str> {
    excerpt.lines().filter(|line| {
        let plain = frame::plain(line);
        signs::opens_report(&plain) || signs::mentions_error(&plain)
    })
}

/// An excerpt without the commands and the exit statuses, which every failure of a job has in common. If it has nothing
/// else, all of it.
pub(crate) fn substance(excerpt: &str) -> String {
    let lines: Vec<_> = excerpt
        .lines()
        .map(signs::without_status)
        .filter(|line| !line.starts_with("$ ") && !signs::is_relay(line))
        .collect();
    if lines.is_empty() { excerpt.to_owned() } else { lines.join("\n") }
}

/// The passages of an excerpt that say most about its cause: the start of the first report, else the first error with
/// the line before it, else the end; and apart from that, a test's verdict or the last words.
pub(crate) fn causes(excerpt: &str) -> [String; 2] {
    const LINES: usize = 8;
    let lines: Vec<_> = excerpt.lines().map(frame::plain).collect();
    let report = lines.iter().position(|line| signs::opens_report(line));
    let error = || lines.iter().position(|line| signs::mentions_error(line)).map(|at| at.saturating_sub(1));
    let (start, crux) = match report.or_else(error) {
        Some(start) => (start, verdict(excerpt)),
        None => (lines.len().saturating_sub(LINES), last_words(excerpt)),
    };
    [lines[start..lines.len().min(start + LINES)].join("\n"), crux.unwrap_or_default().to_owned()]
}

/// The one line that best stands for an excerpt.
pub(crate) fn headline(excerpt: &str) -> Option<&str> {
    verdict(excerpt).or_else(|| error_lines(excerpt).next()).or_else(|| last_words(excerpt))
}

fn verdict(excerpt: &str) -> Option<&str> {
    excerpt.lines().find(|line| signs::is_verdict(&frame::plain(line)))
}

/// The last line of an excerpt that does more than pass on an exit status.
pub(crate) fn last_words(excerpt: &str) -> Option<&str> {
    excerpt.lines().rfind(|line| !signs::is_relay(line)).or(excerpt.lines().last())
}
