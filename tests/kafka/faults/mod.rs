//! What goes wrong while weir is at work. Every run is also checked for a panic, and every console
//! for giving the terminal back.

mod brokers;
mod credentials;
mod journal;
mod moves;
mod network;
mod terminal;
mod workload;

/// Samples often, and gives a silent broker up soon.
const BRISK: &str = "[watch]\ninterval = \"300ms\"\nmax_requests_per_second = 5000\n";
