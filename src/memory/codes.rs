//! Plain words for the codes with which a process dies. A sentence model makes little of "exit 137".

use std::sync::LazyLock;

use regex::RegexSet;

use super::Record;

/// An exit status, the name of its signal or cause, and what they mean.
const CODES: [(i64, &str, &str); 7] = [
    (124, "ETIMEDOUT", "timed out"),
    (126, "ENOEXEC", "cannot execute"),
    (127, "CommandNotFoundException", "command not found"),
    (134, "SIGABRT", "aborted"),
    // The status of any SIGKILL, but in a build it is nearly always the kernel that sends it.
    (137, "OOM|OOMKilled|ENOMEM", "out of memory"),
    (139, "SIGSEGV|SEGV", "segmentation fault"),
    (143, "SIGTERM", "terminated"),
];

static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    let exit = "(?i-u:exit(?:ed)?(?: with)?(?: code| status)?):? [('\"]?";
    let patterns = CODES.map(|(status, names, _)| format!(r"(?-u:\b)(?:{exit}{status}|{names})(?-u:\b)"));
    RegexSet::new(patterns).expect("the patterns are constants")
});

/// What the failed job's exit status and the codes in its excerpt mean.
pub(super) fn meanings<'a>(build: &Record) -> impl Iterator<Item = &'a str> + use<'a> {
    let (in_log, exit_status) = (PATTERNS.matches(&build.excerpt), build.exit_status);
    let codes = CODES.into_iter().enumerate();
    codes.filter(move |(at, code)| in_log.matched(*at) || exit_status == Some(code.0)).map(|(_, code)| code.2)
}

#[test]
fn knows_a_code_however_it_is_reported() {
    for (excerpt, exit_status, want) in [
        ("🚨 Error: The command exited with status 137", Some(137), vec!["out of memory"]),
        ("Killed", Some(137), vec!["out of memory"]),
        ("Bash exited with code '139'.", None, vec!["segmentation fault"]),
        ("exit code: 127", Some(1), vec!["command not found"]),
        ("reason: OOMKilled", None, vec!["out of memory"]),
        ("137 tests, ZOOM, exit 1370", Some(-1), vec![]),
    ] {
        let build = Record::new("", "", "", 1, super::Outcome::Failed, jiff::Timestamp::UNIX_EPOCH);
        let build = Record { excerpt: excerpt.into(), exit_status, ..build };
        assert_eq!(meanings(&build).collect::<Vec<_>>(), want, "{excerpt}");
    }
}
