//! Memories and pages, as mem0 shows them.

use super::whom::run_of;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::wire::unsupported;
use crate::{
    agents::AgentReader, error::Result, face::arguments::short, memory::ScreenedMemory,
    page::Numbered, request::View,
};

/// Where an import leaves a row's categories, in its metadata.
pub(super) const IMPORTED_CATEGORIES: &str = "mem0_categories";
const FIELDS: [&str; 12] = [
    "id",
    "memory",
    "user_id",
    "agent_id",
    "run_id",
    "role",
    "metadata",
    "categories",
    "created_at",
    "updated_at",
    "expiration_date",
    "score",
];

/// Only for a caller who may read them.
pub(super) async fn memories(view: &View, memories: &[ScreenedMemory]) -> Result<Vec<Value>> {
    let ids = BTreeSet::from_iter(memories.iter().map(|memory| memory.agent_id));
    let agents = view
        .permit::<AgentReader>()?
        .agents_among(&Vec::from_iter(ids))
        .await?;
    let show = |memory: &ScreenedMemory| {
        let labels = memory
            .labels
            .iter()
            .map(|label| <&str>::from(label.category));
        let imported = memory.text.metadata[IMPORTED_CATEGORIES]
            .as_array()
            .into_iter()
            .flatten();
        json!({
            "id": memory.id,
            "memory": memory.text.content,
            "user_id": memory.actor_id.as_ref().filter(|actor| run_of(actor).is_none()),
            "agent_id": agents.iter().find(|agent| agent.id == memory.agent_id).map(|agent| &agent.name),
            "run_id": memory.session_id,
            "role": memory.role,
            "metadata": memory.text.metadata,
            "categories": Vec::from_iter(labels.chain(imported.filter_map(Value::as_str))),
            "created_at": memory.observed_at,
            "updated_at": memory.updated_at,
            "expiration_date": memory.expires_at.map(|end| end.date_naive()),
        })
    };
    Ok(memories.iter().map(show).collect())
}

/// Keeps only the fields that were asked for, if any were.
pub(super) fn narrow(memories: &mut [Value], fields: Option<&[String]>) -> Result<()> {
    let Some(fields) = fields else { return Ok(()) };
    if let Some(unknown) = fields
        .iter()
        .find(|field| !FIELDS.contains(&field.as_str()))
    {
        return Err(unsupported(
            &format!("fields: {}", short(unknown)),
            &format!("a memory has {}", FIELDS.join(", ")),
        ));
    }
    memories
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|memory| memory.retain(|field, _| fields.contains(field)));
    Ok(())
}

pub(super) fn page(
    path: &str,
    Numbered { skip, size }: Numbered,
    total: u64,
    results: Vec<Value>,
) -> Value {
    let link = |number: u64| format!("{path}?page={number}&page_size={size}");
    let mut page = json!({
        "count": total,
        "next": (skip + size < total).then(|| link(skip / size + 2)),
        "previous": (skip > 0).then(|| link(skip / size)),
    });
    page["results"] = results.into();
    page
}
