//! The status page: rendered here, with no script. The query string holds all of its state.

mod frame;
mod heat_map;
mod overview;
mod query;

pub use self::frame::render_page;
