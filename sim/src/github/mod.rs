//! GitHub's REST API for Actions, as on github.com or on Enterprise Server.

mod accounts;
mod apps;
mod artifacts;
mod attempt;
mod auth;
mod commits;
mod dispatch;
mod environments;
mod hooks;
mod jobs;
mod limits;
mod list;
mod logs;
mod paging;
mod params;
mod render;
mod replies;
mod repositories;
mod runs;
mod storage;
mod workflows;

use std::time::Duration;

use serde_json::Value;

pub(crate) use self::{apps::generated_key, attempt::is_completed};
use self::{
    auth::{ARTIFACTS, CHECKS, CONTENTS, JWT, LOGS, OPEN, READ, REVIEW, WORKFLOWS, WRITE},
    replies::{error, not_found},
};
use crate::{
    Op, Settings, Webhook,
    front::{self, Captures, Context, Front, Outcome, Route, route},
    http::{Reply, Request},
    model::{Event, World},
};

/// Requests by a repository's name are turned into requests by its id before they are routed.
const REPO: &str = "repositories/:repo";
const ACTIONS: &str = "repositories/:repo/actions";
const WORKFLOW: &str = "repositories/:repo/actions/workflows/:workflow";
const RUN: &str = "repositories/:repo/actions/runs/:run";

const API_VERSION: &str = "2022-11-28";

static ROUTES: &[Route] = &[
    route("GET", "", "meta", Op::Discovery, OPEN, accounts::meta),
    route("GET", "", "rate_limit", Op::Discovery, "", limits::get),
    route("GET", "", "user", Op::WhoAmI, "", accounts::get_user),
    route("GET", "", "app", Op::WhoAmI, JWT, apps::get),
    route("POST", "", "app/installations/:installation/access_tokens", Op::AppToken, JWT, apps::issue_token),
    route("GET", "", "installation/repositories", Op::WhoAmI, "", repositories::of_installation),
    route("GET", "", "user/repos", Op::ListRepositories, "", repositories::of_user),
    route("GET", "", "orgs/:org/repos", Op::ListRepositories, "", repositories::of_organization),
    route("GET", REPO, "", Op::GetRepository, "", repositories::get),
    route("GET", REPO, "git/ref/*", Op::GetRef, CONTENTS, repositories::git_ref),
    route("GET", REPO, "compare/:commits", Op::CompareCommits, CONTENTS, commits::compare),
    route("GET", REPO, "contents/*", Op::GetContents, CONTENTS, workflows::file),
    route("GET", REPO, "check-runs/:job/annotations", Op::ListAnnotations, CHECKS, logs::annotations),
    route("GET", ACTIONS, "workflows", Op::ListPipelines, WORKFLOWS, workflows::list),
    route("GET", WORKFLOW, "", Op::GetPipeline, WORKFLOWS, workflows::get),
    route("POST", WORKFLOW, "dispatches", Op::CreateBuild, WRITE, dispatch::create),
    route("GET", WORKFLOW, "runs", Op::ListBuilds, READ, list::runs),
    route("GET", ACTIONS, "runs", Op::ListBuilds, READ, list::runs),
    route("GET", RUN, "", Op::GetBuild, READ, runs::get),
    route("GET", RUN, "attempts/:attempt", Op::GetBuild, READ, runs::get),
    route("POST", RUN, "cancel", Op::CancelBuild, WRITE, runs::cancel),
    route("POST", RUN, "force-cancel", Op::CancelBuild, WRITE, runs::force_cancel),
    route("POST", RUN, "rerun", Op::Rebuild, WRITE, runs::rerun),
    route("POST", RUN, "rerun-failed-jobs", Op::RetryFailedJobs, WRITE, runs::rerun_failed_jobs),
    route("POST", ACTIONS, "jobs/:job/rerun", Op::RetryJob, WRITE, runs::rerun_job),
    route("GET", RUN, "pending_deployments", Op::ListApprovals, READ, environments::pending),
    route("POST", RUN, "pending_deployments", Op::Unblock, REVIEW, environments::review),
    route("GET", RUN, "approvals", Op::ListApprovals, READ, environments::reviews),
    route("GET", RUN, "jobs", Op::ListJobs, READ, jobs::list),
    route("GET", RUN, "attempts/:attempt/jobs", Op::ListJobs, READ, jobs::list),
    route("GET", ACTIONS, "jobs/:job", Op::GetJob, READ, jobs::get),
    route("GET", ACTIONS, "jobs/:job/logs", Op::GetLog, LOGS, logs::of_job),
    route("GET", RUN, "logs", Op::ListLogs, LOGS, logs::of_run),
    route("GET", RUN, "attempts/:attempt/logs", Op::ListLogs, LOGS, logs::of_run),
    route("GET", RUN, "artifacts", Op::ListArtifacts, ARTIFACTS, artifacts::list),
    route("GET", ACTIONS, "artifacts/:artifact", Op::GetArtifact, ARTIFACTS, artifacts::get),
    route("GET", ACTIONS, "artifacts/:artifact/zip", Op::RequestDownload, ARTIFACTS, artifacts::redirect),
];

pub(crate) struct GitHub {
    base_path: &'static str,
}

impl GitHub {
    pub fn with(settings: &Settings) -> &'static Self {
        if settings.enterprise_version.is_some() { &Self { base_path: "/api/v3" } } else { &Self { base_path: "" } }
    }

    /// The request without the base path, and by its repository's id; and whether it used a former name for that.
    fn resolve(&self, world: &World, request: &Request) -> Option<(Request, bool)> {
        let path = request.path.strip_prefix(self.base_path)?;
        let segments = request.segments.get(self.base_path.matches('/').count()..)?.to_vec();
        Some(repositories::by_id(world, Request { path: path.into(), segments, ..request.clone() }))
    }
}

fn find_route(request: &Request) -> Option<(&'static Route, Captures<'_>)> {
    front::find(ROUTES, request, |part, segment| part == segment)
}

impl Front for GitHub {
    fn base_path(&self) -> &'static str {
        self.base_path
    }

    fn classify(&self, world: &World, request: &Request) -> Op {
        self.resolve(world, request).and_then(|(request, _)| Some(find_route(&request)?.0.op)).unwrap_or(Op::Unknown)
    }

    fn answer(&self, world: &mut World, request: &Request) -> Reply {
        let Some((request, moved)) = self.resolve(world, request) else {
            return Reply::bytes(404, "text/html; charset=utf-8", "<!DOCTYPE html>\n<title>Page not found</title>\n");
        };
        let reply = serve(world, &request, moved).unwrap_or_else(|refusal| refusal);
        match &world.settings.enterprise_version {
            Some(version) => reply.header("x-github-enterprise-version", version),
            None => reply,
        }
    }

    fn download(&self, world: &World, request: &Request) -> Reply {
        let download = || match storage::admit(world, request)? {
            ("artifacts", id) => artifacts::download(world, request, id),
            ("job-logs", id) => logs::download_of_job(world, request, id),
            (_, id) => logs::download_of_run(world, id),
        };
        download().unwrap_or_else(|refusal| refusal)
    }

    fn error(&self, status: u16, message: &str) -> Reply {
        error(status, message)
    }

    fn rate_limited(&self, _: &World, wait: Duration) -> Reply {
        limits::secondary_refusal(429, Some(wait))
    }

    fn endless_page(&self, world: &mut World, request: &Request) -> Reply {
        let reply = self.answer(world, &request.without(&["page"]));
        match self.resolve(world, request) {
            Some((request, _)) => paging::never_last(reply, world, &request),
            None => reply,
        }
    }

    fn list_brackets(&self) -> (&'static str, &'static str) {
        (r#"{"total_count":1,"workflow_runs":["#, "]}")
    }

    fn event_names(&self, world: &World, event: &Event) -> Vec<&'static str> {
        hooks::names(world, event)
    }

    fn event_body(&self, world: &World, event: &Event, name: &str) -> Value {
        hooks::body(world, event, name)
    }

    fn ping(&self, world: &World) -> Option<Value> {
        Some(hooks::ping(world))
    }

    fn event_headers(&self, _: &World, hook: &Webhook, name: &str, body: &str) -> Vec<(&'static str, String)> {
        hooks::headers(hook, name, body)
    }
}

fn serve(world: &mut World, request: &Request, moved: bool) -> Outcome {
    check_headers(request)?;
    let routed = find_route(request);
    let route = routed.as_ref().map(|(route, _)| *route);
    let grant = match route.map(|route| route.scope) {
        Some(JWT) => apps::authenticate(world, request)?,
        scope => auth::authenticate(world, request, scope == Some(OPEN))?,
    };
    let reply = limits::admit(world, &grant, request, route).and_then(|()| {
        let (route, captures) = routed.ok_or_else(not_found)?;
        let cx = &mut Context { world, request, grant: grant.clone(), captures };
        if cx.captures.get("repo").is_some() {
            repositories::check_address(cx, moved)?;
        }
        auth::check_permission(&grant, route)?;
        (route.handler)(cx).map(|reply| replies::conditional(reply, request))
    });
    let reply = limits::charge(world, &grant, request, route, reply.unwrap_or_else(|refusal| refusal));
    Ok(auth::add_headers(world, &grant, reply))
}

fn check_headers(request: &Request) -> Result<(), Reply> {
    if request.header("user-agent").is_none_or(str::is_empty) {
        let text = "Request forbidden by administrative rules. Please make sure your request has a User-Agent header.";
        return Err(Reply::bytes(403, "text/html; charset=utf-8", text));
    }
    match request.header("x-github-api-version").filter(|version| *version != API_VERSION) {
        Some(version) => Err(replies::with_errors(400, "Bad Request", &format!("API version {version} is unknown."))),
        None => Ok(()),
    }
}
