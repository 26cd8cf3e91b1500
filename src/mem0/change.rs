//! Updating, deleting and voting on memories.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::{
    events, shape,
    whom::Selection,
    wire::{MAX_ITEMS, Sent, expiry, given, memory_id, no_such_memory, unsupported},
};
use crate::memory::write::input::MAX_CONTENT_BYTES;
use crate::{
    check,
    error::{Code, Error, Result},
    face::Call,
    memory::{
        Deleter, Reader, Status, Writer,
        read::filter::Filter,
        write::{Change, Forgetting, input::Fields},
    },
    request::View,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Update {
    /// Only in a batch.
    memory_id: Option<String>,
    text: Option<String>,
    metadata: Option<Map<String, Value>>,
    #[serde(default, deserialize_with = "given")]
    expiration_date: Option<Value>,
}

impl Update {
    fn read(self, in_path: Option<&str>) -> Result<Change> {
        self.text
            .iter()
            .try_for_each(|text| check::filled("text", text, MAX_CONTENT_BYTES))?;
        if self.text.is_none() && self.metadata.is_none() && self.expiration_date.is_none() {
            return Err(Code::BadInput.error("text, metadata, expiration_date: give at least one"));
        }
        let id = self
            .memory_id
            .as_deref()
            .xor(in_path)
            .ok_or_else(|| Code::BadInput.error("memory_id: give it once"))?;
        Ok(Change {
            id: memory_id(id)?,
            fields: Fields {
                content: self.text,
                metadata: self.metadata.map(Value::Object),
                ..Fields::default()
            },
            expires_at: self.expiration_date.as_ref().map(expiry).transpose()?,
            ..Change::default()
        })
    }
}

pub(super) async fn update(call: &Call, id: &str, sent: Sent) -> Result<Value> {
    let change = sent.rest::<Update>()?.read(Some(id))?;
    call.view(None, async |view| match view.permit::<Writer>()?.update(change).await? {
        Some(memory) if call.may::<Reader>() => Ok(shape::memories(&view, &[memory]).await?.swap_remove(0)),
        Some(memory) => Ok(json!({"id": memory.id})),
        None => Ok(json!({"id": id, "message": "The memory is held for review, and cannot be found meanwhile."})),
    }).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch<T> {
    memories: Vec<T>,
}

/// Each is a write of its own, in order.
pub(super) async fn batch_update(call: &Call, sent: Sent) -> Result<Value> {
    let Batch::<Update> { memories } = sent.rest()?;
    check::at_most("memories", memories.len(), MAX_ITEMS)?;
    let read = |(at, update): (usize, Update)| {
        update
            .read(None)
            .map_err(|error| error.at(at).in_list("memories"))
    };
    let changes: Vec<_> = memories
        .into_iter()
        .enumerate()
        .map(read)
        .collect::<Result<_>>()?;
    call.view(None, async |view| {
        let (writer, count, mut held) = (view.permit::<Writer>()?, changes.len(), 0);
        for (at, change) in changes.into_iter().enumerate() {
            let stopped = |error: Error| Error {
                message: format!(
                    "memories[{at}].{error}; the {at} before it were updated, and no others"
                )
                .into(),
                ..error
            };
            held += usize::from(writer.update(change).await.map_err(stopped)?.is_none());
        }
        let held = if held > 0 {
            format!(" {held} of them are held for review.")
        } else {
            String::new()
        };
        Ok(json!({"message": format!("Updated {count} memories.{held}")}))
    })
    .await
}

pub(super) async fn delete(call: &Call, id: &str, sent: Sent) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        delete_linked: Option<bool>,
    }
    let lineage = sent.rest::<Arguments>()?.delete_linked == Some(true);
    match call
        .view(None, async |view| {
            view.permit::<Deleter>()?
                .forget(memory_id(id)?, lineage)
                .await
        })
        .await?
    {
        true => Ok(json!({"message": "The memory was deleted."})),
        false => Err(no_such_memory()),
    }
}

pub(super) async fn batch_delete(call: &Call, sent: Sent) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Named {
        memory_id: Uuid,
    }
    let Batch::<Named> { memories } = sent.rest()?;
    check::at_most("memories", memories.len(), MAX_ITEMS)?;
    if memories.is_empty() {
        return Err(Code::BadInput.error("memories: give at least one"));
    }
    let ids = memories.iter().map(|named| named.memory_id).collect();
    call.view(None, async |view| {
        forget(&view, Some(ids), Filter::default()).await
    })
    .await
}

pub(super) async fn delete_all(call: &Call, mut sent: Sent) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        metadata: Option<Value>,
        shared: Option<bool>,
    }
    let (mut trees, Arguments { metadata, shared }) = (sent.entities()?, sent.rest()?);
    trees.extend(metadata.map(|values| json!({"metadata": values})));
    let selection = Selection::of(call, &trees, shared)?;
    call.view(selection.user.as_ref(), async |view| {
        forget(&view, None, selection.confirmed(call).await?).await
    })
    .await
}

/// Forgets superseded memories along with the current ones.
pub(super) async fn forget(view: &View, ids: Option<Vec<Uuid>>, filter: Filter) -> Result<Value> {
    let filter = Filter {
        statuses: Some(vec![Status::Active, Status::Superseded]),
        ..filter
    };
    let count = view
        .permit::<Deleter>()?
        .forget_many(Forgetting {
            agent: None,
            ids,
            filter,
            is_dry_run: false,
        })
        .await?;
    Ok(json!({"message": format!("Deleted {count} memories."), "event_id": events::FINISHED}))
}

pub(super) async fn feedback(call: &Call, sent: Sent) -> Result<Value> {
    #[derive(Deserialize, serde::Serialize, PartialEq)]
    #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
    enum Feedback {
        Positive,
        Negative,
        VeryNegative,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Arguments {
        memory_id: String,
        feedback: Option<Feedback>,
        feedback_reason: Option<String>,
    }
    let given: Arguments = sent.rest()?;
    if given
        .feedback_reason
        .is_some_and(|reason| !reason.is_empty())
    {
        return Err(unsupported(
            "feedback_reason",
            "a vote holds no text, so send the feedback without it",
        ));
    }
    let (id, helpful) = (
        memory_id(&given.memory_id)?,
        given
            .feedback
            .as_ref()
            .map(|feedback| *feedback == Feedback::Positive),
    );
    call.view(None, async |view| {
        view.permit::<Writer>()?.vote(id, helpful).await
    })
    .await?;
    Ok(json!({"id": id, "feedback": given.feedback}))
}
