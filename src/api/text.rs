//! Bounded text, for what goes into a status.

/// `text` on one line, without control characters, in at most `max` bytes. A cut shows as an ellipsis.
pub(crate) fn one_line(text: &str, max: usize) -> String {
    let mut line: String = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(max + 1).collect();
    if line.len() > max {
        line.truncate(line.floor_char_boundary(max.saturating_sub('…'.len_utf8())));
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_bounded_and_cannot_steer_a_terminal() {
        for (text, max, want) in [
            ("fits", 4, "fits"),
            (" two\nlines\r\n", 20, "two lines"),
            ("\x1b[2Jclear", 20, " [2Jclear"),
            ("one too many", 11, "one too …"),
            ("ééééé", 8, "éé…"),
        ] {
            assert_eq!(one_line(text, max), want);
        }
    }
}
