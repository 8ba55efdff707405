//! The operator's roles are no wider than they must be. That they are wide enough, each bed checks at its end.

use std::collections::BTreeSet;

use serde_json::Value;
use xtask::bed::Bed;
use xtask::chart::Rendered;
use xtask::namespace::kiteline_object;
use xtask::wait::{self, Pace};

use super::{OPERATOR, can};

const SCENARIO: &str = "pipelines: [{slug: image, steps: [{meta_data: {digest: '$(number)'}}]}, {slug: deploy}]";

/// A verb, an API group and a resource.
type Right = [String; 3];

/// Each right of each role that the chart binds.
fn granted(chart: &Rendered) -> BTreeSet<Right> {
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let mut rights = BTreeSet::new();
    for bound in chart.objects.iter().filter_map(|object| object.get("roleRef")) {
        let is_bound = |role: &&Value| role["kind"] == bound["kind"] && role["metadata"]["name"] == bound["name"];
        let role = chart.objects.iter().find(is_bound).unwrap_or_else(|| panic!("{bound} is not of the chart"));
        for rule in role["rules"].as_array().unwrap() {
            for group in words(&rule["apiGroups"]) {
                for resource in words(&rule["resources"]) {
                    rights
                        .extend(words(&rule["verbs"]).into_iter().map(|verb| [verb, group.clone(), resource.clone()]));
                }
            }
        }
    }
    rights
}

fn used(bed: &Bed) -> BTreeSet<Right> {
    let calls = bed.plane.calls().unwrap().into_iter().filter(|call| call.user == OPERATOR && !call.forbidden);
    calls.map(|call| [call.verb, call.group, call.resource]).collect()
}

/// A new right needs a step here that makes the operator use it.
async fn use_each_feature_that_needs_a_right(bed: &Bed) {
    bed.secret("own", serde_json::json!({"token": bed.sim.token()})).await;
    bed.apply(kiteline_object("BuildConnection", "own", bed.connection_spec("own", "{}"))).await;
    bed.condition("bc/own", "Ready").await;

    bed.request("image", "{pipeline: image, outputs: {keys: [digest], configMap: {name: image}}}").await;
    bed.condition("image", "Ready").await;
    bed.annotate("image", "kiteline.dev/rerun", "again").await;
    bed.until("cm/image", |outputs| outputs["data"]["digest"] == "2").await;

    bed.watch("green", "{pipeline: image, outputs: {keys: [digest], configMap: {name: green}}}").await;
    let depends_on = "[{name: image}, {kind: BuildWatch, name: green}]";
    bed.request("deploy", format!("{{pipeline: deploy, dependsOn: {depends_on}, ttlAfterFinished: 0s}}")).await;
    bed.gone("deploy").await;
}

#[tokio::test]
async fn the_operator_uses_every_right_that_it_is_granted() {
    let granted = granted(Rendered::by_default().await.unwrap());
    let bed = Bed::builder(SCENARIO).leader_election().allow_simulator().start().await;
    use_each_feature_that_needs_a_right(&bed).await;

    // The Lease's renewal and the Events come in their own time.
    let pace = Pace::new(wait::deadline());
    while let used = used(&bed)
        && used != granted
    {
        let odd: Vec<_> = granted.symmetric_difference(&used).collect();
        pace.pause(&format!("the granted and the used rights to agree on {odd:?}")).await.unwrap();
    }
}

#[tokio::test]
async fn the_operator_can_find_no_secret_and_touch_no_lease_but_its_own() {
    let bed = Bed::builder(SCENARIO).stopped().start().await;
    // A right across the cluster shows in every namespace, and its own has one more role.
    let system = bed.system();
    for (question, allowed) in [
        ("get secret/any", true),
        ("list secrets", false),
        ("watch secrets", false),
        ("update lease/kiteline", true),
        ("update lease/another", false),
        ("update lease/kiteline --namespace=kube-system", false),
    ] {
        assert_eq!(can(&system, OPERATOR, question).await, allowed, "{question}");
    }
}
