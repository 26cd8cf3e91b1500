//! What every tool has in common: how it is described, who is offered it, and how it is called.

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::{self, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    face::{Call, arguments},
    request::{Permit, View},
};

/// A tool, whatever its types.
pub(super) struct Entry {
    pub name: &'static str,
    pub is_open: fn(&Call) -> bool,
    pub describe: fn() -> model::Tool,
    pub run: fn(View, JsonObject) -> BoxFuture<'static, Result<CallToolResult>>,
}

#[derive(PartialEq)]
pub(super) enum Effect {
    Reads,
    Adds,
    Destroys,
}

/// Implemented by a tool's arguments.
pub(super) trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const TITLE: &'static str;
    const DESCRIPTION: &'static str;
    const EFFECT: Effect;
    type Permit: Permit + Send;
    type Output: Serialize + JsonSchema + 'static;

    fn run(
        self,
        permit: Self::Permit,
        view: &View,
    ) -> impl Future<Output = Result<Self::Output>> + Send;

    /// What clients that ignore structured results show the model, if that is not the result's JSON.
    fn text(_: &Self::Output) -> Option<&str> {
        None
    }
}

pub(super) const fn entry<T: Tool>() -> Entry {
    Entry {
        name: T::NAME,
        is_open: Call::may::<T::Permit>,
        describe: describe::<T>,
        run: |view, arguments| run::<T>(view, arguments).boxed(),
    }
}

fn describe<T: Tool>() -> model::Tool {
    // A repeated write is known as one, so every tool is idempotent.
    let hints = ToolAnnotations::new()
        .read_only(T::EFFECT == Effect::Reads)
        .destructive(T::EFFECT == Effect::Destroys)
        .idempotent(true)
        .open_world(false);
    model::Tool::new(T::NAME, T::DESCRIPTION, JsonObject::new())
        .with_title(T::TITLE)
        .with_input_schema::<T>()
        .with_output_schema::<T::Output>()
        .with_annotations(hints)
}

async fn run<T: Tool>(view: View, arguments: JsonObject) -> Result<CallToolResult> {
    let permit = view.permit()?;
    let output = arguments::read::<T>(arguments)?.run(permit, &view).await?;
    let mut result =
        CallToolResult::structured(serde_json::to_value(&output).map_err(Error::internal)?);
    if let Some(text) = T::text(&output) {
        result.content = vec![ContentBlock::text(text)];
    }
    Ok(result)
}
