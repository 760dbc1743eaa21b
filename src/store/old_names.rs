//! Notes which servers the messages name that earlier releases stored, as far as their words are still kept.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::change::Change;
use super::{codec, derived};
use crate::routing::model::catalog::Catalog;
use crate::routing::naming;

impl Change {
    pub(super) async fn mark_named_servers(&mut self) -> Result<()> {
        let mut last_key = 0;
        while let Some(rows) = codec::next_rows(&mut self.db, &mut last_key).await? {
            let (mut catalogs, mut changed) = (HashMap::default(), Vec::new());
            // A damaged store is migrated before its unreadable turns are deleted.
            for mut turn in rows.iter().flat_map(codec::turn_from).filter(|turn| turn.text().is_some()) {
                let mut pairs = std::mem::take(&mut turn.pairs);
                for hash in pairs.iter().flat_map(|pair| &pair.catalog) {
                    if !catalogs.contains_key(hash) {
                        catalogs.insert(hash.clone(), self.readable_catalog(hash).await?);
                    }
                }
                naming::mark(&turn, &mut pairs, |hash| catalogs[hash].clone());
                if pairs.iter().any(|pair| pair.is_named) {
                    turn.pairs = pairs;
                    changed.push(turn);
                }
            }
            self.save_turns(&derived::as_new(&changed)).await?;
        }
        Ok(())
    }

    async fn readable_catalog(&mut self, hash: &str) -> Result<Option<Arc<Catalog>>> {
        let select = sqlx::query_scalar("SELECT tools FROM catalogs WHERE hash = $1").bind(hash);
        let tools: Option<String> = select.fetch_optional(&mut *self.db).await?;
        let listing = tools.and_then(|tools| serde_json::from_str(&tools).ok());
        Ok(listing.map(|listing| Catalog::stored(hash, listing).into()))
    }
}
