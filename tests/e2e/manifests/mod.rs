//! The manual and the examples: every manifest is valid, and every link leads somewhere.

mod links;
pub mod markdown;

use std::fs;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde_json::Value;
use xtask::cluster::{documents, text};
use xtask::namespace::Namespace;
use xtask::{pool, repo_path};

/// A file of the repository.
pub fn read(path: &str) -> String {
    fs::read_to_string(repo_path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The files that a user reads or copies from, with this extension.
fn published(extension: &str) -> Vec<PathBuf> {
    let entries = |dir: &Path| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries(&repo_path("")).filter(|path| path.is_file()).collect();
    let mut dirs = ["docs", "examples", "integrations"].map(repo_path).to_vec();
    while let Some(dir) = dirs.pop() {
        entries(&dir).for_each(|path| if path.is_dir() { dirs.push(path) } else { files.push(path) });
    }
    files.retain(|path| path.extension().is_some_and(|its| its == extension));
    files.sort();
    files
}

fn name(path: &Path) -> String {
    path.strip_prefix(repo_path("")).unwrap_or(path).display().to_string()
}

/// Each piece of YAML with its place: files, charts as Helm renders them, and the pages' blocks and here-documents.
async fn all_yaml(namespace: &Namespace) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for path in published("yaml").into_iter().chain(published("yml")) {
        let folder = path.parent().unwrap();
        if path.ends_with("Chart.yaml") {
            let render = ["template", &folder.to_string_lossy(), "--set", "kiteline.image=example.com/kiteline"];
            found.push((name(folder), namespace.helm(render).await.ok()));
        } else if !folder.with_file_name("Chart.yaml").exists() {
            found.push((name(&path), fs::read_to_string(&path).unwrap()));
        }
    }
    for page in published("md") {
        for block in markdown::split(&fs::read_to_string(&page).unwrap()).blocks {
            found.extend(block.yaml().into_iter().map(|yaml| (format!("{}:{}", name(&page), block.line), yaml)));
        }
    }
    found
}

/// Whether it means to be an object of kiteline's or of Kubernetes' own, if with a misspelt `apiVersion` or none.
fn is_manifest(document: &Value) -> bool {
    let group = text(document, "/apiVersion").split_once('/').map_or("", |(group, _)| group);
    let is_built_in = !group.contains('.') || group.ends_with(".k8s.io") && !group.ends_with("config.k8s.io");
    let kind = text(document, "/kind");
    let is_ours = group.contains("kiteline") || kind.trim_start_matches("Cluster").starts_with("Build");
    is_ours || is_built_in && !kind.is_empty() && document["metadata"].is_object()
}

/// Has kubectl try each manifest on the server, and gives their number or the first refusal.
async fn dry_run(namespace: &Namespace, yaml: &str) -> Result<usize, String> {
    let mut tried = 0;
    for source in yaml.split("\n---\n") {
        let parsed = documents(source).map_err(|error| error.to_string())?;
        let Some(object) = parsed.iter().find(|document| is_manifest(document)) else { continue };
        if let Some(its_own) = object["metadata"]["namespace"].as_str() {
            namespace.namespace(its_own).await;
        }
        let file = namespace.file(&format!("{}.yaml", fastrand::u64(..)), source).display().to_string();
        let verb: &[&str] = match object["metadata"]["name"] {
            Value::Null => &["create"],
            _ => &["apply", "--server-side", "--force-conflicts"],
        };
        let output = namespace.kubectl([verb, &["--dry-run=server", "--validate=strict", "-f", &file]].concat()).await;
        if output.code != Some(0) {
            return Err(output.stderr);
        }
        tried += 1;
    }
    Ok(tried)
}

/// No operator runs here: the examples name real providers and stores.
#[tokio::test]
async fn the_apiserver_accepts_every_manifest() {
    let loan = pool::borrow().await.unwrap();
    let namespace = &Namespace::create(&loan, "test").await.unwrap();
    let request = "apiVersion: kiteline.dev/v1alpha1\nkind: BuildRequest\nmetadata: {name: a}\nspec: {pipeline: web}\n";
    assert_eq!(dry_run(namespace, request).await, Ok(1));
    for (right, wrong) in [("web}", "web, brunch: main}"), ("web}", "web, timeout: soon}"), ("kiteline.", "kitline.")] {
        assert!(dry_run(namespace, &request.replace(right, wrong)).await.is_err(), "{wrong} should be refused");
    }

    let try_one = |(place, yaml): (String, String)| async move { (place, dry_run(namespace, &yaml).await) };
    let results: Vec<_> = stream::iter(all_yaml(namespace).await).map(try_one).buffered(4).collect().await;
    let refused: Vec<_> =
        results.iter().filter_map(|(place, result)| Some(format!("{place}: {}", result.as_ref().err()?))).collect();
    assert!(refused.is_empty(), "{}", refused.join("\n"));
    for source in ["docs/", "examples/"] {
        let has_manifest = |(place, result): &(String, Result<_, _>)| place.starts_with(source) && *result != Ok(0);
        assert!(results.iter().any(has_manifest), "found no manifest in {source}");
    }
}
