//! Mistral, which speaks OpenAI's Chat Completions.

use super::dialect::Dialect;
use super::{Access, Api, Operator, Provider, openai};

pub static PROVIDER: Provider = Provider {
    name: "mistral",
    key_variables: &["MISTRAL_API_KEY"],
    gateway_variables: &[],
    access: Access::Api(Api {
        operator: Operator::Maker { family: Some("mistral-"), small_model: "mistral-small-latest" },
        address: "https://api.mistral.ai",
        path: |base| format!("{}/v1/chat/completions", base.path.trim_end_matches("/v1")),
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
