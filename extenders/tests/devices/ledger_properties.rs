//! Random orders of scheduler calls, late Bindings, watch events, relists and failovers, against a
//! model of the API server.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use extenders::{
    agents::koordlet::read_grant,
    ledger::{Applicant, Ledger, SessionTask},
    model::{Amounts, Strategy},
    objects::{Object, ObjectKind, Pod},
};
use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, IteratorRandom},
};
use serde_json::json;

use crate::{
    cluster::{as_bound, later, ledger_of, named},
    support::{GI, hinted, read},
};

const NODES: [(&str, u32); 3] = [("a", 1), ("b", 2), ("c", 4)];
const REQUESTS: [&str; 8] = [
    "gpu=30",
    "gpu=70",
    "gpu=200",
    "gpu-memory=5Gi",
    "gpu-core=60 gpu-memory=1Gi",
    "gpu.shared=2 gpu-memory-ratio=80",
    "gpu=50 rdma=40",
    "rdma=1",
];

struct World {
    random: StdRng,
    ledger: Ledger,
    stored: BTreeMap<String, Pod>,
    version: u64,
    /// Changes that the watch has not delivered; true for a deletion.
    watch: VecDeque<(Pod, bool)>,
    /// Admitted Bindings that have not reached storage: the pod as bound, at the version they need.
    in_flight: Vec<Pod>,
    bindings_landed: usize,
}

impl World {
    fn store(&mut self, mut pod: Pod) -> Pod {
        self.version += 1;
        pod.metadata.resource_version = self.version.to_string().into();
        self.stored.insert(pod.metadata.uid.to_string(), pod.clone());
        self.watch.push_back((pod.clone(), false));
        pod
    }

    fn any_pending(&mut self) -> Option<(Applicant, &'static str)> {
        let mut pending: Vec<_> = self.ledger.pending_pods().cloned().collect();
        pending.sort_by_key(|pod| pod.metadata.uid.clone());
        let pod = pending.choose(&mut self.random)?.clone();
        Some((Applicant::new(pod, self.ledger.hosting()).unwrap(), NODES.choose(&mut self.random)?.0))
    }

    /// As the gateway does it: change the pod unless it is bound, and only then free its devices.
    fn abandon(&mut self, uid: &str) {
        match self.stored.get(uid).cloned() {
            None => self.ledger.forget_pod(uid),
            Some(pod) => {
                let pod = if pod.is_bound() { pod } else { self.store(pod) };
                self.ledger.refresh_pod(Arc::new(pod));
            }
        }
        self.ledger.release(uid);
    }

    fn relist(&mut self) {
        self.watch.clear();
        self.ledger.begin_list(ObjectKind::Pod);
        self.stored.values().for_each(|pod| self.ledger.apply(Object::Pod(pod.clone())));
        self.ledger.end_list(ObjectKind::Pod);
    }

    fn deliver(&mut self) {
        match self.watch.pop_front() {
            Some((pod, true)) => self.ledger.remove(&Object::Pod(pod)),
            Some((pod, false)) => self.ledger.apply(Object::Pod(pod)),
            None => {}
        }
    }

    fn step(&mut self) -> Option<()> {
        match self.random.random_range(0..100) {
            0..10 => {
                let limits = *REQUESTS.choose(&mut self.random)?;
                let pod = named(&format!("pod-{}", self.version), limits);
                self.store(read(if limits == "rdma=1" {
                    hinted(pod, json!({"rdma": {"vfSelector": {}}}))
                } else {
                    pod
                }));
            }
            10..16 => {
                let uid = self.stored.keys().choose(&mut self.random)?.clone();
                self.watch.push_back((self.stored.remove(&uid)?, true));
            }
            16..45 => self.deliver(),
            45..53 => {
                let (applicant, node) = self.any_pending()?;
                self.ledger.assume(&applicant, node, SessionTask::Placed, later()).ok();
            }
            53..57 => {
                let (applicant, _) = self.any_pending()?;
                let node = self.ledger.best_node(&applicant)?.clone();
                self.ledger.plan_on(&applicant, &node, later()).unwrap();
            }
            57..60 => self.ledger.align_with_session(NODES.choose(&mut self.random)?.0, &[], later(), |_| None),
            60..80 => {
                let (applicant, node) = self.any_pending()?;
                let uid = applicant.facts.uid.clone();
                if self.ledger.claim_of(&uid).is_some_and(|(claimed, ..)| claimed != node) {
                    self.abandon(&uid);
                }
                let pod = self.ledger.pending_pod(&uid)?.clone();
                let grant = self.ledger.commit(&applicant, node).ok()?;
                assert_eq!(self.ledger.commit(&applicant, node).as_ref(), Ok(&grant), "a repeat got other devices");
                self.in_flight.push(as_bound(&pod, node, grant.as_ref()));
            }
            80..94 => {
                let binding = self.in_flight.swap_remove((0..self.in_flight.len()).choose(&mut self.random)?);
                if self.stored.get(binding.metadata.uid.as_str())?.metadata.version() == binding.metadata.version() {
                    self.store(binding);
                    self.bindings_landed += 1;
                }
            }
            94..97 => {
                let (applicant, _) = self.any_pending()?;
                self.abandon(&applicant.facts.uid);
            }
            97..99 => self.relist(),
            _ => {
                self.ledger.drop_unbound_claims();
                let pending: Vec<Pod> = self.stored.values().filter(|pod| !pod.is_bound()).cloned().collect();
                pending.into_iter().for_each(|pod| drop(self.store(pod)));
                self.relist();
            }
        }
        Some(())
    }

    fn assert_within_capacity(&self) {
        let capacity = Amounts { core: 100, memory: 16 * GI, ratio: 100 };
        let (mut used, mut vfs) = (BTreeMap::<_, Amounts>::new(), Vec::new());
        for pod in self.stored.values().filter(|pod| pod.is_bound()) {
            let grant = read_grant(&pod.metadata).unwrap().expect("a pod was bound with no allocation");
            for device in &grant.devices {
                let sum = used.entry((&pod.spec.node_name, device.kind, device.minor)).or_default();
                *sum += device.amounts;
                assert!(capacity.covers(sum), "{sum:?} on {}", pod.spec.node_name);
                for vf in device.vfs.iter().map(|vf| (&pod.spec.node_name, vf.bus_id.clone())) {
                    assert!(!vfs.contains(&vf), "{vf:?} was given out twice");
                    vfs.push(vf);
                }
            }
        }
    }
}

fn reports(ledger: &Ledger) -> String {
    format!("{:?}", NODES.map(|(node, _)| ledger.report(node)))
}

#[test]
fn no_order_of_events_overcommits_or_leaks() {
    let mut bindings_landed = 0;
    for seed in 0..60 {
        let strategy = [Strategy::LeastFragmentation, Strategy::LeastAllocated, Strategy::BestFit][seed as usize % 3];
        let mut world = World {
            random: StdRng::seed_from_u64(seed),
            ledger: ledger_of(strategy, &NODES),
            stored: BTreeMap::new(),
            version: 0,
            watch: VecDeque::new(),
            in_flight: Vec::new(),
            bindings_landed: 0,
        };
        for _ in 0..600 {
            let landed = world.bindings_landed;
            world.step();
            if world.bindings_landed > landed {
                world.assert_within_capacity();
            }
        }

        while !world.watch.is_empty() {
            world.deliver();
        }
        world.stored.keys().cloned().collect::<Vec<_>>().iter().for_each(|uid| world.abandon(uid));
        world.ledger.expire_soft(later());
        let mut rebuilt = ledger_of(strategy, &NODES);
        world.stored.values().for_each(|pod| rebuilt.apply(Object::Pod(pod.clone())));
        assert_eq!(reports(&world.ledger), reports(&rebuilt), "seed {seed}");
        assert_eq!(world.ledger.pending_pods().count(), rebuilt.pending_pods().count(), "seed {seed}");
        bindings_landed += world.bindings_landed;
    }
    assert!(bindings_landed > 500, "only {bindings_landed} Bindings landed, so little was tested");
}
