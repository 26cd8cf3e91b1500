//! Every field against every scope, with the scope table saying what to expect.

use memward::graphql::scopes::{self, TABLE};
use memward::request::Needs;
use memward::tenant::{Scope, Scopes};
use strum::VariantArray;

use super::cases::{CASES, Victim};
use crate::support::{Answer, App, Client, Socket, json, text};

/// For each type that has a guarded field: a scope that reaches it, and how.
#[rustfmt::skip]
const ROUTES: &[(&str, Scope, &str)] = &[
    ("Memory", Scope::MemoryWrite, "mutation { feedback(input: {memoryId: $memory, helpful: true}) { $field } }"),
    ("Memory", Scope::MemoryReview, "query { conflicts { nodes { existing { $field } } } }"),
    ("Extraction", Scope::MemoryWrite, "query { extraction(id: $other) { $field } }"),
    ("Agent", Scope::AgentManage, "query { agent(id: $agent) { $field } }"),
];

/// The types of which every field needs only its parent. Connections and edges are such too.
#[rustfmt::skip]
const OPEN_TYPES: &[&str] = &[
    "Actor", "AddMessagesResult", "Document", "Recall", "ActorCount", "OrgAccount", "PiiTrial", "Usage", "UsageDay",
    "AgentCount", "ApiKey", "AuditCheckpoint", "AuditEntry", "AuditLeaf", "AuditVerdict",
    "BreakGlassGrant", "BreakGlassRequest", "Bucket", "CategoryCount", "Conflict", "CreatedOrg",
    "ErasureReceipt", "ExportPage", "IssuedApiKey", "IssuedToken", "Label", "MemoryRevision", "Org",
    "NeverRedact", "OrgPolicy", "PageInfo", "PiiDetection", "PiiMatch", "PiiPolicy", "PiiRedaction",
    "QuarantinedMemory", "RedactionCount", "Relationship", "RememberResult", "RestoreResult",
    "ScoreExplanation", "SearchHit", "Stats", "StatusCount", "TagCount", "Viewer", "WritePreview",
];

/// What a field needs, or `None` if the table does not say.
fn needs(object: &str, field: &str) -> Option<Option<Needs>> {
    let row = |field| {
        TABLE
            .iter()
            .find(|(of, fields, _)| *of == object && fields.contains(&field))
    };
    let is_open =
        OPEN_TYPES.contains(&object) || object.ends_with("Connection") || object.ends_with("Edge");
    row(field)
        .or_else(|| row("*"))
        .map(|row| row.2)
        .or(is_open.then_some(None))
}

/// The table in Markdown.
fn markdown() -> String {
    let mut table = String::from("| type | fields | needs |\n| --- | --- | --- |\n");
    for (object, fields, needs) in TABLE {
        let fields = match fields {
            ["*"] => "all others".into(),
            _ => format!("`{}`", fields.join("`, `")),
        };
        let needs = needs.map_or("nothing more".into(), |needs| needs.describe("`"));
        table += &format!("| {object} | {fields} | {needs} |\n");
    }
    table + "| any other | all | nothing more |\n"
}

/// Each field of each object type: the type, the field, and a selection of it.
async fn fields(app: &App) -> Vec<(String, String, String)> {
    let query = "{ __schema { types { name kind fields { name type { kind ofType { kind ofType { kind ofType { kind } } } } } } } }";
    let schema = app.org("org").await.ask(query, json!({})).await;
    let mut all = Vec::new();
    for object in schema["__schema"]["types"].as_array().unwrap() {
        if object["kind"] == "OBJECT" && !text(&object["name"]).starts_with("__") {
            for field in object["fields"].as_array().unwrap() {
                let name = text(&field["name"]);
                let inner = if field["type"].to_string().contains("OBJECT") {
                    " { __typename }"
                } else {
                    ""
                };
                all.push((text(&object["name"]), name.clone(), name + inner));
            }
        }
    }
    all
}

async fn holder(app: &App, victim: &Victim, held: Scopes) -> Client {
    let names = held.names();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    if held.within(Scopes::of_operators()).is_empty() {
        app.key(&victim.owner, &names, None, None).await
    } else {
        app.operator("ana", &names).await
    }
}

/// Whether an ordinary, unbound key with these scopes gets through.
pub fn opens(needs: Option<Needs>, held: Scopes) -> bool {
    needs.is_none_or(|needs| !needs.grant && needs.is_met_by(held))
}

fn lacks_a_scope(answer: &Answer) -> bool {
    answer.code() == "FORBIDDEN" && answer.message().contains("needs")
}

#[tokio::test]
async fn the_table_has_every_field_and_no_other() {
    let fields = fields(&App::start().await).await;
    let missing: Vec<_> = fields
        .iter()
        .filter(|(object, field, _)| needs(object, field).is_none())
        .collect();
    assert!(
        missing.is_empty(),
        "add these to src/graphql/scopes.rs, or to OPEN_TYPES: {missing:?}"
    );
    let named = TABLE
        .iter()
        .flat_map(|(object, fields, _)| fields.iter().map(move |field| (*object, *field)));
    let stale: Vec<_> = named
        .chain(OPEN_TYPES.iter().map(|object| (*object, "*")))
        .filter(|(object, name)| {
            !fields
                .iter()
                .any(|(of, field, _)| of == object && (field == name || *name == "*"))
        })
        .collect();
    assert!(stale.is_empty(), "the schema lacks {stale:?}");
    // Events are not HTTP's, and have a test of their own below.
    for (object, ..) in TABLE {
        let is_tested = ["Query", "Mutation", "Subscription", "MemoryEvent"].contains(object);
        assert!(
            is_tested || ROUTES.iter().any(|route| route.0 == *object),
            "no route to {object}"
        );
    }
}

#[test]
fn the_manual_has_the_table() {
    let table = markdown();
    assert!(
        include_str!("../../../docs/access.md").contains(&format!("\n\n{table}\n")),
        "put this in docs/access.md:\n{table}"
    );
}

#[tokio::test]
async fn each_root_field_opens_to_its_scopes_and_no_other() {
    let app = App::start().await;
    let victim = Victim::new(&app).await;
    let mut sets: Vec<Scopes> = Scope::VARIANTS
        .iter()
        .map(|scope| Scopes::from_iter([*scope]))
        .collect();
    for (.., needs) in TABLE {
        if let Some(Needs {
            scopes: all,
            every_scope: true,
            ..
        }) = needs
        {
            let without = |left_out: Option<&Scope>| {
                all.iter()
                    .filter(|scope| Some(*scope) != left_out)
                    .copied()
                    .collect()
            };
            for set in all.iter().map(Some).chain([None]).map(without) {
                if !sets.contains(&set) {
                    sets.push(set);
                }
            }
        }
    }
    for held in sets {
        let key = holder(&app, &victim, held).await;
        for (field, operation) in CASES {
            let answer = key.send(&victim.aim(operation), json!({})).await;
            let is_refused = lacks_a_scope(&answer) && answer.body["data"][field].is_null();
            assert_eq!(answer.status, 200, "{field}: {}", answer.body);
            assert_eq!(
                !is_refused,
                opens(scopes::root(field), held),
                "{field} with {:?}: {}",
                held.names(),
                answer.body
            );
        }
    }
}

#[tokio::test]
async fn each_root_field_is_closed_to_the_bindings_that_the_table_names_and_no_other() {
    let app = App::start().await;
    let victim = Victim::new(&app).await;
    // The keys are another org's, so that no case changes what they are bound to.
    let (org, agent) = app.org_with_agent().await;
    for (is_agent_bound, is_actor_bound) in [(true, false), (false, true)] {
        let key = app
            .key(
                &org,
                &[],
                is_agent_bound.then_some(&agent),
                is_actor_bound.then_some("someone"),
            )
            .await;
        for (field, operation) in CASES {
            let needs = scopes::root(field).unwrap();
            if !opens(Some(needs), Scopes::of_an_org()) {
                continue;
            }

            let answer = key.send(&victim.aim(operation), json!({})).await;
            let is_closed =
                (is_agent_bound && needs.every_agent) || (is_actor_bound && needs.every_actor);
            assert_eq!(
                lacks_a_scope(&answer),
                is_closed,
                "{field}: {}",
                answer.body
            );
        }
    }
}

#[tokio::test]
async fn each_nested_field_opens_to_its_scopes_and_no_other() {
    let app = App::start().await;
    let (victim, fields) = (Victim::new(&app).await, fields(&app).await);
    for (object, way_in, operation) in ROUTES {
        for scope in Scope::VARIANTS
            .iter()
            .filter(|scope| Scopes::of_an_org().contains(**scope))
        {
            let held = Scopes::from_iter([*way_in, *scope]);
            let key = holder(&app, &victim, held).await;
            for (_, field, selection) in fields.iter().filter(|(of, ..)| of == object) {
                let answer = key
                    .send(
                        &victim.aim(&operation.replace("$field", selection)),
                        json!({}),
                    )
                    .await;
                let expected = if opens(needs(object, field).unwrap(), held) {
                    "none"
                } else {
                    "FORBIDDEN"
                };
                assert_eq!(
                    answer.code(),
                    expected,
                    "{object}.{field} with {:?}: {}",
                    held.names(),
                    answer.body
                );
            }
        }
    }
}

#[tokio::test]
async fn events_open_to_their_scopes_and_no_other() {
    const EVENTS: &str = "subscription { memoryEvents { memory { id } } }";
    let app = App::start().await;
    let (victim, url) = (Victim::new(&app).await, app.listen().await);
    let mut subscribers = Vec::new();
    for scope in Scope::VARIANTS {
        let alone = Scopes::from_iter([*scope]);
        if !opens(scopes::root("memoryEvents"), alone) {
            let mut socket = Socket::open(&url, &holder(&app, &victim, alone).await).await;
            socket.start("1", EVENTS).await;
            assert_eq!(
                socket.next().await["payload"][0]["extensions"]["code"],
                "FORBIDDEN",
                "{scope:?}"
            );
        }
        if Scopes::of_an_org().contains(*scope) {
            let held = Scopes::from_iter([Scope::MemorySubscribe, *scope]);
            subscribers.push((
                held,
                Socket::subscribed(&url, &holder(&app, &victim, held).await, EVENTS).await,
            ));
        }
    }
    victim.owner.remember(&victim.agent, "news").await;
    for (held, mut socket) in subscribers {
        let event = socket.next().await;
        let is_shown = event["payload"]["data"]["memoryEvents"]["memory"].is_object();
        assert_eq!(
            is_shown,
            opens(needs("MemoryEvent", "memory").unwrap(), held),
            "{event}"
        );
    }
}
