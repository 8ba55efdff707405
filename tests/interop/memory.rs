//! How well search finds things, by keyword and, with the feature `embeddings`, with the real sentence model.
//! `--nocapture` shows the figures.

use jiff::Timestamp;
use kiteline::memory::{DEFAULT_MAX_BYTES, Memory, Mode, Outcome, Record};
use regex::Regex;
use tempfile::TempDir;

use crate::excerpt_logchunks::{EXCERPTS, LOGS, Log, clean};

fn open() -> (TempDir, Memory) {
    let dir = tempfile::tempdir().unwrap();
    let memory = Memory::open(dir.path(), DEFAULT_MAX_BYTES).unwrap();
    (dir, memory)
}

fn failure(id: &str, pipeline: &str, number: u64, excerpt: &str) -> Record {
    let finished_at = Timestamp::from_second(number.cast_signed()).unwrap();
    let mut build = Record::new("ci", id, pipeline, number, Outcome::Failed, finished_at);
    build.excerpt = excerpt.to_owned();
    build
}

fn number(log: &Log) -> u64 {
    log.id.rsplit('/').next().unwrap().parse().unwrap()
}

fn logchunks() -> Vec<Record> {
    LOGS.iter().zip(&*EXCERPTS).map(|(log, excerpt)| failure(&log.id, &log.repo, number(log), excerpt)).collect()
}

/// BM25 over the last 30 lines puts a same failure first for this many of the data set's 79 queries.
const BM25_REPEATS: usize = 76;

/// For each log that has earlier ones in its repository: whether some of those are the same failure, whether all are,
/// and, if any is listed as similar, whether the first is the same.
fn look_ups(memory: &Memory, mode: Mode) -> Vec<(bool, bool, Option<bool>)> {
    let varying = Regex::new(r"\b[0-9a-f]{7,}\b|\d+").unwrap();
    let kind = |log: &Log| varying.replace_all(&clean(&log.chunk).join("\n"), "0").into_owned();
    let kinds: Vec<_> = LOGS.iter().map(|log| (log, kind(log))).collect();
    let look_up = |(log, kind): &(&Log, String)| {
        let earlier = kinds.iter().filter(|(other, _)| other.repo == log.repo && number(other) < number(log));
        let (same, different): (Vec<_>, Vec<_>) = earlier.partition(|(_, other)| other == kind);
        let hits = memory.similar("ci", &log.id, mode, |pipeline, _| pipeline == log.repo).unwrap();
        let first_is_same = hits.first().map(|hit| same.iter().any(|(other, _)| other.id == hit.build.id));
        (same.len() + different.len() > 0).then_some((!same.is_empty(), different.is_empty(), first_is_same))
    };
    kinds.iter().filter_map(look_up).collect()
}

/// Of the failures for which some earlier ones are the same and some are not, for how many a same one comes first.
fn repeats_found(memory: &Memory, mode: Mode) -> usize {
    let look_ups = look_ups(memory, mode);
    let repeats: Vec<_> = look_ups.iter().filter(|(some_same, all_same, _)| *some_same && !all_same).collect();
    let found = repeats.iter().filter(|(.., first_is_same)| *first_is_same == Some(true)).count();
    let new: Vec<_> = look_ups.iter().filter(|(some_same, ..)| !some_same).collect();
    let matched = new.iter().filter(|(.., first_is_same)| first_is_same.is_some()).count();
    println!(
        "{mode:?}: {found} of {} repeats found; {matched} of {} new failures get a match",
        repeats.len(),
        new.len()
    );
    assert_eq!(repeats.len(), 79);
    assert!(matched * 2 < new.len(), "most new failures must get no match");
    found
}

#[test]
fn shared_keywords_find_repeats_as_well_as_bm25() {
    let (_dir, memory) = open();
    memory.insert(&logchunks()).unwrap();
    assert!(repeats_found(&memory, Mode::Keyword) >= BM25_REPEATS);
}

#[cfg(feature = "embeddings")]
mod with_the_model {
    use kiteline::memory::{DEFAULT_MODEL, Query, load_model};
    use serde::Deserialize;

    use super::*;

    /// A common failure, and two ways to ask for it. Model-written and model-labelled.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Case {
        log: String,
        other_words: String,
        quoted: String,
    }

    fn cases() -> Vec<Case> {
        serde_json::from_str(include_str!("memory_failures.json")).unwrap()
    }

    /// A memory of the cases, each as build `case/<its place>`, at the end of the same ordinary output.
    async fn remember_cases() -> (TempDir, Memory) {
        let (dir, memory) = open();
        memory.use_model(load_model(DEFAULT_MODEL).await.unwrap());
        let steps: String = (1..=25).map(|step| format!("Step {step}/40: building module {step}\n")).collect();
        let builds = cases().into_iter().zip(0..).map(|(case, place)| {
            let log = format!("{steps}{}\n🚨 Error: The command exited with status 1", case.log);
            failure(&format!("case/{place}"), "web", place, &kiteline::excerpt::of_bytes(log.as_bytes()))
        });
        memory.insert(&builds.collect::<Vec<_>>()).unwrap();
        (dir, memory)
    }

    #[tokio::test]
    async fn finds_a_failure_by_other_words_and_tells_causes_apart() {
        let (dir, memory) = remember_cases().await;
        // The first is helped by the words for exit 137. The second has only the model.
        for (text, want) in [("ran out of memory", "Killed, exit 137, OOM"), ("the disk filled up", "no space left")] {
            let mut search = std::process::Command::new(env!("CARGO_BIN_EXE_kiteline"));
            let output =
                search.args(["search", text, "--limit", "1", "--memory-dir"]).arg(dir.path()).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            assert!(String::from_utf8_lossy(&output.stdout).contains(want), "{output:?}");
        }
        for place in 0..cases().len() {
            let similar = memory.similar("ci", &format!("case/{place}"), Mode::default(), |_, _| true).unwrap();
            assert_eq!(similar, [], "the cases share their ordinary output, but no cause");
        }
    }

    #[tokio::test]
    async fn short_failures_of_one_command_are_not_all_similar() {
        let (_dir, memory) = open();
        memory.use_model(load_model(DEFAULT_MODEL).await.unwrap());
        let causes = ["no space left on device", "certificate has expired", "Segmentation fault", "quota exceeded"];
        for (number, cause) in (0..).zip(causes.iter().chain(&causes[..1])) {
            let excerpt = format!("$ ./deploy.sh\n{cause}\n🚨 Error: The command exited with status 1");
            memory.insert(&[failure(&number.to_string(), "web", number, &excerpt)]).unwrap();
            let similar = memory.similar("ci", &number.to_string(), Mode::default(), |_, _| true).unwrap();
            let similar: Vec<_> = similar.iter().map(|hit| hit.build.number).collect();
            assert_eq!(similar, if number == 4 { vec![0] } else { vec![] }, "{cause}");
        }
    }

    #[tokio::test]
    async fn a_folder_that_is_not_a_model_is_refused_by_file() {
        let folder = tempfile::tempdir().unwrap();
        for (config, want) in [("{", "config.json is damaged"), (r#"{"model_type": "gpt2"}"#, "only \"bert\" models")] {
            std::fs::write(folder.path().join("config.json"), config).unwrap();
            let error = load_model(folder.path().to_str().unwrap()).await.err().unwrap();
            assert!(error.to_string().contains(want), "{error}");
        }
    }

    /// For how many cases the build is among the first three.
    fn cases_found(memory: &Memory, mode: Mode, text: fn(&Case) -> &str) -> usize {
        let found = cases().into_iter().enumerate().filter(|(place, case)| {
            let mut query = Query::new(text(case));
            (query.mode, query.limit) = (mode, 3);
            memory.search(&query).unwrap().hits.iter().any(|hit| hit.build.id == format!("case/{place}"))
        });
        found.count()
    }

    #[tokio::test]
    async fn shared_the_default_mode_is_the_best() {
        let (_dir, memory) = remember_cases().await;
        memory.insert(&logchunks()).unwrap();
        let [keyword, vector, default] = [Mode::Keyword, Mode::Vector, Mode::default()].map(|mode| {
            let in_other_words = cases_found(&memory, mode, |case| &case.other_words);
            let quoted = cases_found(&memory, mode, |case| &case.quoted);
            println!("{mode:?}: of {}, in other words {in_other_words}, quoted {quoted}", cases().len());
            [repeats_found(&memory, mode), in_other_words, quoted]
        });
        assert!(default[0] >= BM25_REPEATS);
        let total = |found: [usize; 3]| found.iter().sum::<usize>();
        assert!(total(default) >= total(keyword).max(total(vector)));
    }
}
