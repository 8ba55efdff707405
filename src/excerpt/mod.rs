//! The lines of a build log that explain its failure.
//!
//! An excerpt is at most [`MAX_LINES`] lines and [`MAX_BYTES`] bytes of plain text: the report of the first failure,
//! then the end of the failed command's output. Only the last [`TAIL_BYTES`] of a log decide it, so a whole log and
//! its tail give the same excerpt.
//!
//! ```
//! let log = b"\x1b_bk;t=1700000000000\x07\x1b[31merror:\x1b[0m no space left on device\r\n";
//! assert_eq!(kiteline::excerpt::of_bytes(log), "error: no space left on device");
//! ```

mod blocks;
mod decode;
mod frame;
mod mask;
mod select;
mod signs;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

pub use mask::mask;

/// How much of a log's end to fetch. What comes before it never changes the excerpt.
pub const TAIL_BYTES: usize = 2 << 20;
/// The most lines in an excerpt.
pub const MAX_LINES: usize = 30;
/// The most bytes in an excerpt.
pub const MAX_BYTES: usize = 2048;

/// The excerpt of a log, or of its tail, which may start in the middle of a character or an escape sequence.
///
/// The log may be UTF-8 or UTF-16, valid or not. The excerpt has no final newline, and is empty for a log without text.
pub fn of_bytes(log: &[u8]) -> String {
    let tail = &log[log.len().saturating_sub(TAIL_BYTES)..];
    let text = decode::text(tail, tail.len() == TAIL_BYTES);
    let mut lines = terminal::lines(&text);
    blocks::hide(&mut lines);
    select::excerpt(&frame::failed_command(&lines))
}

/// The same excerpt as [`of_bytes`] for a log of any length, holding at most twice [`TAIL_BYTES`] of it.
///
/// # Errors
///
/// Those of the reader.
pub fn of_reader(mut log: impl Read) -> io::Result<String> {
    let mut older = Vec::with_capacity(2 * TAIL_BYTES);
    let mut newer = Vec::with_capacity(2 * TAIL_BYTES);
    while log.by_ref().take(TAIL_BYTES as u64).read_to_end(&mut newer)? == TAIL_BYTES {
        std::mem::swap(&mut older, &mut newer);
        newer.clear();
    }
    older.append(&mut newer);
    Ok(of_bytes(&older))
}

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

/// One pattern that matches any of `alternatives`. Classes such as `\w` are ASCII, which keeps matching fast.
fn any_of(alternatives: &[&str]) -> regex::bytes::Regex {
    let groups: Vec<_> = alternatives.iter().map(|pattern| format!("(?:{pattern})")).collect();
    regex::bytes::RegexBuilder::new(&groups.join("|")).unicode(false).build().expect("the patterns are constants")
}
