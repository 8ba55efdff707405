//! The calls that open a step of a request's build, and ask who has.

use crate::api::{BuildRequest, Problem, Reason, Style, one_line, short_hash};
use crate::controller::runtime::Event;
use crate::controller::tasks::{Call, Caller};
use crate::followup::escape;
use crate::provider::{Annotation, Approver, BuildRef, Fields, Unblock};
use crate::transport::Class;

#[derive(Clone, Debug, PartialEq)]
pub struct Approve {
    pub build: BuildRef,
    /// The id of the job that waits.
    pub job: String,
    pub label: String,
    pub fields: Fields,
    /// Each approver's name and comment. Empty for an entry of `spec.approvals`.
    pub by: Vec<(String, Option<String>)>,
}

impl Call for Approve {
    type Output = ();
    const CLASS: Class = Class::Create;

    async fn call(self, Caller { runner, connection, claim }: &Caller) -> Result<(), Problem> {
        let Self { build, job, label, by, .. } = &self;
        connection.settle(connection.provider.approve(claim, build, job, &self.unblock()).await)?.map_err(
            |refusal| {
                let advice =
                    if connection.provider.capabilities().has_meta_data { ". Check the approval's fields" } else { "" };
                let message = format!("The step {label} was not approved: {refusal}{advice}");
                Problem::new(Reason::ApprovalRefused, message)
            },
        )?;
        connection.metrics.job_unblocked(&build.pipeline);
        connection.tracker.look(build);
        let names: Vec<_> = by.iter().map(|(name, _)| name.as_str()).collect();
        let names = if names.is_empty() { "spec.approvals".into() } else { names.join(", ") };
        let message = format!("Approved the step {label} of build {} for {names}", build.number);
        runner.publish::<BuildRequest>(Event::normal(Reason::Approved, message));
        Ok(())
    }
}

impl Approve {
    /// The provider sees only the token's user, so it is told who has approved.
    fn unblock(&self) -> Unblock {
        let lines = |as_text: fn(&str) -> String| -> Vec<String> {
            let line = |(name, comment): &(String, Option<String>)| {
                let comment = comment.as_ref().map(|text| one_line(text, 4000)).filter(|text| !text.is_empty());
                as_text(&one_line(name, 512)) + &comment.map(|it| format!(": {}", as_text(&it))).unwrap_or_default()
            };
            self.by.iter().map(line).collect()
        };
        let note = (!self.by.is_empty()).then(|| Annotation {
            context: format!("kiteline/approval/{}", short_hash(&self.job.as_str().into())),
            style: Style::Info,
            body: format!("{} was approved by:\n\n- {}", escape::code(&self.label), lines(escape::text).join("\n- ")),
        });
        Unblock { fields: self.fields.clone(), approvers: lines(str::to_owned), note }
    }
}

/// The output is empty if nobody opened the step, or the provider no longer tells.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadApprovers {
    pub build: BuildRef,
    pub job: String,
}

impl Call for ReadApprovers {
    type Output = Vec<Approver>;
    const CLASS: Class = Class::FollowUp;

    async fn call(self, Caller { connection, claim, .. }: &Caller) -> Result<Vec<Approver>, Problem> {
        Ok(connection.settle(connection.provider.approvers(claim, &self.build, &self.job).await)?.unwrap_or_default())
    }
}
