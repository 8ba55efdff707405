//! Whether two builds failed the same way. Only their excerpts decide it: in a small memory, how rare a word is says
//! nothing.

use std::collections::BTreeSet;

use super::words;
use crate::excerpt;

/// The share of its words that another excerpt must have: of the lines about the cause, and of all lines.
const OF_THE_CAUSE: f32 = 0.75;
const OF_THE_WHOLE: f32 = 0.5;

pub(super) struct Likeness {
    causes: [BTreeSet<String>; 2],
    whole: BTreeSet<String>,
}

impl Likeness {
    pub fn of(excerpt: &str) -> Self {
        let substance = excerpt::substance(excerpt);
        Self {
            causes: excerpt::causes(&substance).map(|cause| lasting_words(&cause)),
            whole: lasting_words(&substance),
        }
    }

    pub fn is_in(&self, excerpt: &str) -> bool {
        let theirs = lasting_words(&excerpt::substance(excerpt));
        let has = |share, ours: &BTreeSet<_>| ours.intersection(&theirs).count() as f32 >= share * ours.len() as f32;
        !self.whole.is_empty()
            && self.causes.iter().all(|cause| has(OF_THE_CAUSE, cause))
            && has(OF_THE_WHOLE, &self.whole)
    }
}

/// What has a digit is a time, an address, a line or an id, and differs from one run to the next.
fn lasting_words(text: &str) -> BTreeSet<String> {
    let parts = text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.contains(char::is_numeric));
    parts.map(words::of).collect::<String>().split_terminator(' ').map(str::to_owned).collect()
}

#[test]
fn the_cause_decides_and_numbers_do_not() {
    let suite = |test: &str, why: &str| {
        let around = "Downloading modules\nCompiling the server and its plugins\nRunning the whole suite in parallel";
        format!("{around}\n--- FAIL: {test} (0.02s)\n{why}\nFAIL")
    };
    let refused = |at, host| format!("{at} dial tcp {host}: connection refused");
    let pytest = |error: &str| {
        format!(
            "=== FAILURES ===\n__ test_sum __\ndef test_sum(client, cart):\n> assert client.get(cart).ok\nE {error}"
        )
    };
    let deploy =
        |why: &str| format!("Fetching the chart and its values\nLogging in to the cluster\n{why}: exit status 1");
    for (one, other, want) in [
        (pytest("ConnectionRefusedError: database is unreachable"), pytest("KeyError: 'total'"), false),
        (pytest("assert 4 == 5"), pytest("assert 6 == 7"), true),
        (deploy("deploy: helm: quota exceeded"), deploy("deploy: kubectl: certificate expired"), false),
        (deploy("deploy: helm: quota exceeded"), deploy("deploy: helm: quota exceeded"), true),
        (refused("10:11:12.345", "10.0.3.17:5432"), refused("23:59:58.901", "172.16.9.84:6543"), true),
        (
            suite("TestLogin", "login.go:41: want 200, got 500"),
            suite("TestLogin", "login.go:57: want 200, got 503"),
            true,
        ),
        (suite("TestLogin", "login.go:41: wrong cookie"), suite("TestCart", "cart.go:9: index out of range"), false),
        ("quota exceeded\nERROR: deploy failed".into(), "certificate expired\nERROR: deploy failed".into(), false),
        ("12345".into(), "67890".into(), false),
    ] {
        assert_eq!([Likeness::of(&one).is_in(&other), Likeness::of(&other).is_in(&one)], [want; 2], "{one}");
    }
}
