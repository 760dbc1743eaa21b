//! Intents files: requests, each with the tool that it should reach. The format is routeproof's.

mod append;
pub mod examples;
pub mod file;
pub mod harvest;
pub mod suite;
pub mod written;
