//! Where each pod went, as CSV.

use std::{borrow::Cow, io::Write};

use super::{replay::Placement, trace::Trace};

pub fn write(to: impl Write, trace: &Trace, placements: &[Placement]) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(to);
    writer.write_record(["pod", "node", "gpus"])?;
    let mut arrivals_of = vec![0; trace.jobs.len()];
    for placement in placements {
        let metadata = &trace.jobs[placement.job].timed.pod.metadata;
        let mut pod = match metadata.namespace.as_str() {
            "" => metadata.name.to_string(),
            namespace => format!("{namespace}/{}", metadata.name),
        };
        arrivals_of[placement.job] += 1;
        if let copy @ 2.. = arrivals_of[placement.job] {
            pod += &format!("#{copy}");
        }
        let node = placement.node.as_deref().unwrap_or_default();
        let cards: Vec<String> = placement.cards.iter().map(u32::to_string).collect();
        writer.write_record([&*as_text(&pod), &as_text(node), &cards.join("|")])?;
    }
    Ok(writer.flush()?)
}

/// A leading apostrophe keeps a spreadsheet from running the cell as a formula.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{cell}").into() } else { cell.into() }
}
