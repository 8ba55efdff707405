//! Between the types of Azure DevOps and the neutral ones. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{origin, stamp};
use crate::api::{BuildRequestSpec, InputTarget, Style};
use crate::azure::{self as az, BuildResult, BuildStatus, QueryOrder, Version};
use crate::git::{is_whole_sha, short_branch};
use crate::provider::{
    Annotation, Build, BuildRef, CreateBuild, Error, ErrorKind, Fields, Inputs, Query, Result, State, Which,
};
use crate::transport::printable;

/// The builds on a page of a list: about 5 MB.
pub(super) const PAGE_SIZE: u32 = 1000;
/// The page size for a list from the newest build back, which seldom needs more than its first few rows.
const SURVEY_PAGE_SIZE: u32 = 200;
/// The most characters of `triggerInfo`, as JSON, that Azure DevOps may keep. What it cuts off could be the stamp.
const MAX_TRIGGER_INFO: usize = 1000;
/// The part of that which is left for meta-data, beside the stamp of a request with a name of ordinary length.
const MAX_META_DATA: usize = 500;

/// None if the build lacks its pipeline or its times. `approvals_mark` is set if it waits for an approval.
pub(super) fn build(build: az::Build, url: String, approvals_mark: Option<String>, seen_at: Instant) -> Option<Build> {
    let pipeline = build.definition.as_ref().filter(|definition| !definition.name.is_empty())?.full_name();
    let created_at = build.queue_time.or(build.start_time).or(build.finish_time)?;
    let (state, is_over) = (state(&build, approvals_mark.is_some()), build.status == BuildStatus::Completed);
    let state_text = match state {
        State::Blocked => "blocked",
        _ if is_over && !build.result.as_str().is_empty() => build.result.as_str(),
        _ => build.status.as_str(),
    };
    let (origin, mut meta_data) = (origin::of(&build), Fields::new());
    let (stamp, message) = (stamp::read(&build), build.trigger_info.get("ci.message").cloned().unwrap_or_default());
    add_meta_data(&mut meta_data, build.trigger_info.into_iter().chain(build.properties));
    Some(Build {
        reference: BuildRef {
            id: build.id.to_string(),
            pipeline,
            number: build.id,
            created_second: Some(created_at.as_second()),
        },
        pipeline_id: build.definition.map(|definition| definition.id.to_string()),
        origin,
        is_push: origin == crate::api::BuildSource::Push,
        is_rebuild: false,
        commit_is_assumed: false,
        copied_stamp: None,
        skipped_jobs: Vec::new(),
        is_off_branch: false,
        stamp_is_due: false,
        url: build.web_url.unwrap_or(url),
        state,
        state_text: printable(state_text),
        branch: short_branch(&build.source_branch).into(),
        commit: build.source_version,
        message,
        source: printable(build.reason.as_str()),
        created_at,
        started_at: build.start_time,
        // A build that runs again may keep its old finish, and one that never started may have none.
        finished_at: is_over.then(|| build.finish_time.or(build.start_time).unwrap_or(created_at)),
        meta_data,
        stamp,
        approvals_mark: approvals_mark.filter(|_| state == State::Blocked),
        seen_at,
    })
}

/// Leaves out the stamp and the notes.
pub(super) fn add_meta_data(meta_data: &mut Fields, pairs: impl IntoIterator<Item = (String, String)>) {
    meta_data.extend(pairs.into_iter().filter(|(key, _)| !key.starts_with("kiteline")));
}

pub(super) fn may_be_blocked(build: &az::Build) -> bool {
    state(build, true) == State::Blocked
}

fn state(build: &az::Build, awaits_approval: bool) -> State {
    match (&build.status, &build.result) {
        (BuildStatus::NotStarted | BuildStatus::InProgress, _) if awaits_approval => State::Blocked,
        (BuildStatus::NotStarted | BuildStatus::Postponed, _) => State::Scheduled,
        (BuildStatus::InProgress, _) => State::Running,
        (BuildStatus::Cancelling, _) => State::Canceling,
        (BuildStatus::Completed, BuildResult::Succeeded | BuildResult::PartiallySucceeded) => State::Unconfirmed,
        (BuildStatus::Completed, BuildResult::Failed) => State::Failed,
        // It has ended without a result. If it counted as Skipped, `spec.accept` could turn it green.
        (BuildStatus::Completed, result) if *result == BuildResult::None || result.as_str().is_empty() => State::Failed,
        (BuildStatus::Completed, BuildResult::Canceled) => State::Canceled,
        _ => State::Unknown,
    }
}

pub(super) fn unsupported(spec: &BuildRequestSpec, version: Version) -> Option<&'static str> {
    let inputs = spec.inputs.iter().filter(|input| input.target == InputTarget::MetaData).map(|input| &input.name);
    let is_reserved = |key: &String| ["ci.", "pr."].iter().any(|prefix| key.to_lowercase().starts_with(prefix));
    let has_parameters =
        !spec.parameters.is_empty() || spec.inputs.iter().any(|input| input.target == InputTarget::Parameter);
    let refusals = [
        (
            spec.message.as_ref().is_some_and(|message| !message.is_empty()),
            "spec.message is for Buildkite; on Azure DevOps the pipeline's YAML names the build, so remove it",
        ),
        (
            spec.author.as_ref().is_some_and(|author| *author != Default::default()),
            "spec.author is for Buildkite; on Azure DevOps a build is by the token's user, so remove it",
        ),
        (
            spec.buildkite.as_ref().is_some_and(|options| *options != Default::default()),
            "spec.buildkite does not apply to an Azure DevOps connection; remove it",
        ),
        (
            spec.commit.as_deref().is_some_and(|commit| commit != "HEAD" && !is_whole_sha(commit)),
            "spec.commit must be HEAD or a whole SHA on Azure DevOps; for a tag, set spec.branch to refs/tags/<name>",
        ),
        (
            spec.approvals.iter().any(|approval| !approval.fields.is_empty()),
            "spec.approvals[].fields is for Buildkite; an approval on Azure DevOps has no fields, so remove them",
        ),
        (
            spec.meta_data.keys().chain(inputs).any(is_reserved),
            "spec.metaData keys that start with ci. or pr. are those of Azure DevOps's own triggers; rename them",
        ),
        (
            json_length(&spec.meta_data) > MAX_META_DATA,
            "spec.metaData may take 500 characters as JSON on Azure DevOps; move long values to spec.env",
        ),
        (
            has_parameters && version == Version::Server2020,
            "spec.parameters, and inputs as Parameter, need Azure DevOps Server 2022 or later; use spec.env instead",
        ),
    ];
    refusals.into_iter().find_map(|(applies, refusal)| applies.then_some(refusal))
}

fn json_length(pairs: &Fields) -> usize {
    serde_json::json!(pairs).to_string().encode_utf16().count()
}

pub(super) fn new_build(new: &CreateBuild) -> Result<az::NewBuild> {
    let mut trigger_info = new.meta_data.clone();
    new.stamp.iter().for_each(|stamp| stamp::KEYS.write(stamp, &mut trigger_info));
    let length = json_length(&trigger_info);
    if length > MAX_TRIGGER_INFO {
        let refusal = format!(
            "spec.metaData, the inputs as MetaData and kiteline's own keys take {length} characters, and Azure DevOps \
             may keep only {MAX_TRIGGER_INFO}; move long values to spec.env"
        );
        return Err(Error::new(ErrorKind::Rejected, refusal));
    }
    Ok(az::NewBuild {
        branch: Some(new.branch.clone()),
        commit: new.commit.clone(),
        variables: new.env.clone(),
        template_parameters: new.parameters.clone(),
        trigger_info,
    })
}

pub(super) fn inputs(build: az::Build) -> Inputs {
    let mut meta_data = build.trigger_info;
    stamp::KEYS.remove(&mut meta_data);
    Inputs { env: build.variables, meta_data, parameters: build.template_parameters }
}

pub(super) fn filter(query: &Query, definition: Option<u64>) -> az::BuildFilter {
    let mut filter = az::BuildFilter {
        definitions: definition.into_iter().collect(),
        branch: query.branch.clone().filter(|branch| !branch.contains(['*', '?', '[', '{', '\\'])),
        order: Some(QueryOrder::QueueTimeDescending),
        page_size: Some(PAGE_SIZE),
        // What jobs have set is meta-data too, for a watch's filter and for the outputs of a blocked build.
        properties: vec!["*".into()],
        ..Default::default()
    };
    // The bound may be exclusive.
    let from = |time: Timestamp| time.checked_sub(Duration::from_secs(1)).ok();
    match query.which {
        Which::All => filter.page_size = Some(SURVEY_PAGE_SIZE),
        Which::CreatedSince(time) => filter.min_time = from(time),
        Which::FinishedSince(time) => {
            (filter.order, filter.statuses) = (Some(QueryOrder::FinishTimeAscending), vec![BuildStatus::Completed]);
            filter.min_time = from(time);
        }
        Which::Active => filter.statuses = BuildStatus::UNFINISHED.into(),
    }
    filter
}

pub(super) fn is_asked_for(which: Which, build: &Build) -> bool {
    match which {
        Which::CreatedSince(time) => build.created_at >= time,
        Which::FinishedSince(time) => build.finished_at >= Some(time),
        Which::All | Which::Active => true,
    }
}

/// How a build holds a note. Builds store these names, so they never change.
pub(super) struct Note {
    /// Holds the text.
    pub property: String,
    /// Shows that it is there.
    pub tag: String,
    /// Those that it had in another style.
    pub old_tags: Vec<String>,
}

pub(super) fn note(Annotation { context, style, .. }: &Annotation) -> Note {
    // Tags end up in addresses and in comma-joined filters.
    let short = context.strip_prefix("kiteline/").unwrap_or(context);
    let plain = short.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "-");
    let tag = |style: Style| format!("kiteline.{plain}.{}", format!("{style:?}").to_lowercase());
    let others = [Style::Success, Style::Info, Style::Warning, Style::Error].into_iter().filter(|other| other != style);
    Note { property: format!("kiteline.note.{context}"), tag: tag(*style), old_tags: others.map(tag).collect() }
}

impl From<az::Error> for Error {
    fn from(error: az::Error) -> Self {
        use az::Error::*;
        let kind = match error {
            Unavailable(cause) => return cause.into(),
            Unauthorized(_) => ErrorKind::Unauthorized,
            AccessDenied(_) => ErrorKind::Forbidden,
            RateLimited { .. } => ErrorKind::RateLimited,
            ProjectNotFound(_) | DefinitionNotFound(_) | AmbiguousDefinition { .. } => ErrorKind::NotFound,
            BuildNotFound(_) | NotFound(_) => ErrorKind::NotFound,
            InvalidRequest(_) => ErrorKind::Rejected,
        };
        Self::new(kind, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::provider::Stamp;

    #[test]
    fn no_build_is_green_before_its_timeline_is_read() {
        for (status, result, awaits_approval, want) in [
            ("completed", "succeeded", false, State::Unconfirmed),
            ("completed", "partiallySucceeded", true, State::Unconfirmed),
            ("completed", "failed", true, State::Failed),
            ("completed", "canceled", false, State::Canceled),
            ("completed", "abandoned", false, State::Unknown),
            ("completed", "none", false, State::Failed),
            ("completed", "", false, State::Failed),
            ("inProgress", "none", false, State::Running),
            ("inProgress", "succeeded", false, State::Running),
            ("inProgress", "", true, State::Blocked),
            ("notStarted", "", true, State::Blocked),
            ("postponed", "", false, State::Scheduled),
            ("cancelling", "", true, State::Canceling),
            ("succeeded", "succeeded", false, State::Unknown),
        ] {
            let build = az::Build { status: status.into(), result: result.into(), ..Default::default() };
            assert_eq!(state(&build, awaits_approval), want, "{status}, {result}");
        }
    }

    #[test]
    fn a_branch_never_passes_for_another_ref() {
        for (short, full) in [
            ("release/1", "refs/heads/release/1"),
            ("refs/tags/v1", "refs/tags/v1"),
            ("refs/heads/refs/tags/v1", "refs/heads/refs/tags/v1"),
        ] {
            assert_eq!((az::full_ref(short).as_str(), short_branch(full)), (full, short));
        }
    }

    #[test]
    fn refuses_by_name_what_it_cannot_do() {
        let input =
            json!([{"name": "PR.number", "as": "MetaData", "from": {"configMapKey": {"name": "a", "key": "b"}}}]);
        for (field, value, want) in [
            ("message", json!("Release"), Some("spec.message")),
            ("author", json!({"name": "Release Bot"}), Some("spec.author")),
            ("buildkite", json!({"cleanCheckout": true}), Some("spec.buildkite")),
            ("commit", json!("c0ffee0"), Some("spec.commit")),
            ("approvals", json!([{"step": "a", "fields": {"a": "b"}}]), Some("spec.approvals[].fields")),
            ("metaData", json!({"ci.sourceSha": "a"}), Some("spec.metaData")),
            ("metaData", json!({"notes": "x".repeat(500)}), Some("spec.metaData")),
            ("metaData", json!({"notes": "é".repeat(480)}), None),
            ("inputs", input, Some("spec.metaData")),
            ("commit", json!("HEAD"), None),
            ("commit", json!("C0FFEE00".repeat(5)), None),
            ("commit", json!("c0ffee00".repeat(8)), None),
            ("buildkite", json!({}), None),
            ("parameters", json!({"a": "b"}), None),
        ] {
            let spec = serde_json::from_value(json!({"pipeline": "web", field: value})).unwrap();
            let refusal = unsupported(&spec, Version::Current);
            assert_eq!(refusal.and_then(|refusal| refusal.split(' ').next()), want, "{field}");
        }
    }

    #[test]
    fn the_stamp_always_fits_and_what_could_push_it_out_is_refused() {
        let create_build = |name_length: usize, watches: usize, value_length: usize| {
            let stamp = Stamp {
                positions: Default::default(),
                marker: "m".repeat(32),
                fingerprint: "f".repeat(35),
                identity: "i".repeat(name_length),
                inputs: Some("h".repeat(35)),
                watches: vec![Stamp::watch_tag("cluster/team/web"); watches],
            };
            let meta_data = Fields::from([("a".into(), "x".repeat(value_length))]);
            new_build(&CreateBuild { stamp: Some(stamp), meta_data, ..CreateBuild::default() })
        };
        assert!(create_build(63 + 1 + 63 + 1 + 253, 32, 0).is_ok());
        assert!(create_build(36 + 1 + 63 + 1 + 63, 10, MAX_META_DATA - 8).is_ok());
        let refusal = create_build(50, 0, 900).unwrap_err();
        assert!(refusal.kind == ErrorKind::Rejected && refusal.message.contains("spec.metaData"), "{refusal}");
    }
}
