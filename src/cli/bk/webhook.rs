//! `kiteline bk webhook`. Nothing here sends a request.

use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;
use reqwest::header::{HeaderName, HeaderValue};

use super::view::{Shown, headline};
use crate::buildkite::webhook;
use crate::cli::input;
use crate::cli::output::{self, Exit, Format, details, or_blank, usage};

#[derive(clap::Subcommand)]
pub(super) enum Verb {
    /// Check that a delivery comes from Buildkite. Exits with 1 if it does not
    Verify {
        /// The delivery's body, byte for byte; - for standard input
        file: PathBuf,
        /// Its X-Buildkite-Signature or X-Buildkite-Token header
        #[arg(long, short = 'H', value_name = "NAME: VALUE")]
        header: String,
        /// The file that holds the webhook's token
        #[arg(long, value_name = "FILE")]
        secret_file: PathBuf,
        /// When the delivery arrived; a signature holds for 5 minutes [default: now]
        #[arg(long, value_name = "TIME", value_parser = input::time)]
        received: Option<Timestamp>,
    },
    /// Show what a delivery says
    Parse {
        /// The delivery's body; - for standard input
        file: PathBuf,
        #[command(flatten)]
        format: Format,
    },
}

impl Verb {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Verify { file, header, secret_file, received } => {
                // Not parsed by clap, whose error would quote the token.
                let header = split(&header).ok_or_else(|| usage("write --header as 'X-Buildkite-Signature: VALUE'"))?;
                let (secret, body) = (input::text(&secret_file)?, input::bytes(&file)?);
                let headers = [header].into_iter().collect();
                if let Err(why) =
                    webhook::verify(secret.as_bytes(), &headers, &body, received.unwrap_or_else(Timestamp::now))
                {
                    output::note(format_args!("kiteline: {why}"));
                    return Ok(Exit::Failed.into());
                }
                output::line("The delivery is genuine")?;
            }
            Self::Parse { file, format } => {
                let printer = format.printer(&["event", "build", "pipeline", "job", "agent", "sender"])?;
                let mut event = webhook::parse(input::text(&file)?.as_bytes()).map_err(usage)?;
                if let Some((build, pipeline)) = event.build.as_mut().zip(event.pipeline.clone()) {
                    build.pipeline = Some(pipeline.into());
                }
                let mut json = serde_json::to_value(&event)?;
                json["build"] = serde_json::to_value(event.build.as_ref().map(Shown))?;
                printer.one(&json, || {
                    details([
                        ("Event", event.kind.to_string()),
                        ("Build", or_blank(event.build.as_ref().map(headline))),
                        ("Job", or_blank(event.job.as_ref().map(|job| job.title()))),
                        ("Agent", or_blank(event.agent.as_ref().map(|agent| &agent.name))),
                        ("Sender", or_blank(event.sender.as_ref().and_then(|sender| sender.name.as_ref()))),
                    ])
                })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn split(header: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = header.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}
