//! `explain`: why a pod is pending.

use super::{
    client::Connection,
    terminal::{listing, output, output_json, printable},
};
use crate::status::{Explanation, views};

#[derive(clap::Args)]
pub struct Explain {
    /// A name alone is looked for in the namespace `default`
    #[arg(value_name = "NAMESPACE/POD")]
    pod: String,
    #[command(flatten)]
    connection: Connection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<()> {
        let (namespace, name) = self.pod.split_once('/').unwrap_or(("default", &self.pod));
        anyhow::ensure!(!namespace.is_empty() && !name.is_empty(), "name the pod as NAMESPACE/POD");
        let explanation: Explanation = self.connection.open()?.get(&["explain", namespace, name]).await?;
        if self.json {
            return output_json(&explanation);
        }
        let verdict = views::join(views::verdict(&explanation).iter().map(|line| printable(line)), "\n");
        output(&format!("{verdict}\n\n{}", listing(views::obstacles(&explanation)).unwrap_or_default()))
    }
}
