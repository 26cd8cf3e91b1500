//! What a response says beside its data, under `extensions.notices`.

use std::sync::Arc;

use async_graphql::{Context, Response, Value, value};
use parking_lot::Mutex;

/// One request's notices.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<Vec<Value>>>);

impl Notices {
    /// Says something about the root field that is being resolved.
    pub(super) fn add(ctx: &Context<'_>, code: &str, message: String) {
        let field = ctx.item.node.response_key().node.as_str();
        if let Some(Self(notices)) = ctx.data_opt() {
            notices
                .lock()
                .push(value!({"code": code, "message": message, "path": [field]}));
        }
    }

    pub fn attach_to(&self, response: Response) -> Response {
        let notices = std::mem::take(&mut *self.0.lock());
        if notices.is_empty() {
            response
        } else {
            response.extension("notices", Value::List(notices))
        }
    }
}
