//! Listing and deleting users and agents.

use super::whom::run_of;
use serde_json::{Value, json};

use super::{
    change, events, shape,
    wire::{MAX_ITEMS, Sent, unsupported},
};
use crate::face::arguments::short;
use crate::{
    agents::AgentReader,
    erasure::{ActorEraser, AgentEraser},
    error::{Code, Result},
    face::Call,
    memory::{Reader, read::filter::Filter},
    page::Numbered,
    tenant::ActorId,
};

/// Agents and then users, as one list. The clients' `reset` reads only its first page, and an agent's users go with it.
pub(super) async fn list(call: &Call, mut sent: Sent) -> Result<Value> {
    let page = sent.page(MAX_ITEMS as u32)?;
    sent.nothing()?;
    call.view(None, async |view| {
        let (reader, agents) = (view.permit::<Reader>()?, view.permit::<AgentReader>()?.numbered_agents(page).await?);
        let rest = Numbered { skip: page.skip.saturating_sub(agents.total), size: page.size - agents.items.len() as u64 };
        let users = reader.numbered_actors(rest).await?;
        let counts = futures::future::try_join_all(agents.items.iter().map(|agent| reader.memory_count(agent.id))).await?;
        let entity = |kind: &str, name: &str, memories: i64| json!({"id": name, "name": name, "type": kind, "total_memories": memories});
        let results = agents.items.iter().zip(counts).map(|(agent, count)| entity("agent", &agent.name, count));
        let results = results.chain(users.items.iter().map(|user| match run_of(&user.id) { Some(run) => entity("run", run, user.memory_count), None => entity("user", &user.id, user.memory_count) }));
        Ok(shape::page("/v1/entities/", page, agents.total + users.total, results.collect()))
    }).await
}

pub(super) async fn delete(call: &Call, kind: &str, name: &str, sent: Sent) -> Result<Value> {
    sent.nothing()?;
    if name == "*" {
        return Err(unsupported(
            &format!("{}_id: *", short(kind)),
            "name each one that you mean",
        ));
    }
    call.view(None, async |view| {
        let receipt = match kind {
            "user" => view.permit::<ActorEraser>()?.erase_actor(&ActorId::parse("user_id", name)?, call.deadline()).await?,
            "agent" => {
                let eraser = view.permit::<AgentEraser>()?;
                // On a snapshot of its own, which has let go of its connection before the erasure takes one.
                let agent = call.view(None, async |view| view.permit::<AgentReader>()?.agent_named(name).await).await?;
                eraser.erase_agent(agent.ok_or_else(|| Code::NotFound.error("agent_id: no such agent"))?.id, call.deadline()).await?
            }
            "run" => return change::forget(&view, None, Filter { session_id: Some(name.into()), ..Filter::default() }).await,
            _ => return Err(unsupported("this type of entity", "there are users, agents and runs")),
        };
        Ok(json!({"message": format!("The {kind} was erased."), "event_id": events::FINISHED, "receipt": receipt}))
    }).await
}
