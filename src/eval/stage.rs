//! What a model has before it when it is asked about an intent.

use serde_json::json;

use crate::hosts::Sight;
use crate::intents::suite::{Exchange, Intent};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::operation::Choice;
use crate::routing::model::question::{EarlierTurn, Question, Server, ToolId};
use crate::shadow::{Pick, Sample, Shadow, ShadowError};

/// The server that is tested comes first, and then any that its host has beside it.
#[derive(Clone)]
pub struct Stage(pub Vec<Server>);

impl Sample {
    pub fn choice(&self) -> Option<Choice<'_>> {
        Some(Choice { tool: self.pick.tool()?, operation: self.operation.as_deref() })
    }

    /// A shadow that names no operation is judged by its tool. But a model that writes a call must name the operation.
    pub fn serves(&self, intent: &Intent) -> bool {
        match self.choice() {
            Some(pick) if self.arguments.is_some() && pick.operation.is_none() => {
                intent.accepted().any(|own| own == pick)
            }
            pick => self.pick != Pick::Unsure && intent.accepts(pick),
        }
    }
}

impl Stage {
    pub fn alone(catalog: &Catalog) -> Self {
        Self(Question::about(catalog, "").servers)
    }

    pub fn catalog(&self) -> &Catalog {
        &self.0[0].catalog
    }

    pub fn with_catalog(&self, catalog: Catalog) -> Self {
        let mut stage = self.clone();
        stage.0[0].catalog = catalog.into();
        stage
    }

    pub fn question(&self, intent: &Intent) -> Question {
        let id = |name: &String| {
            let Choice { tool, operation } = Choice::parse(name);
            let server = self.catalog().tool(tool).map(|_| self.0[0].name.clone());
            ToolId { server, tool: Some(tool.into()), operation: operation.map(Into::into) }
        };
        let earlier = |turn: &Exchange| EarlierTurn {
            text: turn.user.clone(),
            calls: turn.calls.iter().map(id).collect(),
            reply: turn.reply.clone(),
        };
        let history = intent.history.iter().map(earlier).collect();
        Question { text: intent.query.clone(), history, servers: self.0.clone(), builtin: Vec::new() }
    }

    /// The server as a host that holds tools back first shows it.
    fn at_first_sight(&self, sight: Sight) -> Self {
        let (catalog, input_schema) = (self.catalog(), json!({"type": "object"}));
        let bare = |name: &str| Tool { name: name.into(), input_schema: input_schema.clone(), ..Tool::default() };
        let tools = match sight {
            Sight::Everything => return self.clone(),
            Sight::NamesAndInstructions => catalog.tools().iter().map(|tool| bare(&tool.name)).collect(),
            Sight::Instructions => {
                vec![Tool { description: catalog.instructions().map(Into::into), ..bare("load_tools") }]
            }
        };
        self.with_catalog(Catalog::with_instructions(tools, catalog.instructions().map(Into::into)))
    }

    /// Asks once, and again after each look-up that the intent allows.
    pub fn sample(&self, shadow: &mut dyn Shadow, intent: &Intent, must_pick: bool) -> Result<Sample, ShadowError> {
        if let Some(sight) = intent.first_sight {
            let first = shadow.sample(&self.at_first_sight(sight).question(intent), &[], false)?;
            if first.pick.tool().is_none() {
                return Ok(Sample { pick: Pick::None, best: None, ..first });
            }
        }
        let (question, mut done) = (self.question(intent), Vec::new());
        loop {
            let sample = shadow.sample(&question, &done, must_pick)?;
            let is_look_up = |pick: &Choice| intent.after.iter().any(|name| Choice::parse(name).matches(*pick));
            let Some(pick) = sample.choice().filter(is_look_up).filter(|_| !sample.serves(intent)) else {
                return Ok(sample);
            };
            // A tool that has the expected operation too must stay on offer.
            let look_up = if intent.accepts_tool(pick.tool) { pick.to_string() } else { pick.tool.into() };
            if done.contains(&look_up) {
                return Ok(sample);
            }
            done.push(look_up);
        }
    }
}
