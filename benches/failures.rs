//! The speed of `kiteline explain` and of search, each beside the time it takes just to read the same bytes.
//!
//! `cargo bench --bench failures` prints two tables and fails if a target is missed. With `-- --quick` it runs on a
//! hundredth of the data and holds nothing to a target. It needs Linux, and 1 GiB in the temporary directory.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kiteline::memory::{DEFAULT_MAX_BYTES, DEFAULT_MODEL, Memory, Mode, Model, Outcome, Query, Record, load_model};

const MIB: usize = 1 << 20;
const MIN_MB_PER_SECOND: f64 = 100.0;
const MAX_PEAK_MIB: f64 = 64.0;
const MAX_SEARCH: Duration = Duration::from_millis(100);
const CAUSE: &str = "error: no space left on device";

fn main() -> Result<ExitCode> {
    // It runs the command line in a copy of itself, which can then tell its own peak.
    if std::env::args().nth(1).as_deref() == Some("explain") {
        let code = kiteline::cli::main();
        let status = fs::read_to_string("/proc/self/status")?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
        eprint!("{}", peak.trim().trim_end_matches(" kB"));
        return Ok(code);
    }
    let quick = std::env::args().any(|argument| argument == "--quick");
    let divisor = if quick { 100 } else { 1 };
    let missed = [explain(divisor)?, search(100_000 / divisor)?].concat();
    ensure!(quick || missed.is_empty(), "targets missed: {}", missed.join("; "));
    Ok(ExitCode::SUCCESS)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

fn read_through(path: &Path) -> Result<Duration> {
    let (mut file, mut buffer) = (File::open(path)?, vec![0; MIB]);
    let start = Instant::now();
    while file.read(&mut buffer)? > 0 {}
    Ok(start.elapsed())
}

/// Returns the cases that missed their target.
fn explain(divisor: usize) -> Result<Vec<String>> {
    let line = "\x1b_bk;t=1700000000000\x07\x1b[32m   Compiling\x1b[0m some-package v1.2.3 (/build/some-package)";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases: [(&str, usize, Vec<u8>, Vec<u8>); 6] = [
        ("1 GiB log", 1024, format!("{line}\n").into(), CAUSE.into()),
        ("one line of 100 MiB", 100, "word ".into(), CAUSE.into()),
        ("100 MiB of invalid UTF-8", 100, [&[0xC0; 79][..], b"\n"].concat(), CAUSE.into()),
        ("100 MiB of UTF-16", 100, utf16(&format!("{line}\r\n")), utf16(CAUSE)),
        ("100 MiB with CRLF", 100, format!("{line}\r\n").into(), CAUSE.into()),
        ("100 MiB of one-letter lines", 100, "x\n".into(), CAUSE.into()),
    ];
    println!("| `kiteline explain` | FILE, ms | `-`, MB/s | only reading, MB/s | peak, MiB |\n|---|---|---|---|---|");
    let mut missed = Vec::new();
    for (case, mib, piece, ending) in cases {
        let log = tempfile::NamedTempFile::new()?;
        let mut out = BufWriter::with_capacity(MIB, log.as_file());
        (0..mib * MIB / divisor / piece.len()).try_for_each(|_| out.write_all(&piece))?;
        out.write_all(&ending)?;
        out.flush()?;

        let run = |argument: &Path| {
            let mut explain = Command::new(std::env::current_exe()?);
            let output = explain.arg("explain").arg(argument).stdin(File::open(log.path())?).output()?;
            ensure!(String::from_utf8_lossy(&output.stdout).contains(CAUSE), "{case}: {output:?}");
            Ok(String::from_utf8(output.stderr)?.parse::<f64>()? / 1024.0)
        };
        let megabytes = log.as_file().metadata()?.len() as f64 / 1e6;
        let baseline = megabytes / read_through(log.path())?.as_secs_f64();
        let (file_peak, from_file) = timed(|| run(log.path()))?;
        let (stream_peak, streamed) = timed(|| run(Path::new("-")))?;
        let (speed, peak) = (megabytes / streamed.as_secs_f64(), file_peak.max(stream_peak));
        println!("| {case} | {} | {speed:.0} | {baseline:.0} | {peak:.0} |", from_file.as_millis());
        if speed < MIN_MB_PER_SECOND || peak >= MAX_PEAK_MIB {
            missed.push(format!("explain, {case}"));
        }
    }
    Ok(missed)
}

/// Random vectors of the default model's length, the same for the same text.
struct Synthetic;

impl Model for Synthetic {
    fn name(&self) -> &str {
        "synthetic"
    }

    fn fingerprint(&self) -> u64 {
        0
    }

    fn embed(&self, text: &str) -> Result<Vec<f32>, Box<dyn std::error::Error + Send + Sync>> {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        Ok((0..384).map(|_| random.f32() - 0.5).collect())
    }
}

/// Every other build fails, with a full excerpt. Words follow Zipf's law: `w1` is in every excerpt, `w40000` in few.
fn build(number: u64) -> Result<Record> {
    let mut random = fastrand::Rng::with_seed(number);
    let mut words =
        |count| (0..count).map(|_| format!("w{} ", 50_000_f32.powf(random.f32()) as u32)).collect::<String>();
    let state = if number.is_multiple_of(2) { Outcome::Failed } else { Outcome::Passed };
    let finished_at = Timestamp::from_second(number.cast_signed())?;
    let mut build = Record::new("ci", &number.to_string(), &format!("p{}", number % 101), number, state, finished_at);
    (build.message, build.branch, build.source) = (words(8), "main".into(), "webhook".into());
    (build.commit, build.jobs) = (format!("{:040x}", number.reverse_bits()), vec![words(2), words(2), words(2)]);
    if state == Outcome::Failed {
        build.excerpt =
            (0..30).map(|line| if line == 5 { "error: " } else { "" }.to_owned() + &words(10) + "\n").collect();
    }
    Ok(build)
}

/// Returns the searches that missed their target.
fn search(count: usize) -> Result<Vec<String>> {
    let dir = tempfile::tempdir()?;
    let memory = Memory::open(dir.path(), DEFAULT_MAX_BYTES)?;
    memory.use_model(Arc::new(Synthetic));
    let builds = (1..=count as u64).map(build).collect::<Result<Vec<_>>>()?;
    let ((), indexing) = timed(|| Ok(memory.insert(&builds)?))?;
    ensure!(memory.count()? == count as u64, "the builds do not fit the size limit");
    let file = fs::read_dir(dir.path())?.next().context("no file")??;
    let mib = file.metadata()?.len() / MIB as u64;
    println!("\n{count} builds take {mib} MiB, and {indexing:.1?} to index with synthetic vectors.\n");

    println!("| Search | median of 9, ms | slowest, ms |\n|---|---|---|");
    let row = |case: &str, work: &dyn Fn() -> Result<()>| {
        let mut times = (0..9).map(|_| Ok(timed(work)?.1)).collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("| {case} | {} | {} |", times[4].as_millis(), times[8].as_millis());
        anyhow::Ok(times[4])
    };
    row("only reading the memory's file", &|| read_through(&file.path()).map(drop))?;
    let mut embedding = Duration::ZERO;
    if cfg!(feature = "embeddings") {
        let model = tokio::runtime::Runtime::new()?.block_on(load_model(DEFAULT_MODEL))?;
        let embed = || model.embed("ran out of memory").map(drop).map_err(anyhow::Error::from_boxed);
        embedding = row("the real model's vector of a query, which adds to the rows below", &embed)?;
    }
    let mut missed = Vec::new();
    let (unfiltered, common): (fn(&mut Query), _) = (|_| (), "w1 w2 w3 w4 error");
    for (case, mode, text, filter) in [
        ("keyword, rare words", Mode::Keyword, "w20000 w30000 w40000", unfiltered),
        ("keyword, words in every excerpt", Mode::Keyword, common, unfiltered),
        ("vector", Mode::Vector, "w1 w300 w40000", unfiltered),
        ("combined", Mode::Combined, "w1 w300 w40000", unfiltered),
        ("combined, words in every excerpt", Mode::Combined, common, unfiltered),
        ("combined, the same in one pipeline", Mode::Combined, common, |query| query.pipeline = Some("p7".into())),
        ("combined, the same on the branch of all", Mode::Combined, common, |query| query.branch = Some("main".into())),
    ] {
        let mut query = Query::new(text);
        query.mode = mode;
        filter(&mut query);
        let search = || {
            ensure!(!memory.search(&query)?.hits.is_empty(), "{case} finds nothing");
            Ok(())
        };
        if row(case, &search)? + embedding >= MAX_SEARCH {
            missed.push(format!("search, {case}"));
        }
    }
    row("similar failures (no target)", &|| {
        Ok(memory.similar("ci", &count.to_string(), Mode::default(), |_, _| true).map(drop)?)
    })?;
    Ok(missed)
}
