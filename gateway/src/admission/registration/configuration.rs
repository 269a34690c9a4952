//! One webhook configuration on the API server.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::rules::{PROBE_LABEL, PROBE_WEBHOOK};
use crate::cluster::{
    ClusterError,
    kubernetes::{Api, ApiPath},
};

pub const ADMISSION_API: &str = "/apis/admissionregistration.k8s.io/v1";

pub struct Configuration {
    path: ApiPath,
    /// With no version, it does not exist yet.
    stored: Value,
}

impl Configuration {
    pub async fn read(api: &Api, kind: &str, name: &str) -> Result<Self, ClusterError> {
        let path = ApiPath::new(ADMISSION_API, &[&format!("{}s", kind.to_lowercase()), name])?;
        let stored = match api.get(&path).await {
            Err(ClusterError::NotFound(_)) => {
                json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}})
            }
            found => found?,
        };
        Ok(Self { path, stored })
    }

    pub fn webhooks(&self) -> &[Value] {
        self.stored["webhooks"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn webhook(&self, name: &str) -> Option<&Value> {
        self.webhooks().iter().find(|webhook| webhook["name"] == name)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.stored["metadata"]["annotations"][key].as_str()
    }

    pub fn bundle_of(&self, webhook: &str) -> String {
        let bundle =
            self.webhook(webhook).and_then(|it| BASE64_STANDARD.decode(it["clientConfig"]["caBundle"].as_str()?).ok());
        String::from_utf8(bundle.unwrap_or_default()).unwrap_or_default()
    }

    pub fn digest(&self) -> Option<&str> {
        self.webhook(PROBE_WEBHOOK)?["objectSelector"]["matchLabels"][PROBE_LABEL].as_str()
    }

    pub fn namespace_selector(&self) -> Option<&Value> {
        let mut selectors = self.webhooks().iter().map(|webhook| &webhook["namespaceSelector"]);
        selectors.find(|selector| selector.as_object().is_some_and(|terms| !terms.is_empty()))
    }

    /// Writes only if something differs. `metadata` holds the fields to set, besides those that it has.
    pub async fn write(
        &mut self,
        api: &Api,
        mut webhooks: Vec<Value>,
        bundle: &str,
        metadata: Value,
    ) -> Result<(), ClusterError> {
        for webhook in &mut webhooks {
            webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(bundle));
        }
        let mut wanted = self.stored.clone();
        let agrees =
            |(wanted, installed): (&Value, &Value)| fields(wanted).all(|(key, value)| installed[key] == *value);
        if webhooks.len() != self.webhooks().len() || !webhooks.iter().zip(self.webhooks()).all(agrees) {
            wanted["webhooks"] = json!(webhooks);
        }
        for (field, value) in fields(&metadata) {
            match value.is_object() {
                true => fields(value).for_each(|(key, value)| wanted["metadata"][field][key] = value.clone()),
                false => wanted["metadata"][field] = value.clone(),
            }
        }
        if wanted != self.stored {
            self.stored = match self.stored["metadata"].get("resourceVersion") {
                // RBAC can limit an apply to one name, but not a plain create.
                None => api.apply(self.path.clone(), &wanted).await?,
                Some(_) => api.replace(&self.path, &wanted).await?,
            };
        }
        Ok(())
    }
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
