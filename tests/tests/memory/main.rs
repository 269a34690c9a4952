//! The real binary serving an in-memory cluster, seen only through its command line and HTTP.

mod auth;
mod bad_input;
mod choosing;
mod commands;
mod commit;
mod conformance;
mod devices;
mod dialects;
mod failures;
mod fuzz;
mod gangs;
mod lifecycle;
mod limits;
mod merging;
mod neighbours;
mod privileges;
mod recorded;
mod stored;
mod support;
mod tls;
mod victims;
