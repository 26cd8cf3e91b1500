//! What every root field gets: a deadline, and a failure that costs its siblings nothing.

use std::borrow::Cow;

use async_graphql::{
    ContainerType, Context, ContextSelectionSet, ObjectType, OutputType, Positioned, ServerResult,
    Value,
    parser::types::{Field, OperationType},
    registry::Registry,
    resolver_utils::resolve_container,
};
use tokio::time::{Instant, timeout_at};

use super::once;
use crate::error::Code;

/// The largest has thousands of passages.
const TIME_TO_EMBED_A_DOCUMENT: std::time::Duration = std::time::Duration::from_secs(270);

/// When a request's unfinished fields are given up.
#[derive(Clone, Copy)]
pub struct Deadline(pub Instant);

/// async-graphql lets a resolver's error null the parent, which at the root would also discard the
/// results of mutations that have been committed. Root fields are all nullable, so it stops here.
#[derive(Default)]
pub struct Root<T>(T);

impl<T: ContainerType> ContainerType for Root<T> {
    async fn resolve_field(&self, ctx: &Context<'_>) -> ServerResult<Option<Value>> {
        let whole;
        let mut ctx = ctx.clone();
        if ctx.query_env.operation.node.ty == OperationType::Mutation {
            // The first value under a key is the one that is kept.
            let Some(field) = once::claim(&ctx) else {
                return Ok(Some(Value::Null));
            };
            whole = field;
            ctx.item = &whole;
        }
        let Deadline(mut deadline) = *ctx.data_unchecked();
        if ctx.item.node.name.node == "putDocument" {
            deadline += TIME_TO_EMBED_A_DOCUMENT;
        }
        let late = || {
            let error = Code::LimitExceeded
                .error("the request's deadline passed before this field finished");
            Err(async_graphql::Error::from(error).into_server_error(ctx.item.pos))
        };
        let resolved = if Instant::now() < deadline {
            timeout_at(deadline, Box::pin(self.0.resolve_field(&ctx)))
                .await
                .unwrap_or_else(|_| late())
        } else {
            late()
        };
        Ok(resolved.unwrap_or_else(|error| {
            ctx.add_error(if error.path.is_empty() {
                ctx.set_error_path(error)
            } else {
                error
            });
            Some(Value::Null)
        }))
    }
}

impl<T: ContainerType> OutputType for Root<T> {
    fn type_name() -> Cow<'static, str> {
        T::type_name()
    }

    fn create_type_info(registry: &mut Registry) -> String {
        T::create_type_info(registry)
    }

    async fn resolve(
        &self,
        ctx: &ContextSelectionSet<'_>,
        _: &Positioned<Field>,
    ) -> ServerResult<Value> {
        resolve_container(ctx, self).await
    }
}

impl<T: ObjectType> ObjectType for Root<T> {}
