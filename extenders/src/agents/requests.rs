//! One pod's request, as each agent that could serve it reads it. Agents may give one name different meanings.

use std::ops::Deref;

use crate::model::Request;

/// A position in `Agents`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AgentId(pub(super) u8);

/// It dereferences to the first agent's reading, for questions that concern no particular node.
#[derive(Clone, Debug, Hash)]
pub struct Requests {
    first: (AgentId, Request),
    others: Vec<(AgentId, Request)>,
}

impl Requests {
    pub(super) fn add(all: &mut Option<Self>, agent: AgentId, request: Request) {
        match all {
            Some(all) => all.others.push((agent, request)),
            None => *all = Some(Self { first: (agent, request), others: Vec::new() }),
        }
    }

    /// None if the agent serves nothing that the pod asks for.
    #[inline]
    pub fn of(&self, agent: AgentId) -> Option<&Request> {
        if self.first.0 == agent {
            return Some(&self.first.1);
        }
        self.others.iter().find(|(other, _)| *other == agent).map(|(_, request)| request)
    }

    pub fn all(&self) -> impl Iterator<Item = &Request> {
        [&self.first].into_iter().chain(&self.others).map(|(_, request)| request)
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        [&mut self.first].into_iter().chain(&mut self.others).map(|(_, request)| request)
    }
}

impl Deref for Requests {
    type Target = Request;

    fn deref(&self) -> &Request {
        &self.first.1
    }
}
