//! preemptable, reclaimable and preempt: the victims that every voter allows.

use std::{iter::successors, sync::Arc};

use extenders::ledger::Evictor;
use foldhash::HashSet;
use futures::future::join_all;
use gateway_config::{Protocol, Verb};

use super::{
    call::Call,
    involved::Involved,
    remote::{Eviction, Victim},
    verify::may_evict_on,
};

/// None when nobody votes.
pub async fn allowed_victims<'a>(
    call: &Call<'_>,
    verb: Verb,
    mut evictions: Vec<Eviction<'a>>,
    evictor: Evictor,
) -> Option<Vec<Eviction<'a>>> {
    let nobody = Some(Vec::new());
    let Ok(Involved { remotes, .. }) = call.involved() else { return nobody };
    if call.caller == Protocol::Volcano && call.is_managed() && !call.scheduling.history.is_predicated(call.uid()) {
        for eviction in &evictions {
            if !may_evict_on(call, eviction.node).await {
                return nobody;
            }
        }
    }

    let answers = join_all(remotes.iter().map(|remote| remote.client.victims(call, verb, &evictions))).await;
    let mut voted = false;
    for (remote, answer) in remotes.iter().zip(answers) {
        match answer {
            Ok(Some(allowed)) => {
                let allowed: HashSet<Arc<str>> = allowed.into_iter().collect();
                evictions
                    .iter_mut()
                    .for_each(|eviction| eviction.victims.retain(|victim| allowed.contains(&victim.uid)));
                voted = true;
            }
            Err(_) if !remote.config.is_ignorable() => return nobody,
            Ok(None) | Err(_) => {}
        }
    }

    // The hosted extenders choose last and among what is left: part of their set would free no card.
    if call.applicant.request.is_some() {
        if call.scheduling.may_write().is_err() {
            return nobody;
        }
        let evictor = match evictor {
            Evictor::All { .. } if voted => Evictor::All { may_substitute: false },
            evictor => evictor,
        };
        let were_spared = verb == Verb::Reclaimable && call.scheduling.history.are_victims_spared(call.uid());
        for eviction in &mut evictions {
            let proposed: Vec<&str> = eviction.victims.iter().map(|victim| &*victim.uid).collect();
            let among =
                |first: usize| call.ledger.read().victims(&call.applicant, eviction.node, &proposed[..first], evictor);
            let Some(mut chosen) = among(proposed.len()) else { continue };
            if !chosen.is_empty() && verb == Verb::Reclaimable {
                call.scheduling.history.record_victims(call.uid());
                // Volcano spared our last set. A queue gives up only its first few pods, so look for a set among those.
                let prefixes = successors(Some(1), |first| Some(first * 2))
                    .take_while(|first| were_spared && *first < proposed.len());
                chosen = prefixes.filter_map(among).find(|set| !set.is_empty()).unwrap_or(chosen);
            }
            eviction.victims = chosen.into_iter().map(|uid| Victim { uid, pod_json: None }).collect();
            voted = true;
        }
    }
    voted.then_some(evictions)
}
