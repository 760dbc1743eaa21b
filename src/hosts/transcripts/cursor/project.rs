//! What Cursor keeps beside a project's transcripts: in `mcps`, a folder for each server that the project has now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::TRANSCRIPTS;
use crate::hosts::places::children;
use crate::hosts::settings;
use crate::hosts::transcripts::Reader;
use crate::routing::model::catalog::{Catalog, MAX_TOOLS};
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;
use crate::system::folders;

#[derive(Default)]
pub struct Project {
    /// The project's path, as Cursor writes it in a folder's name.
    slug: String,
    servers: Vec<Server>,
}

struct Server {
    id: String,
    name: String,
    tools: Vec<String>,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Every word has a hyphen after it.
fn slug(path: &str) -> String {
    let words = path.split(|sign: char| !sign.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.to_lowercase() + "-").collect()
}

pub fn is_excluded(place: &str, reader: &Reader) -> bool {
    folders::native(place).has_root() && reader.settings.privacy.excludes_folder(Path::new(place))
}

/// The agent reads a tool's descriptor before it calls the tool, which is no choice of a tool of its own.
pub fn holds_descriptors(place: &str) -> bool {
    regex::regex!(r"\.cursor[/\\]projects[/\\][^/\\]+[/\\]mcps(?:$|[/\\])").is_match(place)
}

impl Project {
    /// Nothing is known of the project of a file that has been copied elsewhere.
    pub fn of(transcript: &Path) -> Self {
        let Some(folder) = transcript.ancestors().find(|above| above.ends_with(TRANSCRIPTS)).and_then(Path::parent)
        else {
            return Self::default();
        };
        let mut project = Self { slug: slug(&file_name(folder)), servers: Vec::new() };
        for own in children(&folder.join("mcps")) {
            let (id, metadata) = (file_name(&own), settings::read(&own.join("SERVER_METADATA.json")));
            let name = bounded_name(metadata["serverName"].as_str().unwrap_or(project.without_scope(&id)));
            let tool = |file: &PathBuf| Some(bounded_name(file_name(file).strip_suffix(".json")?));
            let tools =
                children(&own.join("tools")).iter().filter_map(tool).filter(|tool| tool != "mcp_auth").collect();
            project.servers.push(Server { id, name, tools });
        }
        let configured = settings::read(&folder.join("../../mcp.json"));
        for (name, _) in settings::members(&configured["mcpServers"]) {
            project.servers.push(Server { id: name.clone(), name: bounded_name(name), tools: Vec::new() });
        }
        project
    }

    /// A slug does not show whether `notes-old` lies in `notes` or beside it, so both are left out.
    pub fn is_excluded(&self, reader: &Reader) -> bool {
        let mut excluded = reader.settings.privacy.folders().iter();
        excluded
            .any(|folder| self.slug.starts_with(&slug(&folders::native(&folder.to_string_lossy()).to_string_lossy())))
    }

    /// The editor writes `user-files`, or `project-0-FOLDER-files`.
    fn without_scope<'a>(&self, id: &'a str) -> &'a str {
        let Some(scope) = regex::regex!(r"^project-\d+-").find(id) else {
            return id.strip_prefix("user-").unwrap_or(id);
        };
        let rest = &id[scope.end()..];
        let is_folder = |at: &usize| self.slug.ends_with(&format!("-{}", slug(&rest[..*at])));
        rest.rmatch_indices('-').map(|(at, _)| at).find(is_folder).map_or(id, |at| &rest[at + 1..])
    }

    /// Gives a call the name that its server has in the user's settings.
    pub fn name_server(&self, call: &mut HostCall, reader: &Reader) {
        let privacy = &reader.settings.privacy;
        if privacy.excludes_call(call) {
            return;
        }
        if let Some(id) = &call.resource_of {
            let name = self.name_of(id).to_owned();
            if privacy.excludes_server(&name) {
                (call.server, call.is_mcp) = (Some(name), true);
                return;
            }
            call.resource_of = Some(name);
        }
        if let Some(id) = call.server.take() {
            let name = self.name_of(&id);
            // Where a scope could not be taken off, any ending may be the server's name.
            let mut endings = name.match_indices('-').map(|(at, _)| &name[at + 1..]);
            let excluded = endings.find(|ending| name.starts_with("project-") && privacy.excludes_server(ending));
            call.server = Some(excluded.unwrap_or(name).into());
        } else if let Some((server, tool)) = self.split(&call.name) {
            (call.server, call.name, call.is_mcp) = (Some(server), tool, true);
        }
    }

    fn name_of<'a>(&'a self, id: &'a str) -> &'a str {
        self.servers.iter().find(|server| server.id == id).map_or(self.without_scope(id), |server| &server.name)
    }

    /// Older versions call `mcp_SERVER_TOOL`, and some call a tool by its bare name. Cursor's own begin with a capital.
    fn split(&self, name: &str) -> Option<(String, String)> {
        let Some(joined) = name.strip_prefix("mcp_") else {
            let mut owners = self.servers.iter().filter(|server| server.tools.iter().any(|tool| tool == name));
            let owner = owners.next().filter(|_| owners.next().is_none() && !name.starts_with(char::is_uppercase))?;
            return Some((owner.name.clone(), name.into()));
        };
        let known = self.servers.iter().filter_map(|server| {
            Some((server.name.as_str(), joined.strip_prefix(&server.name.replace(' ', "_"))?.strip_prefix('_')?))
        });
        let (server, tool) = known.min_by_key(|(_, tool)| tool.len()).or(joined.split_once('_'))?;
        Some((self.name_of(server).into(), tool.into()))
    }

    /// The descriptors are today's, so they name the tools of a server that a turn had, and never show that it had one.
    pub fn add_lists(&self, turns: &mut [WholeTurn]) {
        let mut lists = BTreeMap::new();
        for turn in turns {
            for server in self.servers.iter().filter(|server| !server.tools.is_empty()) {
                if turn.servers().any(|name| *name == server.name) {
                    let list = || Arc::new(Catalog::of_names(server.tools.iter().take(MAX_TOOLS).cloned(), None));
                    turn.name_lists.insert(server.name.clone(), lists.entry(&server.id).or_insert_with(list).clone());
                }
            }
        }
    }
}
