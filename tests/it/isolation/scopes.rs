//! Every field against every scope, with the scope table saying what to expect.

use memward::{
    graphql::scopes::{self, Needs, OPEN_TYPES, TABLE},
    tenant::{Scope, Scopes},
};
use strum::VariantArray;

use super::cases::{CASES, Victim};
use crate::support::{Answer, App, Client, Socket, json, text};

/// For each type that has a guarded field: a scope that reaches it, and how.
#[rustfmt::skip]
const ROUTES: &[(&str, Scope, &str)] = &[
    ("Memory", Scope::MemoryWrite, "mutation { feedback(input: {memoryId: $memory, helpful: true}) { $field } }"),
    ("Memory", Scope::MemoryReview, "query { conflicts { nodes { existing { $field } } } }"),
    ("Agent", Scope::AgentManage, "query { agent(id: $agent) { $field } }"),
];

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

fn lacks_a_scope(answer: &Answer) -> bool {
    answer.code() == "FORBIDDEN" && answer.message().contains("needs")
}

#[tokio::test]
async fn the_table_has_every_field_and_no_other() {
    let fields = fields(&App::start().await).await;
    let missing: Vec<_> = fields
        .iter()
        .filter(|(object, field, _)| scopes::needs(object, field).is_none())
        .collect();
    assert!(
        missing.is_empty(),
        "add these to src/graphql/scopes.rs: {missing:?}"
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
    let table = scopes::markdown();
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
        if let Needs::AllOf(all) | Needs::Grant(all) = needs {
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
                scopes::root(field).unwrap().met_by(held),
                "{field} with {:?}: {}",
                held.names(),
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
                let expected = if scopes::needs(object, field).unwrap().met_by(held) {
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
        if !scopes::root("memoryEvents").unwrap().met_by(alone) {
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
            scopes::needs("MemoryEvent", "memory").unwrap().met_by(held),
            "{event}"
        );
    }
}
