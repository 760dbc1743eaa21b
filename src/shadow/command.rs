//! `command:PROGRAM ARGS`: the user's own router. It reads a question a line, and writes an answer a line.
//!
//! Its arguments may hold a key and its output the user's words, so no error repeats either.

use std::io::{BufRead, BufReader, IsTerminal, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ShadowError::{self, Failed};
use super::{Cause, Shadow};
use crate::config::UNRECORDED;
use crate::routing::model::question::{Answer, Question};

const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_LINE: u64 = 1 << 20;
/// How long a router may take to end by itself once its input is closed.
const LAST_WORDS: Duration = Duration::from_millis(500);
const SHAPE: &str = r#"its answer is not a line of JSON with `needs`, or {"unsure": true}"#;

pub struct Router {
    words: Vec<String>,
    /// It is started again after it has failed.
    process: Option<Process>,
}

struct Process {
    child: Child,
    questions: Option<Sender<String>>,
    answers: Receiver<String>,
}

impl Process {
    /// Each pipe has a thread, so that a router that neither reads nor writes cannot hold the monitor for ever.
    fn start(words: &[String]) -> std::io::Result<Self> {
        let errors = if std::io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::null() };
        let mut command = crate::system::command(&words[0])?;
        command.args(&words[1..]).env(UNRECORDED, "1").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut child = command.spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        let ((questions, to_write), (read, answers)) = (mpsc::channel::<String>(), mpsc::sync_channel(1));
        std::thread::spawn(move || to_write.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        std::thread::spawn(move || {
            let mut output = BufReader::new(output);
            let lines = std::iter::from_fn(|| {
                let mut line = Vec::new();
                output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).ok().filter(|length| *length > 0)?;
                Some(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim().to_owned())
            });
            lines.filter(|line| !line.is_empty()).try_for_each(|line| read.send(line))
        });
        Ok(Self { child, questions: Some(questions), answers })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.questions = None;
        let closed = Instant::now();
        while closed.elapsed() < LAST_WORDS && matches!(self.child.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Router {
    /// `words` are the program and its arguments.
    pub fn new(words: Vec<String>) -> Self {
        Self { words, process: None }
    }

    /// Writes one question and reads its answer. After a failure the process is gone.
    fn exchange(&mut self, question: &Question) -> Result<Value, String> {
        let process =
            self.process.take().map_or_else(|| Process::start(&self.words), Ok).map_err(|error| error.to_string())?;
        // A line that nobody asked for would be taken for this question's answer, and each answer for the next one's.
        if process.answers.try_recv().is_ok() {
            return Err("it wrote a line that answers no question".into());
        }
        process.questions.iter().for_each(|questions| drop(questions.send(format!("{}\n", question.to_json()))));
        let line = process.answers.recv_timeout(PATIENCE).map_err(|silence| match silence {
            RecvTimeoutError::Timeout => "it gave no answer in two minutes. Does it flush each line?",
            RecvTimeoutError::Disconnected => "it ended without an answer",
        })?;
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
        Cause::Program(format!("{cause}. {cure}")).of(format!("the router {}", self.words[0]))
    }
}

fn read_answer(mut value: Value, question: &Question) -> Option<Answer> {
    if value.is_null() || value == "unsure" || value["unsure"] == true {
        return Some(Answer {
            unsure_of: question.servers.iter().map(|server| server.name.clone()).collect(),
            ..Answer::default()
        });
    }
    value
        .as_object_mut()
        .filter(|members| members.get("needs").is_some_and(Value::is_array))?
        .retain(|_, member| !member.is_null());
    serde_json::from_value(value).ok()
}

impl Shadow for Router {
    fn answer(&mut self, question: &Question) -> Result<Answer, ShadowError> {
        let value = self.exchange(question).map_err(|cause| self.trouble(question, cause))?;
        let answer = read_answer(value, question).ok_or_else(|| Failed(SHAPE.into()))?;
        answer.within(question).ok_or_else(|| Failed("it named a tool that it was not offered".into()))
    }
}
