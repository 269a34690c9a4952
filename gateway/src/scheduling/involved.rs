//! Which extenders a pod or a job concerns.

use std::sync::Arc;

use extenders::objects::PodFacts;
use gateway_config::Extender;

use super::{
    denial::{Cause, Denial, Denier, Outlook},
    extenders::{Extenders, RemoteExtender},
};

#[derive(Default)]
pub struct Involved<'a> {
    /// If the hosted extenders are asked: how many remotes come before them in the config. They decide together.
    pub hosted_after: Option<usize>,
    /// In config order.
    pub remotes: Vec<&'a Arc<RemoteExtender>>,
}

impl<'a> Involved<'a> {
    pub fn select(
        extenders: &'a Extenders,
        mut is_involved: impl FnMut(&Extender) -> Result<bool, Arc<Denial>>,
    ) -> Result<Self, Arc<Denial>> {
        let (mut involved, mut remotes) = (Self::default(), extenders.remotes.iter());
        for entry in &extenders.config.extenders {
            let remote = if entry.is_hosted() { None } else { remotes.next() };
            match (is_involved(entry)?, remote) {
                (false, _) => {}
                (true, Some(remote)) => involved.remotes.push(remote),
                (true, None) => involved.hosted_after = involved.hosted_after.or(Some(involved.remotes.len())),
            }
        }
        Ok(involved)
    }

    pub fn has_hosted(&self) -> bool {
        self.hosted_after.is_some()
    }

    pub fn has_remote(&self, test: impl Fn(&Extender) -> bool) -> bool {
        self.remotes.iter().any(|remote| test(&remote.config))
    }
}

pub(super) fn concerns_member(extender: &Extender, member: &PodFacts) -> bool {
    extender.takes_every_pod() || extender.managed_resources.iter().any(|name| member.amount(name) > 0)
}

/// Ok(false) skips the extender for this job.
pub(super) fn serves_job(
    extender: &Extender,
    min_member: usize,
    members: &[Arc<PodFacts>],
) -> Result<bool, Arc<Denial>> {
    let is_multi_machine =
        || min_member > 1 && members.iter().filter(|it| concerns_member(extender, it)).nth(1).is_some();
    if extender.support_multi_machine || !is_multi_machine() {
        return Ok(true);
    }
    let why = "several pods of this gang request its resources, and it does not set supportMultiMachine";
    if extender.is_ignorable() {
        Ok(false)
    } else {
        Err(Denial::new(Denier::of(extender), Cause::MultiMachine, Outlook::Never, why))
    }
}
