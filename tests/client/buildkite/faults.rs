use std::time::Duration;

use kiteline::buildkite::{BuildFilter, Client, Config, Error, NewBuild};
use kiteline::transport::{self, Credentials};
use kiteline_sim::{Effect, Fault, Limits, Op, Token};

use super::{HELD, QUICKLY, client_with, config, push, simulate, start, with};

#[tokio::test]
async fn no_fault_makes_a_second_build() {
    for effect in [Effect::DropReply, Effect::StatusAfter(502), Effect::CutBody, Effect::HoldAfter] {
        let sim = simulate(HELD);
        let timeout = Duration::from_secs(60);
        let client = client_with(&sim, |config| config.transport.timeout = timeout);
        let (_, key) = push(&sim);
        let fault = sim.inject(Fault::times(2, Op::Any, effect.clone()));
        // The time runs out only once both have arrived.
        let time_out = async {
            if matches!(effect, Effect::HoldAfter) {
                fault.hit(2).await.unwrap();
                tokio::time::pause();
                tokio::time::advance(timeout).await;
                tokio::time::resume();
            }
        };
        let new = NewBuild::on("main");
        let (created, rebuilt, ()) = tokio::join!(client.create_build("web", &new), client.rebuild(&key), time_out);
        assert!(created.unwrap_err().may_have_arrived() && rebuilt.unwrap_err().may_have_arrived(), "{effect:?}");
        assert_eq!((sim.wait_for_builds(3).await.unwrap().len(), sim.count(Op::Any)), (3, 2), "{effect:?}");
    }
}

#[tokio::test]
async fn a_bad_answer_is_an_error_and_the_next_call_works() {
    let (sim, client) = start(HELD);
    let mistyped = Effect::reply(200, r#"{"slug": "web", "skip_queued_branch_builds": "hunter2"}"#);
    for (effect, words) in
        [(Effect::HugeJson(1 << 30), "larger"), (Effect::ErrorPage, "JSON"), (mistyped, "unexpected")]
    {
        sim.inject(Fault::once(Op::GetPipeline, effect));
        let error = client.pipeline("web").await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        assert!(client.pipeline("web").await.is_ok());
    }
}

#[tokio::test]
async fn the_circuit_opens_while_buildkite_is_down_and_closes_again() {
    let sim = simulate(HELD);
    let client = client_with(&sim, |config| {
        (config.transport.retries, config.transport.breaker_open_for) = (9, Duration::from_secs(2));
    });
    sim.set_down(true).unwrap();
    let error = client.create_build("web", &NewBuild::on("main")).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)) && !error.may_have_arrived(), "{error}");
    let Err(Error::Unavailable(transport::Error::CircuitOpen { wait, .. })) = client.pipeline("web").await else {
        panic!("the circuit is closed")
    };
    sim.set_down(false).unwrap();
    tokio::time::sleep(wait + QUICKLY).await;
    assert!(client.pipeline("web").await.is_ok());
}

#[tokio::test]
async fn keeps_within_both_limits() {
    let (sim, client) = start(HELD);
    for (user, organization) in [(10, 200), (50, 20)] {
        sim.set_limits(Limits::new(user, organization, Duration::from_secs(1)));
        client.pipeline("web").await.unwrap();
        futures::future::try_join_all((0..24).map(|_| client.pipeline("web"))).await.unwrap();
    }
    assert!(sim.calls().iter().all(|call| call.status == Some(200)));
}

#[tokio::test]
async fn a_429_is_waited_out_or_reported_with_its_wait() {
    let (sim, client) = start(HELD);
    sim.inject(Fault::once(Op::CreateBuild, Effect::RateLimited(Duration::from_secs(1))));
    client.create_build("web", &NewBuild::on("main")).await.unwrap();
    let calls = sim.calls();
    assert!(calls[1].at - calls[0].at >= Duration::from_secs(1));
    assert_eq!(sim.build_count(), 1);

    sim.inject(Fault::once(Op::GetPipeline, Effect::RateLimited(Duration::from_secs(42))));
    let limited = client_with(&sim, |config| config.transport.retries = 0).pipeline("web").await;
    assert!(matches!(limited, Err(Error::RateLimited { wait, .. }) if wait.as_secs() == 42), "{limited:?}");
}

#[tokio::test]
async fn a_token_in_a_file_can_be_rotated_and_each_refusal_is_named() {
    let sim = simulate(HELD);
    sim.add_token(Token::new("narrow-token").scopes(&["read_builds"]).expires_in(Duration::from_secs(3600)));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    let client = Client::with_config("Acme\n", Credentials::from_file(&file), config(&sim)).unwrap();
    let unauthorized = |result, words| matches!(result, Err(Error::Unauthorized(why)) if why.contains(words));
    assert!(unauthorized(client.pipeline("web").await, file.to_str().unwrap()));

    std::fs::write(&file, "wrong-token").unwrap();
    assert!(unauthorized(client.pipeline("web").await, "refused"));
    assert_eq!(sim.count(Op::Any), 1);

    std::fs::write(&file, "\u{feff}narrow-token\r\n").unwrap();
    let token = client.access_token().await.unwrap();
    assert!(token.scopes == ["read_builds"] && token.expires_at > Some(sim.now()));
    assert!(matches!(client.pipeline("web").await, Err(Error::AccessDenied { scope: "read_pipelines", .. })));

    let stranger = Client::with_config("other", Credentials::from_file(&file), config(&sim)).unwrap();
    let listed = stranger.builds(&BuildFilter::default()).collect_all().await;
    assert_eq!(listed, Err(Error::OrganizationNotFound("other".into())));
}

#[tokio::test]
async fn a_token_comes_from_the_environment() {
    // Cargo sets this variable, and a test cannot safely set one.
    let sim = simulate("tokens: [{token: kiteline}]");
    let client = Client::with_config("acme", Credentials::from_env("CARGO_PKG_NAME"), config(&sim)).unwrap();
    assert!(client.access_token().await.is_ok());
    let error = Client::new("acme", Credentials::from_env("KITELINE_NO_SUCH_VARIABLE")).unwrap_err();
    assert!(error.to_string().contains("KITELINE_NO_SUCH_VARIABLE"), "{error}");
}

#[test]
fn settings_are_checked_when_the_client_is_made() {
    let config = |change: fn(&mut Config)| with(change);
    for (organization, config, words) in [
        ("https://buildkite.com/acme", config(|_| ()), "slug"),
        ("acme", config(|c| c.url = "api.test/v2".into()), "address"),
        ("acme", config(|c| c.url = "ftp://api.test/v2".into()), "https://"),
        ("acme", config(|c| c.transport.timeout = Duration::ZERO), "timeout"),
        ("acme", config(|c| c.transport.timeout = Duration::MAX), "timeout"),
        ("acme", config(|c| c.transport.retries = 101), "retries"),
        ("acme", config(|c| c.transport.requests_per_minute = Some(0)), "rate"),
        ("acme", config(|c| c.log_poll_interval = Duration::ZERO), "log polling"),
        ("acme", config(|c| c.log_poll_attempts = 0), "log polling"),
    ] {
        let error = Client::with_config(organization, Credentials::fixed("token"), config).unwrap_err();
        assert!(matches!(&error, Error::InvalidRequest(why) if why.contains(words)), "{error}");
    }
}
