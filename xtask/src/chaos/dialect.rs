//! What differs between providers in a chaos run. The rest of it speaks as Buildkite and Azure DevOps do: a pipeline has
//! a plain name, a request sets variables, and a build is of the commit that it was asked for. This translates that to
//! GitHub's terms, and the simulator's record back.

use anyhow::Result;
use kiteline_sim::{Build, Call, Provider, Push, Sim, Source, State};
use serde_json::{Value, json};

use crate::cluster::text;
use crate::namespace::Manifest;

/// Stands for the commit of a build that was given none.
pub const HEAD: &str = "HEAD";
/// The input from which a workflow takes the commit to check out.
const COMMIT: &str = "commit";

/// The provider's name for a pipeline. A workflow is a file in a repository, here the one named by the pipeline's last
/// word. So `api`, `deploy-api` and `release-api` share one.
pub fn full_name(provider: Provider, pipeline: &str) -> String {
    match provider {
        Provider::GitHub => format!("{}/{pipeline}.yml", pipeline.rsplit('-').next().unwrap_or(pipeline)),
        _ => pipeline.into(),
    }
}

/// Undoes [`full_name`].
pub fn plain_name(pipeline: &str) -> &str {
    pipeline.split_once('/').map_or(pipeline, |(_, file)| file.trim_end_matches(".yml"))
}

pub fn scenario(provider: Provider, yaml: &str) -> String {
    let mut scenario = yaml.object();
    for pipeline in scenario["pipelines"].as_array_mut().into_iter().flatten() {
        pipeline["slug"] = full_name(provider, text(pipeline, "/slug")).into();
    }
    if provider == Provider::GitHub {
        // The harder of the two answers that GitHub is known to give.
        scenario["settings"]["all_skipped_reads_success"] = true.into();
    }
    scenario.to_string()
}

/// A request or a watch as the provider takes it. A workflow gets all values as inputs, its commit too.
pub fn object(sim: &Sim, mut object: Value) -> Value {
    if sim.provider() != Provider::GitHub {
        return object;
    }
    let spec = &mut object["spec"];
    spec["pipeline"] = full_name(sim.provider(), text(spec, "/pipeline")).into();
    if let Some(variables) = spec.as_object_mut().and_then(|spec| spec.remove("env")) {
        spec["parameters"] = variables;
    }
    let commit = spec.get("commitFrom").or(spec.pointer("/dependsOn/0")).map(|source| {
        let kind = if source["kind"] == "BuildWatch" { "watch" } else { "request" };
        json!({"name": COMMIT, "from": {"build": {kind: source["name"], "field": "commit"}}})
    });
    let mut inputs: Vec<_> = spec["inputs"].as_array().into_iter().flatten().cloned().chain(commit).collect();
    if !inputs.is_empty() {
        inputs.iter_mut().for_each(|input| input["as"] = "Parameter".into());
        spec["inputs"] = inputs.into();
    }
    object
}

/// The value that a request gives a variable.
pub fn variable<'a>(request: &'a Value, name: &str) -> Option<&'a str> {
    request["spec"]["env"][name].as_str().or(request["spec"]["parameters"][name].as_str())
}

/// Whether this is a dependent to which [`object`] has given its gate's commit as an input.
pub fn follows_its_gate(request: &Value) -> bool {
    request["spec"]["dependsOn"].is_array() && request["spec"]["inputs"][0]["name"] == COMMIT
}

/// The commit that a create names, if it names one.
pub fn asked_commit(create: &Call) -> Option<String> {
    let body = create.json();
    [&body["commit"], &body["sourceVersion"], &body["inputs"][COMMIT]]
        .into_iter()
        .find_map(Value::as_str)
        .map(Into::into)
}

/// All builds, each with its pipeline's plain name and the commit that it works on.
pub fn builds(sim: &Sim) -> Vec<Build> {
    sim.builds().into_iter().map(|build| plain_build(sim, build)).collect()
}

/// The same for one pipeline.
pub fn builds_of(sim: &Sim, pipeline: &str) -> Vec<Build> {
    sim.builds_of(&full_name(sim.provider(), pipeline)).into_iter().map(|build| plain_build(sim, build)).collect()
}

fn plain_build(sim: &Sim, mut build: Build) -> Build {
    build.pipeline = plain_name(&build.pipeline).into();
    // Such a run shows the branch's tip, whatever it checks out.
    if sim.provider() == Provider::GitHub && build.source != Source::Push {
        build.commit = build.env.get(COMMIT).map_or(HEAD, String::as_str).into();
    }
    build
}

pub fn push_to(sim: &Sim, pipeline: &str) -> Push {
    Push::to(full_name(sim.provider(), pipeline))
}

/// Whether the runs of [`super::decoys`] can be mistaken for a pass on main.
pub fn has_decoys(sim: &Sim) -> bool {
    sim.provider() == Provider::GitHub
}

pub fn can_rebuild(sim: &Sim, build: &Build) -> bool {
    sim.provider() != Provider::GitHub || !build.is_live()
}

/// Builds a build's commit again, as a person. On GitHub that is the next attempt at the same run.
pub fn rebuild(sim: &Sim, build: &Build) -> Result<Build> {
    Ok(match sim.provider() {
        Provider::GitHub => sim.rerun(build.id).and_then(|()| sim.build(build.id))?,
        _ => sim.rebuild(build.id)?,
    })
}

/// Reopens a build that has no failed job, as a retry would. It runs until it is given an end.
pub fn reopen(sim: &Sim, build: &Build) -> Result<()> {
    if sim.provider() == Provider::GitHub {
        sim.rerun(build.id)?;
    }
    Ok(sim.force(build.id, State::Running)?)
}

/// For tests of the checker: a simulator with these entries as its `pipelines`.
#[cfg(test)]
pub fn simulate(provider: Provider, pipelines: &str) -> Sim {
    Sim::from_yaml(provider, &scenario(provider, &format!("pipelines:\n{pipelines}"))).unwrap()
}

/// For tests of the checker: creates a build through the API, as the operator would.
#[cfg(test)]
pub async fn create(sim: &Sim, pipeline: &str, commit: &str, mut variables: Value) {
    let (path, body) = match sim.provider() {
        Provider::GitHub => {
            if commit != HEAD {
                variables[COMMIT] = commit.into();
            }
            let workflow = full_name(sim.provider(), pipeline).replace('/', "/actions/workflows/");
            (format!("repos/acme/{workflow}/dispatches"), json!({"ref": "main", "inputs": variables}))
        }
        _ => (
            format!("organizations/acme/pipelines/{pipeline}/builds"),
            json!({"branch": "main", "commit": commit, "env": variables}),
        ),
    };
    let create = crate::process::http_client().unwrap().post(format!("{}/{path}", sim.url())).bearer_auth(sim.token());
    create.header("user-agent", "chaos").json(&body).send().await.unwrap().error_for_status().unwrap();
}
