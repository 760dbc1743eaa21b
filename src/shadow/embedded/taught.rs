//! Decides by examples where tools have them, and leaves the rest to the screen.

use super::lessons::{Lesson, Origin};
use super::likeness::{Point, explain};
use super::screen::{Evidence, Screened};
use crate::shadow::local::{Confidence, Fit, Toolset};
use crate::shadow::ranking;

/// With this many examples a tool is known by them. With fewer, its description counts for more.
const ENOUGH: usize = 8;
/// A pick needs the first chance where the descriptions put the same tool first, and the second where they do not.
const SURE: f32 = 0.7;
const SURE_AGAINST_DESCRIPTIONS: f32 = 0.95;
/// A tool with no examples would need this much more certainty, which is more than there is.
const DOUBT_OF_FEW: f32 = 0.45;
const SURE_OF_NONE: f32 = 0.95;
/// Examples often have no near misses, so the screen must not give "no tool" a higher chance than this.
const MAY_BE_TALK: f32 = 0.4;
/// By descriptions alone, a tool must lead every rival that lacks examples by this much.
const LEAD: f32 = 1.0;
/// Two servers often do the same thing, so the lead over another server's tool must be 20 to 1.
const LEAD_OVER_STRANGER: f32 = 3.0;
/// Below this likeness an example is only the least unlike, and from the next it is as good as the request itself.
const RELATED: f32 = 0.3;
const SAME_REQUEST: f32 = 0.8;

/// What the examples of a tool, or those of no tool, say of a request.
#[derive(Clone, Default)]
struct Standing {
    /// A tool with no lesson, not even its description, is out of the running.
    is_candidate: bool,
    examples: usize,
    weight: f32,
    nearest: f32,
    is_labelled: bool,
}

/// The factors are those of a logistic regression, which is the same for every server. The manual's page on
/// benchmarks says how they were fitted.
impl Standing {
    /// It runs from 0, for a tool with enough examples, to 1.
    fn lack(&self) -> f32 {
        1.0 - self.examples.min(ENOUGH) as f32 / ENOUGH as f32
    }

    fn log_odds_of_tool(&self, described: f32) -> f32 {
        if !self.is_candidate {
            return f32::NEG_INFINITY;
        }
        16.5 * self.weight + 5.8 * self.nearest + 0.3 * described + self.lack() * (0.55 * described + 2.8)
    }

    fn log_odds_of_none(&self, screened: f32) -> f32 {
        let chance = screened.clamp(0.001, 0.999);
        7.5 * self.weight + 11.8 * self.nearest + 2.3 * (chance / (1.0 - chance)).ln() + 0.2
    }
}

/// There is one for each tool, and last one for no tool.
fn standings(lessons: &[Lesson], tools: usize, request: &Point) -> Vec<Standing> {
    let (mut examples, mut owners) = (Vec::new(), Vec::new());
    for lesson in lessons {
        examples.extend(lesson.requests.iter());
        owners.resize(examples.len(), lesson);
    }
    let neighbours = explain(request, &examples);
    let nearest = neighbours.last().map_or(0.0, |farthest| farthest.likeness);
    let mut standings = vec![Standing { nearest, ..Standing::default() }; tools + 1];
    for lesson in lessons {
        let standing = &mut standings[lesson.tool.unwrap_or(tools)];
        standing.is_candidate = true;
        if lesson.origin != Origin::Description {
            standing.examples += lesson.requests.len();
        }
    }
    for neighbour in neighbours {
        let lesson = owners[neighbour.place];
        let standing = &mut standings[lesson.tool.unwrap_or(tools)];
        standing.weight += neighbour.weight;
        standing.nearest = standing.nearest.max(neighbour.likeness);
        standing.is_labelled |= lesson.origin == Origin::User && neighbour.likeness >= SAME_REQUEST;
    }
    standings
}

pub fn fit(lessons: &[Lesson], toolset: &Toolset, request: &Point, evidence: &Evidence, screened: Screened) -> Fit {
    let Screened { fit: described, none_is_right } = screened;
    let scores = &described.scores;
    // An operation is chosen only for a request that needs its tool.
    let none_is_right = if toolset.operations_of.is_some() { 0.0 } else { none_is_right.unwrap_or(MAY_BE_TALK) };
    let standings = standings(lessons, scores.len(), request);
    let (tools, no_tool) = (&standings[..scores.len()], &standings[scores.len()]);
    let odds: Vec<f32> = tools.iter().zip(scores).map(|(tool, &score)| tool.log_odds_of_tool(score)).collect();
    let odds_of_none = no_tool.log_odds_of_none(none_is_right);
    let chance = |own: f32| odds.iter().chain([&odds_of_none]).map(|other| (other - own).exp()).sum::<f32>().recip();
    let best = ranking(&odds)[0];
    let (is_right, needs_none) = (chance(odds[best]), chance(odds_of_none));

    // Examples say little against a tool that has far fewer, so only its description can rule it out.
    let is_ruled_out = |rival: usize| {
        let lead = if toolset.servers[rival] == toolset.servers[best] { LEAD } else { LEAD_OVER_STRANGER };
        2 * tools[rival].examples >= tools[best].examples.min(ENOUGH)
            || toolset.tools[rival].name == toolset.tools[best].name
            || scores[rival] + lead <= scores[best]
    };
    let rivals = || (0..tools.len()).filter(|&rival| tools[rival].is_candidate);
    let bar = if rivals().all(|rival| scores[rival] <= scores[best]) { SURE } else { SURE_AGAINST_DESCRIPTIONS };
    let is_sure = if tools[best].is_labelled {
        is_right >= SURE
    } else {
        is_right >= bar + DOUBT_OF_FEW * tools[best].lack()
            && tools[best].nearest >= RELATED
            && none_is_right <= MAY_BE_TALK
            && rivals().all(is_ruled_out)
    };
    if evidence.may_pick && is_sure && !no_tool.is_labelled {
        let is_described = best == described.best && described.confidence == Confidence::Firm;
        let is_firm = is_described || tools[best].nearest >= SAME_REQUEST;
        let confidence = if is_firm { Confidence::Firm } else { Confidence::Likely };
        return Fit { confidence, best, is_pick: true, ..described };
    }
    if best == described.best && tools[best].lack() >= 0.5 && !tools[best].is_labelled && !no_tool.is_labelled {
        return described;
    }
    // A near miss of one server may be a request for another, so the descriptions must agree that no tool fits.
    let is_none = if described.confidence == Confidence::NoTool {
        needs_none >= 0.5
    } else {
        let is_all_taught = rivals().all(|tool| tools[tool].lack() == 0.0);
        evidence.may_decline && is_all_taught && needs_none >= SURE_OF_NONE && none_is_right >= 0.5
    };
    let confidence = if is_none {
        Confidence::NoTool
    } else if evidence.is_legible && needs_none < 0.5 {
        Confidence::Plausible
    } else {
        Confidence::Unknown
    };
    Fit { confidence, best, is_pick: false, ..described }
}
