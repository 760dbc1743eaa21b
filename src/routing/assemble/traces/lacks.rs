//! What traces lack for verdicts, and the switch that each library has for it.

use super::TracedTurn;
use super::held::HeldSpan;
use crate::routing::model::span::Words;
use crate::routing::named;

named! {
    Lack { Words, Descriptions, WholeLists }
}

/// Each library, by a part of its instrumentation scope, with its switch for content. The last stands for all others.
const SWITCHES: [(&str, &str); 6] = [
    ("pydantic-ai", "Pass `InstrumentationSettings(include_content=True)`."),
    (
        "openinference",
        "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA. \
         The OpenAI Agents SDK lists its tools only with the Responses API.",
    ),
    ("opentelemetry.instrumentation.langchain", "Set TRACELOOP_TRACE_CONTENT=true."),
    (
        "_v2",
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, and use the packages named \
         `opentelemetry-instrumentation-genai-*`, since those named `-v2` list no tools.",
    ),
    (VERCEL, "Pass `telemetry: { recordInputs: true, recordOutputs: true }`."),
    (
        "",
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY; `true` means off. \
         With OpenLLMetry, set TRACELOOP_TRACE_CONTENT=true.",
    ),
];
const VERCEL: &str = "gen_ai";

/// What one turn's spans show of their library's settings.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sign {
    /// One of a few names, whatever the spans say.
    pub library: &'static str,
    pub lack: Option<Lack>,
    /// The list that the lead was shown, which may turn out to have only names.
    pub offer: Option<String>,
}

impl Sign {
    /// A model call with no tools at all, such as one for a title, shows nothing.
    pub(super) fn of(lead: &HeldSpan, turn: &TracedTurn) -> Option<Self> {
        let call = lead.call().filter(|_| !lead.span.is_withheld)?;
        let scope = if lead.span.library == "ai" { VERCEL } else { &lead.span.library };
        let (library, _) = SWITCHES.iter().find(|(part, _)| scope.contains(part))?;
        let lack = match call.words {
            _ if call.is_offer_cut => Some(Lack::WholeLists),
            Words::Cut => Some(Lack::WholeLists),
            Words::Withheld if lead.length.is_none() => Some(Lack::Words),
            _ if call.offer.is_some() => None,
            _ if turn.whole.calls.is_empty() => return None,
            _ => Some(Lack::Descriptions),
        };
        Some(Self { library, lack, offer: call.offer.clone() })
    }
}

impl Lack {
    pub fn problem(self) -> &'static str {
        match self {
            Self::Words => "Traces come without the user's words, so their turns get no verdict.",
            Self::Descriptions => "Traces come without their tools' descriptions, so no miss can be seen.",
            Self::WholeLists => "Traces come with their tool lists or words cut short, so those turns get no verdict.",
        }
    }

    pub fn cure(self, library: &str) -> &'static str {
        match self {
            Self::WholeLists => {
                "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 for the agent, and unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
            }
            _ => SWITCHES.iter().find(|(part, _)| library.contains(part)).map_or("", |(_, switch)| switch),
        }
    }
}
