//! The kinds of object that the gateway watches.

#[derive(Clone, Copy)]
pub enum Kind {
    Node,
    Device,
    Pod,
    Reservation,
    PodGroup,
}

impl Kind {
    /// In the order of their discriminants.
    pub const ALL: [Self; 5] = [Self::Node, Self::Device, Self::Pod, Self::Reservation, Self::PodGroup];

    pub fn of_plural(plural: &str) -> Option<Self> {
        let plurals = ["nodes", "devices", "pods", "reservations", "podgroups"];
        Some(Self::ALL[plurals.iter().position(|known| *known == plural)?])
    }
}
