//! The parts of a schema that several fields share.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The schema of a string of `MIN` to `MAX` characters, for the items of a list or the values of a map.
pub(super) struct Text<const MIN: usize, const MAX: usize>;

impl<const MIN: usize, const MAX: usize> JsonSchema for Text<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Text{MIN}To{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "minLength": MIN, "maxLength": MAX})
    }
}

/// The name of a Kubernetes object.
pub(super) const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
/// A key of a Secret or a ConfigMap.
pub(super) const DATA_KEY: &str = r"^[-._a-zA-Z0-9]+$";

pub(super) fn pipeline_name(schema: &mut Schema) {
    name_that(
        schema,
        "!self.contains('://') && self == self.trim()",
        "give the pipeline's slug or name alone, such as web, or web/deploy.yml on GitHub: no URL and no space around it",
    );
}

pub(super) fn branch_name(schema: &mut Schema) {
    name_that(schema, ONE_WORD, "a branch has no spaces or line breaks in it");
}

/// A commit to build, which the provider resolves.
pub(super) fn commit_or_ref(schema: &mut Schema) {
    name_that(schema, ONE_WORD, "a commit has no spaces or line breaks in it");
}

/// A commit to compare with those of builds, which carry no refs.
pub(super) fn commit_sha(schema: &mut Schema) {
    name_that(
        schema,
        "self.matches('^[0-9a-fA-F]{7,64}$')",
        "give the commit's SHA, with seven hex digits or more. To follow a branch or a tag, use spec.branch",
    );
}

/// For a `Span`. CEL's own `duration` knows no days.
pub(super) fn at_least_a_second(schema: &mut Schema) {
    let rule = "self.matches('[1-9][0-9]*(d|h|s|m$|m[0-9])') || self.matches('[1-9][0-9]{3,}ms')";
    add_rule(schema, rule, "must be at least 1s");
}

/// For a map that goes to the provider, where kiteline's own keys go too.
pub(super) fn user_keys(schema: &mut Schema) {
    schema.insert("maxProperties".into(), 128.into());
    add_rule(
        schema,
        "self.all(key, !key.lowerAscii().startsWith('kiteline'))",
        "the prefix kiteline is reserved, in any letter case",
    );
    add_rule(
        schema,
        r"self.all(key, key.matches('^[^\\s=[:cntrl:]]{1,253}$'))",
        "a key has 1 to 253 characters, and no space, line break or =",
    );
}

/// For the items of a list. Says each field's default in its description, and keeps it from the API server: if that
/// filled it in, Argo CD with `ServerSideApply` would take the object for out of sync for ever.
pub(super) fn defaults_in_words(schema: &mut Schema) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(|fields| fields.values_mut()).filter_map(Value::as_object_mut) {
        if let (Some(default), Some(Value::String(about))) = (field.remove("default"), field.get_mut("description")) {
            *about = format!("{about} Default: `{default}`.");
        }
    }
}

const ONE_WORD: &str = r"self.matches('^[^\\s[:cntrl:]]+$')";

fn name_that(schema: &mut Schema, rule: &str, message: &str) {
    schema.insert("minLength".into(), 1.into());
    schema.insert("maxLength".into(), 255.into());
    add_rule(schema, rule, message);
}

fn add_rule(schema: &mut Schema, rule: &str, message: &str) {
    if let Value::Array(rules) = schema.ensure_object().entry("x-kubernetes-validations").or_insert(json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}
