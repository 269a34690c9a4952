//! Rules between pods: host ports, and affinity and anti-affinity in both directions.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    advisories::Namespaces,
    standings::{Rule, Standings},
};
use crate::{
    ledger::book::NodeBook,
    objects::{Force, Label, LabelKey, PodFacts, PodTerm},
};

/// A sum for each value of each topology key.
#[derive(Default)]
pub(super) struct Domains {
    keys: Vec<LabelKey>,
    sums: HashMap<Label, i64>,
}

pub(super) struct Neighbourhood<'a> {
    pub books: &'a [Arc<NodeBook>],
    pub pod: &'a PodFacts,
    pub namespaces: &'a Namespaces,
}

impl Domains {
    /// A node without the key is in no domain.
    fn add(&mut self, key: LabelKey, book: &NodeBook, amount: i64) {
        let Some(domain) = book.labels.get(key) else { return };
        *self.sums.entry(domain).or_default() += amount;
        if !self.keys.contains(&key) {
            self.keys.push(key);
        }
    }

    fn under(&self, key: LabelKey, book: &NodeBook) -> i64 {
        book.labels.get(key).and_then(|domain| self.sums.get(&domain).copied()).unwrap_or(0)
    }

    fn sum(&self, book: &NodeBook) -> i64 {
        self.keys.iter().map(|key| self.under(*key, book)).sum()
    }

    fn is_empty(&self) -> bool {
        self.sums.is_empty()
    }
}

impl<'a> Neighbourhood<'a> {
    /// Applies the hard rules, and returns the weights of the soft ones for `prefer`.
    pub fn require(&self, standings: &mut Standings) -> Domains {
        self.require_free_ports(standings);
        self.require_company(standings);
        let (mut forbidden, mut weights) = (Domains::default(), Domains::default());
        let mut count = |term: &'a PodTerm, book: &NodeBook| match term.force {
            Force::Forbids => forbidden.add(term.domain_key, book, 1),
            Force::Prefers(weight) => weights.add(term.domain_key, book, weight.into()),
            Force::Requires => {}
        };
        for term in self.pod.presence.terms().iter().filter(|term| term.force != Force::Requires) {
            self.selected_by(term).for_each(|(book, _)| count(term, book));
        }
        for (book, other) in self.others(|book| book.neighbours().may_have_terms_about(self.pod)) {
            let terms = other.presence.terms().iter();
            terms.filter(|term| self.namespaces.selects(term, self.pod)).for_each(|term| count(term, book));
        }
        if !forbidden.is_empty() {
            standings.require(self.books, Rule::PodAffinity, |at, _| forbidden.sum(&self.books[at]) == 0);
        }
        weights
    }

    pub fn prefer(&self, weights: &Domains, standings: &mut Standings) {
        if !weights.is_empty() {
            standings.prefer(self.books, |book| weights.sum(book) as f32);
        }
    }

    fn require_free_ports(&self, standings: &mut Standings) {
        let wanted = self.pod.presence.host_ports();
        if wanted.is_empty() {
            return;
        }
        standings.require(self.books, Rule::HostPort, |index, _| {
            let others = self.books[index].claims.iter().filter(|claim| claim.pod.uid != self.pod.uid);
            let mut taken = others.flat_map(|claim| claim.pod.presence.host_ports());
            !taken.any(|taken| wanted.iter().any(|port| port.clashes_with(taken)))
        });
    }

    /// As in Kubernetes, one pod must meet all of the required terms, and the first of its kind may go anywhere.
    fn require_company(&self, standings: &mut Standings) {
        let required = || self.pod.presence.terms().iter().filter(|term| term.force == Force::Requires);
        let Some(first) = required().next() else { return };
        let meets_all = |pod: &PodFacts| required().all(|term| self.namespaces.selects(term, pod));
        let mut company = Domains::default();
        for (book, _) in self.selected_by(first).filter(|(_, other)| meets_all(other)) {
            required().for_each(|term| company.add(term.domain_key, book, 1));
        }
        let is_first = company.is_empty() && meets_all(self.pod);
        standings.require(self.books, Rule::PodAffinity, |at, _| {
            required().map(|term| term.domain_key).all(|key| match is_first {
                true => self.books[at].labels.get(key).is_some(),
                false => company.under(key, &self.books[at]) > 0,
            })
        });
    }

    fn selected_by(&self, term: &'a PodTerm) -> impl Iterator<Item = (&'a NodeBook, &'a PodFacts)> {
        let others = self.others(|book| term.selector.may_match(&book.neighbours().labels));
        others.filter(|(_, other)| self.namespaces.selects(term, other))
    }

    /// Plans count, since their pods will be there.
    fn others(
        &self,
        is_worth_a_look: impl Fn(&NodeBook) -> bool,
    ) -> impl Iterator<Item = (&'a NodeBook, &'a PodFacts)> {
        let books = self.books.iter().filter(move |book| book.node.is_some() && is_worth_a_look(book));
        let pods = books.flat_map(|book| book.claims.iter().map(move |it| (&**book, &*it.pod)));
        pods.filter(|(_, other)| other.uid != self.pod.uid)
    }
}
