//! mem0 rows that an earlier import has stored, perhaps with another text.

use std::collections::BTreeSet;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{input::Input, source::Line};
use crate::client::Client;
use crate::page::MAX_ITEMS;
use crate::pii;
use crate::tenant::ActorId;

/// A row's agent, actor and id in mem0.
pub type Key = (Uuid, Option<String>, String);

pub fn key(input: &Input) -> Option<Key> {
    // One that reads as personal data is redacted as it is stored, and cannot be looked for.
    let id = input
        .origin
        .as_ref()?
        .id
        .clone()
        .filter(|id| is_sound(id) && !pii::detect_pii(id).detected)?;
    let actor = input.actor_id.clone();
    actor
        .as_deref()
        .is_none_or(is_sound)
        .then_some((input.agent_id?, actor, id))
}

/// An id that the gateway would refuse is left to the write, whose error names the row.
fn is_sound(id: &str) -> bool {
    ActorId::parse("id", id).is_ok()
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

/// What comes of a row that is not stored as a new memory.
pub enum Effect {
    Repeated,
    Updated,
    /// The memory has moved on since this version of the row.
    Outdated,
    /// There is no memory, and the row has expired.
    Expired,
    /// There is no memory, and the row is not known to be from after its user was erased.
    Erased,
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
        // The first release stored a numeric id as a number.
        let numbers = ids
            .iter()
            .filter_map(|id| id.parse::<u64>().ok().map(Value::from));
        let spellings = Vec::from_iter(ids.iter().map(|id| json!(id)).chain(numbers));
        filter["metadata"] = json!([{"key": "mem0_id", "in": spellings}]);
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
            let id = &earlier.metadata["mem0_id"];
            let id = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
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
        let redacted = pii::redact_pii(&input.content).text;
        let says = |text: &str| text == input.content || text == redacted;
        let is_newer = origin.updated_at > stored_at;
        let is_active = self.status == "ACTIVE";
        // Two texts can be the same once redacted. The gateway tells them apart by their fingerprints.
        let is_same = if is_active && !is_dry_run {
            self.content == input.content
        } else {
            says(&self.content)
        };
        if is_same && !is_newer && !(origin.is_replaced && is_active) {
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

/// When each user of these mem0 rows was last erased, if the credential may know.
pub async fn erasures(
    client: &Client,
    lines: &[Line<Input>],
) -> Result<HashMap<String, DateTime<Utc>>> {
    let rows = lines.iter().filter(|line| line.entry.origin.is_some());
    let actors = BTreeSet::from_iter(
        rows.filter_map(|line| line.entry.actor_id.clone())
            .filter(|id| is_sound(id)),
    );
    if actors.is_empty() {
        return Ok(HashMap::new());
    }
    let viewer = &client
        .call_for_all("{ viewer { scopes agentId actorId } }", json!({}))
        .await?["viewer"];
    let may_erase = viewer["scopes"]
        .as_array()
        .is_some_and(|scopes| scopes.contains(&json!("memory:erase")));
    if !may_erase || !viewer["agentId"].is_null() || !viewer["actorId"].is_null() {
        return Ok(HashMap::new());
    }
    let declarations = String::from_iter((0..actors.len()).map(|at| format!("$a{at}: String ")));
    let fields = String::from_iter((0..actors.len()).map(|at| {
        format!("a{at}: erasures(actorId: $a{at}, last: 1) {{ nodes {{ erasedAt }} }} ")
    }));
    let variables = Map::from_iter(
        actors
            .iter()
            .enumerate()
            .map(|(at, actor)| (format!("a{at}"), json!(actor))),
    );
    let data = client
        .call_for_all(&format!("query({declarations}) {{ {fields} }}"), variables)
        .await?;
    let erased = |(at, actor)| {
        Some((
            actor,
            DateTime::deserialize(&data[format!("a{at}")]["nodes"][0]["erasedAt"]).ok()?,
        ))
    };
    Ok(actors.into_iter().enumerate().filter_map(erased).collect())
}
