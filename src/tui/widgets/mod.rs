//! The pieces that screens are drawn from.

pub mod banner;
pub mod bars;
mod canvas;
pub mod chart;
pub mod columns;
pub mod document;
mod filter;
pub mod form;
pub mod heat;
pub mod help;
pub mod highlight;
pub mod list;
pub mod palette;
pub mod scan;

pub use canvas::{Canvas, inset, span, take_top, width};
