//! Personal access tokens and workload identity.

use std::fs;
use std::path::Path;

use kiteline::azure::WorkloadIdentity;
use kiteline_sim::Token;

use super::*;

fn federated(sim: &Sim, file: &Path) -> Client {
    let mut identity = WorkloadIdentity::new("tenant", "app", file);
    identity.authority_host = format!("{}/", sim.origin());
    Client::with_config("acme", "shop", Auth::WorkloadIdentity(identity), config(sim.url())).unwrap()
}

#[tokio::test]
async fn every_way_of_refusing_a_token_reads_the_same() {
    let (sim, client) = start(HELD);
    let redirect =
        Effect::Reply { status: 302, headers: vec![("location".into(), "/_signin".into())], body: "".into() };
    let anonymous = json!({"authenticatedUser": {"id": "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"}}).to_string();
    for effect in [redirect, Effect::reply(203, "<html>"), Effect::reply(401, ""), Effect::reply(200, anonymous)] {
        sim.inject(Fault::once(Op::WhoAmI, effect.clone()));
        assert!(matches!(client.whoami().await, Err(Error::Unauthorized(_))), "{effect:?}");
    }
    assert_eq!(sim.count(Op::SignIn), 0);

    sim.add_token(Token::new(sim.token()).scopes(&["vso.build"]));
    let error = client.queue_build(7, &NewBuild::default()).await.unwrap_err();
    assert!(error.to_string().contains("Read & execute") && !error.may_have_arrived(), "{error}");
}

#[tokio::test]
async fn an_identity_signs_in_once_and_again_with_the_rotated_file() {
    let (sim, dir) = (simulate(HELD), tempfile::tempdir().unwrap());
    let (file, hour) = (dir.path().join("token"), Duration::from_secs(3600));
    fs::write(&file, "first-assertion\n").unwrap();
    sim.add_identity("tenant", "app", "first-assertion", hour);
    let client = federated(&sim, &file);
    futures::future::try_join_all((0..10).map(|_| client.whoami())).await.unwrap();
    assert_eq!(sim.count(Op::EntraToken), 1);

    fs::write(&file, "second-assertion").unwrap();
    sim.add_identity("tenant", "app", "second-assertion", hour);
    sim.remove_token(sim.calls_to(Op::WhoAmI)[0].token.as_ref().unwrap()).unwrap();
    assert_eq!(client.whoami().await.unwrap().display_name, "app");
    assert_eq!(sim.count(Op::EntraToken), 2);
}

#[tokio::test]
async fn an_old_token_serves_while_entra_is_down() {
    let (sim, file) = (simulate(HELD), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "assertion").unwrap();
    sim.add_identity("tenant", "app", "assertion", Duration::from_secs(3600));
    let client = federated(&sim, file.path());
    client.whoami().await.unwrap();

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(1900)).await;
    tokio::time::resume();
    sim.inject(Fault::always(Op::EntraToken, Effect::Status(503)));
    client.whoami().await.unwrap();
    assert_eq!(sim.count(Op::EntraToken), 2);
    let without_one = federated(&sim, file.path()).whoami().await.unwrap_err();
    assert!(without_one.is_transient(), "{without_one:?}");
}

#[tokio::test]
async fn a_failed_sign_in_says_why_and_keeps_the_assertion_to_itself() {
    let (sim, dir) = (simulate(HELD), tempfile::tempdir().unwrap());
    let file = dir.path().join("federated");
    let failure = async || federated(&sim, &file).whoami().await.unwrap_err().to_string();
    assert!(failure().await.contains("federated: No such file"));
    fs::write(&file, "the-assertion").unwrap();
    assert!(failure().await.contains("AADSTS700016"));
    sim.inject(Fault::once(Op::EntraToken, Effect::reply(400, r#"{"error_description": "Bad: the-assertion"}"#)));
    assert!(failure().await.ends_with("400: Bad: [token]"));
    assert_eq!(sim.count(Op::WhoAmI), 0);

    for (tenant, client, words) in
        [("", "app", "AZURE_TENANT_ID"), ("t", " ", "AZURE_CLIENT_ID"), ("../t", "a", "GUID")]
    {
        let mut identity = WorkloadIdentity::new(tenant, client, &file);
        identity.authority_host = sim.origin().into();
        let error =
            Client::with_config("acme", "shop", Auth::WorkloadIdentity(identity), config(sim.url())).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
