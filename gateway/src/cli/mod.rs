//! The commands, and what they print.

mod client;
mod commands;
mod config_file;
mod demo;
mod explain;
mod inspect;
mod serve;
mod simulate;
mod terminal;

pub use self::commands::main;
