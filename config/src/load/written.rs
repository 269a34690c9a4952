//! The native file as it is written. The doc comments become the descriptions in the JSON Schema.

use std::{borrow::Cow, fmt};

use extenders::{model::Strategy, objects::Quantity};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};

use super::limits::MAX_EXTENDERS;
use crate::extender::Protocol;

/// The schema of the native file, with every part inlined.
pub fn schema() -> serde_json::Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Settings>().to_value()
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Settings {
    /// The address that schedulers and operators call. Default: 127.0.0.1:8888.
    pub listen: Option<String>,
    /// The IP address at which other replicas reach this one.
    pub advertise_address: Option<String>,
    /// The largest request body, as a Kubernetes quantity. Default: 256Mi.
    #[schemars(with = "Option<serde_json::Value>", extend("type" = ["string", "integer", "null"]))]
    pub max_body_size: Option<Quantity>,
    /// The credential that every caller needs. Without one, only loopback callers are served.
    pub auth: Option<Auth>,
    /// The webhooks, which stock Volcano needs in order to commit.
    pub admission: Option<Admission>,
    /// The Lease that makes one replica the writer.
    pub leader_election: Option<LeaderElection>,
    /// Facts about the Volcano that calls the gateway.
    pub volcano: Option<Volcano>,
    /// Choosing a pod's node before Volcano asks.
    pub nomination: Option<Nomination>,
    /// Which Reservations the gateway places.
    pub reservations: Option<Reservations>,
    /// The namespaces whose pods may take more than they request.
    pub privileges: Option<Privileges>,
    /// Publish device resources in node allocatable where nothing else does. Default: true.
    pub publish_allocatable: Option<bool>,
    /// Keep the replicas of a Deployment or StatefulSet off one card and node where that strands little. Default: true.
    pub spread_replicas: Option<bool>,
    /// In call order. Default: hosted://gpu-share and hosted://rdma.
    #[schemars(length(max = MAX_EXTENDERS))]
    pub extenders: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Auth {
    /// At least 16 letters, digits or `-._~`.
    pub token: Option<String>,
    /// A file that holds the token.
    pub token_file: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Admission {
    /// The TLS listener. Default: 127.0.0.1:9443.
    pub listen: Option<String>,
    /// The https URL at which the API server reaches that listener.
    pub url: Option<String>,
    /// In a cluster, `namespace/name` or `namespace/name:port` instead of `url`. The default port is 443.
    pub service: Option<String>,
    /// With `service`: a second Service, with publishNotReadyAddresses, through which a new replica proves that the API server can reach it.
    pub probe_service: Option<String>,
    /// The name of the webhook configurations and the admission policy. Default: extender-gateway.
    pub name: Option<String>,
    /// Refuse an impossible device request when its pod is created. Default: true.
    pub validate: Option<bool>,
    /// The schedulers that call the gateway. A device pod that names another is refused. Default: Volcano, and any other once it calls.
    pub scheduler_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct LeaderElection {
    /// The namespace of the Lease.
    pub namespace: Option<String>,
    /// The name of the Lease. Default: extender-gateway.
    pub name: Option<String>,
    /// How long standbys wait for a silent leader, at least 2s. Default: 10s.
    pub lease_duration: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Volcano {
    /// Volcano is a PR 2683 build with bindTaskVerb set. Default: false.
    pub sends_bind_task: Option<bool>,
    /// The cap on remote calls for Volcano's read verbs. Default: 800ms.
    pub answer_within: Option<String>,
    /// The values of `spec.schedulerName` that mean Volcano. Default: `[volcano]`.
    pub scheduler_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Nomination {
    /// Default: true.
    pub enabled: Option<bool>,
    /// Hold a new pod with a scheduling gate until it is nominated. Default: only while Volcano calls predicate.
    pub hold_new_pods: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Reservations {
    /// Those whose template names one of these schedulers, or none. Default: `[default-scheduler, volcano]`.
    pub scheduler_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct Privileges {
    /// Pods here may use hints that close devices to others, such as `PCIeLevel`. `*` is every namespace. Default: none.
    pub exclusive_devices: Option<Vec<String>>,
    /// Pods here may use the label `reservation-ignored`. `*` is every namespace. Default: none.
    pub borrow_reserved: Option<Vec<String>>,
}

/// An extender. A verb is a path under urlPrefix, and one that is unset is not called.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping with a urlPrefix")]
pub struct Entry {
    /// The unique key: hosted://gpu-share, hosted://rdma, hosted://fpga, or a remote's http or https URL.
    pub url_prefix: String,
    /// It is called only for pods that request one of these. Default: all that a hosted one knows; for a remote, every pod.
    pub managed_resources: Option<Vec<Resource>>,
    /// Multiplies its scores. Default: 1.
    pub weight: Option<i64>,
    /// Skip it when a call fails. Default: false.
    pub ignorable: Option<bool>,
    /// It can serve a gang. Default: false for a remote of protocol volcano, true for all others.
    pub support_multi_machine: Option<bool>,
    /// Hosted only: how to choose among the nodes and devices that fit.
    pub strategy: Option<Strategy>,
    /// The dialect that a remote speaks. Default: volcano.
    pub protocol: Option<Protocol>,
    /// The limit on each call. Default: 1s for protocol volcano, 5s for kube.
    pub http_timeout: Option<String>,
    /// Protocol kube: send node names instead of whole nodes. Default: false.
    pub node_cache_capable: Option<bool>,
    /// Protocol kube: its filter picks a node and reserves devices. Default: true if it manages a name of HAMi's.
    pub filter_reserves: Option<bool>,
    /// Has no effect, except in a KubeSchedulerConfiguration: there, with no CA, it turns verification off.
    #[serde(rename = "enableHTTPS")]
    pub enable_https: Option<bool>,
    /// For an https urlPrefix.
    pub tls_config: Option<TlsConfig>,
    pub predicate_verb: Option<String>,
    pub prioritize_verb: Option<String>,
    pub bind_task_verb: Option<String>,
    pub allocate_func_verb: Option<String>,
    pub deallocate_func_verb: Option<String>,
    pub preemptable_verb: Option<String>,
    pub reclaimable_verb: Option<String>,
    pub job_enqueueable_verb: Option<String>,
    pub job_enqueued_verb: Option<String>,
    pub job_ready_verb: Option<String>,
    pub queue_overused_verb: Option<String>,
    pub on_session_open_verb: Option<String>,
    pub on_session_close_verb: Option<String>,
    pub filter_verb: Option<String>,
    pub bind_verb: Option<String>,
    pub preempt_verb: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
pub struct TlsConfig {
    /// Do not verify the remote's certificate. Default: false.
    pub insecure: Option<bool>,
    /// The name to expect in that certificate. Default: the host of urlPrefix.
    pub server_name: Option<String>,
    /// A PEM file of the authorities to trust.
    pub ca_file: Option<String>,
    /// The same PEM in base64. It overrides caFile.
    pub ca_data: Option<String>,
    /// A PEM file of the client certificate.
    pub cert_file: Option<String>,
    /// The same PEM in base64. It overrides certFile.
    pub cert_data: Option<String>,
    /// A PEM file of the client key.
    pub key_file: Option<String>,
    /// The same PEM in base64. It overrides keyFile.
    pub key_data: Option<String>,
}

/// A bare name, as Volcano lists them, or kube-scheduler's mapping.
pub struct Resource(pub NamedResource);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NamedResource {
    pub name: String,
    /// Passed on by `print kube-scheduler`: nodes need not list the name in allocatable. Default: false.
    pub ignored_by_scheduler: Option<bool>,
}

// Not `untagged`, which would reduce every mistake in the mapping to "did not match any variant".
impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrMapping;

        impl<'de> de::Visitor<'de> for NameOrMapping {
            type Value = NamedResource;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a resource name, or a mapping with `name`")
            }

            fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
                Ok(NamedResource { name: name.into(), ignored_by_scheduler: None })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                NamedResource::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(NameOrMapping).map(Self)
    }
}

impl JsonSchema for Resource {
    fn schema_name() -> Cow<'static, str> {
        "Resource".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, generator.subschema_for::<NamedResource>()] })
    }
}
