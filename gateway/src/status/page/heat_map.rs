//! Cards by node. A large cluster gets one square for each node, above one page of nodes in full.

use extenders::{
    allocate::DeviceReport,
    ledger::NodeReport,
    model::{DeviceKind, Family, GPU_MODEL},
    objects::Text,
};
use maud::{Markup, html};

use super::query::{Query, Show, link};
use crate::{
    cluster::SharedLedger,
    status::survey::{self, CardState, Totals},
};

const NODES_PER_PAGE: usize = 48;
/// The class for each shade, with its key.
const SHADES: [(&str, &str); 5] = [("h0", "free"), ("h1", "to 33%"), ("h2", "to 67%"), ("h3", "more"), ("h4", "full")];

struct Tile<'a> {
    node: &'a NodeReport,
    model: Text,
    cards: Totals,
}

pub fn heat_map(ledger: &SharedLedger, nodes: &[NodeReport], query: &Query) -> Markup {
    let with_devices = nodes.iter().filter(|node| node.pool.is_some() || !node.problems.is_empty());
    let tiles: Vec<Tile> = with_devices.map(|node| Tile::new(ledger, node)).filter(|it| it.matches(query)).collect();
    let pages = tiles.len().div_ceil(NODES_PER_PAGE).max(1);
    let page = query.page.min(pages - 1);
    html! {
        .bar #cards {
            h2 { "Cards" }
            form {
                input name="q" value=(query.search) placeholder="node, model or pod" aria-label="Search";
                select name="show" aria-label="Show" {
                    @for show in Show::all() { option value=(show.name()) selected[show == query.show] { (show.label()) } }
                }
                button { "Filter" }
            }
            span.faint {
                @for (class, label) in SHADES.into_iter().chain([("held", "reserved"), ("sick", "unhealthy")]) {
                    span.key.(class) {} (label)
                }
            }
        }
        @if pages > 1 {
            // The tiles below reach the same nodes, so the keyboard skips these thousands of links.
            .squares aria-hidden="true" { @for tile in &tiles { (tile.square()) } }
            nav {
                @if page > 0 { a href=(query.link_to_page(page - 1)) { "Previous" } }
                span.faint { (tiles.len()) " nodes, page " (page + 1) " of " (pages) }
                @if page + 1 < pages { a href=(query.link_to_page(page + 1)) { "Next" } }
            }
        }
        @if tiles.is_empty() { p.faint { "No node with a Device object matches." } }
        .tiles { @for tile in tiles.iter().skip(page * NODES_PER_PAGE).take(NODES_PER_PAGE) { (tile.full()) } }
    }
}

impl<'a> Tile<'a> {
    fn new(ledger: &SharedLedger, node: &'a NodeReport) -> Self {
        let model = ledger.read().node(&node.name).and_then(|it| it.metadata.label(GPU_MODEL).map(Text::from));
        Self { node, model: model.unwrap_or_default(), cards: Totals::of([node]) }
    }

    fn is_closed(&self) -> bool {
        !self.node.problems.is_empty()
    }

    fn matches(&self, query: &Query) -> bool {
        let pods = self.node.pods.iter().map(|claim| claim.pod.as_str());
        let mut names = [self.node.name.as_str(), &self.model].into_iter().chain(pods);
        query.show.admits(&self.cards, self.is_closed())
            && names.any(|name| name.to_lowercase().contains(&query.search))
    }

    fn square(&self) -> Markup {
        let (name, share) = (&self.node.name, self.cards.allocated());
        let is_troubled = self.is_closed() || self.cards.count(CardState::Unhealthy) > 0;
        let title = format!("{name}: {:.0}%", 100.0 * share);
        html! {
            a class=(if is_troubled { "sick" } else { shade(share) }) href=(link(&[("node", name)])) title=(title)
                tabindex="-1" {}
        }
    }

    fn full(&self) -> Markup {
        let name = &self.node.name;
        let of_kind = |kind| survey::devices(self.node).filter(move |device| device.kind == kind);
        html! {
            a.tile.closed[self.is_closed()] href=(link(&[("node", name)])) {
                .name title=(name) { (name) " " span.faint { (self.model) } }
                @for kind in DeviceKind::ALL.into_iter().filter(|kind| of_kind(*kind).next().is_some()) { div.devices.small[kind.family() != Family::Card] { @for device in of_kind(kind) { (cell(device)) } } }
                @if self.is_closed() { .bad { "closed to new device pods" } }
            }
        }
    }
}

fn cell(device: &DeviceReport) -> Markup {
    let share = survey::share(device, &device.used);
    let (percent, is_held) = (format!("{:.0}", 100.0 * share), !device.held.is_zero());
    let remarks = [(is_held, ", reserved"), (!device.healthy, ", unhealthy")];
    let remarks: String = remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect();
    html! {
        span.(if device.healthy { shade(share) } else { "sick" }).held[is_held]
            title=(format!("{} {}: {percent}%{remarks}", device.kind.noun(), device.minor)) { (percent) }
    }
}

fn shade(share: f64) -> &'static str {
    SHADES[if share < 1.0 { (share * 3.0).ceil() as usize } else { SHADES.len() - 1 }].0
}
