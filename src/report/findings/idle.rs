//! A server whose work a command does, or that has no work at all.

use super::{Finder, Finding, Server};

#[derive(Default)]
pub struct Idle;

impl Finder for Idle {
    fn findings(&mut self, _server: &Server) -> Vec<Finding> {
        Vec::new()
    }
}
