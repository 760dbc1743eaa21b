//! A server that the host uses only when it is told to, or not even then.

use super::{Finder, Finding, Server};

#[derive(Default)]
pub struct Naming;

impl Finder for Naming {
    fn findings(&mut self, _server: &Server) -> Vec<Finding> {
        Vec::new()
    }
}
