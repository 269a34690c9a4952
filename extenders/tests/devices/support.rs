//! Nodes, pods and Reservations written briefly, then read by the product as real objects are.

use std::sync::Arc;

use extenders::{
    agents::{
        Agents, NodeAgent,
        koordlet::{
            DEVICE_ALLOCATED, Koordlet, RESERVATION_ALLOCATED, grant_annotations, read_grant, read_inventory,
            read_reservation,
        },
    },
    allocate::Pool,
    model::{DeviceKind, Grant, Request, Reservation, Strategy},
    objects::{Meta, Node},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const GI: i64 = 1 << 30;

pub fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Lays `patch` over `base`, object by object.
pub fn with(mut base: Value, patch: Value) -> Value {
    match (&mut base, patch) {
        (Value::Object(fields), Value::Object(patch)) => {
            for (key, value) in patch {
                let merged = with(fields.remove(&key).unwrap_or_default(), value);
                fields.insert(key, merged);
            }
            base
        }
        (_, patch) => patch,
    }
}

/// `"gpu-core=50 nvidia.com/gpu=1"`; a name without a slash is Koordinator's, other than `pods` and `cpu`.
pub fn resources(text: &str) -> Value {
    let entry = |entry: &str| {
        let (name, amount) = entry.split_once('=').unwrap();
        let prefix = if name.contains('/') || ["pods", "cpu"].contains(&name) { "" } else { "koordinator.sh/" };
        (format!("{prefix}{name}"), json!(amount))
    };
    Value::Object(text.split_whitespace().map(entry).collect())
}

pub fn card(minor: u32, memory: &str) -> Value {
    let resources = resources(&format!("gpu-core=100 gpu-memory-ratio=100 gpu-memory={memory}"));
    json!({"type": "gpu", "id": format!("GPU-{minor}"), "minor": minor, "health": true, "resources": resources})
}

pub fn vf_address(nic: u32, vf: u32) -> String {
    format!("0000:{nic:02x}:01.{vf}")
}

pub fn nic(minor: u32, vfs: u32) -> Value {
    let vfs: Vec<_> = (0..vfs).rev().map(|vf| json!({"minor": vf, "busID": vf_address(minor, vf)})).collect();
    json!({
        "type": "rdma", "id": format!("0000:{minor:02x}:00.0"), "minor": minor, "health": true,
        "resources": resources("rdma=100"), "vfGroups": [{"vfs": vfs}],
    })
}

/// Two switches make a NUMA node.
pub fn on_switch(device: Value, switch: u32) -> Value {
    with(device, json!({"topology": {"nodeID": switch / 2, "pcieID": switch.to_string()}}))
}

pub fn container(limits: &str) -> Value {
    json!({"resources": {"limits": resources(limits)}})
}

pub fn pod(limits: &str) -> Value {
    json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [container(limits)]}})
}

/// Adds a `scheduling.koordinator.sh/` annotation that holds JSON.
pub fn annotated(object: Value, key: &str, value: Value) -> Value {
    with(object, json!({"metadata": {"annotations": {format!("scheduling.koordinator.sh/{key}"): value.to_string()}}}))
}

pub fn labelled(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"labels": {key: value}}}))
}

pub fn hinted(pod: Value, hints: Value) -> Value {
    annotated(pod, "device-allocate-hint", hints)
}

pub fn joint(pod: Value, scope: &str) -> Value {
    annotated(pod, "device-joint-allocate", json!({"deviceTypes": ["gpu", "rdma"], "requiredScope": scope}))
}

pub fn request(pod: &Value) -> Request {
    Request::clone(&Agents::INSTALLED.requests(&read(pod.clone()), &|_| true).unwrap().unwrap())
}

/// `"g0=50 g1=8Gi n2=1#0"`: half of card 0, bytes of card 1, and 1% of NIC 2 with its VF 0.
pub fn allocation(text: &str) -> Value {
    let (mut cards, mut nics) = (Vec::new(), Vec::new());
    for entry in text.split_whitespace() {
        let (device, amount) = entry.split_once('=').unwrap();
        let minor: u32 = device[1..].parse().unwrap();
        let (amount, vf) = amount.split_once('#').map_or((amount, None), |(amount, vf)| (amount, vf.parse().ok()));
        let (list, names) = match (device.starts_with('g'), amount.ends_with('i')) {
            (true, true) => (&mut cards, format!("gpu-memory={amount}")),
            (true, false) => (&mut cards, format!("gpu-core={amount} gpu-memory-ratio={amount}")),
            (false, _) => (&mut nics, format!("rdma={amount}")),
        };
        let extension = vf.map(|vf| json!({"vfs": [{"busID": vf_address(minor, vf)}]}));
        list.push(json!({"minor": minor, "resources": resources(&names), "extension": extension}));
    }
    json!({"gpu": cards, "rdma": nics})
}

/// An `allocation`, then `@name` if it came from a Reservation.
pub fn grant(text: &str) -> Grant {
    let (devices, hold) = text.split_once('@').map_or((text, None), |(devices, hold)| (devices, Some(hold)));
    let hold = hold.map(|name| json!({"name": name, "uid": format!("uid-{name}")}));
    let annotations =
        json!({DEVICE_ALLOCATED: allocation(devices).to_string(), RESERVATION_ALLOCATED: json!(hold).to_string()});
    read_grant(&read(json!({"annotations": annotations}))).unwrap().unwrap()
}

/// The grant as it is after a restart.
pub fn recorded(grant: &Grant) -> Grant {
    let metadata = Meta {
        annotations: grant_annotations(grant).into_iter().map(|(key, json)| (key, json.into())).collect(),
        ..Meta::default()
    };
    read_grant(&metadata).unwrap().unwrap()
}

/// An Available, reusable Reservation that pods labelled `team: ml` own.
pub fn hold(name: &str, policy: &str, devices: &str) -> Value {
    let reservation = json!({
        "metadata": {"name": name, "uid": format!("uid-{name}")},
        "spec": {
            "allocatePolicy": policy, "allocateOnce": false,
            "owners": [{"labelSelector": {"matchLabels": {"team": "ml"}}}],
        },
        "status": {"phase": "Available", "nodeName": "node-1"},
    });
    annotated(reservation, "device-allocated", allocation(devices))
}

pub fn owner(limits: &str) -> Value {
    labelled(pod(limits), "team", "ml")
}

pub fn reservation(object: &Value) -> Reservation {
    read_reservation(&read(object.clone()))
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub device: Value,
    pub node: Value,
    pub holds: Vec<Value>,
    pub running: Vec<Grant>,
}

impl Machine {
    pub fn of(devices: impl IntoIterator<Item = Value>) -> Self {
        let device = json!({"metadata": {}, "spec": {"devices": Vec::from_iter(devices)}});
        Self { device, node: json!({}), holds: Vec::new(), running: Vec::new() }
    }

    /// 16Gi cards with no topology.
    pub fn cards(count: u32) -> Self {
        Self::of((0..count).map(|minor| card(minor, "16Gi")))
    }

    /// On each switch, two 16Gi cards and some NICs with four VFs each.
    pub fn switched(switches: u32, nics_each: u32) -> Self {
        let cards = (0..2 * switches).map(|minor| on_switch(card(minor, "16Gi"), minor / 2));
        Self::of(cards.chain((0..nics_each * switches).map(|minor| on_switch(nic(minor, 4), minor / nics_each))))
    }

    pub fn running(mut self, grants: &[&str]) -> Self {
        self.running.extend(grants.iter().map(|text| grant(text)));
        self
    }

    pub fn holding(mut self, hold: Value) -> Self {
        self.holds.push(hold);
        self
    }

    pub fn node_label(self, key: &str, value: &str) -> Self {
        Self { node: labelled(self.node, key, value), ..self }
    }

    pub fn pool(&self) -> Pool {
        let inventory = read_inventory(&read(self.device["metadata"].clone()), &self.device["spec"]).unwrap();
        let holds: Vec<_> = self.holds.iter().map(|hold| Arc::new(reservation(hold))).collect();
        let node = read::<Node>(self.node.clone());
        let partitioning = Koordlet.partitioning(&inventory, &node);
        let mut pool = Pool::new(Arc::new(inventory), Arc::new(node), partitioning, &holds);
        self.running.iter().for_each(|grant| pool.charge(grant));
        pool
    }

    /// Where the pod lands, as `"g0 n1#2 @hold"`, or `"cause: reason"` with `never` first if it is unresolvable.
    pub fn place(&self, pod: &Value) -> String {
        self.place_by(pod, Strategy::LeastAllocated)
    }

    pub fn place_by(&self, pod: &Value, strategy: Strategy) -> String {
        let (pool, request) = (self.pool(), request(pod));
        let outcome = pool.allocate(&request, &strategy);
        assert_eq!(pool.fits(&request).err(), outcome.clone().err());
        let grant = match outcome {
            Ok(grant) => grant,
            Err(refusal) => {
                let never = if refusal.is_unresolvable() { "never, " } else { "" };
                return format!("{never}{}: {}", refusal.cause(), refusal.describe(&request, None));
            }
        };
        assert!(pool.admits(&request, &recorded(&grant)));
        let devices = grant.devices.iter().map(|device| {
            let vf: String = device.vfs.iter().map(|vf| format!("#{}", vf.minor)).collect();
            format!("{}{}{vf}", if device.kind == DeviceKind::Gpu { 'g' } else { 'n' }, device.minor.unwrap())
        });
        devices.chain(grant.reservation.iter().map(|hold| format!("@{}", hold.name))).collect::<Vec<_>>().join(" ")
    }
}
