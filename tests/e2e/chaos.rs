//! A short run of `cargo xtask chaos` on each provider.

use kiteline_sim::Provider;
use xtask::chaos::Chaos;

async fn promises_hold(provider: Provider, seed: u64) {
    let report = Chaos { seed, requests: 24, provider, disruptions: 3, binary: None }.run().await.unwrap();
    assert!(report.verdict.holds(), "{}", report.verdict);
    assert!(report.verdict.passed >= 5, "too little happened to prove anything: {}", report.verdict);
}

#[tokio::test]
async fn promises_hold_on_buildkite() {
    promises_hold(Provider::Buildkite, 2).await;
}

#[tokio::test]
async fn promises_hold_on_azure_devops() {
    promises_hold(Provider::AzureDevOps, 4).await;
}

#[tokio::test]
async fn promises_hold_on_github() {
    promises_hold(Provider::GitHub, 6).await;
}
