//! Puts any encoder's cosines on one scale, on which unrelated texts have 0 and a request and its tool have 1.

use anyhow::{Result, ensure};

use super::vectors::Vectors;

const PAIRS: [[&str; 2]; 16] = [
    ["will it rain in Lisbon tomorrow", "get forecast: The weather forecast for a place."],
    ["tell Omar that I'm running late", "send message: Send a chat message to a person."],
    ["what's on my schedule on Friday?", "list events: List the calendar's events in a period."],
    ["play some jazz", "start playback: Start playing a song, album or genre."],
    ["give this customer their money back", "create refund: Refund a payment in whole or in part."],
    ["how many orders came in last month", "run query: Run a read-only SQL query on the sales database."],
    ["restart the web container", "restart container: Stop a container and start it again."],
    ["Could you turn off the kitchen lights?", "set device: Switch a smart home device on or off."],
    ["find me a flight to Osaka", "search flights: Search for flights between two airports."],
    ["file a bug about the broken login", "create issue: Open a new issue in the tracker."],
    ["how is the oil price doing", "get quote: The latest price of a stock or commodity."],
    ["put this paragraph into Finnish", "translate: Translate a text into another language."],
    ["delete the old backups", "remove snapshot: Delete a stored backup for good."],
    ["how do I get to the station on foot", "get directions: Plan a route between two places."],
    ["any new papers on protein folding?", "search articles: Search the scientific literature."],
    ["shrink this photo to 800 pixels", "resize image: Change an image's width and height."],
];

/// Centres the vectors, after which unrelated texts are near 0, and sets the factor for their cosines.
pub fn calibrate(vectors: &mut Vectors) -> Result<()> {
    vectors.centre_on(PAIRS.as_flattened())?;
    let pairs = vectors.of(PAIRS.as_flattened())?;
    let related = pairs.chunks(2).map(|pair| pair[0].cosine(&pair[1])).sum::<f32>() / PAIRS.len() as f32;
    ensure!(related > 0.1, "it does not put requests near their tools; choose a model made for sentence similarity");
    vectors.cosine_scale = related.recip();
    Ok(())
}
