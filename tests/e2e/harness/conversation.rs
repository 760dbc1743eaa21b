use serde_json::{Value, json};

use super::{Laptop, Session, succeed};

/// One conversation in a host, as its hooks tell of it. The payloads follow each host's documentation.
pub struct Conversation<'a> {
    laptop: &'a Laptop,
    host: &'static str,
    id: String,
    turns: usize,
}

impl Laptop {
    pub fn conversation(&self, host: &'static str, id: &str) -> Conversation<'_> {
        Conversation { laptop: self, host, id: id.into(), turns: 0 }
    }

    /// A server that `host` has connected to and listed.
    pub fn connect_from(&self, host: &str, flags: &str) -> Session {
        let client = match host {
            "gemini" => "gemini-cli-mcp-client",
            "vscode" => "Visual Studio Code",
            "copilot" => "copilot-cli",
            "claude-desktop" => "claude-ai",
            other => other,
        };
        let edges = || self.path(".routewatch/run/alive").read_dir().map_or(0, Iterator::count);
        let before = edges();
        let mut session = Session::start(self, &format!("wrap {flags} --"));
        super::wait_until("the edge to show itself", || edges() > before);
        session.ask("initialize", json!({"clientInfo": {"name": client}}));
        session.list(super::files_tools());
        session
    }
}

impl Conversation<'_> {
    /// Runs `hook` with the event as the hook file of `file` would, and returns the reply.
    pub fn send_through(&self, file: &str, event: &str, fields: Value) -> String {
        let turn = format!("{}-{}", self.id, self.turns);
        let mut payload = match self.host {
            "claude-code" => json!({"session_id": self.id, "prompt_id": turn}),
            "codex" => json!({"session_id": self.id, "turn_id": turn}),
            "cursor" => {
                json!({"conversation_id": self.id, "generation_id": turn, "cursor_version": "3.1", "user_email": "a@example.test"})
            }
            _ => json!({"session_id": self.id, "timestamp": "2026-01-01T00:00:00Z"}),
        };
        payload["hook_event_name"] = event.into();
        payload.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        succeed(&mut self.laptop.command(&format!("hook {file}")), payload.to_string().as_bytes())
    }

    pub fn send(&self, event: &str, fields: Value) -> &Self {
        self.send_through(self.host, event, fields);
        self
    }

    fn event(&self, usual: &'static str, cursor: &'static str, gemini: &'static str) -> &'static str {
        match self.host {
            "cursor" => cursor,
            "gemini" => gemini,
            _ => usual,
        }
    }

    pub fn user_says(&mut self, prompt: &str) -> &Self {
        self.turns += 1;
        self.send(self.event("UserPromptSubmit", "beforeSubmitPrompt", "BeforeAgent"), json!({"prompt": prompt}))
    }

    pub fn uses(&self, tool: &str, arguments: Value) -> &Self {
        self.send(
            self.event("PostToolUse", "postToolUse", "BeforeTool"),
            json!({"tool_name": tool, "tool_input": arguments}),
        )
    }

    pub fn stops(&self) {
        self.send(self.event("Stop", "stop", "AfterAgent"), json!({}));
    }
}
