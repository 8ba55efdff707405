//! `kiteline::github` against the simulator.

use std::time::Duration;

use futures::TryStreamExt;
use kiteline::github::{App, Auth, Client, Conclusion, Config, Dispatch, Error, ReviewState, RunFilter, Status};
use kiteline::transport::Credentials;
use kiteline_sim::{Effect, Fault, Limits, Op, Provider, Push, Sim, State, Token};

const HELD: &str = "pipelines: [{slug: web, parameters: [target], steps: [{key: test, hold: true, log: testing}]}]";

fn connect(sim: &Sim, auth: Auth) -> Client {
    let mut config = Config::default();
    config.url = sim.url().into();
    config.transport.retry_delay = Duration::from_millis(5);
    Client::with_config("acme", auth, config).unwrap()
}

fn start(scenario: &str) -> (Sim, Client) {
    let sim = Sim::from_yaml(Provider::GitHub, scenario).unwrap();
    let client = connect(&sim, Auth::Token(Credentials::fixed(sim.token())));
    (sim, client)
}

async fn dispatch(client: &Client) -> u64 {
    client
        .dispatch("shop", "web.yml", &Dispatch::on("main").input("target", "é\n"))
        .await
        .unwrap()
        .unwrap()
        .workflow_run_id
}

#[tokio::test]
async fn dispatches_reads_cancels_and_reruns() {
    let (sim, client) = start(HELD);
    let id = dispatch(&client).await;
    let (run, made) = (client.run("shop", id).await.unwrap(), sim.builds().remove(0));
    assert_eq!((run.status, &run.head_sha, &*made.parameters["target"]), (Status::InProgress, &made.commit, "é\n"));
    assert_eq!(run.actor.map(|actor| actor.login), client.whoami().await.unwrap().login);
    assert_eq!(run.workflow_id, client.workflow("shop", "web.yml").await.unwrap().id);
    assert_eq!(client.commit_of("shop", "heads/main").await.unwrap(), Some(made.commit));
    assert!(
        matches!(client.rerun("shop", id).await, Err(Error::InvalidRequest(why)) if why.contains("already running"))
    );

    client.cancel("shop", id).await.unwrap();
    sim.wait_for_state(made.id, State::Canceled).await.unwrap();
    assert_eq!(client.run("shop", id).await.unwrap().conclusion, Conclusion::Cancelled);
    assert!(matches!(client.cancel("shop", id).await, Err(Error::InvalidRequest(_))));

    client.rerun("shop", id).await.unwrap();
    sim.wait_for_state(made.id, State::Running).await.unwrap();
    sim.release(made.id).unwrap();
    let job = client.jobs("shop", id).collect_all().await.unwrap().remove(0);
    assert_eq!((job.run_attempt, job.conclusion), (2, Conclusion::Success));
    let log: Vec<u8> = client.log("shop", job.id).await.unwrap().map_ok(Vec::from).try_concat().await.unwrap();
    assert!(String::from_utf8(log).unwrap().contains("testing"));
}

#[tokio::test]
async fn a_dispatch_that_may_have_arrived_is_not_repeated_and_a_refusal_is_told_apart() {
    for effect in [Effect::DropReply, Effect::StatusAfter(502), Effect::CutBody, Effect::ErrorPage] {
        let (sim, client) = start(HELD);
        sim.inject(Fault::once(Op::CreateBuild, effect.clone()));
        let error = client.dispatch("shop", "web.yml", &Dispatch::on("main")).await.unwrap_err();
        assert!(error.may_have_arrived() && sim.count(Op::CreateBuild) == 1, "{effect:?}: {error}");
    }
    let (sim, client) = start(HELD);
    let unexpected = client.dispatch("shop", "web.yml", &Dispatch::on("main").input("other", "a")).await;
    assert_eq!(unexpected, Err(Error::UnexpectedInputs(vec!["other".into()])));
    sim.add_token(Token::new("reader").scopes(&["actions:read"]));
    let reader = connect(&sim, Auth::Token(Credentials::fixed("reader")));
    let denied = reader.dispatch("shop", "web.yml", &Dispatch::on("main")).await.unwrap_err();
    assert!(denied.to_string().contains("Actions: write") && !denied.may_have_arrived(), "{denied}");
    assert_eq!(sim.build_count(), 0);
}

#[tokio::test]
async fn an_old_enterprise_server_makes_one_run_and_does_not_name_it() {
    let (sim, client) = start(&format!("{HELD}\nsettings: {{enterprise_version: 3.19.2}}"));
    for _ in 0..2 {
        assert_eq!(client.dispatch("shop", "web.yml", &Dispatch::on("main")).await, Ok(None));
    }
    assert_eq!((sim.build_count(), sim.count(Op::CreateBuild)), (2, 3));
}

#[tokio::test]
async fn an_unchanged_list_costs_neither_the_limit_nor_the_budget() {
    let (sim, client) = start(&format!("{HELD}\nsettings: {{max_page_size: 2}}"));
    sim.set_limits(Limits::new(30, 1_000_000, Duration::from_secs(60)));
    let runs: Vec<_> = (0..3).map(|_| sim.push(Push::to("web")).unwrap()).collect();
    let list = async || client.runs("shop", &RunFilter::default()).collect_all().await.unwrap();
    for _ in 0..40 {
        assert_eq!(list().await.len(), 3);
    }
    sim.release(runs[0].id).unwrap();
    assert_eq!(list().await[2].conclusion, Conclusion::Success);
    let answers = |status| sim.calls().iter().filter(|call| call.status == Some(status)).count();
    assert_eq!((answers(200), answers(304)), (3, 79));
}

#[tokio::test]
async fn a_403_for_a_secondary_limit_is_waited_out() {
    let (sim, client) = start(HELD);
    let body = r#"{"message": "You have exceeded a secondary rate limit"}"#.into();
    sim.inject(Fault::once(
        Op::CreateBuild,
        Effect::Reply { status: 403, headers: vec![("retry-after".into(), "1".into())], body },
    ));
    dispatch(&client).await;
    let calls = sim.calls_to(Op::CreateBuild);
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(1) && sim.build_count() == 1);
}

#[tokio::test]
async fn an_app_renews_its_token_and_a_wrong_key_is_named() {
    let (sim, _) = start(&format!("{HELD}\napps: [{{id: 7, installation_id: 70}}]"));
    let as_app =
        |installation, key: &str| connect(&sim, Auth::App(App::new("7", installation, Credentials::fixed(key))));
    let client = as_app(70, &sim.app_key().replace('\n', "\\n"));
    assert_eq!(client.whoami().await.unwrap().login.as_deref(), Some("release-app[bot]"));
    let id = dispatch(&client).await;
    let token = sim.calls_to(Op::CreateBuild)[0].token.clone().unwrap();
    assert_eq!(connect(&sim, Auth::Token(Credentials::fixed(&token))).whoami().await.unwrap().login, None);
    sim.remove_token(&token).unwrap();
    client.run("shop", id).await.unwrap();
    assert_eq!(sim.count(Op::AppToken), 2);

    for (client, words) in [(as_app(71, sim.app_key()), "no installation 71"), (as_app(70, "ghp_secret"), "no RSA key")]
    {
        let error = client.whoami().await.unwrap_err();
        assert!(matches!(&error, Error::Unauthorized(why) if why.contains(words) && !why.contains("ghp_")), "{error}");
    }

    // That no new token can be had is an outage, also if the old one has just been refused.
    sim.inject(Fault::always(Op::AppToken, Effect::Status(503)));
    sim.remove_token(sim.calls_to(Op::GetBuild).last().unwrap().token.as_ref().unwrap()).unwrap();
    for client in [client, as_app(70, sim.app_key())] {
        let error = client.run("shop", id).await.unwrap_err();
        assert!(error.is_transient() && !error.may_have_arrived() && error.to_string().contains("503"), "{error:?}");
    }
}

#[tokio::test]
async fn a_repository_is_followed_through_a_rename_but_not_to_another_owner() {
    let (sim, client) = start("pipelines: [{slug: web, steps: [{log: built}, {key: production, block: {}}]}]");
    let id = dispatch(&client).await;
    sim.move_repository("shop", "store").unwrap();
    assert_eq!(client.repository("shop").await.unwrap().name(), "store");
    let environment = client.pending_deployments("shop", id).await.unwrap().remove(0).environment;
    client.review("shop", id, &[environment.id], ReviewState::Approved, "fine").await.unwrap();
    assert_eq!(client.reviews("shop", id).await.unwrap()[0].comment, "fine");
    client.log("shop", client.jobs("shop", id).collect_all().await.unwrap()[0].id).await.unwrap();
    assert_eq!(client.dispatch("shop", "web.yml", &Dispatch::on("main")).await, Err(Error::Moved("shop".into())));

    sim.move_repository("store", "other/store").unwrap();
    assert_eq!(client.run("store", id).await, Err(Error::Moved("store".into())));
    assert_eq!(sim.build_count(), 1);
}

#[tokio::test]
async fn the_files_of_a_zip_cost_one_request_together_and_only_their_own_bytes() {
    let files = "[{path: dist/large, size: 3000000}, {path: 'dist/part-$(index)', count: 1500, text: 'part $(index)'}]";
    let (sim, client) = start(&format!("pipelines: [{{slug: web, steps: [{{artifacts: {files}}}]}}]"));
    let artifact = client.artifacts("shop", dispatch(&client).await).collect_all().await.unwrap().remove(0);
    let files = client.artifact_files("shop", &artifact).await.unwrap();
    assert_eq!(files.len(), 1501);
    let content = async |path: &str| -> Vec<u8> {
        let file = files.iter().find(|file| file.path.as_deref() == Some(path)).unwrap();
        client.download_file("shop", file).await.unwrap().map_ok(Vec::from).try_concat().await.unwrap()
    };
    assert_eq!((content("part-7").await, content("large").await.len()), (b"part 7".to_vec(), 3_000_000));
    let downloads = sim.calls_to(Op::Download);
    assert!(downloads.iter().all(|call| call.status == Some(206) && call.token.is_none()));
    assert_eq!(sim.count(Op::RequestDownload), 1);
}
