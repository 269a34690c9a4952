//! Why a request does not fit on a node. A refusal is a small value; its text is made only when someone reads it.

use crate::{
    allocation::DEVICE_ALLOCATED,
    amounts::Dimension,
    kind::DeviceKind,
    objects::Text,
    request::{Demand, ISOLATION_PROVIDER, Request, Scope},
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    kind: DeviceKind,
    cause: Cause,
    is_unresolvable: bool,
    /// It would fit but for what Reservations hold for others.
    is_held: bool,
    /// The Reservation that the cause concerns.
    reservation: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    TooFew { present: u32 },
    Selector { matching: u32, present: u32 },
    Unhealthy { unhealthy: u32, of: u32 },
    TooLarge(Shortage),
    Full(Shortage),
    NoFreeVf { fitting: u32 },
    SwitchOwned,
    SwitchBusy,
    Isolation,
    NoTopology,
    Scope { fitting: u32 },
    SamePcie,
    NoPartitionTable,
    NoPartitionOfSize,
    NoFreePartition,
    NoReservation,
    Consumed,
    Overdraft(Overdraft),
    SetAside(Dimension),
    PolicyConflict,
    UnreadableHold,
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
        Self { kind, cause, is_unresolvable, is_held: false, reservation: None }
    }

    pub(crate) fn for_good(self) -> Self {
        Self { is_unresolvable: true, ..self }
    }

    pub(crate) fn because_of_holds(self) -> Self {
        Self { is_held: true, ..self }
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
            _ if self.is_held || self.reservation.is_some() => "reservation",
            Full(_) => "full",
            TooFew { .. } | TooLarge(_) => "too_large",
            Selector { .. } => "selector",
            Unhealthy { .. } => "unhealthy",
            NoFreeVf { .. } => "virtual_function",
            SwitchOwned | SwitchBusy => "exclusive",
            Isolation => "isolation",
            NoTopology | Scope { .. } | SamePcie => "topology",
            NoPartitionTable | NoPartitionOfSize | NoFreePartition => "partition",
            NoReservation | Consumed | Overdraft(_) | SetAside(_) | PolicyConflict | UnreadableHold => "reservation",
        }
    }

    /// Higher is nearer to fitting. It compares refusals of one request.
    pub fn closeness(&self) -> u32 {
        use Cause::*;
        let (stage, devices, piece) = match self.cause {
            NoReservation | PolicyConflict | UnreadableHold | Isolation => (0, 0, 0),
            TooFew { present: devices } | Selector { matching: devices, .. } => (1, devices, 0),
            NoTopology | NoPartitionTable | NoPartitionOfSize | Consumed => (2, 0, 0),
            Unhealthy { unhealthy, of } => (4, of - unhealthy, 0),
            Overdraft(_) | SetAside(_) | SwitchOwned => (4, 0, 0),
            TooLarge(shortage) => (3, shortage.fitting, shortage.piece()),
            Full(shortage) => (5, shortage.fitting, shortage.piece()),
            NoFreeVf { fitting } | Scope { fitting } => (6, fitting, 0),
            SwitchBusy | NoFreePartition | SamePcie => (6, 0, 0),
        };
        // Cards are tested first, so a node that lacks only NICs has come further.
        u32::from(!self.is_unresolvable) << 31 | (self.kind as u32) << 30 | stage << 27 | devices << 20 | piece
    }

    /// What was asked against what there is.
    pub fn describe(&self, request: &Request) -> String {
        let Some(demand) = request.demand(self.kind) else { return self.cause().to_owned() };
        let (found, kind) = (self.found(request, demand), self.kind);
        match (&self.reservation, self.cause) {
            (_, Cause::NoReservation | Cause::UnreadableHold | Cause::PolicyConflict) => found,
            (Some(name), Cause::Consumed | Cause::Overdraft(_) | Cause::SetAside(_)) => {
                format!("{found} (Reservation {name})")
            }
            (Some(name), _) => {
                format!("Reservation(s) Insufficient {kind} devices: wants {demand}; {found} (Reservation {name})")
            }
            (None, _) if self.is_held => format!("wants {demand}; {found}; Reservations hold the rest for other pods"),
            (None, _) => format!("wants {demand}; {found}"),
        }
    }

    fn found(&self, request: &Request, demand: &Demand) -> String {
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
            Cause::Full(shortage) => shortage.describe(demand),
            Cause::NoFreeVf { fitting: 0 } if self.is_unresolvable => {
                format!("no {noun} has a virtual function that matches vfSelector")
            }
            Cause::NoFreeVf { fitting } => {
                format!("a matching virtual function is free on {} with room", counted(fitting, noun))
            }
            Cause::SwitchOwned => format!("another pod has the {noun}s' PCIe switch to itself"),
            Cause::SwitchBusy => format!("too few {noun}s are on an idle PCIe switch, which PCIeLevel requires"),
            Cause::Isolation => {
                format!("the node lacks the label {ISOLATION_PROVIDER}={}", request.isolation.as_deref().unwrap_or(""))
            }
            Cause::NoTopology => "the node's Device does not report the topology that the pod requires".into(),
            Cause::Scope { fitting } => {
                let is_switch = demand.hint.required_topology_scope == Scope::PCIe;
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
            Cause::SetAside(dimension) => format!("Insufficient {} by node: some is set aside", dimension.resource()),
            Cause::PolicyConflict => {
                format!("allocatePolicy conflicts with Reservation {name}: an unset policy shares a node with no other")
            }
            Cause::UnreadableHold => {
                format!(
                    "Reservation {name} has an unreadable {DEVICE_ALLOCATED}, so the node's free devices are unknown"
                )
            }
        }
    }
}

impl Shortage {
    /// The largest piece in 20 bits.
    fn piece(&self) -> u32 {
        let scaled = if self.dimension == Dimension::Memory { self.largest >> 20 } else { self.largest };
        scaled.min((1 << 20) - 1) as u32
    }

    fn show(&self, amount: i64) -> String {
        let of = if self.dimension == Dimension::Core { " compute" } else { "" };
        format!("{}{of}", self.dimension.show(amount))
    }

    fn describe(&self, demand: &Demand) -> String {
        let (noun, minor) = (demand.kind.noun(), self.minor);
        let (free, largest) = (self.show(self.free), self.show(self.largest));
        match self.fitting {
            0 if self.free == 0 && self.dimension == Dimension::Core => "no compute is free".into(),
            0 if self.free == 0 => format!("every {noun} is full"),
            0 if self.largest >= demand.each[self.dimension] => {
                format!("no {noun} has both the memory and the compute")
            }
            0 if self.free == self.largest => format!("only {free} is free, on {noun} {minor}"),
            0 => format!("{free} is free but the largest piece is {largest}, on {noun} {minor}"),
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
