use serde::{Deserialize, Deserializer};

use super::meta::{StringMap, Text, nullable};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: StringMap,
    #[serde(deserialize_with = "nullable")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    #[serde(deserialize_with = "nullable")]
    pub node_selector_terms: Vec<NodeSelectorTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    #[serde(deserialize_with = "nullable")]
    pub match_expressions: Vec<Requirement>,
    #[serde(deserialize_with = "nullable")]
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    /// Sorted, since a rule may list thousands of host names.
    #[serde(default, deserialize_with = "sorted")]
    pub values: Vec<Text>,
}

fn sorted<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Text>, D::Error> {
    let mut values: Vec<Text> = nullable(from)?;
    values.sort_unstable();
    Ok(values)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Matches nothing. One pod with an operator newer than us must not stop the pod watch.
    #[serde(other)]
    Unknown,
}

impl LabelSelector {
    /// An empty selector matches everything.
    pub fn matches(&self, labels: &StringMap) -> bool {
        labels.includes(&self.match_labels)
            && self.match_expressions.iter().all(|rule| rule.holds_for(labels.text(&rule.key)))
    }
}

impl NodeSelector {
    pub fn matches(&self, name: &str, labels: &StringMap) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(name, labels))
    }
}

impl NodeSelectorTerm {
    /// An empty term matches nothing. `metadata.name` is the only field that Kubernetes allows.
    pub fn matches(&self, name: &str, labels: &StringMap) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|rule| rule.holds_for(labels.text(&rule.key)))
            && self.match_fields.iter().all(|rule| rule.holds_for(Some(name)))
    }
}

impl Requirement {
    fn holds_for(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.binary_search_by(|it| it.as_str().cmp(value)).is_ok());
        let numbers = || value?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unknown => false,
        }
    }
}

impl StringMap {
    pub fn includes(&self, wanted: &StringMap) -> bool {
        wanted.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}
