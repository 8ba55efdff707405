//! The real tracker and Azure DevOps adapter over HTTP, on a clock that moves only while no request is under way.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use kiteline_sim::{self as sim, Limits, Op, Push, Sim};
use secrecy::SecretString;

use super::*;
use crate::azure::{Auth, Client, Config};
use crate::provider::{AzureDevOps, Query, Which};
use crate::transport::{BoxError, Claim, Class, Credentials, Observer, TokenProvider};

/// The token is asked for as each request begins, and the observer hears of its end.
struct Traffic {
    token: String,
    begun: AtomicUsize,
    ended: AtomicUsize,
}

#[async_trait]
impl TokenProvider for Traffic {
    async fn token(&self) -> Result<SecretString, BoxError> {
        self.begun.fetch_add(1, SeqCst);
        Ok(self.token.as_str().into())
    }
}

impl Observer for Traffic {
    fn request(&self, _: &'static str, _: &str, _: Duration) {
        self.ended.fetch_add(1, SeqCst);
    }
}

impl Traffic {
    async fn pass(&self, seconds: u32) {
        for _ in 0..seconds {
            tokio::time::advance(Duration::from_secs(1)).await;
            let mut quiet = 0;
            while quiet < 3 {
                // The paused clock does not jump ahead while a blocking task runs.
                tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_micros(200))).await.unwrap();
                quiet = if self.begun.load(SeqCst) == self.ended.load(SeqCst) { quiet + 1 } else { 0 };
            }
        }
    }
}

#[tokio::test]
async fn a_thousand_running_builds_take_at_most_thirty_requests_a_minute() {
    let sim = Sim::from_yaml(sim::Provider::AzureDevOps, "pipelines: [{slug: web, steps: [{hold: true}]}]").unwrap();
    sim.set_limits(Limits::generous());
    let pushed: Vec<_> = (0..1000).map(|_| sim.push(Push::to("web")).unwrap()).collect();
    let traffic = Arc::new(Traffic { token: sim.token().into(), begun: 0.into(), ended: 0.into() });
    let auth = Auth::PersonalAccessToken(Credentials::from_provider("the test", traffic.clone()));
    let mut config = Config { url: sim.url().into(), ..Config::default() };
    config.transport.observer = Some(traffic.clone());
    let client = Client::with_config(sim.organization(), sim.project(), auth, config).unwrap();
    let provider = Arc::new(AzureDevOps::new(client));
    let active = Query { which: Which::Active, ..Query::default() };
    let builds = provider.list(&Claim::new(Class::Create, "team"), &active, None).await.unwrap().builds;
    assert_eq!(builds.len(), 1000);

    tokio::time::pause();
    let metrics = Metrics::default().connection("ci");
    let tracker = Tracker::spawn(provider, POLL, Arc::new(|_: &Owner| {}), metrics);
    for build in builds {
        tracker.follow(&Owner::Request(Key::new("team", &build.reference.id)), Known::of(&build));
        tracker.observe(build);
    }
    for minute in 1..=2 {
        sim.clear_calls();
        traffic.pass(60).await;
        let requests = sim.count(Op::Any);
        println!("minute {minute}: {requests} requests");
        assert!((12..=30).contains(&requests), "minute {minute}: {:#?}", sim.calls());
    }

    let state = |index: usize| match tracker.seen(&pushed[index].number.to_string()) {
        Some(Seen::Build(build)) => Some(build.state),
        _ => None,
    };
    sim.finish(pushed[0].id, sim::State::Passed).unwrap();
    traffic.pass(6).await;
    assert_eq!((state(0), state(1)), (Some(State::Passed), Some(State::Running)));
}
