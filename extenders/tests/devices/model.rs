//! Random small nodes and pods, and the rules restated as a test of one choice, with no search and no shortcut.

use rand::{Rng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::*;

const VFS: u32 = 2;

#[derive(Clone, Debug)]
pub struct Device {
    is_card: bool,
    pub minor: u32,
    gibibytes: i64,
    healthy: bool,
    switch: u32,
    fast: bool,
}

/// Compute, bytes and percent.
type Amounts = [i64; 3];

/// Part of the device at an index: bytes if `in_bytes`, else percent with as much compute.
#[derive(Clone, Debug)]
pub struct Use {
    device: usize,
    amount: i64,
    in_bytes: bool,
    vf: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Tenant {
    uses: Vec<Use>,
    hold: Option<usize>,
    owns_switch: bool,
}

#[derive(Clone, Debug)]
pub struct World {
    pub devices: Vec<Device>,
    pub tenants: Vec<Tenant>,
    /// Whether each is Restricted, and what it holds.
    holds: Vec<(bool, Vec<Use>)>,
    /// The only pairs of whole cards allowed, if there is an honoured table.
    pairs: Option<Vec<[u32; 2]>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Stranger,
    Owner,
    MustConsume,
    Borrower,
}

#[derive(Clone, Debug)]
pub struct Wish {
    cards: usize,
    share: i64,
    in_bytes: bool,
    nics: usize,
    nic_share: i64,
    vf: bool,
    fast_only: bool,
    owns_switch: bool,
    scope: &'static str,
    joint: Option<&'static str>,
    pub role: Role,
}

fn pick<T: Copy>(rng: &mut StdRng, options: &[T]) -> T {
    *options.choose(rng).unwrap()
}

impl Device {
    fn total(&self) -> Amounts {
        [100, self.gibibytes * GI, 100]
    }

    fn charge(&self, amount: i64, in_bytes: bool) -> Amounts {
        let bytes = self.gibibytes * GI;
        if in_bytes {
            [0, amount, (amount as f64 / bytes as f64 * 100.0) as i64]
        } else {
            [amount, amount * bytes / 100, amount]
        }
    }
}

impl World {
    pub fn random(rng: &mut StdRng, tenants: usize) -> Self {
        let (cards, nics, stride) = (rng.random_range(1..=6), rng.random_range(0..=4), pick(rng, &[1, 1, 2]));
        let devices = (0..cards + nics).map(|at| Device {
            is_card: at < cards,
            minor: if at < cards { at * stride } else { at - cards + 1 },
            gibibytes: if at < cards { pick(rng, &[16, 16, 25]) } else { 0 },
            healthy: rng.random_bool(0.93),
            switch: rng.random_range(0..3),
            fast: rng.random_bool(0.8),
        });
        let mut world = Self { devices: devices.collect(), tenants: Vec::new(), holds: Vec::new(), pairs: None };
        for _ in 0..pick(rng, &[0, 0, 1, 2]) {
            world.holds.push((rng.random(), world.random_uses(rng)));
        }
        for _ in 0..tenants {
            let hold = Some(rng.random_range(0..5)).filter(|&at| at < world.holds.len());
            world.tenants.push(Tenant { uses: world.random_uses(rng), hold, owns_switch: rng.random_bool(0.05) });
        }
        if rng.random_bool(0.15) {
            world.pairs = Some((0..4).map(|_| [rng.random_range(0..3), rng.random_range(3..6)]).collect());
        }
        world
    }

    fn random_uses(&self, rng: &mut StdRng) -> Vec<Use> {
        let count = pick(rng, &[1, 1, 2, 3]).min(self.devices.len());
        let chosen = rand::seq::index::sample(rng, self.devices.len(), count).into_iter();
        let random_use = |device: usize| {
            let is_card = self.devices[device].is_card;
            let in_bytes = is_card && rng.random_bool(0.3);
            let amount = if in_bytes { pick(rng, &[100, 3000, 7424]) << 20 } else { pick(rng, &[1, 25, 29, 50, 100]) };
            Use { device, amount, in_bytes, vf: Some(rng.random_range(0..=VFS)).filter(|&vf| !is_card && vf < VFS) }
        };
        chosen.map(random_use).collect()
    }

    fn text(&self, uses: &[Use]) -> String {
        let text = |it: &Use| {
            let Device { is_card, minor, .. } = self.devices[it.device];
            let amount = if it.in_bytes { format!("{}Mi", it.amount >> 20) } else { it.amount.to_string() };
            format!(
                "{}{minor}={amount}{} ",
                if is_card { 'g' } else { 'n' },
                it.vf.map_or(String::new(), |vf| format!("#{vf}"))
            )
        };
        uses.iter().map(text).collect()
    }

    pub fn machine(&self) -> Machine {
        let mut machine = Machine::of(self.devices.iter().map(|it| {
            let device = if it.is_card { card(it.minor, &format!("{}Gi", it.gibibytes)) } else { nic(it.minor, VFS) };
            with(on_switch(device, it.switch), json!({"health": it.healthy, "labels": {"fast": it.fast.to_string()}}))
        }));
        for (at, (is_restricted, uses)) in self.holds.iter().enumerate() {
            machine.holds.push(hold(
                &at.to_string(),
                if *is_restricted { "Restricted" } else { "Aligned" },
                &self.text(uses),
            ));
        }
        for tenant in &self.tenants {
            let mut grant =
                grant(&(self.text(&tenant.uses) + &tenant.hold.map_or(String::new(), |at| format!("@{at}"))));
            grant.devices.iter_mut().for_each(|device| device.owns_switch = tenant.owns_switch);
            machine.running.push(grant);
        }
        if let Some(pairs) = &self.pairs {
            let table = json!({"2": Vec::from_iter(pairs.iter().map(|pair| json!({"minors": pair})))});
            let device = labelled(machine.device, "node.koordinator.sh/gpu-partition-policy", "Honor");
            machine.device = annotated(device, "gpu-partitions", table);
        }
        machine
    }

    pub fn emptied(&self) -> Self {
        Self { tenants: Vec::new(), holds: Vec::new(), ..self.clone() }
    }

    pub fn index_of(&self, is_card: bool, minor: u32) -> usize {
        self.devices.iter().position(|it| (it.is_card, it.minor) == (is_card, minor)).unwrap()
    }

    fn sum<'a>(&self, device: usize, uses: impl Iterator<Item = &'a Use>) -> Amounts {
        let charges =
            uses.filter(|it| it.device == device).map(|it| self.devices[device].charge(it.amount, it.in_bytes));
        charges.fold([0; 3], |sum, charge| std::array::from_fn(|n| sum[n] + charge[n]))
    }

    fn remainder(&self, hold: usize, device: usize) -> Amounts {
        let consumers = self.tenants.iter().filter(|it| it.hold == Some(hold));
        let (held, consumed) =
            (self.sum(device, self.holds[hold].1.iter()), self.sum(device, consumers.flat_map(|it| &it.uses)));
        std::array::from_fn(|n| (held[n] - consumed[n]).max(0))
    }

    fn holds_of_others(&self, wish: &Wish, hold: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.holds.len()).filter(move |&other| wish.role != Role::Borrower && Some(other) != hold)
    }

    fn taken(&self, wish: &Wish, hold: Option<usize>, device: usize) -> Amounts {
        let used = self.sum(device, self.tenants.iter().flat_map(|it| &it.uses));
        let held =
            |n: usize| self.holds_of_others(wish, hold).map(|other| self.remainder(other, device)[n]).sum::<i64>();
        std::array::from_fn(|n| used[n] + held(n))
    }

    pub fn is_vf_free(&self, wish: &Wish, hold: Option<usize>, device: usize, vf: u32) -> bool {
        let held = self.holds_of_others(wish, hold).flat_map(|other| &self.holds[other].1);
        !self.tenants.iter().flat_map(|it| &it.uses).chain(held).any(|it| it.device == device && it.vf == Some(vf))
    }

    fn can_serve(&self, wish: &Wish, hold: Option<usize>, at: usize) -> bool {
        let device = &self.devices[at];
        let charge = if device.is_card {
            device.charge(wish.share, wish.in_bytes)
        } else {
            device.charge(wish.nic_share, false)
        };
        let taken = self.taken(wish, hold, at);
        let has_room = (0..3).all(|n| charge[n] <= (device.total()[n] - taken[n]).max(0));
        let is_neighbour =
            |other: usize| (self.devices[other].is_card, self.devices[other].switch) == (device.is_card, device.switch);
        let is_locked =
            self.tenants.iter().any(|it| it.owns_switch && it.uses.iter().any(|it| is_neighbour(it.device)));
        let within_hold = hold.filter(|&hold| self.holds[hold].0).is_none_or(|hold| {
            let uses = &self.holds[hold].1;
            let (held, left) = (self.sum(at, uses.iter()), self.remainder(hold, at));
            uses.iter().all(|it| self.devices[it.device].is_card != device.is_card)
                || (held != [0; 3] && (0..3).all(|n| held[n] == 0 || charge[n] <= left[n]))
        });
        let suits_as_nic = || {
            let mut neighbours = (0..self.devices.len()).filter(|&other| is_neighbour(other));
            (device.fast || !wish.fast_only)
                && (!wish.vf || (0..VFS).any(|vf| self.is_vf_free(wish, hold, at, vf)))
                && (!wish.owns_switch || neighbours.all(|other| self.taken(wish, hold, other) == [0; 3]))
        };
        device.healthy && has_room && !is_locked && within_hold && (device.is_card || suits_as_nic())
    }

    /// Whether these devices, taken from this hold or from the node, are a correct answer.
    pub fn is_valid(&self, wish: &Wish, hold: Option<usize>, chosen: &[usize]) -> bool {
        let (cards, nics): (Vec<_>, Vec<_>) = chosen.iter().map(|&at| &self.devices[at]).partition(|it| it.is_card);
        let distinct = |devices: &[&Device], key: fn(&Device) -> u32| {
            devices.iter().map(|device| key(device)).collect::<std::collections::BTreeSet<_>>()
        };
        let switches = distinct(&cards, |it| it.switch);
        let widest = wish.nics.max(switches.len());
        let nics_follow = match wish.joint {
            None => nics.len() == wish.nics,
            Some("") => (wish.nics..=widest).contains(&nics.len()),
            Some(_) => nics.len() == widest && distinct(&nics, |it| it.switch) == switches,
        };
        let in_scope = match wish.scope {
            "PCIe" => switches.len() == 1,
            "NUMANode" => distinct(&cards, |it| it.switch / 2).len() == 1,
            _ => true,
        };
        let pairs = self.pairs.as_ref().filter(|_| wish.cards > 0 && wish.is_whole());
        let in_partition =
            pairs.is_none_or(|pairs| pairs.iter().any(|pair| distinct(&cards, |it| it.minor) == (*pair).into()));
        let may_use = match (wish.role, hold) {
            (Role::MustConsume, hold) => hold.is_some(),
            (Role::Owner, Some(hold)) => self.holds[hold]
                .1
                .iter()
                .any(|it| if self.devices[it.device].is_card { wish.cards > 0 } else { wish.nics > 0 }),
            (_, hold) => hold.is_none(),
        };
        cards.len() == wish.cards
            && nics_follow
            && in_scope
            && in_partition
            && may_use
            && chosen.iter().all(|&at| self.can_serve(wish, hold, at))
    }

    pub fn holds(&self) -> impl Iterator<Item = Option<usize>> {
        (0..self.holds.len()).map(Some)
    }

    pub fn can_place_in(&self, wish: &Wish, hold: Option<usize>) -> bool {
        let serving: Vec<_> = (0..self.devices.len()).filter(|&at| self.can_serve(wish, hold, at)).collect();
        subsets(&serving).any(|chosen| self.is_valid(wish, hold, &chosen))
    }

    pub fn can_place(&self, wish: &Wish) -> bool {
        self.holds().chain([None]).any(|hold| self.can_place_in(wish, hold))
    }
}

pub fn subsets(items: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..1u32 << items.len()).map(|bits| (0..items.len()).filter(|n| bits >> n & 1 == 1).map(|n| items[n]).collect())
}

impl Wish {
    pub fn random(rng: &mut StdRng) -> Self {
        let (cards, in_bytes) = (pick(rng, &[0, 1, 1, 1, 2, 2, 3]), rng.random_bool(0.3));
        let nics = pick(rng, &[0, 0, 1, 1, 2, 3]).max(usize::from(cards == 0));
        let mut wish = Self {
            cards,
            share: if in_bytes {
                pick(rng, &[50, 8192, 12288, 18176]) << 20
            } else {
                pick(rng, &[25, 50, 71, 100, 100])
            },
            in_bytes,
            nics,
            nic_share: if nics > 1 { pick(rng, &[1, 100]) } else { pick(rng, &[1, 50, 100]) },
            vf: rng.random_bool(0.3),
            fast_only: rng.random_bool(0.2),
            owns_switch: rng.random_bool(0.1),
            scope: pick(rng, &["", "", "", "", "PCIe", "NUMANode"]),
            joint: pick(rng, &[None, Some(""), Some("SamePCIe"), Some("SamePCIe")]).filter(|_| cards > 0 && nics > 0),
            role: pick(
                rng,
                &[Role::Stranger, Role::Stranger, Role::Owner, Role::Owner, Role::MustConsume, Role::Borrower],
            ),
        };
        if cards == 0 || (cards > 1 && !wish.is_whole()) {
            wish.scope = "";
        }
        wish
    }

    fn is_whole(&self) -> bool {
        self.share == 100
    }

    pub fn pod(&self) -> Value {
        let (cards, total) = (self.cards, self.share * self.cards as i64);
        let size = if self.in_bytes {
            format!("gpu-memory={total}")
        } else {
            format!("gpu-core={total} gpu-memory-ratio={total}")
        };
        let limits = format!("gpu.shared={cards} {size} rdma={}", self.nic_share * self.nics as i64);
        let nic_hint = json!({
            "vfSelector": self.vf.then(|| json!({})),
            "selector": self.fast_only.then(|| json!({"matchLabels": {"fast": "true"}})),
            "exclusivePolicy": self.owns_switch.then_some("PCIeLevel"),
            "allocateStrategy": (self.nic_share == 1).then_some("RequestsAsCount"),
        });
        let pod = match self.role {
            Role::Stranger => pod(&limits),
            Role::Owner => owner(&limits),
            Role::MustConsume => annotated(owner(&limits), "reservation-affinity", json!({})),
            Role::Borrower => labelled(pod(&limits), "scheduling.koordinator.sh/reservation-ignored", "true"),
        };
        let pod = hinted(pod, json!({"gpu": {"requiredTopologyScope": self.scope}, "rdma": nic_hint}));
        self.joint.map_or(pod.clone(), |scope| joint(pod, scope))
    }
}
