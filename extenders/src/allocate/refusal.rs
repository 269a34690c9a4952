//! Why a request does not fit on a node. A refusal is a small value; its text is made only when someone reads it.

use crate::{
    model::{ContainerRequest, Demand, DeviceKind, Dimension, Recipient, Request, Scope},
    objects::Text,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    kind: DeviceKind,
    /// Whose devices fall short, if the pod asks for several sets.
    recipient: Option<Recipient>,
    cause: Cause,
    is_unresolvable: bool,
    /// It would fit but for what Reservations keep for others.
    is_reserved: bool,
    /// The Reservation that the cause concerns.
    reservation: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    TooFew {
        present: u32,
    },
    Selector {
        matching: u32,
        present: u32,
    },
    Unhealthy {
        unhealthy: u32,
        of: u32,
    },
    TooLarge(Shortage),
    Full(Shortage),
    NoFreeVf {
        fitting: u32,
    },
    SwitchOwned,
    SwitchBusy,
    Isolation,
    NoTopology,
    Scope {
        fitting: u32,
    },
    SamePcie,
    NoPartitionTable,
    NoPartitionOfSize,
    NoFreePartition,
    NoReservation,
    Consumed,
    Overdraft(Overdraft),
    SetAside(&'static str),
    PolicyConflict,
    /// The annotation that cannot be read.
    UnreadableReservation(&'static str),
}

/// How near a request came to fitting. The greater is nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Closeness {
    is_resolvable: bool,
    kind: Option<DeviceKind>,
    /// How many of the tests on that kind it passed.
    stage: u8,
    devices: u32,
    piece: i64,
}

/// The room that there is, in the dimension that falls short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shortage {
    pub dimension: Dimension,
    /// Devices with room in every dimension.
    pub fitting: u32,
    pub free: i64,
    pub largest: i64,
    /// Where the largest piece is.
    pub minor: u32,
}

/// More than a Restricted Reservation has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Overdraft {
    pub resource: &'static str,
    pub requested: i64,
    pub used: i64,
    pub capacity: i64,
}

impl Shortage {
    pub fn on(self, minor: u32) -> Self {
        Self { minor, ..self }
    }
}

impl Refusal {
    pub(crate) fn new(kind: DeviceKind, cause: Cause) -> Self {
        let is_unresolvable = matches!(cause, Cause::Overdraft(it) if it.requested > it.capacity);
        Self { kind, recipient: None, cause, is_unresolvable, is_reserved: false, reservation: None }
    }

    pub(crate) fn of(self, container: &ContainerRequest) -> Self {
        Self { recipient: Some(container.recipient), ..self }
    }

    pub(crate) fn for_good(self) -> Self {
        Self { is_unresolvable: true, ..self }
    }

    pub(crate) fn because_of_reservations(self) -> Self {
        Self { is_reserved: true, ..self }
    }

    pub(crate) fn in_reservation(self, name: &Text) -> Self {
        Self { reservation: Some(name.clone()), ..self }
    }

    /// Which extender refuses.
    pub fn kind(&self) -> DeviceKind {
        self.kind
    }

    /// Whether it is certain that the request would not fit even if every pod left the node.
    pub fn is_unresolvable(&self) -> bool {
        self.is_unresolvable
    }

    /// One of a few fixed words, for metrics and for grouping nodes.
    pub fn cause(&self) -> &'static str {
        use Cause::*;
        match self.cause {
            _ if self.is_reserved || self.reservation.is_some() => "reservation",
            Full(_) => "full",
            TooFew { .. } | TooLarge(_) => "too_large",
            Selector { .. } => "selector",
            Unhealthy { .. } => "unhealthy",
            NoFreeVf { .. } => "virtual_function",
            SwitchOwned | SwitchBusy => "exclusive",
            Isolation => "isolation",
            NoTopology | Scope { .. } | SamePcie => "topology",
            NoPartitionTable | NoPartitionOfSize | NoFreePartition => "partition",
            NoReservation | Consumed | Overdraft(_) | SetAside(_) | PolicyConflict | UnreadableReservation(_) => {
                "reservation"
            }
        }
    }

    /// It compares refusals of one request.
    pub fn closeness(&self) -> Closeness {
        use Cause::*;
        let (stage, devices, piece) = match self.cause {
            NoReservation | PolicyConflict | UnreadableReservation(_) | Isolation => (0, 0, 0),
            TooFew { present: devices } | Selector { matching: devices, .. } => (1, devices, 0),
            NoTopology | NoPartitionTable | NoPartitionOfSize | Consumed => (2, 0, 0),
            Unhealthy { unhealthy, of } => (4, of - unhealthy, 0),
            Overdraft(_) | SetAside(_) | SwitchOwned => (4, 0, 0),
            TooLarge(shortage) => (3, shortage.fitting, shortage.largest),
            Full(shortage) => (5, shortage.fitting, shortage.largest),
            NoFreeVf { fitting } | Scope { fitting } => (6, fitting, 0),
            SwitchBusy | NoFreePartition | SamePcie => (6, 0, 0),
        };
        // Kinds are tested in order, so a node that lacks only a later one has come further.
        Closeness { is_resolvable: !self.is_unresolvable, kind: Some(self.kind), stage, devices, piece }
    }

    /// Whether `describe` names the device that came closest.
    pub fn names_a_device(&self, request: &Request) -> bool {
        let demand = self.container(request).demand(self.kind);
        matches!((self.cause, demand), (Cause::Full(shortage), Some(demand)) if shortage.is_best_told_by_device(demand))
    }

    fn container<'a>(&self, request: &'a Request) -> &'a ContainerRequest {
        request.containers().iter().find(|it| Some(it.recipient) == self.recipient).unwrap_or(request.largest())
    }

    /// What was asked against what there is. If it names a device, it puts `node` before it.
    pub fn describe(&self, request: &Request, node: Option<&str>) -> String {
        let request = self.container(request);
        let Some(demand) = request.demand(self.kind) else { return self.cause().to_owned() };
        let (found, kind) = (self.found(request, demand, node), self.kind);
        match (&self.reservation, self.cause) {
            (_, Cause::NoReservation | Cause::UnreadableReservation(_) | Cause::PolicyConflict) => found,
            (Some(name), Cause::Consumed | Cause::Overdraft(_) | Cause::SetAside(_)) => {
                format!("{found} (Reservation {name})")
            }
            (Some(name), _) => {
                format!("Reservation(s) Insufficient {kind} devices: wants {demand}; {found} (Reservation {name})")
            }
            (None, _) if self.is_reserved => {
                format!("wants {demand}; {found}; Reservations hold the rest for other pods")
            }
            (None, _) => format!("wants {demand}; {found}"),
        }
    }

    fn found(&self, request: &ContainerRequest, demand: &Demand, node: Option<&str>) -> String {
        let noun = self.kind.noun();
        let name = self.reservation.as_deref().unwrap_or_default();
        match self.cause {
            Cause::TooFew { present: 0 } => format!("the node has no {noun}s"),
            Cause::TooFew { present } => format!("the node has only {present}"),
            Cause::Selector { matching, present } => format!("the selector matches {matching} of {present} {noun}s"),
            Cause::Unhealthy { unhealthy: 1, of: 1 } => format!("the only {noun} is unhealthy"),
            Cause::Unhealthy { unhealthy, of } => format!("{unhealthy} of {of} {noun}s {} unhealthy", be(unhealthy)),
            Cause::TooLarge(shortage) if shortage.fitting > 0 => {
                format!("only {} {} large enough", counted(shortage.fitting, noun), be(shortage.fitting))
            }
            Cause::TooLarge(shortage) => format!("the largest {noun} has {}", shortage.show(shortage.largest)),
            Cause::Full(shortage) => shortage.describe(demand, node),
            Cause::NoFreeVf { fitting: 0 } if self.is_unresolvable => {
                format!("no {noun} has a virtual function that matches vfSelector")
            }
            Cause::NoFreeVf { fitting } => {
                format!("a matching virtual function is free on {} with room", counted(fitting, noun))
            }
            Cause::SwitchOwned => format!("another pod has the {noun}s' PCIe switch to itself"),
            Cause::SwitchBusy => format!("too few {noun}s are on an idle PCIe switch, which PCIeLevel requires"),
            Cause::Isolation => {
                let label = request.rules.isolation.as_ref().map(|(key, value)| format!("{key}={value}"));
                format!("the node lacks the label {}", label.unwrap_or_default())
            }
            Cause::NoTopology => "the node's Device does not report the topology that the pod requires".into(),
            Cause::Scope { fitting } => {
                let is_switch = demand.constraints.scope == Scope::PCIe;
                let scope = if is_switch { "PCIe switch" } else { "NUMA node" };
                format!("the required topology is one {scope}, and the best has room on {}", counted(fitting, noun))
            }
            Cause::SamePcie => "no choice of cards has enough free NICs on the same PCIe switches (SamePCIe)".into(),
            Cause::NoPartitionTable => "a GPU partition is required, and the node has no partition table".into(),
            Cause::NoPartitionOfSize => format!("the node has no GPU partition of {}", counted(demand.count, noun)),
            Cause::NoFreePartition => "no GPU partition that meets the pod's requirements is free".into(),
            Cause::NoReservation => "node(s) no reservations match reservation affinity".into(),
            Cause::Consumed => "Reservation(s) allocateOnce, and already allocated".into(),
            Cause::Overdraft(Overdraft { resource, requested, used, capacity }) => {
                let what = if resource == "pods" { "Too many" } else { "Insufficient" };
                format!("Reservation(s) {what} {resource}, requested: {requested}, used: {used}, capacity: {capacity}")
            }
            Cause::SetAside(resource) => format!("Insufficient {resource} by node: some is set aside"),
            Cause::PolicyConflict => {
                format!("allocatePolicy conflicts with Reservation {name}: an unset policy shares a node with no other")
            }
            Cause::UnreadableReservation(key) => {
                format!("Reservation {name} has an unreadable {key}, so the node's free devices are unknown")
            }
        }
    }
}

impl Shortage {
    fn is_best_told_by_device(&self, demand: &Demand) -> bool {
        self.fitting == 0 && self.free > 0 && self.largest < demand.each[self.dimension]
    }

    fn show(&self, amount: i64) -> String {
        let of = if self.dimension == Dimension::Core { " compute" } else { "" };
        format!("{}{of}", self.dimension.show(amount))
    }

    fn describe(&self, demand: &Demand, node: Option<&str>) -> String {
        let (noun, minor) = (demand.kind.noun(), self.minor);
        let place = node.map_or_else(|| format!("{noun} {minor}"), |node| format!("{node} {noun} {minor}"));
        let (free, largest) = (self.show(self.free), self.show(self.largest));
        match self.fitting {
            0 if self.free == 0 && self.dimension == Dimension::Core => "no compute is free".into(),
            0 if self.free == 0 => format!("every {noun} is full"),
            0 if !self.is_best_told_by_device(demand) => {
                format!("no {noun} has both the memory and the compute")
            }
            0 if self.free == self.largest => format!("only {free} is free, on {place}"),
            0 => format!("{free} is free but the largest piece is {largest}, on {place}"),
            1 => format!("{free} is free but only 1 {noun} has room"),
            fitting => format!("{free} is free but only {fitting} {noun}s have room"),
        }
    }
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn be(count: u32) -> &'static str {
    if count == 1 { "is" } else { "are" }
}
