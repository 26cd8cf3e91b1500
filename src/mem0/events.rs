//! Events. Only an extraction goes on after its call, so every other event's id says all there is to know of it.

use serde_json::{Value, json};
use uuid::Uuid;

use super::{shape, wire::Sent};
use crate::{
    error::{Code, Result},
    extraction::{Extraction, ExtractionReader, Status},
    face::Call,
    memory::{Reader, ScreenedMemory},
    page::MAX_ITEMS,
    request::View,
};

/// The event of a call that finished before it answered, and stored nothing.
pub(super) const FINISHED: Uuid = Uuid::nil();

/// The event of a call that stored these: their ids.
pub(super) fn of_stored(memories: &[ScreenedMemory]) -> String {
    match memories {
        [] => FINISHED.to_string(),
        _ => Vec::from_iter(memories.iter().map(|memory| memory.id.to_string())).join("_"),
    }
}

pub(super) fn added(memories: &[ScreenedMemory]) -> Value {
    let one = |memory: &ScreenedMemory| json!({"id": memory.id, "event": "ADD", "memory": memory.text.content, "data": {"memory": memory.text.content}});
    memories.iter().map(one).collect()
}

pub(super) async fn get(call: &Call, id: &str, sent: Sent) -> Result<Value> {
    sent.nothing()?;
    let unknown = || Code::NotFound.error("event_id: no such event");
    let ids: Vec<_> = id
        .splitn(MAX_ITEMS, '_')
        .map(Uuid::try_parse)
        .collect::<Result<_, _>>()
        .map_err(|_| unknown())?;
    call.view(None, async |view| {
        let extractions = view.permit::<ExtractionReader>()?;
        if ids == [FINISHED] {
            return Ok(json!({"id": id, "status": "SUCCEEDED", "results": []}));
        }
        if let Some(extraction) = extractions.extraction(ids[0]).await? {
            return of_extraction(&view, &extraction).await;
        }
        match &view.permit::<Reader>()?.memories_among(&ids).await?[..] {
            [] => Err(unknown()),
            stored => Ok(json!({"id": id, "event_type": "ADD", "status": "SUCCEEDED", "results": added(stored)})),
        }
    }).await
}

pub(super) async fn list(call: &Call, mut sent: Sent) -> Result<Value> {
    let page = sent.page(100)?;
    sent.nothing()?;
    call.view(None, async |view| {
        let listed = view.permit::<ExtractionReader>()?.numbered(page).await?;
        if let Ok(reader) = view.permit::<Reader>() {
            // One batch, from which the loader then answers each event.
            reader
                .memories_among(&Vec::from_iter(
                    listed.items.iter().flat_map(|one| one.facts.clone()),
                ))
                .await?;
        }
        let mut results = Vec::new();
        for extraction in &listed.items {
            results.push(of_extraction(&view, extraction).await?);
        }
        Ok(shape::page("/v1/events/", page, listed.total, results))
    })
    .await
}

/// A caller who may not read learns how it went, and not what it found.
async fn of_extraction(view: &View, extraction: &Extraction) -> Result<Value> {
    let results = match view.permit::<Reader>() {
        Ok(reader) => added(&reader.memories_among(&extraction.facts).await?),
        Err(_) => Value::Null,
    };
    let status = match Status::of(extraction) {
        Status::Pending => "PENDING",
        Status::Done => "SUCCEEDED",
        Status::Failed => "FAILED",
    };
    Ok(
        json!({"id": extraction.id, "event_type": "ADD", "status": status, "error": extraction.problem, "results": results}),
    )
}
