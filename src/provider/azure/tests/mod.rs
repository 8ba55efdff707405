//! The adapter against the simulator, over HTTP.

mod builds;
mod confirming;

use jiff::SignedDuration;
use kiteline_sim::{self as sim, Effect, Fault, Limits, Op, Push, Sim, Source};

use super::*;
use crate::api::Style;
use crate::azure::Client;
use crate::provider::Fields;
use crate::provider::Stamp;
use crate::transport::{Class, Credentials};

const HELD: &str = "pipelines: [{slug: web, steps: [{key: test, hold: true}]}, {slug: api, steps: [{hold: true}]}]";
const IDENTITY: &str = "cluster/team/release";

struct Rig {
    sim: Sim,
    provider: AzureDevOps,
    claim: Claim,
}

impl Rig {
    async fn new(scenario: &str) -> Self {
        let sim = Sim::from_yaml(sim::Provider::AzureDevOps, scenario).unwrap();
        sim.set_limits(Limits::generous());
        Self::on(sim).await
    }

    /// As after a restart, if the simulator is not new.
    async fn on(sim: Sim) -> Self {
        let mut config = az::Config { url: sim.url().into(), ..Default::default() };
        let settings = &mut config.transport;
        (settings.retries, settings.requests_per_minute, settings.max_body) = (0, Some(100_000), 1 << 20);
        let auth = az::Auth::PersonalAccessToken(Credentials::fixed(sim.token()));
        let provider = AzureDevOps::new(Client::with_config(sim.organization(), sim.project(), auth, config).unwrap());
        let claim = Claim::new(Class::Create, "team");
        provider.check(&claim).await.unwrap();
        Self { sim, provider, claim }
    }

    async fn create(&self, pipeline: &str, marker: &str) -> Result<Build> {
        let pipeline = self.provider.pipeline(&self.claim, pipeline).await?.name;
        let stamp = Some(Stamp {
            marker: marker.into(),
            fingerprint: "v1-abc".into(),
            identity: IDENTITY.into(),
            ..Stamp::default()
        });
        let new = CreateBuild { pipeline, branch: "main".into(), stamp, ..CreateBuild::default() };
        self.provider.create(self.provider.budget().acquire(self.claim.clone()).await, &new).await
    }

    async fn search(&self, marker: &str) -> &'static str {
        match self.provider.find_marker(&self.claim, "web", marker, self.sim.now()).await.unwrap() {
            Search::Found(_) => "found",
            Search::Nothing => "nothing",
            Search::CannotTell(_) => "cannot tell",
            Search::NotYet(_) => "not yet",
        }
    }

    fn id(&self, build: &Build) -> sim::BuildId {
        self.sim.builds().into_iter().find(|one| one.number == build.reference.number).unwrap().id
    }

    async fn get(&self, build: &Build) -> Build {
        self.provider.get(&self.claim, &build.reference).await.unwrap()
    }

    /// After a GET and an attempt to confirm it.
    async fn state(&self, build: &Build) -> Result<State> {
        Ok(self.provider.confirm(&self.claim, self.get(build).await).await?.state)
    }

    async fn list(&self, query: Query) -> Vec<Build> {
        let (mut builds, mut after) = (Vec::new(), None);
        loop {
            let page = self.provider.list(&self.claim, &query, after.as_ref()).await.unwrap();
            builds.extend(page.builds);
            after = page.next;
            if after.is_none() {
                return builds;
            }
        }
    }
}

fn which(which: Which) -> Query {
    Query { which, ..Query::default() }
}

fn numbers(builds: &[Build]) -> Vec<u64> {
    builds.iter().map(|build| build.reference.number).collect()
}

#[tokio::test]
async fn a_lost_create_is_found_even_after_a_rename() {
    let rig = Rig::new(&format!("{HELD}\nsettings: {{max_page_size: 2}}")).await;
    (0..5).for_each(|_| drop(rig.sim.push(Push::to("web")).unwrap()));
    rig.sim.inject(Fault::once(Op::CreateBuild, Effect::DropReply));
    assert!(rig.create("web", "lost").await.unwrap_err().may_have_taken_effect());
    assert_eq!((rig.search("lost").await, rig.search("other").await), ("found", "nothing"));

    rig.sim.rename_pipeline("web", "shop").unwrap();
    assert_eq!(Rig::on(rig.sim.clone()).await.search("lost").await, "found");
    rig.sim.add_pipeline("slug: web").unwrap();
    assert_eq!(Rig::on(rig.sim.clone()).await.search("lost").await, "cannot tell");
    assert_eq!(rig.sim.count(Op::CreateBuild), 1);
}

#[tokio::test]
async fn without_an_echo_finding_nothing_proves_nothing() {
    let rig = Rig::new(&format!("{HELD}\nsettings: {{trigger_info_in_lists: false}}")).await;
    assert_eq!(rig.search("never sent").await, "nothing");
    rig.create("web", "hidden").await.unwrap();
    assert_eq!(Rig::on(rig.sim.clone()).await.search("hidden").await, "cannot tell");

    let rig = Rig::new(&format!("{HELD}\nsettings: {{trigger_info_in_replies: false}}")).await;
    assert!(rig.create("api", "first").await.unwrap().stamp.is_some());
    assert_eq!(rig.search("never sent").await, "cannot tell");
}

#[tokio::test]
async fn an_endless_list_proves_nothing_either() {
    let rig = Rig::new(HELD).await;
    rig.sim.inject(Fault::always(Op::ListBuilds, Effect::EndlessPages));
    assert_eq!(rig.search("lost").await, "cannot tell");
}

#[tokio::test]
async fn the_newest_build_of_an_identity_is_ours_and_many_searches_share_a_walk() {
    let rig = Rig::new(HELD).await;
    rig.create("web", "old").await.unwrap();
    let newest = rig.create("api", "new").await.unwrap();
    rig.sim.rebuild(rig.id(&newest)).unwrap();
    let inherited = ["marker", "fingerprint", "identity"]
        .into_iter()
        .fold(Push::to("web").source(Source::Trigger), |push, key| push.meta_data(format!("kiteline-{key}"), IDENTITY));
    rig.sim.push(inherited).unwrap();
    rig.sim.finish(rig.id(&newest), sim::State::Passed).unwrap();

    rig.sim.clear_calls();
    let names: Vec<_> = (0..100).map(|n| format!("cluster/team/{n}")).collect();
    let strangers =
        futures::future::join_all(names.iter().map(|name| rig.provider.find_latest(&rig.claim, name))).await;
    assert!(strangers.iter().all(|found| *found == Ok(None)));
    assert!(rig.sim.count(Op::Any) <= 2, "{:?}", rig.sim.calls());

    let latest = async || rig.provider.find_latest(&rig.claim, IDENTITY).await.unwrap();
    assert_eq!(latest().await.map(|build| (build.reference, build.state)), Some((newest.reference, State::Passed)));
    let newer = rig.create("web", "newer").await.unwrap();
    assert_eq!(latest().await.unwrap().reference, newer.reference);
    rig.sim.delete_build(rig.id(&newer)).unwrap();
    assert_eq!(latest().await, None);
}

#[tokio::test]
async fn a_pipeline_that_is_made_again_is_looked_up_again() {
    let rig = Rig::new("pipelines: [{slug: web, folder: team}]").await;
    assert_eq!(rig.create("WEB", "a").await.unwrap().reference.pipeline, "team/web");
    rig.sim.remove_pipeline("web").unwrap();
    rig.sim.add_pipeline("{slug: web, folder: team}").unwrap();
    assert_eq!(rig.create("WEB", "b").await.unwrap_err().kind, ErrorKind::NotFound);
    rig.create("WEB", "c").await.unwrap();
}

#[tokio::test]
async fn lists_keep_to_their_bounds_whatever_the_server_does_at_the_edge() {
    let settings = "settings: {exclusive_time_filters: true, max_page_size: 2, byte_order_mark: true}";
    let rig = Rig::new(&format!("{HELD}\n{settings}")).await;
    let edge = Timestamp::from_second(rig.sim.now().as_second() - 60).unwrap();
    for (pipeline, millis) in [("web", -1), ("web", 0), ("api", 1), ("web", 2)] {
        let time = edge + SignedDuration::from_millis(millis);
        let build = rig.sim.push(Push::to(pipeline).created_at(time)).unwrap();
        if millis < 2 {
            rig.sim.finish_at(build.id, sim::State::Failed, time).unwrap();
        }
    }
    let [a, b, c, d] = rig.sim.builds().iter().map(|build| build.number).collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(numbers(&rig.list(which(Which::FinishedSince(edge))).await), [b, c]);
    assert_eq!(numbers(&rig.list(which(Which::CreatedSince(edge))).await), [d, c, b]);
    assert_eq!(numbers(&rig.list(which(Which::Active)).await), [d]);
    let web = Query { pipeline: Some("web".into()), branch: Some("ma*".into()), ..Query::default() };
    assert_eq!(numbers(&rig.list(web).await), [d, b, a]);

    assert!(rig.provider.get_by_number(&rig.claim, "api", c).await.is_ok());
    assert_eq!(rig.provider.get_by_number(&rig.claim, "web", c).await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
async fn one_bad_build_does_not_hide_the_others() {
    let rig = Rig::new(HELD).await;
    let [huge, broken, sound] = [(); 3].map(|()| rig.sim.push(Push::to("web")).unwrap());
    rig.sim.set_meta_data(huge.id, "dump", &"x".repeat(2 << 20)).unwrap();
    rig.sim.override_field(broken.id, "id", "?".into()).unwrap();
    rig.sim.set_meta_data(huge.id, "track", "beta").unwrap();
    rig.sim.set_meta_data(sound.id, "track", "stable").unwrap();
    let meta_data = Fields::from([("track".into(), "beta".into())]);
    rig.list(Query { meta_data, ..Query::default() }).await;

    let listed = rig.list(which(Which::Active)).await;
    assert_eq!(numbers(&listed), [sound.number, huge.number]);
    assert_eq!([&listed[0].meta_data["track"], &listed[1].meta_data["track"]], ["stable", "beta"]);
    rig.sim.finish(huge.id, sim::State::Passed).unwrap();
    assert_eq!(rig.state(&listed[1]).await, Ok(State::Passed));
}

#[tokio::test]
async fn a_pending_approval_reads_as_blocked_until_it_is_given() {
    let steps = "[{key: test, meta_data: {digest: abc}}, {key: qa, label: QA, block: {}}, {key: live, block: {}}]";
    let rig = Rig::new(&format!("pipelines: [{{slug: web, steps: {steps}}}]")).await;
    let build = rig.create("web", "a").await.unwrap();
    rig.sim.wait_for_state(rig.id(&build), sim::State::Blocked).await.unwrap();
    let first = rig.list(which(Which::Active)).await.remove(0);
    assert_eq!((first.state, &*first.meta_data["digest"]), (State::Blocked, "abc"));

    let jobs = rig.provider.jobs(&rig.claim, &build.reference).await.unwrap();
    let shown: Vec<_> = jobs.iter().map(|job| (job.step.as_deref().unwrap(), &*job.label, job.state)).collect();
    let want = [
        ("test", "test", JobState::Passed),
        ("qa", "QA", JobState::AwaitingApproval),
        ("live", "live", JobState::Waiting),
    ];
    assert_eq!(shown, want);
    for _ in 0..2 {
        rig.provider.approve(&rig.claim, &build.reference, &jobs[1].id, &Unblock::default()).await.unwrap();
    }
    let second = rig.get(&build).await;
    assert!(second.state == State::Blocked && second.approvals_mark != first.approvals_mark);

    rig.sim.inject(Fault::always(Op::ListApprovals, Effect::Status(503)));
    assert_eq!(rig.get(&build).await.state, State::Blocked);
    rig.sim.clear_faults();
    rig.sim.inject(Fault::always(Op::ListApprovals, Effect::Status(404)));
    rig.sim.clear_calls();
    assert_eq!([rig.get(&build).await.state, rig.get(&build).await.state], [State::Running; 2]);
    assert_eq!(rig.sim.count(Op::ListApprovals), 1);
}

#[tokio::test]
async fn a_success_is_not_confirmed_by_a_timeline_that_failed_or_moved_on() {
    let rig = Rig::new(HELD).await;
    let build = rig.create("web", "a").await.unwrap();
    let finished_at = Some(rig.sim.now());
    let stale = Build { state: State::Unconfirmed, state_text: "succeeded".into(), finished_at, ..build.clone() };
    assert!(rig.provider.confirm(&rig.claim, stale).await.unwrap_err().message.contains("started again"));

    rig.sim.release(rig.id(&build)).unwrap();
    rig.sim.wait_for_state(rig.id(&build), sim::State::Passed).await.unwrap();
    let ended = rig.get(&build).await;
    for effect in [Effect::Status(500), Effect::ErrorPage, Effect::CutBody] {
        rig.sim.inject(Fault::once(Op::ListJobs, effect));
        assert!(rig.provider.confirm(&rig.claim, ended.clone()).await.is_err());
    }
    assert_eq!(rig.provider.confirm(&rig.claim, ended).await.unwrap().state, State::Passed);
    assert_eq!(rig.provider.cancel(&rig.claim, &build.reference).await.unwrap_err().kind, ErrorKind::Rejected);
    assert_eq!(rig.provider.retry_failed_jobs(&rig.claim, &build.reference).await, Ok(false));
}

#[tokio::test]
async fn a_blank_default_branch_is_none() {
    let rig = Rig::new("pipelines: [{slug: web, default_branch: ''}]").await;
    let found = rig.provider.pipeline(&rig.claim, "web").await.unwrap();
    assert!(found.default_branch.unwrap_err().contains("spec.branch"));
}

#[tokio::test]
async fn a_failed_job_has_its_exit_status_and_the_end_of_its_log() {
    let log = (1..=500).map(|n| format!("line {n}\\n")).collect::<String>();
    let rig = Rig::new(&format!("pipelines: [{{slug: web, steps: [{{exit_status: 3, log: \"{log}\"}}]}}]")).await;
    let build = rig.create("web", "a").await.unwrap();
    rig.sim.wait_for_state(rig.id(&build), sim::State::Failed).await.unwrap();
    let job = rig.provider.jobs(&rig.claim, &build.reference).await.unwrap().remove(0);
    assert_eq!((job.state, job.exit_status, job.has_log), (JobState::Failed, Some(3), true));

    let rig = Rig::on(rig.sim).await;
    for (tail, has_start) in [(Some(400), false), (None, true)] {
        let body = rig.provider.log(&rig.claim, &build.reference, &job, tail).await.unwrap();
        let text = String::from_utf8(body.map_ok(Vec::from).try_concat().await.unwrap()).unwrap();
        assert_eq!((text.contains("line 1\r"), text.contains("line 500")), (has_start, true), "{text}");
    }
    assert_eq!(rig.provider.retry_failed_jobs(&rig.claim, &build.reference).await, Ok(true));
}

#[tokio::test]
async fn a_note_replaces_its_text_and_its_tag_and_is_no_output() {
    let rig = Rig::new(HELD).await;
    let build = rig.create("web", "a").await.unwrap();
    for (style, body) in [(Style::Info, "Running"), (Style::Success, "Done")] {
        let note = Annotation { context: "a/b, ~c".into(), style, body: body.into() };
        rig.provider.annotate(&rig.claim, &build.reference, &note).await.unwrap();
    }
    let found = rig.sim.build(rig.id(&build)).unwrap();
    assert_eq!(found.tags, ["kiteline.a-b---c.success"]);
    assert_eq!(found.meta_data["kiteline.note.a/b, ~c"], "Done");
    assert_eq!(rig.get(&build).await.meta_data, Fields::new());
}

#[test]
fn the_largest_stamp_fits_beside_the_longest_namespace_and_a_long_name() {
    let position = crate::api::Position { second: 9_999_999_999, number: 9_999_999_999 };
    let refusal = |name_length: usize| {
        let stamp = Stamp {
            marker: "m".repeat(32),
            fingerprint: format!("v1-{}", "f".repeat(32)),
            identity: [36, 63, name_length].map(|length| "n".repeat(length)).join("/"),
            inputs: Some("i".repeat(41)),
            watches: (0..32).map(|watch| Stamp::watch_tag(&watch.to_string())).collect(),
            positions: (0..8).map(|source| (format!("{source:08}"), position)).collect(),
        };
        convert::new_build(&CreateBuild { stamp: Some(stamp), ..CreateBuild::default() })
            .map_err(|error| error.kind)
            .err()
    };
    assert_eq!([180, 253].map(refusal), [None, Some(ErrorKind::Rejected)]);
}
