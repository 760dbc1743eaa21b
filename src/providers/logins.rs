//! Hosts whose own program stands for a model, on the user's login. `shadow/language/login` runs them.

use super::{Provider, anthropic};

/// What Claude Code puts before the names of the tools that it is offered as a shadow.
pub const STUB_PREFIX: &str = "mcp__s__";

const LOGIN: Provider = Provider {
    name: "",
    family: None,
    small_model: None,
    is_free: false,
    key_variables: &[],
    gateway_variables: &[],
    api: None,
};

pub static CLAUDE_CODE: Provider = Provider {
    name: "claude-code",
    small_model: Some("haiku"),
    key_variables: anthropic::KEYS,
    gateway_variables: &[
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_UNIX_SOCKET",
        "CLAUDE_CODE_USE_ANTHROPIC_AWS",
        "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        "CLAUDE_CODE_USE_BEDROCK",
        "CLAUDE_CODE_USE_FOUNDRY",
        "CLAUDE_CODE_USE_GATEWAY",
        "CLAUDE_CODE_USE_MANTLE",
        "CLAUDE_CODE_USE_VERTEX",
    ],
    ..LOGIN
};

/// Its gateway is named in its config, and by no variable.
pub static CODEX: Provider =
    Provider { name: "codex", small_model: Some("gpt-6-luna"), key_variables: &["CODEX_API_KEY"], ..LOGIN };

pub static COPILOT: Provider = Provider {
    name: "copilot",
    small_model: Some("gpt-6-luna"),
    key_variables: &["COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"],
    gateway_variables: &[
        "COPILOT_PROVIDER_BASE_URL",
        "COPILOT_PROVIDER_GHES_HOST",
        "COPILOT_PROVIDERS_CONFIG",
        "COPILOT_API_URL",
        "COPILOT_GH_HOST",
    ],
    ..LOGIN
};
