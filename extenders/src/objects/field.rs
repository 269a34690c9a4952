//! Reading JSON that users and node agents wrote, with errors that name the field at fault.

use std::fmt::Display;

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::{
    meta::{Meta, StringMap},
    selector::{LabelSelector, Operator, Requirement},
};

/// Kubernetes' own limit on all of an object's annotations.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
/// Each rule of a selector is tested on every node, for every call.
const MAX_RULES: usize = 64;
/// Errors quote their input and end up in pod events.
const MAX_MESSAGE_CHARS: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct FieldError {
    pub field: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        let shown = |text: String| text.chars().filter(|c| !c.is_control()).take(MAX_MESSAGE_CHARS).collect();
        Self { field: shown(field.to_string()), problem: shown(problem.to_string()) }
    }

    /// A fault at `path` inside the annotation `key`.
    pub(crate) fn in_annotation(key: &str, path: impl Display, problem: impl Display) -> Self {
        Self::new(format_args!("{key}: {path}"), problem)
    }
}

/// Reads a value, naming a fault by `root`, `separator` and its path below the root.
fn read_below<'de, T: Deserialize<'de>>(
    root: &str,
    separator: &str,
    from: impl Deserializer<'de>,
) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(from).map_err(|error| match error.path().to_string().as_str() {
        "." | "?" => FieldError::new(root, error.inner()),
        path if path.starts_with('[') => FieldError::new(format_args!("{root}{path}"), error.inner()),
        path => FieldError::new(format_args!("{root}{separator}{path}"), error.inner()),
    })
}

/// Reads the part of an object at `root`. An absent part is the default.
pub(crate) fn read<T: DeserializeOwned + Default>(root: &str, value: &serde_json::Value) -> Result<T, FieldError> {
    read_below::<Option<T>>(root, ".", value).map(Option::unwrap_or_default)
}

/// Reads an annotation that holds JSON. A blank one counts as absent.
pub(crate) fn annotation<T: DeserializeOwned>(metadata: &Meta, key: &str) -> Result<Option<T>, FieldError> {
    let text = metadata.annotation(key).unwrap_or_default().trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    if text.len() > MAX_ANNOTATION_BYTES {
        return Err(FieldError::new(key, format_args!("longer than {MAX_ANNOTATION_BYTES} bytes")));
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let value = read_below(key, ": ", &mut json)?;
    json.end().map_err(|error| FieldError::new(key, error))?;
    Ok(value)
}

/// Reads a label selector, refusing one that Kubernetes would: a typo must not quietly match all or nothing.
pub(crate) fn selector<'de, D: Deserializer<'de>>(from: D) -> Result<Option<LabelSelector>, D::Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Strict {
        match_labels: Option<StringMap>,
        match_expressions: Option<Vec<Requirement>>,
    }

    let Some(strict) = Option::<Strict>::deserialize(from)? else { return Ok(None) };
    let match_expressions = strict.match_expressions.unwrap_or_default();
    check_rule_count(match_expressions.len()).map_err(serde::de::Error::custom)?;
    match_expressions.iter().try_for_each(check_requirement).map_err(serde::de::Error::custom)?;
    Ok(Some(LabelSelector { match_labels: strict.match_labels.unwrap_or_default(), match_expressions }))
}

pub(crate) fn check_rule_count(rules: usize) -> Result<(), String> {
    if rules > MAX_RULES { Err(format!("has {rules} rules; the limit is {MAX_RULES}")) } else { Ok(()) }
}

pub(crate) fn check_requirement(rule: &Requirement) -> Result<(), String> {
    let problem = match (rule.operator, rule.values.len()) {
        (Operator::Unknown, _) => "has an unknown operator; use In, NotIn, Exists or DoesNotExist",
        (Operator::In | Operator::NotIn | Operator::Gt | Operator::Lt, 0) => "needs values",
        (Operator::Exists | Operator::DoesNotExist, 1..) => "takes no values",
        _ => return Ok(()),
    };
    Err(format!("the expression for {:?} {problem}", rule.key))
}
