//! One webhook configuration on the API server.

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::MutatingWebhook,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use serde::{Deserialize, Serialize};

use crate::cluster::{ApiPath, ClusterClient, ClusterError, WriteKind};

pub const ADMISSION_API: &str = "/apis/admissionregistration.k8s.io/v1";

/// It serves for a validating webhook too, which has the same fields but for `reinvocation_policy`.
pub type Webhook = MutatingWebhook;

pub struct Configuration {
    path: ApiPath,
    /// With no version, it does not exist yet.
    stored: Stored,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    api_version: String,
    kind: String,
    metadata: ObjectMeta,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

impl Configuration {
    pub async fn read(cluster: &ClusterClient, kind: &str, name: &str) -> Result<Self, ClusterError> {
        let path = ApiPath::new(ADMISSION_API, &[&format!("{}s", kind.to_lowercase()), name])?;
        let stored = match cluster.get(&path).await {
            Err(ClusterError::NotFound(_)) => Stored {
                api_version: "admissionregistration.k8s.io/v1".into(),
                kind: kind.into(),
                metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
                webhooks: Vec::new(),
            },
            found => found?,
        };
        Ok(Self { path, stored })
    }

    pub fn webhooks(&self) -> &[Webhook] {
        &self.stored.webhooks
    }

    pub fn webhook(&self, name: &str) -> Option<&Webhook> {
        self.webhooks().iter().find(|webhook| webhook.name == name)
    }

    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.stored.metadata.annotations.as_ref()?.get(key)
    }

    pub fn bundle_of(&self, webhook: &str) -> String {
        let bundle = self.webhook(webhook).and_then(|webhook| webhook.client_config.ca_bundle.as_ref());
        bundle.map(|bundle| String::from_utf8_lossy(&bundle.0).into()).unwrap_or_default()
    }

    /// The value that a label must have for the webhook to be called.
    pub fn selected_label(&self, webhook: &str, label: &str) -> Option<String> {
        self.webhook(webhook)?.object_selector.as_ref()?.match_labels.as_ref()?.get(label).cloned()
    }

    pub fn namespace_selector(&self) -> Option<&LabelSelector> {
        let mut selectors = self.webhooks().iter().filter_map(|webhook| webhook.namespace_selector.as_ref());
        selectors.find(|selector| **selector != LabelSelector::default())
    }

    /// Writes only if something differs.
    pub async fn write(
        &mut self,
        cluster: &ClusterClient,
        mut webhooks: Vec<Webhook>,
        bundle: &str,
        edit_metadata: impl FnOnce(&mut ObjectMeta),
    ) -> Result<(), ClusterError> {
        webhooks.iter_mut().for_each(|webhook| webhook.client_config.ca_bundle = Some(ByteString(bundle.into())));
        let mut wanted = Stored { webhooks, ..self.stored.clone() };
        edit_metadata(&mut wanted.metadata);
        if wanted != self.stored {
            // RBAC can limit an apply to one name, but not a plain create.
            let kind = if wanted.metadata.resource_version.is_none() { WriteKind::Apply } else { WriteKind::Replace };
            self.stored = cluster.write(kind, &self.path, &wanted).await?;
        }
        Ok(())
    }
}
