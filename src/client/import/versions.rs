//! mem0 rows that an earlier import has stored, perhaps with another text.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{input::Input, source::Line};
use crate::client::Client;
use crate::page::MAX_ITEMS;

/// A row's agent, actor and id in mem0.
pub type Key = (Uuid, Option<String>, String);

pub fn key(input: &Input) -> Option<Key> {
    Some((
        input.agent_id?,
        input.actor_id.clone(),
        input.origin.as_ref()?.id.clone()?,
    ))
}

/// The memory that a row has become.
#[derive(Deserialize)]
pub struct Earlier {
    id: Uuid,
    status: String,
    revision: i32,
    content: String,
    metadata: Value,
    history: Vec<Value>,
}

/// What a row does to it.
pub enum Effect {
    Repeated,
    Updated,
    /// The memory has moved on since this version of the row.
    Outdated,
}

/// The newest memory for each of these lines that has one.
pub async fn find(client: &Client, lines: &[Line<Input>]) -> Result<HashMap<Key, Earlier>> {
    let mut by_owner = BTreeMap::<_, Vec<String>>::new();
    for (agent, actor, id) in lines
        .iter()
        .filter_map(|line| key(&line.entry))
        .filter(|key| !key.0.is_nil())
    {
        by_owner.entry((agent, actor)).or_default().push(id);
    }
    if by_owner.is_empty() {
        return Ok(HashMap::new());
    }
    let (mut declarations, mut fields, mut variables) = (String::new(), String::new(), Map::new());
    for (at, ((agent, actor), ids)) in by_owner.iter().enumerate() {
        let mut filter = actor
            .as_ref()
            .map_or(json!({"shared": true}), |actor| json!({"actorId": actor}));
        filter["statuses"] = json!(["ACTIVE", "SUPERSEDED"]);
        filter["metadata"] = json!([{"key": "mem0_id", "in": ids}]);
        variables.insert(format!("f{at}"), filter);
        declarations += &format!("$f{at}: MemoryFilter ");
        let first = MAX_ITEMS.min(4 * ids.len());
        fields += &format!(
            "f{at}: memories(agentId: \"{agent}\", filter: $f{at}, first: {first}) {{ nodes {{ ...Earlier }} }} "
        );
    }
    let query = format!(
        "query({declarations}) {{ {fields} }} fragment Earlier on Memory {{ id status revision content metadata history {{ content }} }}"
    );
    let mut data = client
        .call_for_all(&query, variables)
        .await
        .context("cannot look for rows that were imported before")?;
    let mut found = HashMap::new();
    for (at, (agent, actor)) in by_owner.into_keys().enumerate() {
        for earlier in Vec::<Earlier>::deserialize(data[format!("f{at}")]["nodes"].take())? {
            let id = earlier.metadata["mem0_id"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            found.entry((agent, actor.clone(), id)).or_insert(earlier);
        }
    }
    Ok(found)
}

impl Earlier {
    /// Brings the memory up to this row, unless it is further on.
    pub async fn update(&self, client: &Client, input: &Input, is_dry_run: bool) -> Result<Effect> {
        let Some(origin) = &input.origin else {
            return Ok(Effect::Repeated);
        };
        let stored_at = DateTime::<Utc>::deserialize(&self.metadata["mem0_updated_at"]).ok();
        let redacted = crate::pii::redact_pii(&input.content).text;
        let says = |text: &str| text == input.content || text == redacted;
        let is_newer = origin.updated_at > stored_at;
        let is_active = self.status == "ACTIVE";
        if says(&self.content) && !is_newer && !(origin.is_replaced && is_active) {
            return Ok(Effect::Repeated);
        }
        let said_before = self
            .history
            .iter()
            .any(|past| past["content"].as_str().is_some_and(says));
        if !is_active
            || origin.updated_at < stored_at
            || said_before && !is_newer && !says(&self.content)
        {
            return Ok(Effect::Outdated);
        }
        if is_dry_run {
            return Ok(Effect::Updated);
        }
        let change = Change {
            id: self.id,
            content: Some(&input.content),
            metadata: input.metadata.as_deref(),
            expires_at: Some(input.expires_at),
            superseded: origin.is_replaced,
        };
        let is_same = change.send(client).await? == Some(self.revision) && !origin.is_replaced;
        Ok(if is_same {
            Effect::Repeated
        } else {
            Effect::Updated
        })
    }
}

/// An `UpdateMemoryInput`.
#[derive(Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    id: Uuid,
    content: Option<&'a str>,
    metadata: Option<&'a serde_json::value::RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Option<DateTime<Utc>>>,
    superseded: bool,
}

impl Change<'_> {
    /// Returns the memory's revision, unless the change was quarantined.
    async fn send(self, client: &Client) -> Result<Option<i32>> {
        let update = "mutation($input: UpdateMemoryInput!) { result: updateMemory(input: $input) { revision } }";
        let result: Option<HashMap<String, i32>> = client
            .call(update, HashMap::from([("input", self)]))
            .await?;
        Ok(result.and_then(|mut fields| fields.remove("revision")))
    }
}

/// Marks a memory that has just been stored as one that no longer holds.
pub async fn supersede(client: &Client, id: Uuid) -> Result<()> {
    Change {
        id,
        superseded: true,
        ..Change::default()
    }
    .send(client)
    .await
    .map(drop)
}
