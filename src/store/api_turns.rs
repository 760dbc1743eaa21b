//! Finished turns that a host tells of.

use anyhow::Result;
use sqlx::Row;

use super::conversations::conversation;
use super::pairs::NewPair;
use super::turns::TurnRow;
use super::{Change, Store};
use crate::routing::conversation::{Step, is_unique_name};
use crate::routing::joining::{self, Known, TELLING_DELAY};
use crate::routing::turn::{ApiTurn, Route};

impl Store {
    /// Stores all of the turns or none. Returns how many were new.
    pub async fn add_turns(&self, turns: &[ApiTurn]) -> Result<usize> {
        self.check_room().await?;
        let mut change = self.change().await?;
        let mut added = 0;
        for turn in turns {
            added += usize::from(change.add_turn(turn).await?);
        }
        change.commit().await?;
        self.settle(crate::system::now()).await?;
        Ok(added)
    }
}

impl Change {
    async fn add_turn(&mut self, told: &ApiTurn) -> Result<bool> {
        let own_name =
            |session: &str| conversation(&["api", if is_unique_name(session) { "" } else { &self.home }, session]);
        let conversation = told.session.as_deref().and_then(own_name);
        if told.is_withheld {
            return self.end_conversation(conversation.as_deref(), told.at).await.map(|()| false);
        }
        let (id, session, text) = (Some(told.id.clone()), told.session.clone(), told.text.clone());
        let known = Known { source: told.source, id, session, text, last_at: told.at };
        if self
            .turns_with_id(&told.id, told.session.as_deref(), None)
            .await?
            .iter()
            .any(|stored| joining::is_repeat(&stored.known, &known))
        {
            return Ok(false);
        }
        let builtin = told.builtin.as_ref().map(serde_json::to_string).transpose()?;
        let turn = TurnRow { conversation, builtin, ..TurnRow::new(known, told.host.clone()) };
        let turn = self.insert_turn(turn, &told.id, told.at, &told.calls).await?;
        if let Some(reply) = &told.reply {
            self.save_reply(turn.key, reply).await?;
        }
        self.note_builtins(
            &turn,
            told.calls.iter().filter(|call| call.server.is_none()).map(|call| call.tool.as_str()),
        )
        .await?;
        let mut calls = Vec::new();
        for call in &told.calls {
            let insert = "INSERT INTO calls (turn, server, tool, at, mishap) VALUES ($1, $2, $3, $4, $5) RETURNING key";
            let insert = sqlx::query_scalar(insert).bind(turn.key).bind(&call.server).bind(&call.tool).bind(told.at);
            let insert = insert.bind(call.mishap.map(|mishap| mishap.to_string()));
            calls.push((insert.fetch_one(&mut *self.db).await?, call));
        }
        for server in &told.servers {
            let here: Vec<&(i64, &Step)> = calls.iter().filter(|call| call.1.server.as_ref() == Some(server)).collect();
            let tools: Vec<&str> = here.iter().map(|call| call.1.tool.as_str()).collect();
            let route = Route::of(here.len(), calls.len());
            self.note_server(server, None).await?;
            self.put_pair(NewPair { is_watched: true, ..NewPair::new(&turn, server, route, &tools) }).await?;

            let is_seen = |seen: &TurnRow| {
                seen.writer.is_some() && seen.merged_into.is_none() && joining::is_told_turn(&turn.known, &seen.known)
            };
            match self.turns_with_id(&told.id, told.session.as_deref(), Some(server)).await?.into_iter().find(is_seen) {
                Some(seen) => self.merge_by_id(&seen, turn.key, server).await?,
                None => {
                    for &&(key, call) in &here {
                        self.find_seen(&turn, server, &call.tool, key).await?;
                    }
                }
            }
        }
        Ok(true)
    }

    /// Merges into `told` the turn of the wire call that one of its calls stands for, if an edge saw it.
    async fn find_seen(&mut self, told: &TurnRow, server: &str, tool: &str, call: i64) -> Result<()> {
        let at = told.known.last_at;
        let candidates = sqlx::query(
            "SELECT calls.key AS call, calls.at AS call_at, turns.* FROM calls JOIN turns ON turns.key = calls.turn
             WHERE calls.joined = 0 AND calls.writer IS NOT NULL AND calls.server = $1 AND calls.tool = $2
               AND calls.at BETWEEN $3 AND $4
             ORDER BY calls.at DESC LIMIT 100",
        );
        for row in candidates.bind(server).bind(tool).bind(at - TELLING_DELAY).bind(at).fetch_all(&mut *self.db).await?
        {
            let seen = TurnRow::read(&row)?;
            let host_is_known = crate::hosts::is_known(seen.host.as_deref());
            if joining::is_told_call(&told.known, &seen.known, row.try_get("call_at")?, host_is_known) {
                return self.merge_by_call(&seen, told.key, server, [call, row.try_get("call")?]).await;
            }
        }
        Ok(())
    }
}
