//! What service accounts asked of the apiserver, from its audit log.

use anyhow::Result;
use serde_json::Value;

use crate::OPERATOR_NAMESPACE;

/// Records service accounts only: the operator is one, and the tests' own calls are not.
pub(crate) const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, userGroups: ['system:serviceaccounts']}
";

/// One request to the apiserver.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Such as `system:serviceaccount:kiteline-system:kiteline`.
    pub user: String,
    /// As RBAC names it: `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The API group; empty for the core one.
    pub group: String,
    /// As RBAC names it, such as `buildrequests/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub code: u64,
    /// Refused by RBAC.
    pub forbidden: bool,
}

impl Call {
    /// Whether an account of the operator's namespace made it.
    pub fn is_by_operator(&self) -> bool {
        self.user.starts_with(&format!("system:serviceaccount:{OPERATOR_NAMESPACE}:"))
    }

    /// An attempt to change something, whether or not it succeeded.
    pub fn is_write(&self) -> bool {
        !matches!(&*self.verb, "get" | "list" | "watch")
    }
}

pub(crate) fn parse(log: &str) -> Result<Vec<Call>> {
    let mut calls = Vec::new();
    // The apiserver may be halfway through the last line.
    for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let entry: Value = serde_json::from_str(line)?;
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        // A watch is logged when it starts and again when it ends.
        if entry["verb"] == "watch" && entry["stage"] == "ResponseComplete" {
            continue;
        }
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        calls.push(Call {
            user: text("/user/username"),
            verb: text("/verb"),
            group: text("/objectRef/apiGroup"),
            resource: resource.trim_end_matches('/').to_owned(),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            forbidden: entry["annotations"]["authorization.k8s.io/decision"] == "forbid",
        });
    }
    Ok(calls)
}
