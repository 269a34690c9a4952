//! What the measured pods ask for.

use harness::prelude::*;

use crate::cards::gib;
use crate::recorded::RECORDED;

/// The label of the Reservations and of their owners.
pub const TEAM: (&str, &str) = ("reservation", "team");

/// The same share of each of some cards.
#[derive(Clone, Copy, PartialEq)]
pub struct Demand {
    pub name: &'static str,
    pub cards: u64,
    pub percent: u64,
    form: Form,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Ratio,
    Bytes,
    CoreAndRatio,
    Shared,
    Whole,
    SamePcie,
    Reserved,
}

pub const BY_RATIO: Demand = Demand { name: "ratio", cards: 1, percent: 25, form: Form::Ratio };
pub const BY_BYTES: Demand = Demand { name: "bytes", cards: 1, percent: 10, form: Form::Bytes };
const WITH_CORE: Demand = Demand { name: "core and ratio", cards: 1, percent: 30, form: Form::CoreAndRatio };
const MULTI_CARD: Demand = Demand { name: "shares of two cards", cards: 2, percent: 25, form: Form::Shared };
const WHOLE: Demand = Demand { name: "whole card", cards: 1, percent: 100, form: Form::Whole };
pub const A_FIFTH: Demand = Demand { name: "a fifth", cards: 1, percent: 20, form: Form::CoreAndRatio };
pub const OVER_HALF: Demand = Demand { name: "over half", cards: 1, percent: 60, form: Form::CoreAndRatio };
pub const JOINT: Demand = Demand { name: "joint", cards: 2, percent: 100, form: Form::SamePcie };
pub const RESERVED: Demand = Demand { name: "reserved", cards: 1, percent: 25, form: Form::Reserved };

pub const PLAIN: [Demand; 5] = [BY_RATIO, BY_BYTES, WITH_CORE, MULTI_CARD, WHOLE];
/// The proportions of a burst.
pub const MIX: [Demand; 10] =
    [BY_RATIO, BY_BYTES, WITH_CORE, MULTI_CARD, WHOLE, BY_RATIO, BY_BYTES, WITH_CORE, BY_RATIO, BY_BYTES];

impl Demand {
    /// In percent of a card.
    pub fn total(self) -> u64 {
        self.cards * self.percent
    }

    pub fn has_core(self) -> bool {
        !matches!(self.form, Form::Ratio | Form::Bytes)
    }

    pub fn needs_reservation(self) -> bool {
        self.form == Form::Reserved
    }

    pub fn ask(self, pod: Pod) -> Pod {
        let core_and_ratio = |pod: Pod| pod.asks(CORE, self.total()).asks(RATIO, self.total());
        match self.form {
            Form::Ratio => pod.asks(RATIO, self.total()),
            Form::Bytes => pod.gib(gib(self.total())),
            Form::CoreAndRatio => core_and_ratio(pod),
            Form::Shared => core_and_ratio(pod).asks(SHARED, self.cards),
            Form::Whole => pod.asks(NVIDIA, self.cards),
            Form::SamePcie => {
                let joint = json!({"deviceTypes": ["gpu", "rdma"], "requiredScope": "SamePCIe"});
                pod.asks(NVIDIA, self.cards).vf().annotated("scheduling.koordinator.sh/device-joint-allocate", joint)
            }
            Form::Reserved => {
                let affinity = json!({"reservationSelector": {TEAM.0: TEAM.1}});
                let owner = core_and_ratio(pod).labelled(TEAM.0, TEAM.1);
                owner.annotated("scheduling.koordinator.sh/reservation-affinity", affinity)
            }
        }
    }

    /// A pending pod as a scheduler sends it, with all that the API server adds.
    pub fn pending_pod(self) -> Value {
        let mut recorded = RECORDED["task"]["Pod"].clone();
        recorded["metadata"]["annotations"] = json!({});
        recorded["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1", "memory": "1Gi"}});
        self.ask(pod("").with(recorded)).into()
    }
}
