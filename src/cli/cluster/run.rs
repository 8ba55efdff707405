//! `kiteline run`.
//!
//! It applies, where it could create: run twice with the same request, it follows the same build twice. That is what
//! lets Kubernetes retry a Job of it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::Resource;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::calls::{Cluster, FIELD_MANAGER, ask, http_status};
use super::credentials::Secrets;
use super::follow::Waiting;
use super::manifest;
use super::object::{Name, Object, valid_name};
use super::scope::Location;
use crate::api::{BuildRequest, ConnectionKind, ConnectionRef, Phase, Span, short_hash, to_json};
use crate::cli::flags::WhatToBuild;
use crate::cli::input::{self, pair};
use crate::cli::output::{self, Exit, usage};
use crate::controller::reading::what_to_build;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Take the requests from this YAML or JSON file, or from standard input for -
    #[arg(long, short, visible_alias = "filename", required_unless_present = "pipeline")]
    #[arg(conflicts_with_all = ["WhatToBuild", "Flags"])]
    file: Option<PathBuf>,
    // Beside `flags`: clap makes no group of a struct that flattens another, and --file would conflict with nothing.
    #[command(flatten)]
    what: WhatToBuild,
    #[command(flatten)]
    flags: Flags,
    /// Set spec.runKey. A new key builds again; the same key follows the build that it has
    #[arg(long, value_name = "KEY", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    run_key: Option<String>,
    /// Print the requests, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Apply the requests, print their names, and leave
    #[arg(long, conflicts_with = "Waiting")]
    no_wait: bool,
    /// Show the status alone
    #[arg(long)]
    no_logs: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    secrets: Secrets,
}

/// The rest of a request without a file.
#[derive(clap::Args)]
struct Flags {
    /// The pipeline to build
    pipeline: Option<String>,
    /// A template parameter on Azure DevOps, or a workflow's input on GitHub; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    parameter: Vec<(String, String)>,
    /// A ClusterBuildConnection's name, or bc/NAME for a BuildConnection [default: default]
    #[arg(long, value_name = "NAME", value_parser = connection)]
    connection: Option<ConnectionRef>,
    /// The request's name [default: the pipeline's, with a suffix]
    #[arg(long, value_parser = valid_name)]
    name: Option<String>,
    /// How long the request is kept after its run [default: 24h, or for ever with --name]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<Span>,
}

fn connection(text: &str) -> Result<ConnectionRef, String> {
    let (kind, name) = text.split_once('/').unwrap_or(("cbc", text));
    let kind = match kind.trim().to_lowercase().trim_end_matches(".kiteline.dev") {
        "cbc" | "clusterbuildconnection" => ConnectionKind::ClusterBuildConnection,
        "bc" | "buildconnection" => ConnectionKind::BuildConnection,
        _ => return Err("write NAME for a ClusterBuildConnection, or bc/NAME for a BuildConnection".into()),
    };
    Ok(ConnectionRef { kind, name: valid_name(name)? })
}

impl Flags {
    fn request(&self, what: &WhatToBuild) -> Value {
        let map = |pairs: &[(String, String)]| (!pairs.is_empty()).then(|| pairs.iter().cloned().collect::<Value>());
        let pipeline = self.pipeline.as_deref().unwrap_or_default().trim();
        let words = pipeline.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let prefix: String =
            words.flat_map(|word| [word, "-"]).collect::<String>().to_lowercase().chars().take(50).collect();
        to_json(&json!({
            "apiVersion": BuildRequest::api_version(&()),
            "kind": BuildRequest::kind(&()),
            "metadata": {"name": self.name, "generateName": prefix},
            "spec": {
                "pipeline": pipeline, "branch": what.branch, "commit": what.commit, "message": what.message,
                "env": map(&what.env), "metaData": map(&what.meta_data), "parameters": map(&self.parameter),
                "connectionRef": self.connection,
                "ttlAfterFinished": self.ttl.or(self.name.is_none().then_some(Span::seconds(86_400))),
            },
        }))
    }
}

/// A request that is ready to apply.
struct Wanted {
    /// Only the fields that were given, so that the command comes to own no others.
    json: Value,
    object: Object,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let wanted = self.wanted()?;
        if self.dry_run {
            for Wanted { json, .. } in &wanted {
                output::print(format_args!("---\n{}", serde_saphyr::to_string(json)?))?;
            }
            return Ok(Exit::Passed);
        }
        let cluster = self.location.connect().await?;
        // Nothing starts unless all of the file is right.
        for request in &wanted {
            request.check(&cluster).await?;
        }
        let mut applied = Vec::new();
        for request in &wanted {
            applied.push(request.apply(&cluster, false).await?);
        }
        if self.no_wait {
            return applied.iter().try_for_each(|object| output::line(object.name().name)).map(|()| Exit::Passed);
        }

        let mut follow = self.waiting.follow(&cluster);
        (follow.logs, follow.pinned) = ((!self.no_logs).then_some(&self.secrets), true);
        let mut exit = Exit::Passed;
        for object in applied {
            let news = match object.phase() {
                Some(phase) if phase.has_ended() => "has not changed, so this starts no new run of it",
                Some(Phase::Pending) | None => "is applied",
                Some(_) => "is under way already",
            };
            output::line(format_args!("{} in namespace {} {news}", object.name(), object.namespace()))?;
            exit = follow.run(object).await?;
            if exit != Exit::Passed {
                break;
            }
        }
        Ok(exit)
    }

    fn wanted(&self) -> Result<Vec<Wanted>> {
        let Some(file) = &self.file else {
            return Ok(vec![self.complete(self.flags.request(&self.what)).map_err(usage)?]);
        };
        let text = input::text(file)?;
        let read = || {
            in_order(manifest::requests(&text)?.into_iter().map(|json| self.complete(json)).collect::<Result<_, _>>()?)
        };
        read().map_err(|why| usage(format!("{}: {why}", input::name(file))))
    }

    /// Gives a request its run key and its name.
    fn complete(&self, mut json: Value) -> Result<Wanted, String> {
        if let Some((key, spec)) = self.run_key.as_deref().zip(json["spec"].as_object_mut()) {
            spec.insert("runKey".into(), key.into());
        }
        // Named here, and not by the cluster, so that a repeat cannot make a second request.
        let seed = if json["spec"]["runKey"].is_null() { fastrand::u64(..).into() } else { json.clone() };
        let suffix: String = short_hash(&seed).chars().take(10).collect();
        let prefix = json["metadata"].as_object_mut().and_then(|metadata| metadata.remove("generateName"));
        let generated = prefix.as_ref().and_then(Value::as_str).map(|prefix| format!("{prefix}{suffix}"));
        let name = json["metadata"]["name"].as_str().map(String::from).or(generated);
        let name = valid_name(&name.ok_or("a request needs metadata.name or metadata.generateName")?)?;
        json["metadata"]["name"] = name.as_str().into();

        let written = json["metadata"]["namespace"].as_str().map(valid_name).transpose()?;
        if let Some((written, flag)) =
            written.zip(self.location.namespace.as_ref()).filter(|(written, flag)| written != *flag)
        {
            return Err(format!("{name} is for namespace {written}, and -n says {flag}"));
        }
        let request = serde_json::from_value(json.clone()).map_err(|why| format!("{name}: {why}"))?;
        Ok(Wanted { json, object: Object::Request(request) })
    }
}

/// Each request after those that it depends on, so that it cannot start on their previous results.
fn in_order(mut rest: Vec<Wanted>) -> Result<Vec<Wanted>, String> {
    let mut ordered: Vec<Wanted> = Vec::new();
    while let Some(first) = rest.first() {
        let is_in_rest = |name: &Name| rest.iter().any(|other| other.object.name() == *name);
        let free = rest.iter().position(|request| !request.object.dependencies().iter().any(is_in_rest));
        let next =
            rest.remove(free.ok_or_else(|| format!("the dependencies of {} form a cycle", first.object.name()))?);
        let (name, namespace) = (next.object.name(), next.object.namespace());
        if ordered.iter().any(|other| other.object.name() == name && other.object.namespace() == namespace) {
            return Err(format!("it holds {name} twice"));
        }
        ordered.push(next);
    }
    Ok(ordered)
}

impl Wanted {
    async fn apply(&self, cluster: &Cluster, dry_run: bool) -> Result<Object> {
        let name = self.object.name();
        let api =
            cluster.api(&name.resource(), self.object.meta().namespace.as_deref().or(cluster.namespace.as_deref()));
        let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER).force() };
        match ask(api.patch(&name.name, &params, &Patch::Apply(&self.json))).await {
            Err(invalid) if matches!(http_status(&invalid), Some(400 | 422)) => Err(usage(invalid)),
            other => name.read(other.with_context(|| format!("cannot apply {name}"))?),
        }
    }

    /// Whether applying it would give what it says.
    async fn check(&self, cluster: &Cluster) -> Result<()> {
        let (name, outcome) = (self.object.name(), self.apply(cluster, true).await?);
        anyhow::ensure!(
            outcome.meta().deletion_timestamp.is_none(),
            "{name} is being deleted; try again when it is gone"
        );
        anyhow::ensure!(
            what_to_build(&outcome.must_be_request()?.spec) == what_to_build(&self.object.must_be_request()?.spec),
            "{name} exists, and another tool has set fields of it that change what it builds; \
             set those too, delete the request, or use another name"
        );
        Ok(())
    }
}
