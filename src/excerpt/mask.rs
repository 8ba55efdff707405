//! Hides text that looks like a credential.

use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(super) const MASK: &str = "[REDACTED]";

/// How the name of a variable, field, flag or query parameter that holds a credential ends.
pub(super) const NAME: &str = "(?i-u:pass(?:word|wd|phrase)|secret|token|credentials?|(?:store|key)pass|[_.-](?:pass|pwd|pat|auth)\
                    |(?:api|access|private|secret|account|signing|encryption|license|master)[_-]?key(?:[_-]?(?:base|data))?)";
const PASSWORD: &str = "(?i-u:pass(?:word|wd|phrase))";
/// Names that say so only as an environment variable's do, or not at their end.
const VARIABLE: &str = r"(?:PASSWORD|SECRET|TOKEN)_[A-Z0-9_]+|password_[a-z0-9_]+|[A-Z0-9]_KEY|(?-u:\b)PASS";
/// The header's name as HTTP, JSON, Go and Node.js print it, up to its value.
const AUTHORIZATION: &str = r#"(?i-u:authorization)\\?["']?[:=][ \[\\"']*"#;
/// After a name and a colon, these begin the rest of an error message.
const PROSE: &[&str] = &[
    "cannot",
    "connection",
    "context",
    "could",
    "failed",
    "invalid",
    "is",
    "missing",
    "must",
    "no",
    "not",
    "permission",
    "terminal",
    "unable",
    "unexpected",
];
/// A quoted string, whose closing quote may be missing, or a word.
const VALUE: &str = r#"(?:"(?:[^"\\\n]|\\.)+"?|'[^'\n]+'?|[^\s"'=:&][^\s"'&]*)"#;

/// In each rule, the group `secret` is what gets hidden.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let known_formats = [
        "(?:AKIA|ASIA)[A-Z0-9]{16}",
        "(?:gh[pousr]|github_pat|bk[a-z]{2,3}|npm|hf|dckr_pat|[sr]k_(?:live|test))_[A-Za-z0-9_-]*[A-Za-z0-9]{20}[A-Za-z0-9_-]*",
        "(?:glpat|xox[abeprs]|xapp|pypi|sk)-[A-Za-z0-9_-]*[A-Za-z0-9]{16}[A-Za-z0-9_-]*",
        r"(?:AIza|ya29\.|hvs\.|AGE-SECRET-KEY-)[A-Za-z0-9_-]{20,}",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
        "oy2[a-z0-9]{43}",
        // A PEM file and a Docker login, in base64 as in a Kubernetes Secret.
        "(?:LS0tLS1CRUdJTi|eyJhdXRocyI6)[A-Za-z0-9+/=]+",
        // Azure DevOps's personal access tokens, new and old.
        "[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{20,}",
        r"[a-z2-7]{52}(?-u:\b)",
    ];
    let before_a_password = [
        r"curl(?: [^\n]*)? (?:-u|--user) *[^\s:]*:",
        r"(?:login(?: [^\n]*)?|sshpass) -p(?: +|=)",
        r"(?:mysql|mariadb)[a-z]*(?: [^\n]*)? -p",
        r"redis-cli(?: [^\n]*)? -a +",
        r"ConvertTo-SecureString (?:-String )?",
        r"machine \S+ login \S+ password ",
    ];
    [
        "(?s)(?<secret>-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$))".to_owned(),
        format!(r"(?-u:\b)(?<secret>{})", known_formats.join("|")),
        r"://[^\s/:@]*:(?<secret>[^\s/]+)@".to_owned(),
        // With a slash in it, only what does not start with a port is a password.
        r"://[^\s/:@]*:(?<secret>[0-9]*[^\s/0-9@][^\s@]*)@".to_owned(),
        r"://(?<secret>[^\s/:@]{20,})@".to_owned(),
        r"[^\s:/]:(?<secret>[^\s:]+)@(?:tcp|unix)\(".to_owned(),
        r":thin:[^\s/]+/(?<secret>\S+)@".to_owned(),
        r"hooks\.slack\.com/services/(?<secret>[A-Za-z0-9/]+)".to_owned(),
        format!(r#"{AUTHORIZATION}(?i-u:basic|bearer|token|digest|negotiate|api-?key) +(?<secret>\[REDACTED\]|[^\s"'\]\\]+)"#),
        // With another scheme or none, only what mixes letters and digits is not prose.
        format!(r#"{AUTHORIZATION}(?:[A-Za-z-]+ +)?(?<secret>[A-Za-z0-9_+/.=:-]*(?:[A-Za-z][0-9]|[0-9][A-Za-z])[^\s"'\]]{{4,}})"#),
        r"(?-u:\b)Bearer +(?<secret>[A-Za-z0-9._~+/=-]{16,})".to_owned(),
        r#"(?i-u:\bcookie)["']?: *["']?(?<secret>[^\s"'=]+=[^\n"']+)"#.to_owned(),
        r#"(?i-u:[?&;](?:sig|key|pwd|[a-z-]*signature))=(?<secret>[^\s"'&;]+)"#.to_owned(),
        // JSON inside a JSON string.
        format!(r#"{NAME}\\+": *\\+"(?<secret>[^"\\]+)"#),
        format!(r#"{NAME}\\*",? *\\*"?value\\*"? *[:=] *\\*"(?<secret>[^"\\]+)"#),
        format!(r"<[A-Za-z_-]*{NAME}>(?<secret>[^<]+)</"),
        // A change in Terraform's plan.
        format!(r#"{NAME}"? += \S.* -> (?<secret>{VALUE})"#),
        // Only a password has spaces in it. On a line of its own, as `env` and YAML print it, it goes on to the end.
        format!(r#"(?m)^(?:\w*{PASSWORD}=|(?:[ \t]+[\w.-]*|[\w.-]+){PASSWORD}: +)(?<secret>[^\s"'=:&].*)"#),
        // PowerShell's table and its list.
        format!(r"(?m)^[ \t]*(?:[A-Z]\w*{NAME}|PASSWORD|Password)(?:\t[ \t]*| +: +| {{2,}})(?<secret>[^\s=:].*)"),
        // As Go prints a map or a struct. A short number is that of a line.
        format!(r#"(?:^|[\s\[{{])(?:[A-Z]\w*{NAME}|{PASSWORD}|Secret|SECRET|Token|TOKEN):(?<secret>\[REDACTED\]|(?:\d{{0,5}}[^\s\d:\]}}]|\d{{6}})[^\s\]}}]*)"#),
        // Outside a URL, an ampersand is part of the value.
        format!(r#"(?:^|\s)[A-Za-z0-9_-]*{NAME}=(?<secret>[^\s"'=:&][^\s"']*)"#),
        format!(r#"(?:{NAME}|{VARIABLE}|"auth)(?:=|["']? +=>? +|["']: *)(?<secret>{VALUE})"#),
        format!(r#"(?:(?:^|\s)--?[A-Za-z-]*{NAME}|configure set \S*{NAME}) +(?<secret>"[^"]+"|'[^']+'|[^\s-]\S*)"#),
        format!(r"(?:(?i-u:password)|[A-Za-z_-]{NAME}): +(?<secret>{VALUE})"),
        // "unexpected token: else" is prose, so after a bare name only what has a digit is taken for a credential.
        format!(r"{NAME}: +(?<secret>[A-Za-z0-9_+/.=-]{{6,}}[0-9][^\s,]*|[A-Za-z0-9_+/.=-]*[0-9][^\s,]{{6,}})"),
        format!(r#"(?:{})(?<secret>"[^"]+"|'[^']+'|\S+)"#, before_a_password.join("|")),
        r"echo (?:-n )?(?<secret>[^\s$|]+) *\|[^|]*--password-stdin".to_owned(),
    ]
    .iter()
    .map(|rule| pattern(rule))
    .collect()
});

pub(super) fn pattern(rule: &str) -> Regex {
    Regex::new(rule).expect("the patterns are constants")
}

/// Replaces what looks like a credential with `[REDACTED]`: private keys, tokens of well-known formats, passwords
/// and signatures in URLs, authorization headers, and the values of names such as `DB_PASSWORD` or `--token`.
///
/// A secret with no such sign about it stays.
///
/// ```
/// assert_eq!(kiteline::excerpt::mask("+ DB_PASSWORD=hunter2 make"), "+ DB_PASSWORD=[REDACTED] make");
/// ```
pub fn mask(text: &str) -> String {
    RULES.iter().fold(text.to_owned(), |text, rule| {
        let hide = |found: &Captures| {
            let whole = found.get_match();
            let secret = found.name("secret").unwrap_or(whole);
            let starts_prose = |word| text[secret.start()..].strip_prefix(word).is_some_and(|it| it.starts_with(' '));
            if text[..secret.start()].ends_with(' ') && PROSE.iter().any(starts_prose) {
                return whole.as_str().to_owned();
            }
            // What is masked already keeps the comma or bracket that follows it.
            let punctuation = secret.as_str().strip_prefix(MASK).filter(|rest| !rest.contains(char::is_alphanumeric));
            let (before, after) = (&text[whole.start()..secret.start()], &text[secret.end()..whole.end()]);
            [before, MASK, punctuation.unwrap_or_default(), after].concat()
        };
        rule.replace_all(&text, hide).into_owned()
    })
}
