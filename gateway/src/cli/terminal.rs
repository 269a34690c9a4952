//! What commands print.

use std::io::Write;

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::status::Listing;

/// A borderless table, the way kubectl prints them.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.into_iter().map(printable));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// None when it has no rows.
pub fn listing(Listing { header, rows }: Listing) -> Option<String> {
    (!rows.is_empty()).then(|| table(header.iter().copied(), rows))
}

pub fn output_json(value: &impl Serialize) -> anyhow::Result<()> {
    // JSON escapes line ends inside strings by itself, but not every character that a terminal obeys.
    let json = serde_json::to_string_pretty(value)?;
    output(&escaped(&json, |c| if c == '\n' { c.into() } else { format!("\\u{:04x}", u32::from(c)) }))
}

/// Spells out the characters that would move a terminal's cursor or reorder its text.
pub fn printable(text: &str) -> String {
    escaped(text, |character| character.escape_default().collect())
}

fn escaped(text: &str, escape: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown += &escape(character);
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Unlike `println!`, it takes a reader that has had enough, such as `head`, calmly.
pub fn output(text: &str) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A line on standard error, if anyone still reads it.
pub fn remark(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}
