//! Lets a gated pod go to its scheduler once its Binding cannot skip us.

use std::sync::Arc;

use extenders::objects::Pod;

use super::reviewer::Reviewer;
use crate::{
    controllers::{Chore, PodWriter, do_chore},
    leader::Leadership,
    scheduling::GateState,
    support::keys::CALLER_GATE,
};

pub async fn release_watched_pods(
    reviewer: Arc<Reviewer>,
    gate: Arc<GateState>,
    pods: PodWriter,
    leadership: Leadership,
) {
    let is_safe = move |pod: &Pod| {
        pod.has_scheduling_gate(CALLER_GATE)
            && (gate.watches(&pod.metadata.uid) || !reviewer.callers.needs_watching(&reviewer.settings.current(), pod))
    };
    do_chore(Chore::LiftGate(CALLER_GATE), pods, leadership, is_safe).await;
}
