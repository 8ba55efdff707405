//! Chooses the lines, and fits them into the excerpt's limits.

use std::collections::BTreeMap;

use super::{
    MAX_BYTES, MAX_LINES,
    frame::{Line, squeeze},
    mask, signs,
};

/// Lines given to a failure's report. The rest go to the end of the output.
const REPORT_LINES: usize = 17;
/// Lines given to an error that is only mentioned, and so less surely the cause.
const MENTION_LINES: usize = 12;
/// How far from the end a mention of an error counts.
const NEAR_END: usize = 60;
/// How far into a report its verdict is looked for, and the lines that it gets besides those of the report.
const VERDICT_WITHIN: usize = 200;
const VERDICT_LINES: usize = 4;
/// The last lines say how the command ended, and are always shown.
const LAST_LINES: usize = 2;
/// The characters that each line keeps, and those that it gets if there is room.
const NARROW: usize = 120;
const WIDE: usize = 400;
/// Stands for lines or characters that were left out.
const GAP: &str = "…";

pub(super) fn excerpt(output: &[Line]) -> String {
    let mut lines: Vec<_> = output.iter().filter(|line| !signs::is_boilerplate(&line.plain)).collect();
    if lines.is_empty() {
        lines = output.iter().collect();
    }
    let cause = cause(&lines);
    let from_the_end = (0..lines.len()).rev();
    let line_before = cause.first().and_then(|first| first.checked_sub(1));
    let by_worth =
        from_the_end.clone().take(LAST_LINES).chain(cause.iter().copied()).chain(line_before).chain(from_the_end);

    let mut page = Page::default();
    let mut chosen = Vec::new();
    for at in by_worth {
        if page.0.contains_key(&at) {
            continue;
        }
        // Masked before it is cut: half a credential no longer looks like one.
        let text = mask(lines[at].text);
        if !page.try_put([(at, clip(&squeeze(&text), NARROW))]) {
            break;
        }
        chosen.push((at, text));
    }

    // What room is left goes to the cause's first line, then to indentation, then to the other long lines.
    let width = |page: &Page, at| page.0.get(&at).map_or(0, |shown| shown.chars().count()).max(NARROW);
    if let Some((at, text)) = chosen.iter().find(|(at, _)| Some(at) == cause.first()) {
        page.widen(*at, &squeeze(text));
    }
    let indented: Vec<_> = chosen.iter().map(|(at, text)| (*at, respace(text, width(&page, *at)))).collect();
    page.try_put(indented);
    for (at, text) in &chosen {
        let plain = squeeze(text);
        if plain.chars().count() > width(&page, *at) {
            page.widen(*at, &plain);
        }
    }
    page.render()
}

/// The lines of the likeliest cause, the most telling first.
fn cause(lines: &[&Line]) -> Vec<usize> {
    let Some((first, length)) = start_of_cause(lines) else { return Vec::new() };
    let mut in_report = true;
    let following = (first + 1..lines.len()).filter(|&at| {
        in_report =
            if in_report { !signs::is_success(&lines[at].plain) } else { is_reported(lines, at) || lines[at].flagged };
        in_report
    });
    let following: Vec<_> = following.take(VERDICT_WITHIN).collect();
    let verdict = following.iter().position(|&at| signs::is_verdict(&lines[at].plain));
    let verdict = verdict.iter().flat_map(|&verdict| following[verdict..].iter().take(VERDICT_LINES));
    [first].iter().chain(verdict).chain(following.iter().take(length - 1)).copied().collect()
}

/// Where the cause starts, and how many lines it gets. The surer a sign, the further from the end it counts.
fn start_of_cause(lines: &[&Line]) -> Option<(usize, usize)> {
    let all = 0..lines.len();
    // Some tasks flag all that a program writes to standard error.
    let report = all.clone().find(|&at| is_reported(lines, at)).or_else(|| all.clone().find(|&at| lines[at].flagged));
    let mention = || {
        let mut near_end = lines.len().saturating_sub(NEAR_END)..lines.len();
        let before_diagnostics = || all.rev().find(|&at| signs::is_last_gasp(&lines[at].plain));
        near_end.find(|&at| signs::mentions_error(&lines[at].plain)).or_else(before_diagnostics)
    };
    report.map(|at| (at, REPORT_LINES)).or_else(|| Some((mention()?, MENTION_LINES)))
}

fn is_reported(lines: &[&Line], at: usize) -> bool {
    let (line, next) = (&lines[at].plain, lines.get(at + 1));
    signs::opens_report(line) || next.is_some_and(|next| signs::opens_report_with(line, &next.plain))
}

/// The lines to show, by their place in the output. Always within the limits.
#[derive(Default, Clone)]
struct Page(BTreeMap<usize, String>);

impl Page {
    /// Adds or replaces all of `lines`, or none if they do not fit.
    fn try_put(&mut self, lines: impl IntoIterator<Item = (usize, String)>) -> bool {
        let mut next = self.clone();
        next.0.extend(lines);
        let text = next.render();
        let fits = text.len() <= MAX_BYTES && text.lines().count() <= MAX_LINES;
        if fits {
            *self = next;
        }
        fits
    }

    fn widen(&mut self, at: usize, plain: &str) {
        for width in [WIDE, (WIDE + NARROW) / 2] {
            if self.try_put([(at, clip(plain, width))]) {
                break;
            }
        }
    }

    fn render(&self) -> String {
        let mut shown = Vec::new();
        let mut expected = None;
        for (&at, line) in &self.0 {
            if expected.is_some_and(|expected| expected != at) {
                shown.push(GAP);
            }
            shown.push(line);
            expected = Some(at + 1);
        }
        shown.join("\n")
    }
}

/// `text` with its own spacing, unless it is too long for `width` even without.
fn respace(text: &str, width: usize) -> String {
    let plain = squeeze(text);
    if plain.chars().count() > width { clip(&plain, width.saturating_sub(1).max(NARROW)) } else { text.to_owned() }
}

/// About `width` characters of `line`. A wide cut keeps the end too, where a chain of errors names its root.
fn clip(line: &str, width: usize) -> String {
    let offset = |characters| line.char_indices().nth(characters).map(|(at, _)| at);
    if offset(width + 1).is_none() {
        return line.to_owned();
    }
    let end_length = width.saturating_sub(NARROW) / 2;
    let start = &line[..offset(width - end_length).unwrap_or(line.len())];
    let end = line.char_indices().rev().take(end_length).last().map_or("", |(at, _)| &line[at..]);
    format!("{start}{GAP}{end}")
}
