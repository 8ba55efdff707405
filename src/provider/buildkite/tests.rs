//! The adapter against the simulator, over HTTP.

mod contract;
mod graphql;
mod large;
mod renames;

use std::time::Duration;

use jiff::SignedDuration;
use kiteline_sim::{self as sim, Effect, Fault, Limits, Op, Push, Sim, Token};
use serde_json::json;

use super::*;
use crate::provider::{Availability, JobState, Stamp, State, Which};
use crate::transport::Class;

const HELD: &str = "pipelines: [{slug: web, steps: [{key: test, hold: true}]}, {slug: api, steps: [{hold: true}]}]";
const IDENTITY: &str = "cluster/team/release";

fn start(scenario: &str) -> (Sim, Buildkite, Claim) {
    let sim = Sim::from_yaml(sim::Provider::Buildkite, scenario).unwrap();
    sim.set_limits(Limits::generous());
    let provider = connect(&sim, sim.organization(), |_| ());
    (sim, provider, Claim::new(Class::Create, "team"))
}

fn connect(sim: &Sim, organization: &str, change: impl FnOnce(&mut bk::Config)) -> Buildkite {
    let mut config = bk::Config { url: sim.url().into(), ..Default::default() };
    config.transport.retry_delay = Duration::from_millis(5);
    change(&mut config);
    Buildkite::new(Client::with_config(organization, Credentials::fixed(sim.token()), config).unwrap())
}

fn note() -> Annotation {
    Annotation { context: "summary".into(), style: crate::api::Style::Success, body: "done".into() }
}

fn create_build(pipeline: &str, marker: &str) -> CreateBuild {
    let stamp =
        Stamp { marker: marker.into(), fingerprint: "v1-abc".into(), identity: IDENTITY.into(), ..Stamp::default() };
    CreateBuild { pipeline: pipeline.into(), branch: "main".into(), stamp: Some(stamp), ..CreateBuild::default() }
}

async fn create(provider: &Buildkite, new: CreateBuild) -> Result<Build> {
    provider.create(provider.budget().acquire(Claim::new(Class::Create, "team")).await, &new).await
}

fn id(sim: &Sim, build: &Build) -> sim::BuildId {
    sim.find(&build.reference.pipeline, build.reference.number).unwrap().id
}

fn kind<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind)
}

async fn bytes(body: Result<Body>) -> Result<Vec<u8>> {
    body?.map_ok(Vec::from).try_concat().await
}

/// Builds of others, newer than all before them.
fn crowd(sim: &Sim, pipeline: &str, count: i64) {
    let now = sim.now();
    (1..=count)
        .for_each(|n| drop(sim.push(Push::to(pipeline).created_at(now + SignedDuration::from_secs(n))).unwrap()));
}

#[tokio::test]
async fn checks_the_token_and_learns_the_clock() {
    let (sim, provider, claim) = start("settings: {clock_skew: 2h}");
    let account = provider.check(&claim).await.unwrap();
    assert!(account.user.as_ref().is_some_and(|user| user.contains('@')));
    assert_eq!(Account { user: None, ..account }, Account::default());
    assert!((sim.now().duration_since(provider.now())).abs() < SignedDuration::from_mins(1));

    sim.add_token(Token::new(sim.token()).scopes(&["read_builds", "read_pipelines", "read_artifacts"]));
    let account = provider.check(&claim).await.unwrap();
    assert_eq!(account.missing_scopes, ["write_builds", "read_build_logs"]);
    assert_eq!(account.create_needs.as_deref(), Some("write_builds"));

    sim.add_token(Token::new(sim.token()).scopes(&["write_builds"]));
    assert!(provider.check(&claim).await.unwrap_err().message.contains("read_builds"));
    sim.remove_token(sim.token()).unwrap();
    assert_eq!(kind(provider.check(&claim).await), Some(ErrorKind::Unauthorized));
}

#[tokio::test]
async fn looks_a_pipeline_up_once_and_forgets_it_when_it_goes() {
    let (sim, provider, claim) = start(HELD);
    let found = futures::future::try_join_all((0..50).map(|_| provider.pipeline(&claim, " web"))).await.unwrap();
    let (id, repository) = (found[0].id.clone(), Some("git.example.com/acme/shop".into()));
    assert!(id.is_some());
    assert_eq!(found[49], Pipeline { name: "web".into(), id, repository, default_branch: Ok("main".into()) });
    assert_eq!(sim.count(Op::Any), 1);

    sim.remove_pipeline("web").unwrap();
    assert_eq!(kind(create(&provider, create_build("web", "m")).await), Some(ErrorKind::NotFound));
    assert_eq!(kind(provider.pipeline(&claim, "web").await), Some(ErrorKind::NotFound));

    sim.add_token(Token::new(sim.token()).scopes(&["read_builds", "write_builds"]));
    assert!(provider.pipeline(&claim, "api").await.unwrap().default_branch.unwrap_err().contains("read_pipelines"));
}

#[tokio::test]
async fn the_stamp_keeps_its_released_form() {
    let (sim, provider, _) = start(HELD);
    let build = create(&provider, create_build("web", "m1")).await.unwrap();
    let sent = json!({
        "branch": "main", "commit": "HEAD",
        "env": {"KITELINE_MARKER": "m1", "KITELINE_FINGERPRINT": "v1-abc", "KITELINE_IDENTITY": IDENTITY},
        "meta_data": {"kiteline-marker": "m1", "kiteline-identity": IDENTITY},
    });
    assert_eq!(sim.calls()[0].json(), sent);
    assert_eq!(build.stamp, create_build("web", "m1").stamp);
}

#[tokio::test]
async fn a_create_is_one_request_and_is_in_doubt_unless_refused() {
    for (effect, want) in [
        (Effect::DropReply, ErrorKind::Unavailable),
        (Effect::Status(503), ErrorKind::Unavailable),
        (Effect::CutBody, ErrorKind::Unavailable),
        (Effect::ErrorPage, ErrorKind::Unavailable),
        (Effect::reply(201, r#"{"id": "b", "number": 1}"#), ErrorKind::Unavailable),
        (Effect::Status(429), ErrorKind::RateLimited),
        (Effect::Status(422), ErrorKind::Rejected),
        (Effect::Status(403), ErrorKind::Forbidden),
        (Effect::Status(401), ErrorKind::Unauthorized),
    ] {
        let (sim, provider, _) = start(HELD);
        sim.inject(Fault::once(Op::CreateBuild, effect.clone()));
        assert_eq!(
            (kind(create(&provider, create_build("web", "m")).await), sim.count(Op::Any)),
            (Some(want), 1),
            "{effect:?}"
        );
    }
    let (sim, provider, _) = start(HELD);
    sim.set_down(true).unwrap();
    assert_eq!(kind(create(&provider, create_build("web", "m")).await), Some(ErrorKind::Unreachable));
}

#[tokio::test]
async fn a_marker_finds_our_build_and_no_copy_of_it() {
    let (sim, provider, claim) = start(HELD);
    let since = sim.now();
    let ours = create(&provider, create_build("web", "m1")).await.unwrap();
    let find = async |marker| match provider.find_marker(&claim, "web", marker, since).await.unwrap() {
        Search::Found(build) => Ok(Some(build.reference)),
        Search::Nothing => Ok(None),
        Search::CannotTell(why) | Search::NotYet(why) => Err(why),
    };
    let rebuild = sim.rebuild(id(&sim, &ours)).unwrap();
    sim.push(Push::to("web").source(sim::Source::Api).meta_data(stamp::MARKER_KEY, "m1")).unwrap();
    assert_eq!(find("m1").await, Ok(Some(ours.reference.clone())));

    sim.set_meta_data(id(&sim, &ours), stamp::MARKER_KEY, "m2").unwrap();
    crowd(&sim, "web", 150);
    assert_eq!(find("m1").await, Ok(Some(ours.reference.clone())));
    assert!(find("m2").await.is_err());
    assert_eq!(find("m3").await, Ok(None));

    sim.rename_pipeline("web", "shop").unwrap();
    assert_eq!(find("m1").await, Ok(Some(BuildRef { pipeline: "shop".into(), ..ours.reference })));

    sim.override_field(rebuild.id, "number", json!("two")).unwrap();
    assert!(find("m3").await.is_err());
}

#[tokio::test]
async fn the_latest_build_of_an_identity_can_be_neither_faked_nor_hidden() {
    let (sim, provider, claim) = start(HELD);
    let latest = async || Some(provider.find_latest(&claim, IDENTITY).await.unwrap()?.stamp?.marker);
    sim.push(Push::to("web").meta_data(stamp::IDENTITY_KEY, IDENTITY).env("KITELINE_IDENTITY", IDENTITY)).unwrap();
    assert_eq!(latest().await, None);

    create(&provider, create_build("api", "first")).await.unwrap();
    create(&provider, create_build("web", "second")).await.unwrap();
    let hidden = id(&sim, &create(&provider, create_build("web", "third")).await.unwrap());
    sim.rebuild(hidden).unwrap();
    sim.set_meta_data(hidden, stamp::IDENTITY_KEY, "somebody else").unwrap();
    assert_eq!(latest().await.as_deref(), Some("third"));
    crowd(&sim, "api", 150);
    assert_eq!(latest().await.as_deref(), Some("third"));
}

#[tokio::test]
async fn a_branch_is_built_under_its_short_name() {
    let (_sim, provider, _) = start(HELD);
    let build =
        create(&provider, CreateBuild { branch: "refs/heads/main".into(), ..create_build("web", "m1") }).await.unwrap();
    assert_eq!(build.branch, "main");
}

#[tokio::test]
async fn lists_what_a_query_asks_for_and_leaves_out_a_bad_row() {
    let (sim, provider, claim) = start(HELD);
    sim.add_pipeline("{slug: gated, steps: [{block: {}}]}").unwrap();
    sim.configure(|settings| settings.max_page_size = 3);
    let ago = |minutes| sim.now() - SignedDuration::from_mins(minutes);
    let push = |pipeline, message, age| Push::to(pipeline).message(message).created_at(ago(age));
    sim.push(push("web", "skipped", 50).state(sim::State::Skipped)).unwrap();
    sim.push(push("web", "failing", 40).state(sim::State::Failing).branch("release/1")).unwrap();
    let bad = sim.push(push("web", "bad", 30)).unwrap();
    sim.override_field(bad.id, "created_at", json!("yesterday")).unwrap();
    sim.push(push("gated", "blocked", 20)).unwrap();
    sim.push(push("api", "running", 10)).unwrap();

    let which = |which| Query { which, ..Query::default() };
    for (query, want) in [
        (which(Which::All), "blocked failing running skipped"),
        (which(Which::Active), "failing running"),
        (which(Which::CreatedSince(ago(25))), "blocked running"),
        (which(Which::FinishedSince(ago(60))), "blocked skipped"),
        (Query { pipeline: Some("api".into()), commit: Some("abc1234".into()), ..Query::default() }, "running"),
        (Query { branch: Some("release/*".into()), ..Query::default() }, "failing"),
        (Query { pipeline: Some("api".into()), branch: Some("{main,next}".into()), ..Query::default() }, "running"),
    ] {
        let (mut seen, mut next) = (std::collections::BTreeSet::new(), Some(None));
        while let Some(after) = next {
            let page = provider.list(&claim, &query, Option::as_ref(&after)).await.unwrap();
            seen.extend(page.builds.into_iter().map(|build| build.message));
            next = page.next.map(Some);
        }
        assert_eq!(Vec::from_iter(seen).join(" "), want, "{query:?}");
    }
}

#[tokio::test]
async fn cancels_a_live_build_only() {
    let (sim, provider, claim) = start(HELD);
    let build = create(&provider, create_build("web", "m")).await.unwrap();
    provider.cancel(&claim, &build.reference).await.unwrap();
    sim.wait_for_state(id(&sim, &build), sim::State::Canceled).await.unwrap();
    assert_eq!(provider.get(&claim, &build.reference).await.unwrap().state, State::Canceled);
    assert_eq!(kind(provider.cancel(&claim, &build.reference).await), Some(ErrorKind::Rejected));
}

#[tokio::test]
async fn another_build_with_the_same_number_is_neither_read_nor_steered() {
    let pipeline = "{slug: web, steps: [{hold: true}, {block: {}, parallel: true}]}";
    let (sim, provider, claim) = start(&format!("pipelines: [{pipeline}]"));
    let ours = create(&provider, create_build("web", "m")).await.unwrap().reference;
    let approval = provider.jobs(&claim, &ours).await.unwrap().pop().unwrap();
    assert_eq!(approval.state, JobState::AwaitingApproval);
    sim.remove_pipeline("web").unwrap();
    sim.add_pipeline(pipeline).unwrap();
    let theirs = sim.push(Push::to("web")).unwrap();
    assert_eq!(provider.get_by_number(&claim, "web", ours.number).await.unwrap().reference.id, theirs.uuid);

    for (call, got) in [
        ("get", kind(provider.get(&claim, &ours).await)),
        ("jobs", kind(provider.jobs(&claim, &ours).await)),
        ("artifacts", kind(provider.artifacts(&claim, &ours).await)),
        ("approve", kind(provider.approve(&claim, &ours, &approval.id, &Unblock::default()).await)),
        ("annotate", kind(provider.annotate(&claim, &ours, &note()).await)),
        ("retry", kind(provider.retry_failed_jobs(&claim, &ours).await)),
        ("cancel", kind(provider.cancel(&claim, &ours).await)),
    ] {
        assert_eq!(got, Some(ErrorKind::NotFound), "{call}");
    }
    let after = sim.build(theirs.id).unwrap();
    assert_eq!((after.state, after.jobs[1].state), (sim::State::Running, sim::JobState::Blocked));
}

#[tokio::test]
async fn gives_approvals_one_by_one() {
    let steps = "[{key: lint, exit_status: 1, soft_fail: true}, {key: off, skip: true}, {key: one, block: {}}, {key: two, block: {}}]";
    let (sim, provider, claim) = start(&format!("pipelines: [{{slug: web, steps: {steps}}}]"));
    let build = create(&provider, create_build("web", "m")).await.unwrap();
    sim.wait_for_state(id(&sim, &build), sim::State::Blocked).await.unwrap();
    let first = provider.get(&claim, &build.reference).await.unwrap();
    assert_eq!((first.state, &*first.state_text), (State::Blocked, "blocked"));
    let jobs = provider.jobs(&claim, &build.reference).await.unwrap();
    let states: Vec<_> = jobs.iter().map(|job| job.state).collect();
    assert_eq!(states, [JobState::SoftFailed, JobState::Skipped, JobState::AwaitingApproval, JobState::Waiting]);

    let approve = async |job: &Job| provider.approve(&claim, &build.reference, &job.id, &Unblock::default()).await;
    assert_eq!(kind(approve(&jobs[3]).await), Some(ErrorKind::Rejected));
    assert_eq!((approve(&jobs[2]).await, approve(&jobs[2]).await), (Ok(()), Ok(())));
    let second = provider.get(&claim, &build.reference).await.unwrap();
    assert!(second.state == State::Blocked && second.approvals_mark != first.approvals_mark);
}

#[tokio::test]
async fn gives_the_files_and_log_of_the_attempt_that_counts() {
    let files = "[{path: app, text: content}, {path: private, download_url: /bucket}, {path: old, state: expired}]";
    let step = format!("{{key: test, exit_status: [1, 0], log: the end, raw_log: true, artifacts: {files}}}");
    let (sim, provider, claim) = start(&format!("pipelines: [{{slug: web, steps: [{step}]}}]"));
    let created = create(&provider, create_build("web", "m")).await.unwrap();
    let (id, build) = (id(&sim, &created), &created.reference);
    sim.wait_for_state(id, sim::State::Failed).await.unwrap();
    assert_eq!(provider.retry_failed_jobs(&claim, build).await, Ok(true));
    sim.wait_for_state(id, sim::State::Passed).await.unwrap();
    assert_eq!(provider.retry_failed_jobs(&claim, build).await, Ok(false));

    let [job] = &provider.jobs(&claim, build).await.unwrap()[..] else { panic!("one attempt counts") };
    let files = provider.artifacts(&claim, build).await.unwrap();
    assert_eq!((sim.build(id).unwrap().artifacts.len(), files.len(), &files[0].job), (6, 3, &job.id));
    assert_eq!(bytes(provider.download(&claim, build, &files[0]).await).await.unwrap(), b"content");
    assert_eq!(kind(provider.download(&claim, build, &files[1]).await), Some(ErrorKind::Rejected));
    assert!(matches!(files[2].availability, Availability::Never(_)));
    sim.inject(Fault::once(Op::Download, Effect::CutBody));
    assert_eq!(kind(bytes(provider.download(&claim, build, &files[0]).await).await), Some(ErrorKind::Unavailable));

    let log = bytes(provider.log(&claim, build, job, None).await).await.unwrap();
    assert!(job.has_log && String::from_utf8_lossy(&log).contains("the end"));
    assert_eq!(bytes(provider.log(&claim, build, job, Some(3)).await).await.unwrap(), log[log.len() - 3..]);

    provider.annotate(&claim, build, &note()).await.unwrap();
    let written = sim.build(id).unwrap().annotations.remove(0);
    assert_eq!((&*written.context, written.style.as_deref(), &*written.body), ("summary", Some("success"), "done"));
}

#[test]
fn a_webhook_is_news_only_about_our_organization() {
    let (_sim, provider, _) = start("");
    let headers = HeaderMap::from_iter([("x-buildkite-token".parse().unwrap(), "secret".parse().unwrap())]);
    for (event, organization, want) in [
        ("build.finished", "acme", ("build.finished", "Build")),
        ("build.finished", "other", ("build.finished", "Nothing")),
        ("job.activated", "acme", ("job.activated", "Hint")),
        ("job.started", "acme", ("job.started", "Nothing")),
        ("invented.later", "acme", ("other", "Nothing")),
    ] {
        let url = format!("https://api.test/v2/organizations/{organization}/pipelines/web/builds/1");
        let build = json!({"id": "b", "number": 1, "url": url, "created_at": "2026-01-02 03:04:05 UTC"});
        let body = json!({"event": event, "build": build}).to_string();
        let delivery = provider.webhook(b"secret", &headers, body.as_bytes()).unwrap();
        assert!(delivery.event == want.0 && format!("{:?}", delivery.news).starts_with(want.1), "{delivery:?}");
    }
    assert!(matches!(provider.webhook(b"other", &headers, b"{}"), Err(BadDelivery::Unauthenticated(_))));
    assert!(matches!(provider.webhook(b"secret", &headers, b"{"), Err(BadDelivery::Malformed(_))));
}

#[test]
fn refuses_azure_fields_by_name() {
    let (_sim, provider, _) = start("");
    let input = json!([{"name": "A", "as": "Parameter", "from": {"configMapKey": {"name": "c", "key": "k"}}}]);
    for (field, value, refused) in
        [("env", json!({"A": "1"}), false), ("parameters", json!({"A": "1"}), true), ("inputs", input, true)]
    {
        let spec = serde_json::from_value(json!({"pipeline": "web", field: value})).unwrap();
        assert_eq!(provider.unsupported(&spec).map(|why| why.contains(field)), refused.then_some(true), "{field}");
    }
}

#[tokio::test]
async fn a_listed_build_tells_its_origin_and_pipeline_at_no_further_request() {
    use crate::api::BuildSource::{self, Fork, Manual, PullRequest, Schedule, Tag};
    let (sim, provider, claim) = start(HELD);
    sim.add_pipeline("{slug: prefixed, prefix_pull_request_fork_branch_names: true}").unwrap();
    let web = || Push::to("web");
    let mut want = Vec::new();
    for (push, origin, origin_of_rebuild) in [
        (web(), BuildSource::Push, Manual),
        (web().source(sim::Source::Schedule), Schedule, Manual),
        (web().pull_request(7, "main"), PullRequest, PullRequest),
        (web().from_fork(), Fork, Fork),
        (web().from_fork().pull_request(8, "release"), Fork, Fork),
        (web().git_tag("main"), Tag, Tag),
        (Push::to("prefixed").from_fork(), Fork, Fork),
    ] {
        sim.rebuild(sim.push(push).unwrap().id).unwrap();
        want.extend([(origin, false), (origin_of_rebuild, true)]);
    }
    let builds = provider.list(&claim, &Query::default(), None).await.unwrap().builds;
    assert_eq!(builds.iter().rev().map(|build| (build.origin, build.is_rebuild)).collect::<Vec<_>>(), want);
    assert_eq!(sim.count(Op::Any), 1);

    let (oldest, id) = (builds.last().unwrap(), provider.pipeline(&claim, "web").await.unwrap().id);
    assert!(id.is_some() && oldest.pipeline_id == id);
    assert_eq!(provider.get(&claim, &oldest.reference).await.unwrap().pipeline_id, id);
}

#[tokio::test]
async fn an_old_slug_leads_to_the_same_pipeline_or_to_none() {
    for scopes in [&["read_builds", "read_pipelines"][..], &["read_builds"]] {
        let (sim, provider, claim) = start(HELD);
        sim.add_token(Token::new(sim.token()).scopes(scopes));
        sim.push(Push::to("web")).unwrap();
        let before = provider.pipeline(&claim, "web").await.unwrap();
        assert!(before.id.is_some() && before.repository.is_some() && before.default_branch.is_ok(), "{before:?}");

        sim.rename_pipeline("web", "shop").unwrap();
        provider.forget_pipeline("web");
        assert_eq!(provider.pipeline(&claim, "web").await, Ok(Pipeline { name: "shop".into(), ..before }));

        sim.configure(|settings| settings.old_slug_redirects = false);
        provider.forget_pipeline("shop");
        assert_eq!(kind(provider.pipeline(&claim, "web").await), Some(ErrorKind::NotFound));
    }
}

#[tokio::test]
async fn only_a_push_to_that_branch_of_that_repository_counts_as_pushed() {
    let (sim, provider, claim) = start(HELD);
    sim.add_pipeline("{slug: other, repository: 'git@git.example.com:acme/other.git'}").unwrap();
    let deploy = provider.pipeline(&claim, "api").await.unwrap();
    let unknown = Pipeline { repository: None, ..deploy.clone() };
    let (web, sha) = (|| Push::to("web"), "a".repeat(40));
    for (case, push, pipeline, branch, want) in [
        ("another pipeline of the repository", web(), &deploy, "main", true),
        ("the branch's long name", web(), &deploy, "refs/heads/main", true),
        ("another repository", Push::to("other"), &deploy, "main", false),
        ("another branch", web().branch("topic"), &deploy, "main", false),
        ("a wildcard", web(), &deploy, "m*", false),
        ("a fork", web().from_fork(), &deploy, "main", false),
        ("a tag", web().git_tag("main"), &deploy, "main", false),
        ("the API", web().source(sim::Source::Api).commit(&sha), &deploy, "main", false),
        ("a short SHA", web().commit("abc1234"), &deploy, "main", false),
        ("an unknown repository", web(), &unknown, "main", false),
        ("the pipeline itself", Push::to("api"), &unknown, "main", true),
    ] {
        let commit = sim.push(push).unwrap().commit;
        assert_eq!(provider.was_pushed(&claim, pipeline, branch, &commit).await, Ok(want), "{case}");
    }
}

#[tokio::test]
async fn only_a_whole_sha_of_either_length_is_searched_for() {
    let (sim, provider, claim) = start(HELD);
    let pipeline = provider.pipeline(&claim, "web").await.unwrap();
    for (digit, length, requests) in [("a", 40, 1), ("A", 64, 1), ("a", 39, 0), ("a", 41, 0), ("g", 40, 0)] {
        let before = sim.count(Op::Any);
        assert_eq!(provider.was_pushed(&claim, &pipeline, "main", &digit.repeat(length)).await, Ok(false));
        assert_eq!(sim.count(Op::Any) - before, requests, "{length} of {digit}");
    }
}

#[tokio::test]
async fn the_search_for_a_push_reads_a_bounded_number_of_pages() {
    let (commit, most) = ("a".repeat(40), search::PUSH_PAGES as usize);
    for (later_builds, want, requests) in [(10, true, 2..=most), (70, false, most..=most)] {
        let (sim, provider, claim) = start(HELD);
        sim.configure(|settings| settings.max_page_size = 3);
        let long_ago = sim.now() - SignedDuration::from_hours(1);
        let build = |second| Push::to("web").commit(&commit).created_at(long_ago + SignedDuration::from_secs(second));
        sim.push(build(0)).unwrap();
        (1..=later_builds).for_each(|second| drop(sim.push(build(second).source(sim::Source::Api)).unwrap()));

        let pipeline = provider.pipeline(&claim, "web").await.unwrap();
        let before = sim.count(Op::Any);
        assert_eq!(provider.was_pushed(&claim, &pipeline, "main", &commit).await, Ok(want), "{later_builds}");
        assert!(requests.contains(&(sim.count(Op::Any) - before)), "{later_builds}");
    }
}

#[tokio::test]
async fn the_inputs_of_a_build_are_what_was_sent_without_the_stamp() {
    let (_sim, provider, claim) = start(HELD);
    let (env, meta_data) = (Fields::from([("A".into(), "1".into())]), Fields::from([("b".into(), "2".into())]));
    let new = CreateBuild { env: env.clone(), meta_data: meta_data.clone(), ..create_build("web", "m") };
    let build = create(&provider, new).await.unwrap();
    assert_eq!(provider.inputs(&claim, &build.reference).await, Ok(Inputs { env, meta_data, ..Inputs::default() }));
}
