//! Cancels and approvals that GitHub does not simply carry out.

use super::*;

#[tokio::test]
async fn a_cancel_is_forced_at_last_and_an_approval_is_neither_lifted_nor_kept_for_later() {
    let scenario = "
        pipelines:
        - {slug: web/stubborn.yml, cancel_time: 1h, steps: [{hold: true}]}
        - {slug: web/guarded.yml, steps: [{key: production, block: {}}]}";
    let access = "{access: [{namespaces: ['*'], allow: [Create, Approve]}]}";
    let env = &github(scenario).connection(access).arg("--give-up-after=8s").start().await;
    let approved = "approvals: [{step: production, always: true}]";
    let forced = async {
        env.request("stubborn", "{pipeline: web/stubborn.yml, timeout: 1s}").await;
        assert!(!env.reason("stubborn", "TimedOut").await.contains("no longer follows"));
        assert!(!env.sim.builds_of("web/stubborn.yml")[0].is_live());
    };
    let approvals = async {
        env.request("first", "{pipeline: web/guarded.yml}").await;
        let first = env.until("first", |it| it["status"]["blockedOn"][0].is_object()).await;
        let environment: u64 = text(&first, "/status/blockedOn/0/id").split('-').nth(1).unwrap().parse().unwrap();
        // Somebody has approved the next run, and its wait is still listed, as it may be while a timer runs.
        let review = json!([{"state": "approved", "user": {"login": "alice"}, "environments": [{"id": environment}]}]);
        env.sim.inject(Fault::always(Op::ListApprovals, Effect::reply(200, review.to_string())).matching("/approvals"));
        let answered = Effect::reply(422, r#"{"message": "No pending deployment requests to approve or reject"}"#);
        let fault = env.sim.inject(Fault::once(Op::Unblock, answered));
        env.request("late", format!("{{pipeline: web/guarded.yml, {approved}}}")).await;
        fault.hit(1).await.unwrap();
        env.stays("late", "Blocked").await;
        assert_eq!(env.sim.count(Op::Unblock), 1);

        let rules = json!([
            {"namespaces": ["*"], "allow": ["Create", "Approve"]},
            {"namespaces": ["*"], "pipelines": ["acme/*"], "allow": ["Approve"], "approvals": {"users": ["alice"]}},
        ]);
        env.patch("cbc/default", json!({"spec": {"access": rules}})).await;
        env.until("cbc/default", |it| it["status"]["conditions"].to_string().contains("can begin with the owner"))
            .await;
        env.request("guarded", format!("{{pipeline: web/guarded.yml, {approved}}}")).await;
        env.until("guarded", |it| text(it, "/status/conditions/0/message").contains("opens nothing")).await;
    };
    Box::pin(async { join!(forced, approvals) }).await;
}
