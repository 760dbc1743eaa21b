//! Mistral, which speaks OpenAI's Chat Completions.

use super::dialect::Dialect;
use super::{Api, Provider, openai};

pub static PROVIDER: Provider = Provider {
    name: "mistral",
    family: Some("mistral-"),
    small_model: Some("mistral-small-latest"),
    is_free: false,
    key_variables: &["MISTRAL_API_KEY"],
    gateway_variables: &[],
    api: Some(Api {
        address: "https://api.mistral.ai",
        usual_port: None,
        path: |base, _| format!("{}/v1/chat/completions", base.path.trim_end_matches("/v1")),
        headers: &[],
        header_variables: &[],
        other_keys: |_| None,
        key_header: |_, _| None,
        dialect: Dialect {
            request: |asked, target, quirks| openai::request(asked, target, quirks, false),
            ..openai::DIALECT
        },
    }),
};
