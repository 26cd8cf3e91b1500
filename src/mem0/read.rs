//! Searching, listing and getting memories.

use super::wire::period;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    shape,
    whom::Selection,
    wire::{Sent, memory_id, no_such_memory, output_format, unsupported},
};
use crate::{
    error::Result,
    face::Call,
    memory::{
        Agents, Reader, Status,
        search::{DEFAULT_TOP, Mode, Search},
    },
    page,
};

/// The arguments that a search and a list have in common.
#[derive(Deserialize)]
struct Common {
    filters: Option<Value>,
    metadata: Option<Value>,
    categories: Option<Value>,
    start_date: Option<Value>,
    end_date: Option<Value>,
    shared: Option<bool>,
    latest_only: Option<bool>,
    show_expired: Option<bool>,
    fields: Option<Vec<String>>,
    output_format: Option<String>,
}

fn selection(call: &Call, sent: &mut Sent) -> Result<(Selection, Option<Vec<String>>)> {
    let given: Common = sent.take(&[
        "filters",
        "metadata",
        "categories",
        "start_date",
        "end_date",
        "shared",
        "latest_only",
        "show_expired",
        "fields",
        "output_format",
    ])?;
    if given.show_expired == Some(true) {
        return Err(unsupported(
            "show_expired",
            "a memory is deleted when it expires",
        ));
    }
    output_format(given.output_format)?;
    let bound = |field, operator: &str, date: Option<Value>| {
        date.map(|date| period(field, &date).map(|_| json!({"created_at": {operator: date}})))
            .transpose()
    };
    let trees = [
        given.filters.filter(|tree| *tree != json!({})),
        given
            .metadata
            .filter(|values| *values != json!({}))
            .map(|values| json!({"metadata": values})),
        given.categories.map(|names| json!({"categories": names})),
        bound("start_date", "gte", given.start_date)?,
        bound("end_date", "lte", given.end_date)?,
    ];
    let mut selection = Selection::of(
        call,
        &Vec::from_iter(trees.into_iter().flatten()),
        given.shared,
    )?;
    selection.filter.statuses =
        (given.latest_only == Some(false)).then(|| vec![Status::Active, Status::Superseded]);
    Ok((selection, given.fields))
}

pub(super) async fn search(call: &Call, mut sent: Sent) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        query: String,
        top_k: Option<i32>,
        threshold: Option<f64>,
        keyword_search: Option<bool>,
        rerank: Option<bool>,
    }
    let (selection, fields) = selection(call, &mut sent)?;
    let given: Arguments = sent.rest()?;
    if given.rerank == Some(true) {
        return Err(unsupported(
            "rerank",
            "every search is ranked by meaning, words, time and context together",
        ));
    }
    call.view(selection.user.as_ref(), async |view| {
        let (reader, mut filter) = (view.permit::<Reader>()?, selection.confirmed(call).await?);
        // The request is narrowed to this user already, which leaves in the shared memories too.
        filter.actor.take_if(|_| selection.user.is_some());
        let agents = Agents::From(Selection::take_agent(&mut filter));
        let found = reader
            .search(Search {
                mode: if given.keyword_search == Some(false) {
                    Mode::Vector
                } else {
                    Mode::Hybrid
                },
                filter,
                all_actors: selection.has_several,
                first: page::size("top_k", given.top_k, DEFAULT_TOP)?,
                min_score: given.threshold,
                ..Search::of(agents, given.query)
            })
            .await?;
        let mut results = shape::memories(
            &view,
            &Vec::from_iter(found.hits.iter().map(|hit| hit.memory.clone())),
        )
        .await?;
        results
            .iter_mut()
            .zip(&found.hits)
            .for_each(|(result, hit)| result["score"] = hit.score.into());
        shape::narrow(&mut results, fields.as_deref())?;
        let notices = Some(found.notices()).filter(|notices| !notices.is_empty());
        Ok(Value::from_iter(
            [("results", Value::from(results))]
                .into_iter()
                .chain(notices.map(|notices| ("notices", notices.into()))),
        ))
    })
    .await
}

pub(super) async fn list(call: &Call, mut sent: Sent) -> Result<Value> {
    let (page, (selection, fields)) = (sent.page(100)?, selection(call, &mut sent)?);
    sent.nothing()?;
    call.view(selection.user.as_ref(), async |view| {
        let listed = view
            .permit::<Reader>()?
            .numbered(&selection.confirmed(call).await?, page)
            .await?;
        let mut results = shape::memories(&view, &listed.items).await?;
        shape::narrow(&mut results, fields.as_deref())?;
        Ok(shape::page("/v3/memories/", page, listed.total, results))
    })
    .await
}

pub(super) async fn get(call: &Call, id: &str, sent: Sent) -> Result<Value> {
    sent.nothing()?;
    call.view(None, async |view| {
        let memory = view.permit::<Reader>()?.memory(memory_id(id)?).await?;
        shape::memories(&view, memory.as_slice())
            .await?
            .pop()
            .ok_or_else(no_such_memory)
    })
    .await
}

/// An entry for each revision, oldest first.
pub(super) async fn history(call: &Call, id: &str, sent: Sent) -> Result<Value> {
    sent.nothing()?;
    call.view(None, async |view| {
        let reader = view.permit::<Reader>()?;
        let current = reader
            .memory(memory_id(id)?)
            .await?
            .ok_or_else(no_such_memory)?;
        let mut revisions = reader
            .history(&current, None, current.revision as usize)
            .await?;
        revisions.reverse();
        revisions.push(current);
        let (mut entries, mut old) = (shape::memories(&view, &revisions).await?, Value::Null);
        for (entry, revision) in entries.iter_mut().zip(&revisions) {
            let text = entry
                .as_object_mut()
                .and_then(|entry| entry.shift_remove("memory"))
                .unwrap_or_default();
            entry["memory_id"] = entry["id"].take();
            entry["id"] = format!("{}:{}", revision.id, revision.revision).into();
            entry["event"] = if revision.revision == 1 {
                "ADD"
            } else {
                "UPDATE"
            }
            .into();
            entry["old_memory"] = std::mem::replace(&mut old, text.clone());
            entry["new_memory"] = text;
        }
        Ok(entries.into())
    })
    .await
}
