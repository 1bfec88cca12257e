//! The pieces that screens are drawn from.

pub mod banner;
pub mod bars;
mod canvas;
pub mod chart;
pub mod columns;
mod filter;
pub mod form;
pub mod heat;
pub mod help;
pub mod list;
pub mod palette;

pub use canvas::{Canvas, inset, span, take_top, width};
