//! `inspect`: each card, NIC and Reservation with its pods.

use extenders::ledger::NodeReport;
use serde::Serialize;

use super::{
    client::Connection,
    terminal::{listing, output, output_json},
};
use crate::status::{CardState, ReservationSummary, Totals, counted, views};

#[derive(clap::Args)]
pub struct Inspect {
    /// [default: every node]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: Option<String>,
    #[command(flatten)]
    connection: Connection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Inspection {
    nodes: Vec<NodeReport>,
    reservations: Vec<ReservationSummary>,
}

impl Inspect {
    pub async fn run(self) -> anyhow::Result<()> {
        let client = self.connection.open()?;
        let nodes = match &self.node {
            Some(node) => vec![client.get(&["nodes", node]).await?],
            None => client.get(&["nodes"]).await?,
        };
        let mut reservations: Vec<ReservationSummary> = client.get(&["reservations"]).await?;
        reservations.retain(|reservation| self.node.is_none() || reservation.node.as_deref() == self.node.as_deref());
        let inspection = Inspection { nodes, reservations };
        if self.json { output_json(&inspection) } else { output(&inspection.text()) }
    }
}

impl Inspection {
    fn text(&self) -> String {
        let Self { nodes, reservations } = self;
        let totals = Totals::of(nodes);
        let states = CardState::ALL.map(|state| format!("{} {}", totals.count(state), state.name()));
        let mut summary = format!(
            "{} with {}, {:.0}% allocated: {}.",
            counted(nodes.len(), "node"),
            counted(totals.cards(), "card"),
            100.0 * totals.allocated(),
            states.join(", "),
        );
        if let unlisted @ 1.. = nodes.iter().filter(|node| node.pool.is_none() && node.problems.is_empty()).count() {
            summary += &format!(" No Device object for {}.", counted(unlisted, "node"));
        }
        let listings = [views::devices(nodes), views::reservations(nodes, reservations), views::problems(nodes)];
        listings.into_iter().filter_map(listing).chain([summary]).collect::<Vec<_>>().join("\n\n")
    }
}
