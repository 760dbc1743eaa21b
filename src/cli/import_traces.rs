//! The part of `import` that reads the OpenTelemetry Collector's files.

use std::path::PathBuf;

use anyhow::Result;

use super::print;
use crate::otlp::Decoder;
use crate::otlp::file::Requests;
use crate::routing::model::span::SpanKind;
use crate::routing::model::text::counted;
use crate::routing::{MINUTE, Millis};
use crate::store::Store;
use crate::system;

#[derive(Default)]
pub struct Imported {
    pub files: usize,
    /// The time of the first call to a model.
    pub oldest: Option<Millis>,
    pub failures: Vec<String>,
}

/// Imports those of the files that hold traces, and leaves the others in the list.
pub async fn add(files: &mut Vec<(PathBuf, bool)>, decoder: &Decoder, store: &Store) -> Result<Imported> {
    let (mut imported, mut spans, mut calls) = (Imported::default(), 0, 0);
    for (file, is_named) in std::mem::take(files) {
        // The reader of transcripts says why a file cannot be opened.
        let Ok(Some(mut requests)) = Requests::open(&file) else {
            files.push((file, is_named));
            continue;
        };
        imported.files += 1;
        let (mut skipped, mut reason) = (0, String::new());
        loop {
            let mut batch = match requests.next(decoder) {
                Ok(None) => break,
                Ok(Some(Ok(batch))) => batch,
                Ok(Some(Err(refusal))) => {
                    (skipped, reason) = (skipped + 1, refusal.to_string());
                    continue;
                }
                Err(error) => {
                    imported.failures.push(format!("cannot read all of {}: {error}", file.display()));
                    break;
                }
            };
            if batch.rejected > 0 {
                (skipped, reason) = (skipped + batch.rejected, batch.reason.into());
            }
            for span in &mut batch.spans {
                span.is_past = true;
                if !span.is_partial && matches!(span.kind, SpanKind::Model(_)) {
                    calls += 1;
                    imported.oldest = Some(imported.oldest.map_or(span.start, |oldest| oldest.min(span.start)));
                }
            }
            spans += batch.spans.iter().filter(|span| !span.is_partial).count();
            store.add_spans(&batch.spans).await?;
        }
        if skipped > 0 {
            system::notice(format!("skipped {} of {}: {reason}", counted(skipped, "part"), file.display()));
        }
    }
    if imported.files > 0 {
        store.take_traces(system::now() + 2 * MINUTE).await?;
        let (spans, calls) = (counted(spans, "span"), counted(calls, "call"));
        print(format!("Read {spans}, with {calls} to a model, from {} of traces.\n", counted(imported.files, "file")))?;
    }
    Ok(imported)
}
