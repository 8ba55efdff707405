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
mod gist;
mod mask;
mod select;
mod signs;
pub(crate) mod terminal;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

pub(crate) use gist::{causes, error_lines, headline, last_words, substance};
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

/// One pattern that matches any of `alternatives`. Classes such as `\w` are ASCII, which keeps matching fast.
fn any_of(alternatives: &[&str]) -> regex::bytes::Regex {
    let groups: Vec<_> = alternatives.iter().map(|pattern| format!("(?:{pattern})")).collect();
    regex::bytes::RegexBuilder::new(&groups.join("|")).unicode(false).build().expect("the patterns are constants")
}
