//! Hides text that looks like a credential.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub(super) const MASK: &str = "[REDACTED]";

/// How the name of a variable, field, flag or query parameter that holds a credential ends.
pub(super) static NAME: LazyLock<String> =
    LazyLock::new(|| format!("(?:{PASSWORD}|{KEY}|(?i-u:secret|token|credentials?|[_.-](?:pass|pwd|pat|auth)))"));
const PASSWORD: &str = "(?i-u:pass(?:word|wd|phrase)|(?:store|key)pass)";
const KEY: &str =
    "(?i-u:(?:api|access|private|secret|account|signing|encryption|license|master)[_-]?key(?:[_-]?(?:base|data))?)";
/// Names that say so only as an environment variable's do, or not at their end.
const VARIABLE: &str = "(?:PASSWORD|SECRET|TOKEN)_[A-Z0-9_]+|password_[a-z0-9_]+|[A-Z0-9]_KEY";
/// What may come before a name that starts its line: BuildKit's step and time, indentation, and YAML's dash.
const LINE_START: &str = r"(?m:^)(?:#[0-9]+ [0-9.]+ )?[ \t]*(?:- )?";
/// The header's name as HTTP, JSON, Go and Node.js print it, up to its value.
const AUTHORIZATION: &str = r#"(?i-u:authorization)\\?["']?[:=][ \[\\"']*"#;
/// After a name, these words show an error message and not a value.
const PROSE: &str = "be can't cannot command connection context could denied error expected failed failure found invalid \
                     is missing must no not permission required terminal too unable unbound unexpected";
/// A quoted string, whose closing quote may be missing, or a word.
const VALUE: &str = r#"(?:"(?:[^"\\\n]|\\.)+"?|'[^'\n]+'?|[^\s"'=:&][^\s"'&]*)"#;

/// In each rule, the group `secret` is what gets hidden. One named `words` may be a message instead.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let name = NAME.as_str();
    // A bare "token" or "secret" is as often a word of a sentence.
    let sure = format!("(?:[A-Za-z_-]{name}|{PASSWORD}|{KEY}|{VARIABLE}|SECRET|TOKEN)");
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
        format!(r#"{name}\\+": *\\+"(?<secret>[^"\\]+)"#),
        format!(r#"{name}\\*",? *\\*"?value\\*"? *[:=] *\\*"(?<secret>[^"\\]+)"#),
        format!(r"<[A-Za-z_-]*{name}>(?<secret>[^<]+)</"),
        // A change in Terraform's plan.
        format!(r#"{name}"? += \S.* -> (?<secret>{VALUE})"#),
        // Only a password has spaces in it. On a line of its own, as `env` and YAML print it, it goes on to the end.
        format!(r#"{LINE_START}(?:(?-u:\w)[A-Za-z0-9_.-]*)?{PASSWORD}(?:=|: +)(?<words>[^\s"'].*)"#),
        // PowerShell's list, and its table of two columns, whose first a long name fills.
        format!(r"{LINE_START}(?-u:\w)*(?:{name}|{VARIABLE}) +: +(?<words>\S.*)"),
        format!(r"{LINE_START}(?-u:\w)*{sure}(?:\t| [ \t])[ \t]*(?<words>[^\s=:](?: ?\S)*)(?m:$)"),
        format!(r"{LINE_START}[A-Z0-9_]{{20,}}{name} (?<secret>\S+)(?m:$)"),
        // As Go prints a map or a struct. A short number is that of a line.
        format!(r#"(?:^|[\s\[{{])(?-u:\w)*(?:{sure}|Secret|Token):(?<secret>"[^"]+"|\[REDACTED\]|(?:[0-9]{{0,5}}[^\s0-9:"\]}}]|[0-9]{{6}})[^\s\]}}]*)"#),
        format!(r"[\s\[{{]{name}:(?<secret>[A-Za-z_+/-]*[0-9][^\s\]}}]{{6,}}|[A-Za-z0-9_+/-]{{6,}}[0-9][^\s\]}}]*)"),
        // A field of YAML or JavaScript. Elsewhere, a bare name before a quotation is prose.
        format!(r#"(?:{LINE_START}|[{{,] ){name}: +(?<secret>"[^"\n]+"|'[^'\n]+')"#),
        // Outside a URL, an ampersand is part of the value.
        format!(r#"(?:^|\s)[A-Za-z0-9_.-]*{name}=(?<secret>[^\s"'=][^\s"']*)"#),
        format!(r#"(?:{name}|{VARIABLE}|(?-u:\b)PASS|"auth)(?:=|["']? +=>? +|["']: *)(?<secret>{VALUE})"#),
        format!(r#"(?:(?:^|\s)--?[A-Za-z-]*{name}|configure set \S*{name}) +(?<secret>"[^"]+"|'[^']+'|[^\s-]\S*)"#),
        format!(r"{sure}: +(?<secret>{VALUE})"),
        // "unexpected token: else" is prose, so after a bare name only what has a digit is taken for a credential.
        format!(r"{name}: +(?<secret>[A-Za-z0-9_+/.=-]{{6,}}[0-9][^\s,]*|[A-Za-z0-9_+/.=-]*[0-9][^\s,]{{6,}})"),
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
            let Some(secret) = secret(&text, found) else { return whole.as_str().to_owned() };
            // What is masked already keeps the comma or bracket that follows it.
            let rest = text[secret.clone()].strip_prefix(MASK);
            let punctuation = rest.filter(|rest| !rest.contains(char::is_alphanumeric));
            let (before, after) = (&text[whole.start()..secret.start], &text[secret.end..whole.end()]);
            [before, MASK, punctuation.unwrap_or_default(), after].concat()
        };
        rule.replace_all(&text, hide).into_owned()
    })
}

/// What to hide of a match. Of a message that follows a name, that is the first word, unless it too is plainly prose.
fn secret(text: &str, found: &Captures) -> Option<Range<usize>> {
    let Range { start, mut end } = found.name("secret").or(found.name("words"))?.range();
    if !text[..start].ends_with(' ') {
        return Some(start..end);
    }
    if found.name("words").is_some() && text[start..end].split(' ').any(is_prose) {
        end = text[start..end].find(' ').map_or(end, |length| start + length);
    }
    let opens_a_sentence =
        text[end..].starts_with("'t ") || text[end..].starts_with(' ') && is_prose(&text[start..end]);
    (!opens_a_sentence).then_some(start..end)
}

fn is_prose(word: &str) -> bool {
    let word = word.trim_end_matches([':', ',', '.']);
    word.ends_with("Error") || word.ends_with("Exception") || PROSE.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}
