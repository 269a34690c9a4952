//! What is wrong with the settings, and where. No message holds a token, a password or a key.

use figment::error::{Actual, Kind};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigError {
    /// The file cannot be read, or is not a config at all.
    #[error("{file}: {problem}")]
    File { file: String, problem: String },
    /// One setting is wrong. `origin` is the file, variable or flag that gave it.
    #[error("{origin}: {key}: {problem}")]
    Setting { origin: String, key: String, problem: String },
}

/// A wrong setting whose origin is not known yet.
#[derive(Debug)]
pub(crate) struct Invalid {
    pub path: Vec<String>,
    pub problem: String,
}

impl Invalid {
    pub fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { path: key.split('.').map(Into::into).collect(), problem: problem.into() }
    }

    pub fn under(mut self, parent: impl ToString) -> Self {
        self.path.insert(0, parent.to_string());
        self
    }
}

/// Names the key that a value's problem belongs to.
pub(crate) trait At<T> {
    fn at(self, key: &str) -> Result<T, Invalid>;
}

impl<T> At<T> for Result<T, String> {
    fn at(self, key: &str) -> Result<T, Invalid> {
        self.map_err(|problem| Invalid::new(key, problem))
    }
}

impl From<figment::Error> for Invalid {
    fn from(error: figment::Error) -> Self {
        let mut path = error.path;
        let problem = match error.kind {
            Kind::UnknownField(key, known) => {
                // `{token:abc}` lacks a space, so YAML makes the secret part of the key.
                let key = key.split([':', '=']).next().unwrap_or_default();
                path.pop();
                path.push(key.escape_debug().to_string());
                format!("unknown key; {}", suggest(key, known))
            }
            Kind::UnknownVariant(value, known) => format!("unknown value {value:?}; {}", suggest(&value, known)),
            Kind::MissingField(key) => {
                path.push(key.into());
                "is required".into()
            }
            Kind::InvalidType(Actual::Unsigned(_) | Actual::Float(_), expected) if expected == "a string" => {
                "is a bare number; give a duration its unit (5s) and a port its address, and quote anything else".into()
            }
            Kind::InvalidType(found, expected) => format!("expected {expected}, found {}", type_of(&found)),
            Kind::InvalidValue(_, expected) => format!("out of range for {expected}"),
            other => other.to_string(),
        };
        Self { path, problem }
    }
}

/// The type alone, since a misplaced value may be a secret.
fn type_of(value: &Actual) -> &'static str {
    match value {
        Actual::Bool(_) => "a boolean",
        Actual::Unsigned(_) | Actual::Signed(_) | Actual::Float(_) => "a number",
        Actual::Char(_) | Actual::Str(_) => "text",
        Actual::Seq => "a list",
        Actual::Map => "a mapping",
        _ => "nothing",
    }
}

pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let closest = known
        .iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match closest {
        Some((similarity, candidate)) if similarity > 0.8 => format!("did you mean `{candidate}`?"),
        _ => format!("expected one of {}", known.join(", ")),
    }
}
