//! A person's word on which tool was right.

use anyhow::Result;

use super::Store;
use crate::system;

impl Store {
    /// A tool, none, or no label any more. False if there is no such turn, or its server has never offered that tool.
    pub async fn label(&self, turn: i64, server: &str, label: Option<Option<&str>>) -> Result<bool> {
        let mut change = self.change().await?;
        let pair =
            sqlx::query_scalar("SELECT catalog FROM pairs WHERE turn = $1 AND server = $2").bind(turn).bind(server);
        let Some(listed): Option<Option<String>> = pair.fetch_optional(&mut *change.db).await? else {
            return Ok(false);
        };
        let catalogs =
            [change.catalog_for(server, listed.as_deref(), None).await?, change.catalog_for(server, None, None).await?];
        if label.flatten().is_some_and(|tool| catalogs.iter().flatten().all(|catalog| catalog.tool(tool).is_none())) {
            return Ok(false);
        }
        sqlx::query("DELETE FROM labels WHERE turn = $1 AND server = $2")
            .bind(turn)
            .bind(server)
            .execute(&mut *change.db)
            .await?;
        if let Some(tool) = label {
            let insert = sqlx::query("INSERT INTO labels VALUES ($1, $2, $3, $4)").bind(turn).bind(server);
            insert.bind(tool).bind(system::now()).execute(&mut *change.db).await?;
        }
        change.commit().await.map(|()| true)
    }
}
