//! Finds nodes for enough of a gang's members at once, on a copy of a snapshot.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    applicant::Applicant,
    book::NodeBook,
    claim::{Claim, Stage},
    node_rules::Purpose,
    rules::{NetworkTopology, Nominee, Rule, Standings},
    search::Obstacle,
    snapshot::{ChosenNode, Snapshot},
};

pub struct Gang {
    /// Those that have no node yet.
    pub members: Vec<Nominee>,
    /// How many of them it takes to reach the gang's minimum.
    pub needed: usize,
    pub topology: Option<NetworkTopology>,
}

/// How many members of each shape a gang has, and how many of all must fit.
pub struct GangNeeds {
    samples: Vec<Applicant>,
    counts: Vec<i64>,
    needed: i64,
}

/// A node for each member that has one, by position in `Gang::members` and in the order that they were planned.
pub type GangPlan = Vec<(usize, ChosenNode)>;

/// Nodes to which some members are confined.
struct Domain<'a> {
    /// Sorted.
    nodes: &'a [usize],
    rule: Rule,
    confines: &'a dyn Fn(&Nominee) -> bool,
}

impl GangNeeds {
    pub fn of<'a>(members: impl IntoIterator<Item = &'a Applicant>, needed: usize) -> Self {
        let mut shapes = HashMap::<u64, (&Applicant, i64)>::default();
        members.into_iter().for_each(|member| shapes.entry(member.shape()).or_insert((member, 0)).1 += 1);
        let (samples, counts) = shapes.into_values().map(|(sample, count)| (sample.clone(), count)).unzip();
        Self { samples, counts, needed: needed.max(1) as i64 }
    }

    /// One member of each shape.
    pub fn samples(&self) -> &[Applicant] {
        &self.samples
    }

    fn may_fit_on<'a>(&self, books: impl Iterator<Item = &'a Arc<NodeBook>> + Clone) -> bool {
        let fitting = |(member, count): (&Applicant, &i64)| {
            let mut copies = 0_i64;
            let has_all = books.clone().any(|book| {
                copies = copies.saturating_add(most_copies(book, member));
                copies >= *count
            });
            if has_all { *count } else { copies }
        };
        self.samples.iter().zip(&self.counts).map(fitting).sum::<i64>() >= self.needed
    }
}

impl Gang {
    pub fn needs(&self) -> GangNeeds {
        GangNeeds::of(self.members.iter().map(|member| &member.applicant), self.needed)
    }
}

impl Snapshot {
    /// Rules out most gangs that do not fit with one pass over the nodes, where planning takes one for each member.
    pub fn may_have_room_for(&self, gang: &GangNeeds) -> bool {
        gang.may_fit_on(self.books.iter())
    }

    /// It gives up, as if there were no room, when `may_go_on` turns false.
    pub fn plan_gang(&self, gang: &Gang, may_go_on: &dyn Fn() -> bool) -> Result<GangPlan, Obstacle> {
        if !self.may_have_room_for(&gang.needs()) {
            return Err(Obstacle::NoRoom);
        }
        let order = self.order_of(gang);
        let in_first = |domains: &mut dyn Iterator<Item = Vec<usize>>, rule, confines: &dyn Fn(&Nominee) -> bool| {
            let confined = || gang.members.iter().filter(|member| confines(member));
            let needed = gang.needed.saturating_sub(gang.members.len() - confined().count());
            let needs = GangNeeds::of(confined().map(|member| &member.applicant), needed);
            let mut roomy =
                domains.take_while(|_| may_go_on()).filter(|it| needs.may_fit_on(it.iter().map(|at| &self.books[*at])));
            roomy.find_map(|nodes| {
                self.try_out(gang, &order, Some(Domain { nodes: &nodes, rule, confines }), may_go_on).ok()
            })
        };
        if let Some(topology) = &gang.topology {
            let plan = in_first(&mut topology.domains(&self.books), Rule::NetworkTopology, &|_| true);
            if plan.is_some() || topology.is_required() {
                return plan.ok_or(Obstacle::RuledOut(Rule::NetworkTopology));
            }
        }
        self.try_out(gang, &order, None, may_go_on).or_else(|obstacle| {
            // Members that must stay together follow the first, whose best node may have too little room around it.
            let key = gang.members.iter().find_map(Nominee::key_of_company).ok_or(obstacle)?;
            let confines = |member: &Nominee| member.key_of_company() == Some(key);
            in_first(&mut self.domains_under(key), Rule::PodAffinity, &confines).ok_or(obstacle)
        })
    }

    /// The shapes that fit the fewest places come first. If not all members are needed, one of each shape comes
    /// before those, since a job usually needs each of its roles.
    fn order_of(&self, gang: &Gang) -> Vec<usize> {
        let shapes: Vec<u64> = gang.members.iter().map(|member| member.applicant.shape()).collect();
        let mut order: Vec<usize> = (0..shapes.len()).collect();
        if shapes.iter().all(|shape| *shape == shapes[0]) {
            return order;
        }
        let mut firsts = HashMap::<u64, (usize, i64)>::default();
        for (at, member) in gang.members.iter().enumerate() {
            let places = || self.books.iter().map(|it| most_copies(it, &member.applicant)).fold(0, i64::saturating_add);
            firsts.entry(shapes[at]).or_insert_with(|| (at, places()));
        }
        order.sort_by_key(|at| {
            let (first, places) = firsts[&shapes[*at]];
            (gang.needed < shapes.len() && *at != first, places)
        });
        order
    }

    fn try_out(
        &self,
        gang: &Gang,
        order: &[usize],
        domain: Option<Domain>,
        may_go_on: &dyn Fn() -> bool,
    ) -> Result<GangPlan, Obstacle> {
        let (mut trial, mut plan, mut spare) = (self.clone(), Vec::new(), order.len().saturating_sub(gang.needed));
        let (mut turns, mut obstacle) = (VecDeque::from_iter(order.iter().map(|at| (*at, true))), Obstacle::NoRoom);
        while let Some((at, is_first_turn)) = turns.pop_front().filter(|_| may_go_on()) {
            match trial.place(&gang.members[at], domain.as_ref()) {
                Ok(node) => plan.push((at, node)),
                // It may need the company of a member that comes later.
                Err(Obstacle::RuledOut(Rule::PodAffinity)) if is_first_turn => turns.push_back((at, false)),
                Err(found) => (obstacle, spare) = (found, spare.checked_sub(1).ok_or(found)?),
            }
        }
        if plan.len() >= gang.needed.max(1) { Ok(plan) } else { Err(obstacle) }
    }

    fn place(&mut self, member: &Nominee, domain: Option<&Domain>) -> Result<ChosenNode, Obstacle> {
        let mut confined = Standings::default();
        if let Some(Domain { nodes, rule, .. }) = domain.filter(|domain| (domain.confines)(member)) {
            confined.require(&self.books, *rule, |at, _| nodes.binary_search(&at).is_ok());
        }
        let node = self.best_within(member, confined)?;
        let judge = self.judge(&member.applicant, member.is_spread);
        let grant = judge.choose(&self.books[node.position], Stage::Planned, |_| true).map_err(|_| Obstacle::NoRoom)?;
        let book = Arc::make_mut(&mut self.books[node.position]);
        book.put_claim(Claim::new(member.applicant.facts.clone(), Stage::Planned, grant));
        book.refresh();
        Ok(node)
    }

    fn domains_under(&self, key: &str) -> impl Iterator<Item = Vec<usize>> {
        let mut domains = BTreeMap::<&str, Vec<usize>>::new();
        for (at, book) in self.books.iter().enumerate() {
            if let Some(value) = book.node.as_ref().and_then(|node| node.metadata.label(key)) {
                domains.entry(value).or_default().push(at);
            }
        }
        domains.into_values()
    }
}

/// No more pods like this one fit on the node.
fn most_copies(book: &NodeBook, applicant: &Applicant) -> i64 {
    let by_devices = match applicant.request.as_ref().map(|requests| book.planned().serving(requests)) {
        Some(Ok(Some((pool, request)))) => request.demands().map(|demand| pool.copies_of(demand)).min(),
        Some(Ok(None)) | None => None,
        Some(Err(_)) => Some(0),
    };
    let copies = book.spare.copies_of(applicant.facts.load).min(by_devices.unwrap_or(i64::MAX));
    if copies > 0 && book.accepts(applicant, Purpose::Nomination) { copies } else { 0 }
}
