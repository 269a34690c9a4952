//! prioritize: a weighted sum, from which a failing scorer is left out.

use std::time::{Duration, Instant};

use futures::future::join_all;
use gateway_config::Protocol;

use super::{Call, Scores};

/// Long enough for kube-scheduler's bind to follow its prioritize.
const GUESS_LIFETIME: Duration = Duration::from_secs(5);

/// A finite, non-negative score for each node, whatever goes wrong.
pub async fn score(call: &Call<'_>) -> Vec<f32> {
    let mut totals = vec![0.0; call.nodes.len()];
    let Ok(mut panel) = call.panel() else { return totals };
    let may_decide = call.gateway.authority().is_ok();
    panel.retain(|seat| may_decide || !seat.is_hosted());

    let answers = join_all(panel.iter().map(|seat| seat.extender.score(call))).await;
    for Scores { weight, values } in answers.into_iter().flatten().flatten() {
        totals.iter_mut().zip(values).for_each(|(total, value)| *total += weight as f32 * value);
    }
    if may_decide && call.caller == Protocol::Kube && call.applicant.request.is_some() {
        expect_on_best(call, &mut totals);
    }
    totals
}

/// kube-scheduler asks about the next pod before it binds this one. Without a guess at where this
/// one goes, a packing strategy would send both to the same last gap and one bind would fail.
fn expect_on_best(call: &Call, totals: &mut [f32]) {
    let best = totals.iter().enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
    let Some((at, _)) = best else { return };
    let until = Instant::now() + GUESS_LIFETIME;
    if call.gateway.ledger.write().plan_on(&call.applicant, call.nodes[at].name, until).is_ok() {
        // The scheduler breaks ties at random, which would make the guess wrong.
        totals[at] *= 1.001;
    }
}
