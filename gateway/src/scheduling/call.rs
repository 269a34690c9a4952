//! A scheduler's call about one pod. It sees a single config from start to end.

use std::{ops::Deref, sync::Arc};

use bytes::Bytes;
use extenders::{ledger::Applicant, model::RequestError, objects::Pod};
use gateway_config::{Extender, Protocol, Verb};

use super::{
    context::Scheduling,
    denial::{Cause, Denial, Denier, Outlook},
    extenders::Extenders,
    involved::{Involved, serves_job},
    question::{NodeRef, Question},
};

#[derive(Clone)]
pub struct Call<'a> {
    pub(super) scheduling: &'a Scheduling,
    pub(super) extenders: Arc<Extenders>,
    /// Why the pod's request for hosted devices cannot be read. The applicant then has none.
    invalid: Option<RequestError>,
    pub question: Question<'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        scheduling: &'a Scheduling,
        caller: Protocol,
        pod: Arc<Pod>,
        pod_json: &'a [u8],
        nodes: &'a [NodeRef<'a>],
    ) -> Self {
        let extenders = scheduling.settings.current();
        let (applicant, invalid) = match Applicant::new(pod.clone(), &extenders.hosting) {
            Ok(applicant) => (applicant, None),
            Err(error) => (Applicant::with_request(pod, None), Some(error)),
        };
        let (ledger, deadline) = (&scheduling.ledger, extenders.deadline_for(caller));
        let question = Question { ledger, caller, applicant, pod_json, nodes, original: None, deadline };
        Self { scheduling, extenders, invalid, question }
    }

    pub fn with_original(mut self, body: &'a Bytes) -> Self {
        self.question.original = Some(body);
        self
    }

    /// The same call about other nodes than the caller's body names.
    pub fn about(mut self, nodes: &'a [NodeRef<'a>]) -> Self {
        (self.question.nodes, self.question.original) = (nodes, None);
        self
    }

    pub(super) fn is_managed(&self) -> bool {
        self.extenders.config.is_managed(&self.applicant.pod)
    }

    /// The extenders to ask, or why the pod fits no node at all.
    pub(super) fn involved(&self) -> Result<Involved<'_>, Arc<Denial>> {
        if let Some(error) = &self.invalid {
            return Err(Denial::new(Denier::Hosted(error.kind()), Cause::InvalidRequest, Outlook::Never, error));
        }
        if let Some(flaw) = self.applicant.pod.flaw.as_ref().filter(|_| self.is_managed()) {
            return Err(Denial::ours(Cause::InvalidRequest, Outlook::Never, flaw));
        }
        let is_involved =
            |extender: &Extender| Ok(extender.concerns(&self.applicant.pod) && self.serves_group(extender)?);
        let involved = Involved::select(&self.extenders, is_involved)?;
        let mut binders = involved.remotes.iter().map(|remote| &remote.config).filter(|it| it.has_verb(Verb::Bind));
        if let (Some(Extender { name: first, .. }), Some(Extender { name: second, .. })) =
            (binders.next(), binders.next())
        {
            let why = format_args!("the pod needs both {first} and {second}, and only one can create its Binding");
            return Err(Denial::ours(Cause::TwoBinders, Outlook::Never, why));
        }
        Ok(involved)
    }

    fn serves_group(&self, extender: &Extender) -> Result<bool, Arc<Denial>> {
        if extender.support_multi_machine {
            return Ok(true);
        }
        let ledger = self.ledger.read();
        ledger
            .group_of(&self.applicant.facts)
            .map_or(Ok(true), |group| serves_job(extender, group.min_member, &group.members))
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Question<'a>;

    fn deref(&self) -> &Question<'a> {
        &self.question
    }
}
