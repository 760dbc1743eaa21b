//! `command:PROGRAM ARGS`: the user's own router. It reads a question a line, and writes an answer a line.
//!
//! Its arguments may hold a key and its output the user's words, so no error repeats either.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Shadow;
use super::ShadowError::{self, Failed};
use crate::config::UNRECORDED;
use crate::routing::model::question::{Answer, Question};
use crate::system::process::{Ending, Process};

const PATIENCE: Duration = Duration::from_secs(120);
const SHAPE: &str = r#"its answer is not a line of JSON with `needs`, or {"unsure": true}"#;

pub struct Router {
    words: Vec<String>,
    /// A router that has failed is started again.
    process: Option<Process>,
}

impl Router {
    /// `words` are the program and its arguments.
    pub fn new(words: Vec<String>) -> Self {
        Self { words, process: None }
    }

    fn start(&self) -> std::io::Result<Process> {
        let errors = if std::io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::null() };
        let mut command = crate::system::command(&self.words[0])?;
        Process::start(command.args(&self.words[1..]).env(UNRECORDED, "1").stderr(errors), PATIENCE, Ending::Gentle)
    }

    /// Writes one question and reads its answer. After a failure the process is gone.
    fn exchange(&mut self, question: &Question) -> Result<Value, String> {
        let mut process = self.process.take().map_or_else(|| self.start(), Ok).map_err(|error| error.to_string())?;
        // A line that nobody asked for would be taken for this question's answer, and each answer for the next one's.
        if process.has_printed() {
            return Err("it wrote a line that answers no question".into());
        }
        process.deadline = Instant::now() + PATIENCE;
        process.write(format!("{}\n", question.to_json()));
        let line = process.read().map_err(|_| "it gave no answer in two minutes. Does it flush each line?")?;
        let line = line.ok_or("it ended without an answer")?;
        let value = serde_json::from_str(&line).map_err(|_| SHAPE)?;
        self.process = Some(process);
        Ok(value)
    }

    /// A router that answers a plain greeting has only stumbled on this question. One that does not is broken as a whole.
    fn trouble(&mut self, question: &Question, cause: String) -> ShadowError {
        if self.exchange(&Question { text: "hello".into(), history: Vec::new(), ..question.clone() }).is_ok() {
            return Failed(cause);
        }
        let cure = "Check `model` under [shadow]; `routewatch doctor` in a terminal shows the router's own errors.";
        ShadowError::unavailable(&format!("the router {}", self.words[0]), format!("{cause}. {cure}"))
    }
}

fn read_answer(mut value: Value, question: &Question) -> Option<Answer> {
    if value.is_null() || value == "unsure" || value["unsure"] == true {
        return Some(Answer { unsure_of: question.server_names(), ..Answer::default() });
    }
    value["needs"].as_array()?;
    value.as_object_mut()?.retain(|_, member| !member.is_null());
    serde_json::from_value(value).ok()
}

impl Shadow for Router {
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        let value = self.exchange(question).map_err(|cause| self.trouble(question, cause))?;
        let answer = read_answer(value, question).ok_or_else(|| Failed(SHAPE.into()))?;
        answer.within(question).ok_or_else(|| Failed("it named a tool that it was not offered".into()))
    }
}
