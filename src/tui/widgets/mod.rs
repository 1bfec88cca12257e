//! The pieces that screens are drawn from.

mod canvas;
pub mod chart;
pub mod columns;
pub mod document;
mod filter;
pub mod form;
pub mod heat;

pub mod highlight;
pub mod history_chart;
pub mod list;

mod paste;
pub mod scan;

pub use canvas::{Canvas, clock_time, inset, span, take_top, width};

pub use paste::paste;
