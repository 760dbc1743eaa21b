//! The fitted part: it ranks the tools, and says how likely the ranking is to be right.
//!
//! `tools/fit_screen.py` writes the weights, and must compute the same features.

use std::collections::{BTreeSet, HashMap};

use routewatch_encoder::{dot, unit};
use serde::{Deserialize, Serialize};

use super::kinds::generalize;
use super::signals::{Index, Signals};
use crate::shadow::local::{Confidence, Fit};
use crate::shadow::ranking;

/// In a catalogue of more tools than it was fitted on, some tool fits by luck more often, so picks are held back.
const LARGEST_FITTED: f32 = 40.0;
/// With the default encoder, a need is firm from this chance on if the clause also has so many of the tool's own words.
/// The chance alone is too often high for a clause that only shares the tool's topic.
const FIRM_WITH_WORDS: f32 = 0.87;
const SHARED_WORDS: usize = 2;
/// A tool is plausible while the chance that none is right stays under this.
const PLAUSIBLE: f32 = 0.5;

/// A low-rank change to a vector, which brings terse requests and their tools together.
#[derive(Deserialize, Default)]
pub struct Adapter {
    down: Vec<Vec<f32>>,
    up: Vec<Vec<f32>>,
}

impl Adapter {
    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        let mut moved = vector.to_vec();
        for (down, up) in self.down.iter().zip(&self.up) {
            let amount = dot(down, vector);
            moved.iter_mut().zip(up).for_each(|(value, step)| *value += amount * step);
        }
        unit(moved)
    }
}

/// All that the screen is told about a request.
#[derive(Serialize)]
pub struct Evidence {
    pub request: Vec<f32>,
    pub cues: BTreeSet<String>,
    pub words: usize,
    /// For each tool.
    pub signals: Vec<Signals>,
    pub is_legible: bool,
    /// Whether the encoder could read enough for an answer of each kind.
    pub may_pick: bool,
    pub may_decline: bool,
}

/// What the descriptions alone say of a request.
pub struct Screened {
    pub fit: Fit,
    /// It is absent with another encoder than the default, whose screen cannot tell a request from talk.
    pub none_is_right: Option<f32>,
}

/// For three cases: the top tool is right, none is, another is.
type Odds = [f32; 3];

#[derive(Deserialize)]
pub struct Screen {
    #[serde(default)]
    request_adapter: Adapter,
    #[serde(default)]
    pub tool_adapter: Adapter,
    /// What each signal adds to a tool's score, and last the cosine after adapting.
    fusion: [f32; 6],
    features: Vec<Odds>,
    #[serde(default)]
    request: Vec<Odds>,
    #[serde(default)]
    cues: HashMap<String, Odds>,
    /// The probabilities from which it picks a tool, from which that pick is firm, and from which it says none.
    pick: f32,
    firm: f32,
    decline: f32,
    /// In place of `pick` and `decline` for a lone tool, which cannot be compared with another.
    alone: f32,
    /// Another encoder than the default may be reading a language whose words no description has.
    #[serde(skip)]
    compares_words: bool,
}

impl Screen {
    pub fn for_default_encoder() -> Self {
        let fitted = serde_json::from_str(include_str!("screen.json")).expect("the tests load it");
        Self { firm: FIRM_WITH_WORDS, compares_words: true, ..fitted }
    }

    /// It reads cosines alone, so it is the same in every language.
    pub fn for_any_encoder() -> Self {
        serde_json::from_str(include_str!("screen-any.json")).expect("the tests load it")
    }

    /// The index has one tool or more.
    pub fn fit(&self, evidence: &Evidence, index: &Index, text: &str) -> Screened {
        let request = self.request_adapter.apply(&evidence.request);
        let with_cosine =
            |(&[a, b, c, d, e], tool): (&Signals, &Vec<f32>)| [a, b, c, d, e, dot(&request, tool) * index.cosine_scale];
        let signals: Vec<[f32; 6]> = evidence.signals.iter().zip(&index.adapted).map(with_cosine).collect();
        let scores: Vec<f32> = signals.iter().map(|signals| dot(&self.fusion, signals)).collect();
        let order = ranking(&scores);
        let top = order[0];
        let margin = order.get(1).map_or(0.0, |&second| (scores[top] - scores[second]).min(6.0));
        let share = 1.0 / scores.iter().map(|score| (score - scores[top]).exp()).sum::<f32>();
        let (size, length) = (scores.len() as f32, evidence.words as f32);
        let features =
            [1.0, scores[top], margin, share, share.ln(), size.min(25.0).ln(), f32::from(size == 1.0), length.ln_1p()];

        let numbers = self.features.iter().zip(features.iter().chain(&signals[top]));
        let cues = evidence.cues.iter().filter_map(|cue| Some((self.cues.get(cue)?, &1.0)));
        let mut odds = [-0.5 * (size / LARGEST_FITTED).max(1.0).ln(), 0.0, 0.0];
        for (weights, input) in numbers.chain(self.request.iter().zip(&evidence.request)).chain(cues) {
            odds.iter_mut().zip(weights).for_each(|(odds, weight)| *odds += weight * input);
        }
        let chance = |case: usize| odds.iter().map(|other| (other - odds[case]).exp()).sum::<f32>().recip();
        let (is_right, none_is_right) = (chance(0), chance(1));

        let has_words = || !self.compares_words || index.shared_words(top, &generalize(text)) >= SHARED_WORDS;
        let [pick, firm, decline] = if size == 1.0 { [self.alone; 3] } else { [self.pick, self.firm, self.decline] };
        let confidence = if evidence.may_pick && is_right >= firm && has_words() {
            Confidence::Firm
        } else if evidence.may_decline && none_is_right >= decline {
            Confidence::NoTool
        } else if evidence.is_legible && none_is_right < PLAUSIBLE {
            Confidence::Plausible
        } else {
            Confidence::Unknown
        };
        let fit = Fit { confidence, best: top, is_pick: evidence.may_pick && is_right >= pick, scores };
        Screened { fit, none_is_right: self.compares_words.then_some(none_is_right) }
    }
}

/// Words, pairs of words and the opening, which tell a command from a question where an encoder sees only the topic.
pub fn cues(text: &str) -> BTreeSet<String> {
    let spaced = text.to_lowercase().replace('?', " ? ");
    let parts = spaced.split(|letter: char| !letter.is_ascii_lowercase() && letter != '?');
    let words: Vec<&str> = std::iter::once("^").chain(parts.filter(|word| !word.is_empty())).collect();
    let runs = words[1..].chunks(1).chain(words.windows(2)).chain(words.get(..3));
    runs.map(|run| run.join(" ")).collect()
}
