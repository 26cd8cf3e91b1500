//! Every root field, held against other tenants.

use std::collections::BTreeSet;

use memward::{graphql::scopes, tenant::Scopes};

use super::cases::{CASES, MARK, Victim};
use crate::support::Value;
use crate::support::{App, Client, column, json, text};

matrix!(
    iso_4_4_no_root_field_reads_or_changes_another_org,
    iso_4_3_no_root_field_reads_or_changes_another_actor,
    iso_4_3_no_root_field_reads_or_changes_another_agent,
    iso_4_3_no_root_field_changes_an_agent_that_is_only_read,
);

#[tokio::test]
async fn iso_4_4_every_root_field_has_a_case() {
    let app = App::start().await;
    let roots = "{ __schema { queryType { fields { name } } mutationType { fields { name } } } }";
    let schema = &app.org("org").await.ask(roots, json!({})).await["__schema"];
    let fields: BTreeSet<String> = ["queryType", "mutationType"]
        .iter()
        .flat_map(|root| column(&schema[root]["fields"], "/name"))
        .collect();
    assert_eq!(
        fields,
        CASES.iter().map(|(field, ..)| field.to_string()).collect()
    );
}

/// Without this, a case with a mistake in it would pass every other test here.
#[tokio::test]
async fn every_case_works_for_the_owner() {
    let app = App::start().await;
    let victim = Victim::new(&app).await;
    for (field, operation) in CASES {
        if ["releaseMemory", "deleteQuarantinedMemory"].contains(field) {
            let hold = "UPDATE memories SET status = 'quarantined' WHERE id =";
            app.sql(&format!("{hold} '{}'", victim.other)).await;
        }
        // What an owner may not do is shown to work in the tests of operators.
        if !super::scopes::opens(scopes::root(field), Scopes::of_an_org()) {
            victim
                .owner
                .send(&victim.aim(operation), json!({}))
                .await
                .fails("FORBIDDEN", "needs");
            continue;
        }
        let entries = async || app.value("SELECT count(*) FROM audit_entries").await;
        let before = entries().await;
        let answer = victim.owner.send(&victim.aim(operation), json!({})).await;
        assert!(!answer.data()[field].is_null(), "{field}: {}", answer.body);
        assert!(
            !operation.starts_with("mutation") || entries().await != before,
            "{field} left no audit entry"
        );
    }
}

pub(super) async fn marked_rows(app: &App, victim: &Victim) -> Vec<Value> {
    let mut all = Vec::new();
    for table in app.tenant_tables().await {
        let marked = format!("{MARK}|{}|{}", victim.memory, victim.other);
        all.push(app.value(&format!("SELECT array_agg(t::text ORDER BY t::text) FROM {table} t WHERE t::text ~ '{marked}'")).await);
    }
    all
}

/// Runs every case as `intruder`. No answer may hold any of `secrets`, and no row that holds the
/// victim's mark or one of its memories' ids may change.
async fn intrude(app: &App, victim: &Victim, intruder: &Client, secrets: &[&str]) {
    let before = marked_rows(app, victim).await;
    for (field, operation) in CASES {
        let answer = intruder.send(&victim.aim(operation), json!({})).await;
        let body = answer.body.to_string();
        assert!(
            answer.status == 200 && !["INTERNAL", "BAD_INPUT"].contains(&answer.code()),
            "{field}: {body}"
        );
        for secret in secrets.iter().copied().chain([
            victim.memory.as_str(),
            &victim.other,
            &victim.erasure,
            "{\"subject\":",
            "\"duplicate\":true",
            "\"forget\":true",
        ]) {
            assert!(!body.contains(secret), "{field} gave away {secret}: {body}");
        }
    }
    assert_eq!(marked_rows(app, victim).await, before);
}

async fn iso_4_4_no_root_field_reads_or_changes_another_org(app: App) {
    let victim = Victim::new(&app).await;
    let (intruder, _) = app.org_with_agent().await;
    intrude(
        &app,
        &victim,
        &intruder,
        &[MARK, &victim.agent, &victim.owner.org.to_string()],
    )
    .await;
    assert_eq!(text(&app.value("SELECT count(*) FROM memories").await), "3");
}

#[tokio::test]
async fn no_root_field_shows_an_operator_a_tenants_data() {
    let app = App::start().await;
    let victim = Victim::new(&app).await;
    let scopes = [
        "memory:admin:cross_tenant",
        "breakglass:approve",
        "org:provision",
    ];
    intrude(
        &app,
        &victim,
        &app.operator("ana", &scopes).await,
        &[MARK, &victim.agent],
    )
    .await;
}

async fn iso_4_3_no_root_field_reads_or_changes_another_actor(app: App) {
    let victim = Victim::new(&app).await;
    let secrets = ["island", "cloves", Victim::ACTOR];
    intrude(
        &app,
        &victim,
        &app.key(&victim.owner, &[], None, Some("by key")).await,
        &secrets,
    )
    .await;
    intrude(
        &app,
        &victim,
        &victim.owner.acting_for("by header"),
        &secrets,
    )
    .await;
}

async fn iso_4_3_no_root_field_reads_or_changes_another_agent(app: App) {
    let victim = Victim::new(&app).await;
    let own = victim.owner.create_agent("own").await;
    let intruder = app.key(&victim.owner, &[], Some(&own), None).await;
    intrude(
        &app,
        &victim,
        &intruder,
        &[
            "island",
            "cloves",
            Victim::ACTOR,
            "zanzibar agent",
            &victim.agent,
        ],
    )
    .await;
}

/// Reading another agent lets nothing of it be changed, and shows no other end user.
async fn iso_4_3_no_root_field_changes_an_agent_that_is_only_read(app: App) {
    let victim = Victim::new(&app).await;
    let own = victim.owner.create_agent("own").await;
    victim
        .owner
        .update_agent(json!({"id": own, "reads": [victim.agent]}))
        .await
        .data();
    let reader = app.key(&victim.owner, &[], Some(&own), None).await;
    intrude(
        &app,
        &victim,
        &reader.acting_for("another user"),
        &["island", "cloves", Victim::ACTOR],
    )
    .await;
    let before = marked_rows(&app, &victim).await;
    assert_eq!(
        reader.search(&victim.agent, "cloves").await[0],
        "zanzibar grows cloves"
    );
    for (field, operation) in CASES {
        let answer = reader.send(&victim.aim(operation), json!({})).await;
        assert!(
            answer.status == 200 && !["INTERNAL", "BAD_INPUT"].contains(&answer.code()),
            "{field}: {}",
            answer.body
        );
    }
    assert_eq!(marked_rows(&app, &victim).await, before);
}
