//! Hides the credentials that span lines, which [`mask`](super::mask()) cannot know when it sees those one by one.

use std::sync::LazyLock;

use regex::Regex;

use super::mask::{MASK, NAME, pattern};

/// In Kubernetes' `env`, the value is on the next line.
static NAMED_ENTRY: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"name"?: *"?[\w.-]*{}"?,?$"#, *NAME)));
static ENTRY_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^([\s+-]*"?value"?: *)\S.*"#));
/// YAML's block scalar.
static BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"{}: +[|>][+-]?$", *NAME)));

pub(super) fn hide(lines: &mut Vec<String>) {
    private_keys(lines);
    entry_values(lines);
    block_values(lines);
    lines.retain(|line| !line.is_empty());
}

fn entry_values(lines: &mut [String]) {
    for at in 1..lines.len() {
        if ENTRY_VALUE.is_match(&lines[at]) && NAMED_ENTRY.is_match(&lines[at - 1]) {
            lines[at] = ENTRY_VALUE.replace(&lines[at], format!("${{1}}{MASK}")).into_owned();
        }
    }
}

fn block_values(lines: &mut [String]) {
    let mut key_indent = None;
    for line in lines.iter_mut().filter(|line| !line.is_empty()) {
        let indent = line.len() - line.trim_start().len();
        if key_indent.is_some_and(|key_indent| indent > key_indent) {
            line.clear();
        } else {
            key_indent = (line.ends_with(['|', '>', '+', '-']) && BLOCK.is_match(line)).then_some(indent);
        }
    }
}

/// A key may have lost its first or its last line, so its body is sought from both.
fn private_keys(lines: &mut [String]) {
    let is_edge = |line: &str, edge| line.contains(edge) && line.contains("PRIVATE KEY");
    // The last word, because tools such as Docker put a prefix on each line.
    let is_body = |line: &str| {
        // In source code, each line is a string literal.
        let line = line.trim_end_matches([' ', '+', ',', '\\']).strip_suffix(['"', '\'']).unwrap_or(line);
        let line = line.trim_end_matches("\\n").trim().trim_start_matches(['"', '\'']);
        let word = line.rsplit([' ', '\t', '"', '\'']).next().unwrap_or_default();
        let is_base64 = word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        is_base64 && (word.len() >= 40 || word.ends_with('=') || word == line)
    };
    let hide_after = |edge, lines: &mut dyn Iterator<Item = &mut String>| {
        let mut in_key = false;
        for line in lines.filter(|line| !line.is_empty()) {
            if in_key && is_body(line) {
                line.clear();
            } else {
                in_key = is_edge(line, edge);
            }
        }
    };
    hide_after("-----BEGIN ", &mut lines.iter_mut());
    hide_after("-----END ", &mut lines.iter_mut().rev());
}
