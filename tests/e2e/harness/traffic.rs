//! Seeded traffic to the server `files`, through the monitor's API.

use serde_json::{Value, json};

use super::{Laptop, Running};

const THINGS: [&str; 8] = ["budget", "lease", "thesis", "recipe", "invoice", "roadmap", "diary", "resume"];
const REQUESTS: [(&str, [&str; 3]); 4] = [
    ("move_file", ["rename {}.txt to old.txt", "move {}.pdf to the attic", "please rename the {} file"]),
    ("read_file", ["read the contents of {}.txt", "read the text of the {} file", "read what {}.md says"]),
    (
        "list_directory",
        ["list the entries in the {} folder", "list the {} folder", "what entries are in the folder {}"],
    ),
    (
        "search_files",
        ["search for files by the pattern *{}*", "search for the glob pattern {}.*", "search for {} files"],
    ),
];

pub struct Traffic {
    state: u64,
    pub turns: Vec<Value>,
}

impl Traffic {
    pub fn seeded(seed: u64) -> Self {
        Self { state: seed, turns: Vec::new() }
    }

    pub fn draw(&mut self, below: usize) -> usize {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as usize % below
    }

    /// `{}` becomes some thing's name. A tool of another server starts with `!`.
    pub fn say(&mut self, request: &str, tools: &[&str]) -> &mut Self {
        let text = request.replace("{}", THINGS[self.draw(THINGS.len())]);
        let call = |tool: &&str| json!({"server": if tool.starts_with('!') { "other" } else { "files" }, "tool": tool});
        let id = format!("{:x}", self.state);
        self.turns.push(json!({"id": id, "session": id, "text": text, "servers": ["files"], "calls": tools.iter().map(call).collect::<Value>()}));
        self
    }

    pub fn repeat(&mut self, times: usize, requests: &[&str], tools: &[&[&str]]) -> &mut Self {
        (0..times).for_each(|at| _ = self.say(requests[at % requests.len()], tools[at / requests.len() % tools.len()]));
        self
    }

    /// Requests that the tools fit. In `percent` of them the host calls `stray`, or else any tool.
    pub fn ordinary(&mut self, turns: usize, percent: usize, stray: Option<&str>) -> &mut Self {
        for _ in 0..turns {
            let (right, requests) = REQUESTS[self.draw(4)];
            let wrong = stray.unwrap_or(REQUESTS[self.draw(4)].0);
            let (tool, request) = (if self.draw(100) < percent { wrong } else { right }, requests[self.draw(3)]);
            self.say(request, &[tool]);
        }
        self
    }

    /// Writes the turns into the folder `past`, as Claude Code's conversations of some days ago.
    pub fn write_history(&mut self, laptop: &Laptop, days_ago: u64) {
        for turn in self.turns.drain(..) {
            let (id, time) = (turn["id"].as_str().unwrap(), days_before(days_ago));
            let name = |server: &Value, tool: &str| format!("mcp__{}__{tool}", server.as_str().unwrap());
            let call = |call: &Value| json!({"type": "tool_use", "name": name(&call["server"], call["tool"].as_str().unwrap()), "input": {}});
            let offered = turn["servers"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|server| REQUESTS.map(|(tool, _)| name(server, tool)));
            let records = [
                json!({"type": "attachment", "attachment": {"type": "deferred_tools_delta", "addedNames": Value::from_iter(offered)}}),
                json!({"type": "user", "uuid": id, "message": {"content": turn["text"]}}),
                json!({"type": "assistant", "message": {"content": Value::from_iter(turn["calls"].as_array().unwrap().iter().map(call))}}),
                json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Done."}]}}),
            ];
            let lines = records.map(|mut record| {
                (record["sessionId"], record["timestamp"]) = (json!(id), json!(time));
                format!("{record}\n")
            });
            laptop.write(&format!("past/{id}.jsonl"), lines.concat());
        }
    }

    /// Returns the report once all is replayed.
    pub fn send(&mut self, laptop: &Laptop) -> Value {
        assert_eq!(laptop.post_turns(json!(std::mem::take(&mut self.turns))).0, 200);
        laptop.run("serve --once");
        laptop.report()
    }
}

pub fn days_before(days: u64) -> String {
    let time = std::time::SystemTime::now() - std::time::Duration::from_secs(days * 86_400);
    humantime::format_rfc3339_seconds(time).to_string()
}

/// With the server's catalogue stored.
pub fn monitored(laptop: Laptop) -> (Running, Laptop) {
    laptop.connect("").close();
    (laptop.serve(), laptop)
}
