//! A run's artifacts as files, and its outputs, which are one of them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use serde_json::value::RawValue;

use super::adapter::{GitHub, address};
use crate::github::{self as gh, ArtifactFile, Client};
use crate::provider::{Artifact, Availability, Body, BuildRef, Error, ErrorKind, Fields, Result};
use crate::transport::lenient::decode;
use crate::transport::{Claim, printable};

/// The artifact whose JSON holds a run's outputs.
const OUTPUTS: &str = "kiteline-outputs";
const MAX_OUTPUT_FILES: usize = 16;
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// The newest artifact of each name, oldest first. An older one is of an attempt that a retry has replaced.
async fn current(client: &Client, build: &BuildRef) -> Result<Vec<gh::Artifact>> {
    let (repository, run) = address(build)?;
    let mut all = client.artifacts(repository, run).collect_all().await?;
    all.sort_by_key(|artifact| (artifact.created_at, artifact.id));
    let newest: BTreeMap<_, _> = all.iter().map(|artifact| (artifact.name.clone(), artifact.id)).collect();
    all.retain(|artifact| newest.get(&artifact.name) == Some(&artifact.id));
    Ok(all)
}

async fn files_of(client: &Client, build: &BuildRef, artifact: &gh::Artifact) -> Result<Vec<ArtifactFile>> {
    if artifact.expired {
        return Err(Error::new(ErrorKind::NotFound, "it has expired"));
    }
    Ok(client.artifact_files(address(build)?.0, artifact).await?)
}

impl GitHub {
    /// A file's path is its artifact's name, and then its path in the zip.
    pub(super) async fn files(&self, claim: &Claim, build: &BuildRef) -> Result<Vec<Artifact>> {
        let (client, mut all) = (self.client.with_claim(claim), Vec::new());
        for artifact in current(&client, build).await? {
            let listed = |path: Option<&str>, size, availability, locator| {
                let path = path.map_or_else(|| artifact.name.clone(), |path| format!("{}/{path}", artifact.name));
                let id = format!("{}/{path}", artifact.id);
                Artifact { id, job: String::new(), path, size, sha1: None, availability, locator }
            };
            match files_of(&client, build, &artifact).await {
                Ok(files) => all.extend(files.iter().map(|file| {
                    listed(file.path.as_deref(), file.size, Availability::Ready, serde_json::json!(file).to_string())
                })),
                // It stands for files whose names are not known, and stops only a mirror that includes them.
                Err(error) if error.is_final() => {
                    all.push(listed(Some("*"), None, Availability::Never(error.message), String::new()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    pub(super) async fn file(&self, claim: &Claim, build: &BuildRef, artifact: &Artifact) -> Result<Body> {
        let file = serde_json::from_str(&artifact.locator)
            .map_err(|_| Error::new(ErrorKind::Rejected, "GitHub does not hand this artifact out"))?;
        Ok(self.client.with_claim(claim).download_file(address(build)?.0, &file).await?.err_into().boxed())
    }

    /// The keys of all JSON files in the artifact [`OUTPUTS`].
    pub(super) async fn read_outputs(&self, claim: &Claim, build: &BuildRef) -> Result<Fields> {
        let refuse = |why: &str| Error::new(ErrorKind::Rejected, format!("the artifact {OUTPUTS} {why}"));
        let explain = |error: Error| if error.is_final() { refuse(&format!("cannot be read: {error}")) } else { error };
        let (client, mut outputs, mut room) = (self.client.with_claim(claim), Fields::new(), MAX_OUTPUT_BYTES);
        let artifact = current(&client, build).await?.into_iter().find(|artifact| artifact.name == OUTPUTS);
        let artifact = artifact.ok_or_else(|| refuse("is missing; have a job upload a JSON file under that name"))?;
        let mut files = files_of(&client, build, &artifact).await.map_err(explain)?;
        files.retain(|file| file.path.as_ref().is_none_or(|path| path.to_lowercase().ends_with(".json")));
        if !(1..=MAX_OUTPUT_FILES).contains(&files.len()) {
            return Err(refuse(&format!(
                "has to hold from 1 to {MAX_OUTPUT_FILES} .json files, and has {}",
                files.len()
            )));
        }
        for file in files {
            let (mut chunks, mut content) = (client.download_file(address(build)?.0, &file).await?, Vec::new());
            while let Some(chunk) = chunks.try_next().await.map_err(|error| explain(error.into()))? {
                room = room.checked_sub(chunk.len()).ok_or_else(|| refuse("holds more than 1 MiB of JSON"))?;
                content.extend_from_slice(&chunk);
            }
            add(&mut outputs, &content).map_err(|why| refuse(&why))?;
        }
        Ok(outputs)
    }
}

/// Adds the keys of one JSON object. A value that is no string is taken as it is written, so 1.10 stays that.
fn add(outputs: &mut Fields, json: &[u8]) -> std::result::Result<(), String> {
    let object: BTreeMap<String, Option<Box<RawValue>>> = serde_json::from_str(&decode(json))
        .map_err(|why| format!("has a file that is no JSON object (line {}, column {})", why.line(), why.column()))?;
    for (key, value) in object.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        let value: String = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into());
        if outputs.insert(key.clone(), value.clone()).is_some_and(|other| other != value) {
            return Err(format!("has two values for {:?}", printable(&key)));
        }
    }
    Ok(())
}

#[test]
fn outputs_are_read_as_jobs_write_them_or_refused() {
    let mut outputs = Fields::new();
    add(&mut outputs, "\u{feff}{\"digest\": \"a\", \"version\": 1.10, \"none\": null}\r\n".as_bytes()).unwrap();
    add(&mut outputs, br#"{"digest": "a"}"#).unwrap();
    assert_eq!(serde_json::json!(outputs), serde_json::json!({"digest": "a", "version": "1.10"}));
    assert!(add(&mut outputs, br#"{"digest": "b"}"#).unwrap_err().contains("two values"));
    assert!(add(&mut outputs, b"digest=secret").is_err_and(|why| why.contains("line 1") && !why.contains("secret")));
}
