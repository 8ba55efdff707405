//! One access rule, with its globs and its selector compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use kube::core::{Selector, SelectorExt};

use super::quorum::{Quorum, is_service_account};
use super::refs::is_in_other_refs;
use crate::api::{AccessRule, ApprovalRule, Verb};
use crate::git::short_branch;

#[derive(Debug)]
pub(super) struct Rule {
    /// `pipelines` and `branches` as they were written.
    pub written: (Vec<String>, Vec<String>),
    namespaces: Option<GlobSet>,
    pub selector: Option<Selector>,
    pub pipelines: GlobSet,
    pub branches: GlobSet,
    /// The patterns of `branches` that spell out a folder of other refs, such as `refs/tags/v*`.
    pub other_refs: GlobSet,
    pub env: GlobSet,
    pub head_only: bool,
    /// It limits `branches` or sets `headOnly`, so nothing else that it grants may get round that.
    is_narrowed: bool,
    pub allow: Vec<Verb>,
    pub quorum: Option<Arc<Quorum>>,
}

impl Rule {
    pub fn new(index: usize, rule: &AccessRule, faults: &mut Vec<String>) -> Option<Self> {
        let mut globs = |field: Field, patterns: &[String]| {
            field.compile(patterns, |pattern, why| {
                faults.push(format!("access[{index}].{}: {pattern:?} is not a glob ({why})", field.name()));
            })
        };
        let is_narrowed = rule.head_only || !rule.branches.iter().any(|pattern| matches!(pattern.trim(), "*" | "**"));
        let only = |patterns: &[String], keep: &dyn Fn(&str) -> bool| -> Vec<String> {
            patterns.iter().filter(|pattern| keep(pattern.trim())).cloned().collect()
        };
        // A variable can change which code is built, and no list of such variables is complete. So a narrowed rule
        // ignores the patterns that begin with a wildcard.
        let env = only(&rule.env, &|pattern| !is_narrowed || !pattern.starts_with(['*', '?', '[', '{']));
        let quorum = rule.approvals.as_ref().map(|approvals| {
            let (users, groups) = (approvals.users.as_deref(), approvals.groups.as_deref());
            let (named, users, groups) = (users.or(groups), users.unwrap_or_default(), groups.unwrap_or_default());
            Arc::new(Quorum {
                people: named.map(|_| (globs(Field::Users, users), globs(Field::Groups, groups))),
                service_accounts: Field::Users.compile(&only(users, &is_service_account), |_, _| ()),
                required: approvals.required.unwrap_or(1).max(1),
            })
        });
        let mut compiled = Self {
            written: (rule.pipelines.clone(), rule.branches.clone()),
            namespaces: rule.namespaces.as_deref().map(|patterns| globs(Field::Namespaces, patterns)),
            selector: None,
            pipelines: globs(Field::Pipelines, &rule.pipelines),
            branches: globs(Field::Branches, &rule.branches),
            // A pattern that does not parse has been reported for `branches` already.
            other_refs: Field::Branches.compile(&only(&rule.branches, &is_in_other_refs), |_, _| ()),
            env: globs(Field::Env, &env),
            head_only: rule.head_only,
            is_narrowed,
            allow: rule.allow.clone(),
            quorum,
        };
        match rule.namespace_selector.clone().map(Selector::try_from).transpose() {
            Ok(selector) => compiled.selector = selector,
            Err(why) => {
                faults.push(format!("access[{index}].namespaceSelector: {why}"));
                return None;
            }
        }
        (compiled.namespaces.is_some() || compiled.selector.is_some()).then_some(compiled)
    }

    /// A part of a rule that does not parse covers nothing, which for a rule with `approvals` would lift a barrier. This
    /// rule stands in for it: it grants nothing, lets nobody approve, and has `*` in place of each such part.
    pub fn stand_in(rule: &AccessRule) -> Option<Self> {
        rule.approvals.as_ref()?;
        let widened = |field: Field, patterns: &[String]| {
            let mut parses = true;
            field.compile(patterns, |_, _| parses = false);
            if parses { patterns.to_vec() } else { vec!["*".into()] }
        };
        let widened = AccessRule {
            namespaces: rule.namespaces.as_deref().map(|patterns| widened(Field::Namespaces, patterns)),
            namespace_selector: rule.namespace_selector.clone().filter(|it| Selector::try_from(it.clone()).is_ok()),
            pipelines: widened(Field::Pipelines, &rule.pipelines),
            branches: widened(Field::Branches, &rule.branches),
            ..rule.clone()
        };
        (widened != *rule).then_some(())?;
        let namespaces = widened.namespaces.clone().or(Some(vec!["*".into()]));
        let nobody = Some(ApprovalRule::nobody());
        Self::new(0, &AccessRule { namespaces, allow: Vec::new(), approvals: nobody, ..widened }, &mut Vec::new())
    }

    /// Whether the rule gives this extra grant. A rule that is not narrowed gives all of them without naming them.
    pub fn has(&self, grant: Verb) -> bool {
        !self.is_narrowed || self.allow.contains(&grant)
    }

    pub fn is_for(&self, namespace: &str, labels: Option<&BTreeMap<String, String>>) -> bool {
        self.namespaces.as_ref().is_none_or(|globs| globs.is_match(namespace))
            && self.selector.as_ref().is_none_or(|selector| labels.is_some_and(|labels| selector.matches(labels)))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Namespaces,
    Pipelines,
    Branches,
    Env,
    Users,
    Groups,
}

impl Field {
    fn name(self) -> &'static str {
        match self {
            Field::Namespaces => "namespaces",
            Field::Pipelines => "pipelines",
            Field::Branches => "branches",
            Field::Env => "env",
            Field::Users => "approvals.users",
            Field::Groups => "approvals.groups",
        }
    }

    /// `*` crosses `/`. No two namespaces, pipelines or users differ only in case, but `Main` is another branch than `main`,
    /// and `http_proxy` another variable than `HTTP_PROXY`.
    fn compile(self, patterns: &[String], mut fault: impl FnMut(&str, &globset::ErrorKind)) -> GlobSet {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let text = if self == Field::Branches { short_branch(pattern.trim()) } else { pattern.trim() };
            let ignore_case = matches!(self, Field::Namespaces | Field::Pipelines | Field::Users);
            match GlobBuilder::new(text).case_insensitive(ignore_case).backslash_escape(true).build() {
                Ok(glob) => drop(set.add(glob)),
                Err(error) => fault(pattern, error.kind()),
            }
        }
        set.build().unwrap_or_else(|error| {
            fault("the list", error.kind());
            GlobSet::empty()
        })
    }
}
