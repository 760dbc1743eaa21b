//! Intents files: requests, each with the tool that it should reach. The format is routeproof's.

mod append;
pub mod document;
pub mod file;
pub mod harvest;
mod outline;
pub mod render;
pub mod suite;
