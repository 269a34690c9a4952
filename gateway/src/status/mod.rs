//! What operators see: the survey, explanations, the page and the gauges.

mod explain;
mod gauges;
mod page;
mod source;
pub mod survey;
pub mod views;

pub use self::{
    explain::{Explanation, explain},
    gauges::Gauges,
    page::render_page,
    source::StatusSource,
    survey::{CardState, ReservationSummary, Totals},
    views::{Listing, counted},
};
