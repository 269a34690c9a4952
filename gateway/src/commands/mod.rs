//! One module for each command that does more than print a function's result.

pub mod demo;
pub mod serve;

use comfy_table::{Table, presets};

/// A borderless table, the way kubectl prints them.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}
