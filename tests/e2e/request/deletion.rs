//! No deletion leaves a build running that it can stop, and none blocks for ever.

use futures::join;
use kiteline_sim::{Provider, Sim, State};
use serde_json::json;
use xtask::namespace::kiteline_object;

use super::case::{Case, bed, builds_for};

on_both_providers!(a_deletion_follows_its_policy_and_a_finished_request_expires);

async fn a_deletion_follows_its_policy_and_a_finished_request_expires(provider: Provider) {
    let bed = &bed(provider).start().await;
    let leaves = async |name, policy: &str, state| {
        let (case, _) = Case::start(bed, name, format!("{{pipeline: held, {policy}}}")).await;
        case.remove().await;
        assert_eq!(case.states(), [state], "{name}");
    };
    let waits = async {
        let spec = "{pipeline: held, deletionPolicy: Wait, timeout: 1h, concurrency: {group: production}}";
        let (case, build) = Case::start(bed, "waits", spec).await;
        let next = Case::apply(bed, "next", "{pipeline: quick, concurrency: {group: production}}").await;
        bed.delete("waits").await;
        join!(case.stays("Running", 1), next.stays("Pending/Queued", 0));
        bed.sim.release(build.id).unwrap();
        join!(bed.gone("waits"), next.is("Passed", 1));
        assert_eq!(case.states(), [State::Passed]);
    };
    let expires = async {
        let dependent = Case::apply(bed, "dependent", "{pipeline: quick, dependsOn: [{name: expires}]}").await;
        dependent.is("Pending/DependencyNotReady", 0).await;
        let case = Case::apply(bed, "expires", "{pipeline: quick, ttlAfterFinished: 1s}").await;
        case.stays("Passed", 1).await;
        dependent.edit("{ttlAfterFinished: 0s}").await;
        join!(bed.gone("dependent"), bed.gone("expires"));
        dependent.has_built(1);
        case.has_built(1);
    };
    let kept_for_flux = async {
        let mut request = kiteline_object("BuildRequest", "from-git", "{pipeline: quick, ttlAfterFinished: 0s}");
        request["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
        bed.apply(request).await;
        assert_eq!(bed.event("from-git", "TTLIgnored").await["type"], "Warning");
        Case::named(bed, "from-git").stays("Passed", 1).await;
    };
    join!(
        leaves("cancels", "", State::Canceled),
        leaves("orphans", "deletionPolicy: Orphan", State::Running),
        leaves("times-out", "deletionPolicy: Wait, timeout: 3s", State::Canceled),
        waits,
        expires,
        kept_for_flux
    );
}

#[tokio::test]
async fn a_namespace_with_running_builds_goes_even_with_the_provider_down_or_the_secret_gone() {
    let bed = &bed(Provider::Buildkite).controller_manager().allow_simulator().start().await;
    let fragile =
        Sim::from_yaml(Provider::Buildkite, "{limits: {}, pipelines: [{slug: held, steps: [{hold: true}]}]}").unwrap();
    let shared = json!({"buildkite": {"url": fragile.url()}, "access": [{"namespaces": ["*"]}]});
    bed.apply(kiteline_object("ClusterBuildConnection", "fragile", bed.connection_spec(xtask::bed::SECRET, shared)))
        .await;
    let keyless = bed.namespace("keyless").await;
    keyless.secret("own", json!({"token": bed.sim.token()})).await;
    keyless.apply(kiteline_object("BuildConnection", "own", bed.connection_spec("own", "{}"))).await;

    let cases = [
        ("tidy", "{}", &bed.sim, State::Canceled),
        ("outage", "{name: fragile}", &fragile, State::Running),
        ("keyless", "{kind: BuildConnection, name: own}", &bed.sim, State::Running),
    ];
    for (name, connection, ..) in &cases {
        let namespace = bed.namespace(name).await;
        namespace.request("web", format!("{{pipeline: held, connectionRef: {connection}}}")).await;
        namespace.phase("web", "Running").await;
    }
    fragile.set_down(true).unwrap();
    keyless.delete("secret/own").await;
    // A new process has no token left in its memory.
    bed.operator.restart().await.unwrap();

    let goes = async |(name, _, sim, left_as): (&str, &str, &Sim, State)| {
        bed.delete(&format!("ns/{name}")).await;
        bed.gone(&format!("ns/{name}")).await;
        let states: Vec<_> = builds_for(sim, name, "web").into_iter().map(|build| build.state).collect();
        // A namespace that is being deleted takes no Events.
        let warned =
            bed.operator.log().lines().any(|line| line.contains("GaveUp") && line.contains(&format!("{name}/web")));
        assert_eq!((warned, states), (left_as == State::Running, vec![left_as]), "{name}");
    };
    // First, while the operator is patient: on a busy machine a cancel can outlast a short limit.
    let [tidy, outage, keyless] = cases;
    goes(tidy).await;
    bed.operator.set_arg("--give-up-after=3s");
    bed.operator.restart().await.unwrap();
    join!(goes(outage), goes(keyless));
}
