//! mem0's hosted API, as far as its clients' calls have a meaning here. `docs/mem0.md` lists what differs.

mod add;
mod change;
mod entities;
mod events;
mod filter;
mod read;
mod shape;
mod whom;
mod wire;

use axum::http::{Method, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use self::wire::Sent;
use crate::face::arguments::short;
use crate::{
    error::{Code, Error, Result},
    face::Call,
    org::Member,
};

/// Answers one request that has been signed in.
pub async fn answer(call: &Call, method: &Method, uri: &Uri, body: &[u8]) -> Result<Value> {
    let path = uri.path();
    let segments = path
        .strip_suffix('/')
        .unwrap_or(path)
        .split('/')
        .skip(1)
        .map(|segment| percent_decode_str(segment).decode_utf8());
    let segments: Vec<_> = segments
        .collect::<Result<_, _>>()
        .map_err(|_| Code::BadInput.error("the path is not valid UTF-8"))?;
    let sent = Sent::read(uri.query().unwrap_or_default(), body)?;
    macro_rules! run {
        ($name:literal, $work:expr) => {
            call.run(concat!("mem0.", $name), Box::pin($work)).await
        };
    }
    match (
        method.as_str(),
        &Vec::from_iter(segments.iter().map(AsRef::as_ref))[..],
    ) {
        ("GET", ["v1", "ping"]) => run!("ping", ping(call, sent)),
        ("POST", ["v3", "memories", "add"]) => run!("add", add::add(call, sent)),
        ("POST", ["v3", "memories", "search"]) => run!("search", read::search(call, sent)),
        ("POST", ["v3", "memories"]) => run!("get_all", read::list(call, sent)),
        ("GET", ["v1", "memories", id]) => run!("get", read::get(call, id, sent)),
        ("GET", ["v1", "memories", id, "history"]) => {
            run!("history", read::history(call, id, sent))
        }
        ("PUT", ["v1", "memories", id]) => run!("update", change::update(call, id, sent)),
        ("DELETE", ["v1", "memories", id]) => run!("delete", change::delete(call, id, sent)),
        ("DELETE", ["v1", "memories"]) => run!("delete_all", change::delete_all(call, sent)),
        ("PUT", ["v1", "batch"]) => run!("batch_update", change::batch_update(call, sent)),
        ("DELETE", ["v1", "batch"]) => run!("batch_delete", change::batch_delete(call, sent)),
        ("POST", ["v1", "feedback"]) => run!("feedback", change::feedback(call, sent)),
        ("GET", ["v1", "entities"]) => run!("users", entities::list(call, sent)),
        ("DELETE", ["v1" | "v2", "entities", kind, name]) => {
            run!("delete_users", entities::delete(call, kind, name, sent))
        }
        ("GET", ["v1", "event", id]) => run!("event", events::get(call, id, sent)),
        ("GET", ["v1", "events"]) => run!("events", events::list(call, sent)),
        (method, path) => Err(wire::unsupported(
            &format!(
                "{} /{}",
                short(method),
                short(&path[..path.len().min(3)].join("/"))
            ),
            "memward has add, search, get_all, get, history, update, delete, delete_all, batches, feedback, users, \
 delete_users and events, as mem0ai 2.2 from PyPI and 3.3 from npm send them",
        )),
    }
}

/// Clients keep the two ids only to name a project, and an org here has no projects.
async fn ping(call: &Call, sent: Sent) -> Result<Value> {
    sent.nothing()?;
    let org = call
        .view(None, async |view| view.permit::<Member>()?.org().await)
        .await?;
    Ok(json!({"status": "ok", "org_id": org.id, "project_id": org.id, "user_email": null}))
}

/// An error's body, with its fields under mem0's names.
pub fn refusal(error: &Error) -> Value {
    const NAMES: &[(&str, &str)] = &[
        ("memoryId:", "memory_id:"),
        ("].id:", "].memory_id:"),
        ("filter.sessionId", "run_id"),
        ("gte and lte take", "gt, gte, lt and lte take"),
        ("Memward-Actor: this", "user_id, Memward-Actor: this"),
        ("actorId:", "user_id:"),
        ("agent:", "agent_id:"),
        ("sessionId:", "run_id:"),
        ("filter.anyOf, filter.not:", "filters:"),
        ("filter.metadata", "filters.metadata"),
        ("minScore:", "threshold:"),
    ];
    let detail = match error.code {
        Code::ActorRequired => "user_id: there are private memories here, so say whose you mean, or give shared=true for those that belong to no user".into(),
        _ => NAMES.iter().fold(error.message.to_string(), |message, (ours, theirs)| message.replacen(ours, theirs, 1)),
    };
    json!({"detail": detail, "code": <&str>::from(error.code)})
}
