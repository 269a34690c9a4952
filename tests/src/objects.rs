//! Builders of the objects that tests create.

use serde_json::{Map, Value, json};

use crate::api::{merge, name};
use crate::control_plane::RELEASE;

pub const GPU: &str = "koordinator.sh/gpu";
pub const CORE: &str = "koordinator.sh/gpu-core";
pub const MEMORY: &str = "koordinator.sh/gpu-memory";
pub const RATIO: &str = "koordinator.sh/gpu-memory-ratio";
pub const SHARED: &str = "koordinator.sh/gpu.shared";
pub const RDMA: &str = "koordinator.sh/rdma";
pub const HOSTED_FPGA: &str = "koordinator.sh/fpga";
pub const NVIDIA: &str = "nvidia.com/gpu";

pub const ALLOCATED: &str = "scheduling.koordinator.sh/device-allocated";
pub const HINT: &str = "scheduling.koordinator.sh/device-allocate-hint";
pub const MARKER: &str = "extender-gateway.io/managed";
pub const NOMINATED: &str = "extender-gateway.io/nominated";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

const KOORDINATOR: &str = "scheduling.koordinator.sh/v1alpha1";
const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

/// A machine: its Node and its Device. Cards have 16Gi unless stated, and every two share a PCIe switch.
#[derive(Clone)]
pub struct Machine {
    name: String,
    gpus: u64,
    card_gib: u64,
    nics: u64,
    vfs: u64,
    fpgas: u64,
    extra: Value,
}

pub fn machine(name: impl Into<String>, gpus: u64) -> Machine {
    Machine { name: name.into(), gpus, card_gib: 16, nics: 0, vfs: 0, fpgas: 0, extra: json!({}) }
}

/// Machines named `node-0`, `node-1` and so on.
pub fn machines(count: usize, gpus: u64) -> impl Iterator<Item = Machine> {
    (0..count).map(move |index| machine(format!("node-{index}"), gpus))
}

impl Machine {
    pub fn card_gib(self, card_gib: u64) -> Self {
        Self { card_gib, ..self }
    }

    /// Adds NICs with `vfs` virtual functions each. NIC `n` is on switch `n`.
    pub fn nics(self, nics: u64, vfs: u64) -> Self {
        Self { nics, vfs, ..self }
    }

    /// Lists FPGAs in the Device. The Node does not advertise them until the gateway does.
    pub fn fpgas(self, fpgas: u64) -> Self {
        Self { fpgas, ..self }
    }

    /// Advertises one more resource.
    pub fn offers(self, resource: &str, amount: impl ToString) -> Self {
        let amounts = json!({resource: amount.to_string()});
        self.with(json!({"status": {"capacity": amounts, "allocatable": amounts}}))
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Merges `patch` into the Node.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.extra, patch);
        self
    }

    /// The Node as a kubelet alone would report it, with no `koordinator.sh` resources.
    pub fn bare_node(&self) -> Value {
        self.node_offering(json!({}))
    }

    /// The Node with the totals of its devices already published.
    pub fn node(&self) -> Value {
        let percent = self.gpus * 100;
        let totals = [(GPU, percent), (CORE, percent), (RATIO, percent), (SHARED, percent), (NVIDIA, self.gpus)];
        let totals = totals.into_iter().chain([(MEMORY, (self.gpus * self.card_gib) << 30), (RDMA, self.nics * 100)]);
        self.node_offering(
            totals.filter(|(_, total)| *total > 0).map(|(key, total)| (key, total.to_string())).collect(),
        )
    }

    pub fn device(&self) -> Value {
        let topology = |switch: u64, bus: &str| json!({"socketID": switch / 2, "nodeID": switch / 2, "pcieID": switch.to_string(), "busID": bus});
        let gpus = (0..self.gpus).map(|minor| {
            json!({
                "type": "gpu", "minor": minor, "id": format!("GPU-{}-{minor}", self.name), "health": true,
                "resources": {CORE: "100", RATIO: "100", MEMORY: format!("{}Gi", self.card_gib)},
                "topology": topology(minor / 2, &format!("0000:{:02x}:00.0", 0x10 + minor)),
            })
        });
        let nics = (0..self.nics).map(|minor| {
            let bus = |function: u64| format!("0000:{:02x}:{:02x}.{}", 0x80 + minor, function / 8, function % 8);
            let vfs: Vec<_> = (1..=self.vfs).map(|vf| json!({"minor": vf, "busID": bus(vf)})).collect();
            json!({
                "type": "rdma", "minor": minor, "id": bus(0), "health": true, "resources": {RDMA: "100"},
                "topology": topology(minor, &bus(0)), "vfGroups": [{"vfs": vfs}],
            })
        });
        let fpgas = (0..self.fpgas).map(|minor| {
            json!({"type": "fpga", "minor": minor, "id": format!("FPGA-{minor}"), "health": true, "resources": {HOSTED_FPGA: "100"}})
        });
        let devices: Vec<_> = gpus.chain(nics).chain(fpgas).collect();
        json!({"apiVersion": KOORDINATOR, "kind": "Device", "metadata": {"name": self.name}, "spec": {"devices": devices}})
    }

    /// The Node, and the Device unless the machine has no devices.
    pub fn objects(self) -> Vec<Value> {
        if self.gpus + self.nics + self.fpgas == 0 { vec![self.node()] } else { vec![self.device(), self.node()] }
    }

    fn node_offering(&self, mut amounts: Value) -> Value {
        merge(&mut amounts, json!({"cpu": "128", "memory": "1Ti", "pods": "250"}));
        let mut node = json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": self.name, "labels": {"kubernetes.io/hostname": self.name}},
            "status": {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        merge(&mut node, self.extra.clone());
        node
    }
}

/// A pod with one container, in the `default` namespace.
#[derive(Clone)]
pub struct Pod(Value);

/// Adds a kind of request to a pod.
pub type Shape = fn(Pod) -> Pod;

pub fn pod(name: impl Into<String>) -> Pod {
    let resources = json!({"requests": {"cpu": "100m"}, "limits": {}});
    Pod(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name.into(), "namespace": "default"},
        "spec": {"containers": [{"name": "main", "image": "registry.example/train:1.0", "resources": resources}]},
    }))
}

impl Pod {
    /// Sets the container's request and limit for `resource`.
    pub fn asks(mut self, resource: &str, amount: impl ToString) -> Self {
        for side in ["requests", "limits"] {
            self.0["spec"]["containers"][0]["resources"][side][resource] = amount.to_string().into();
        }
        self
    }

    /// Asks for `gib` of one card's memory.
    pub fn gib(self, gib: u64) -> Self {
        self.asks(MEMORY, format!("{gib}Gi"))
    }

    /// Asks for one virtual function.
    pub fn vf(self) -> Self {
        self.asks(RDMA, 1).annotated(HINT, json!({"rdma": {"vfSelector": {}}}))
    }

    pub fn annotated(self, key: &str, value: impl ToString) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value.to_string()}}}))
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Hands the pod to Volcano as a member of the PodGroup `group`.
    pub fn in_group(self, group: &str) -> Self {
        self.annotated("scheduling.k8s.io/group-name", group).with(json!({"spec": {"schedulerName": "volcano"}}))
    }

    pub fn priority(self, class: &str) -> Self {
        self.with(json!({"spec": {"priorityClassName": class}}))
    }

    /// Adds a soft affinity for `node`.
    pub fn prefers(self, node: &str) -> Self {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        let preferred =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]});
        self.with(json!({"spec": {"affinity": {"nodeAffinity": preferred}}}))
    }

    /// Labels it `app`, and adds a term about the pods with that label. `kind` is `podAffinity` or `podAntiAffinity`.
    pub fn relates_to_its_app(self, app: &str, kind: &str, topology_key: &str, is_required: bool) -> Self {
        let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology_key});
        let terms = match is_required {
            true => json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
            false => {
                json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]})
            }
        };
        self.labelled("app", app).with(json!({"spec": {"affinity": {kind: terms}}}))
    }

    /// Mounts a PersistentVolumeClaim.
    pub fn mounts(self, claim: &str) -> Self {
        self.with(json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}}))
    }

    pub fn name(&self) -> &str {
        name(&self.0)
    }

    /// Creates the pod already bound.
    pub fn on(self, node: &str) -> Self {
        self.with(json!({"spec": {"nodeName": node}}))
    }

    /// Asks for `gib` of GPU memory, and claims to hold it on the 16Gi card `minor`.
    pub fn holding(self, minor: u64, gib: u64) -> Self {
        let resources = json!({MEMORY: format!("{gib}Gi"), RATIO: (gib * 100 / 16).to_string()});
        self.gib(gib).annotated(ALLOCATED, json!({"gpu": [{"minor": minor, "resources": resources}]}))
    }

    /// Merges `patch` into the pod.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }
}

impl From<Pod> for Value {
    fn from(pod: Pod) -> Self {
        pod.0
    }
}

/// A PodGroup in the default queue. Its `status` is what Volcano's own CRD would default.
pub fn pod_group(name: &str, min_member: usize) -> Value {
    json!({
        "apiVersion": VOLCANO, "kind": "PodGroup", "metadata": {"name": name, "namespace": "default"},
        "spec": {"minMember": min_member, "queue": "default"}, "status": {"phase": "Pending"},
    })
}

/// A PodGroup followed by its members, named `NAME-0`, `NAME-1` and so on.
pub fn gang(name: &str, size: usize, shape: impl Fn(Pod) -> Pod) -> Vec<Value> {
    let members = (0..size).map(|index| shape(pod(format!("{name}-{index}"))).in_group(name).into());
    [pod_group(name, size)].into_iter().chain(members).collect()
}

/// A PersistentVolume and the claim of the same name that is bound to it. With a zone, only nodes there can mount it.
pub fn bound_volume(name: &str, zone: Option<&str>) -> [Value; 2] {
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteMany"]);
    let affinity = zone.map(|zone| {
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}})
    });
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "capacity": size, "accessModes": modes, "nodeAffinity": affinity, "nfs": {"server": "nfs.example", "path": "/"},
            "claimRef": {"namespace": "default", "name": name},
        },
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
    });
    [volume, claim]
}

pub fn queue(name: &str) -> Value {
    json!({
        "apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name},
        "spec": {"weight": 1, "reclaimable": true},
    })
}

pub fn priority_class(name: &str, value: i32) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
}

/// A Reservation of what `template` asks for, owned by the pods labelled `reservation: NAME`.
pub fn reservation(name: &str, template: Pod) -> Value {
    let labels = Map::from_iter([("reservation".to_owned(), name.into())]);
    json!({
        "apiVersion": KOORDINATOR, "kind": "Reservation", "metadata": {"name": name},
        "spec": {"template": {"spec": template.0["spec"]}, "owners": [{"labelSelector": {"matchLabels": labels}}]},
    })
}

/// The Lease as a gateway that has stopped leaves it. With none, the first to start waits for ten seconds.
pub fn released_lease() -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": {"holderIdentity": ""},
        "metadata": {"name": RELEASE, "namespace": RELEASE, "annotations": {"extender-gateway.io/settled-at": "unknown"}},
    })
}

/// A policy and its binding, which deny the requests for which the CEL expression `allows` is false.
pub fn policy(name: &str, operation: &str, resources: &[&str], allows: &str) -> [Value; 2] {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": resources});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": allows}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    })
}
