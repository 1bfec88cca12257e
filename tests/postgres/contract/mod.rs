//! The contract's fixtures for PostgreSQL and Kafka Connect.

mod connect;
mod postgres;
