//! Google Cloud Tasks, through its v2beta3 REST API. Only that version has a queue's statistics, and
//! Google's crate has only v2.

mod adapter;
mod api;
mod client;
mod doctor;
mod driver;
mod listings;
mod pause;
mod retries;
mod rows;
mod task_action;
mod task_plan;

pub use self::driver::CloudTasksDriver;
