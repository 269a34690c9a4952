//! Reads a file in any accepted form, and restates it in the native keys.

use std::path::Path;

use serde_json::{Map, Value};

use super::values::read_text;
use crate::error::ConfigError;

type Mapping = Map<String, Value>;

const VOLCANO_KEY_PREFIX: &str = "extender.";

pub struct Document {
    pub origin: String,
    pub settings: Mapping,
    /// For a Volcano config, how the file spells the keys of each extender, up to the native name.
    key_prefixes: Vec<String>,
}

impl Default for Document {
    fn default() -> Self {
        Self { origin: "environment".into(), settings: Mapping::new(), key_prefixes: Vec::new() }
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let mut document = Self { origin: path.display().to_string(), ..Self::default() };
        match read_text(path).and_then(|text| document.fill(&text)) {
            Ok(()) => Ok(document),
            Err(problem) => Err(ConfigError::File { file: document.origin, problem }),
        }
    }

    /// A native key path, as the file spells it.
    pub fn key_in_file(&self, path: &[String]) -> String {
        if let [list, index, rest @ ..] = path
            && list == "extenders"
            && let Some(prefix) = index.parse().ok().and_then(|index: usize| self.key_prefixes.get(index))
        {
            return format!("{prefix}{}", key(rest));
        }
        key(path)
    }

    fn fill(&mut self, text: &str) -> Result<(), String> {
        let mut root = parse_mapping(text)?;
        if kind(&root) == Some("ConfigMap") {
            let (name, text) = config_map_entry(&root)?;
            self.origin = format!("{} (data.{name})", self.origin);
            root = parse_mapping(text)?;
        }
        let extenders = match kind(&root) {
            Some("KubeSchedulerConfiguration") => kube_extenders(&root)?,
            Some(other) => {
                return Err(format!("kind: expected KubeSchedulerConfiguration or ConfigMap, found {other:?}"));
            }
            None if root.contains_key("tiers") || root.contains_key("actions") => self.volcano_extenders(&root)?,
            None => {
                self.settings = root;
                return Ok(());
            }
        };
        self.settings.insert("extenders".into(), extenders.into());
        Ok(())
    }

    fn volcano_extenders(&mut self, root: &Mapping) -> Result<Vec<Value>, String> {
        let tiers = root.get("tiers").filter(|tiers| !tiers.is_null()).ok_or("tiers: a Volcano config needs it")?;
        let mut extenders = Vec::new();
        for (t, tier) in list(tiers, "tiers")?.iter().enumerate() {
            let plugins_key = format!("tiers[{t}].plugins");
            let plugins = tier.get("plugins").ok_or_else(|| format!("{plugins_key}: is required"))?;
            for (p, plugin) in list(plugins, &plugins_key)?.iter().enumerate() {
                let name = plugin["name"].as_str().ok_or_else(|| format!("{plugins_key}[{p}].name: is required"))?;
                // An entry with no arguments only gives the plugin a voice in another tier.
                if name == "extender" && !plugin["arguments"].is_null() {
                    let key = format!("{plugins_key}[{p}].arguments");
                    extenders.extend(self.plugin_extenders(&plugin["arguments"], &key)?);
                }
            }
        }
        Ok(extenders)
    }

    fn plugin_extenders(&mut self, arguments: &Value, key: &str) -> Result<Vec<Value>, String> {
        let arguments = mapping(arguments, key)?;
        let Some(entries) = arguments.get("extender") else {
            let mut entry = self.volcano_entry(arguments, key)?;
            // Stock Volcano has no such setting, and sends gangs to its extender like any other job.
            entry.entry("supportMultiMachine").or_insert(true.into());
            return Ok(vec![entry.into()]);
        };
        if let Some(stray) = arguments.keys().find(|name| *name != "extender") {
            return Err(format!("{key}.{stray}: belongs in an entry of the `extender` list"));
        }
        let key = format!("{key}.extender");
        let entries = list(entries, &key)?.iter().enumerate().map(|(index, entry)| {
            let key = format!("{key}[{index}]");
            self.volcano_entry(mapping(entry, &key)?, &key).map(Value::from)
        });
        entries.collect()
    }

    fn volcano_entry(&mut self, arguments: &Mapping, key: &str) -> Result<Mapping, String> {
        self.key_prefixes.push(format!("{key}.{VOLCANO_KEY_PREFIX}"));
        let native = arguments.iter().map(|(name, value)| match name.strip_prefix(VOLCANO_KEY_PREFIX) {
            Some(native) => Ok((native.to_owned(), value.clone())),
            None => Err(format!("{key}.{name}: unknown key; each one here starts with `{VOLCANO_KEY_PREFIX}`")),
        });
        native.collect()
    }
}

/// `["extenders", "0", "weight"]` as `extenders[0].weight`.
pub fn key(path: &[String]) -> String {
    let step = |step: &String| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    path.iter().map(step).collect::<String>().trim_start_matches('.').into()
}

pub fn parse_yaml(text: &str) -> Result<Value, String> {
    // Text copied from a web page has these. YAML reads them as letters, and its errors then make no sense.
    let has_no_break_space = |line: &str| line.chars().take_while(|c| *c != '#').any(|c| c == '\u{a0}');
    if let Some(index) = text.lines().position(has_no_break_space) {
        return Err(format!("line {} has a no-break space (U+00A0); type a plain space", index + 1));
    }
    // A snippet would quote the neighbouring lines, and any secret on them.
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    documents.retain(|document| !document.is_null());
    match documents.len() {
        0 | 1 => Ok(documents.pop().unwrap_or_default()),
        count => Err(format!("holds {count} YAML documents; keep only the config")),
    }
}

fn parse_mapping(text: &str) -> Result<Mapping, String> {
    match parse_yaml(text)? {
        Value::Object(root) => Ok(root),
        // A file caught half-written must not reload as the defaults.
        Value::Null => Err("is empty; write `{}` for the defaults".into()),
        _ => Err("is not a mapping of settings, such as `listen: 127.0.0.1:8888`".into()),
    }
}

fn kind(root: &Mapping) -> Option<&str> {
    root.get("kind")?.as_str()
}

/// The only entry of `data`, or else the only one that could list extenders.
fn config_map_entry(root: &Mapping) -> Result<(&str, &str), String> {
    let data = mapping(root.get("data").unwrap_or_default(), "data")?;
    let lists_extenders =
        |text: &str| parse_mapping(text).is_ok_and(|root| root.contains_key("tiers") || root.contains_key("extenders"));
    let mut configs = data
        .iter()
        .filter_map(|(name, text)| Some((name.as_str(), text.as_str()?)))
        .filter(|(_, text)| data.len() == 1 || lists_extenders(text));
    match (configs.next(), configs.next()) {
        (Some(entry), None) => Ok(entry),
        (Some((first, _)), Some((second, _))) => Err(format!("data: both {first} and {second} are configs; keep one")),
        (None, _) => Err("data: no entry is the text of a gateway or scheduler config".into()),
    }
}

fn kube_extenders(root: &Mapping) -> Result<Vec<Value>, String> {
    let entries = list(root.get("extenders").unwrap_or_default(), "extenders")?.iter().enumerate();
    let native = entries.map(|(index, entry)| {
        let mut entry = mapping(entry, &format!("extenders[{index}]"))?.clone();
        entry.entry("protocol").or_insert("kube".into());
        spell_out_insecure(&mut entry);
        Ok(entry.into())
    });
    native.collect()
}

/// All that `enableHTTPS` does in kube-scheduler is to turn verification off when no CA is given.
fn spell_out_insecure(entry: &mut Mapping) {
    if entry.get("enableHTTPS") != Some(&Value::Bool(true)) {
        return;
    }
    let tls = entry.entry("tlsConfig").or_insert(Value::Null);
    let has_ca = ["caFile", "caData"].iter().any(|key| tls[key].as_str().is_some_and(|text| !text.is_empty()));
    if !has_ca && (tls.is_null() || tls.is_object()) {
        tls["insecure"] = true.into();
    }
}

fn list<'a>(value: &'a Value, key: &str) -> Result<&'a [Value], String> {
    match value {
        Value::Array(items) => Ok(items),
        Value::Null => Ok(&[]),
        _ => Err(format!("{key}: expected a list")),
    }
}

fn mapping<'a>(value: &'a Value, key: &str) -> Result<&'a Mapping, String> {
    value.as_object().ok_or_else(|| format!("{key}: expected a mapping"))
}
