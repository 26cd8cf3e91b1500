//! Working sets: they are never stale, they keep to their budget, and they let go of what is erased.

use super::{by_words, hits, plain};
use crate::support::{App, Client, Options, Value, eventually, json, vector};

fn notes(numbers: std::ops::Range<u64>) -> Vec<Value> {
    Vec::from_iter(numbers.map(|n| json!({"content": format!("note {n} on tea {}", n % 7), "embedding": vector(n), "sessionId": format!("s{}", n % 3)})))
}

/// Every hit, with its score.
async fn page(org: &Client, agent: &str) -> Vec<Value> {
    hits(
        org,
        agent,
        json!({"query": "tea 3", "embedding": vector(5), "first": 100}),
    )
    .await
}

/// The page of a gateway that holds nothing yet.
async fn cold_page(app: &App, org: &Client, agent: &str) -> Vec<Value> {
    page(&org.through(&app.replica(Options::default()).await), agent).await
}

fn loads(app: &App) -> u64 {
    app.gateway.services.metrics.working_set_loads.get()
}

fn bytes(app: &App) -> i64 {
    app.gateway.services.metrics.working_set_bytes.get()
}

#[tokio::test]
async fn a_warm_gateway_answers_as_a_cold_one_after_any_direct_sql() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let other = org.create_agent("other").await;
    org.remember_many(&agent, notes(0..80)).await;
    let mut before = page(&org, &agent).await;
    let note = |n| format!("content LIKE 'note {n} %'");
    for change in [
        format!("DELETE FROM memories WHERE {}", note(3)),
        format!(
            "UPDATE memories SET content = 'rewritten' WHERE {}",
            note(10)
        ),
        format!(
            "UPDATE memories m SET embedding = (SELECT embedding FROM memories WHERE org_id = m.org_id AND {}) WHERE {}",
            note(5),
            note(6)
        ),
        format!(
            "UPDATE memories SET status = 'quarantined' WHERE {}",
            note(17)
        ),
        format!(
            "UPDATE memories SET status = 'superseded' WHERE {}",
            note(24)
        ),
        format!(
            "UPDATE memories SET agent_id = '{other}' WHERE {}",
            note(31)
        ),
        format!("UPDATE memories SET helpful_votes = 9 WHERE {}", note(38)),
        // With no events to tell what has changed.
        format!(
            "DELETE FROM memories WHERE {}; DELETE FROM memory_events",
            note(45)
        ),
        "UPDATE memories SET session_id = NULL".into(),
        "TRUNCATE memories CASCADE".into(),
    ] {
        app.sql(&change).await;
        let after = page(&org, &agent).await;
        assert_ne!(after, before, "{change}");
        assert_eq!(after, cold_page(&app, &org, &agent).await, "{change}");
        before = after;
    }
    assert_eq!((before.len(), loads(&app)), (0, 1));
}

#[tokio::test]
async fn a_memory_made_private_leaves_other_users_searches_at_once() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let [ana, ben] = ["ana", "ben"].map(|actor| org.acting_for(actor));
    org.remember_many(&agent, plain(["green tea", "black tea"]))
        .await;
    for caller in [&ana, &ben] {
        assert_eq!(by_words(caller, &agent, "green").await, ["green tea"]);
    }
    app.sql("SELECT set_local('app.writer', 'gateway'); UPDATE memories SET actor_id = 'ana' WHERE content = 'green tea'").await;
    assert_eq!(by_words(&ana, &agent, "green").await, ["green tea"]);
    assert_eq!(by_words(&ben, &agent, "tea").await, ["black tea"]);
}

#[tokio::test]
async fn a_late_commit_is_found_behind_later_writes() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, notes(0..20)).await;
    let mut late = app.admin.begin().await.unwrap();
    let change = "DELETE FROM memories WHERE content LIKE 'note 3 %'";
    sqlx::query(change).execute(&mut *late).await.unwrap();
    org.remember_many(&agent, notes(20..90)).await;
    assert_eq!(page(&org, &agent).await.len(), 90);
    late.commit().await.unwrap();
    let after = page(&org, &agent).await;
    assert_eq!(
        (after.len(), after),
        (89, cold_page(&app, &org, &agent).await)
    );
}

#[tokio::test]
async fn a_restore_takes_searches_back_with_it_and_wrong_tallies_are_repaired() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let ids = org.remember_many(&agent, notes(0..20)).await;
    let then = page(&org, &agent).await;
    app.sql("CREATE TABLE saved_memories AS TABLE memories; CREATE TABLE saved_tallies AS TABLE memory_tallies").await;
    let restore = "SELECT set_local('session_replication_role', 'replica'); DELETE FROM memories; DELETE FROM memory_tallies;
               INSERT INTO memories TABLE saved_memories; INSERT INTO memory_tallies (org_id, agent_id, actor_id, active, searchable, terms, stamp, xid, floor)
               SELECT org_id, agent_id, actor_id, active, searchable, terms, stamp, xid, floor FROM saved_tallies";
    for damage in ["", "; UPDATE memory_tallies SET stamp = 1, searchable = 7"] {
        // As many rows as before, so that only their tokens tell.
        org.forget(&ids[3]).await.data();
        org.remember_many(&agent, notes(20..21)).await;
        assert_ne!(page(&org, &agent).await, then);
        app.check_working_sets().await;
        app.sql(&format!("{restore}{damage}")).await;
        assert_eq!(page(&org, &agent).await, then);
    }
    let is_right = "SELECT (SELECT concat(bit_xor(stamp), ' ', sum(searchable)) FROM memory_tallies WHERE owner = '+') = (SELECT concat(bit_xor(token_hash(cache_token)), ' ', count(*)) FROM memories)";
    assert_eq!(app.value(is_right).await, false);
    app.check_working_sets().await;
    assert_eq!(app.value(is_right).await, true);
}

#[tokio::test]
async fn an_expired_memory_is_gone_from_a_warm_set_and_from_the_scores() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, notes(0..10)).await;
    let without = page(&org, &agent).await;
    let id = org.remember_many(&agent, notes(10..11)).await.remove(0);
    // However slow the machine, some attempt sees it before it expires.
    let mut seconds = 1;
    loop {
        app.sql(&format!(
            "UPDATE memories SET expires_at = now() + '{seconds} s' WHERE id = '{id}'"
        ))
        .await;
        if page(&org, &agent).await.len() == 11 {
            break;
        }
        assert!(seconds < 60, "it was never found");
        seconds *= 4;
    }
    let has_expired = "SELECT bool_or(expires_at <= now()) FROM memories";
    eventually("it has expired", async || {
        app.value(has_expired).await == true
    })
    .await;
    assert_eq!(page(&org, &agent).await, without);
}

#[tokio::test]
async fn those_who_wait_for_a_cold_load_share_it() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    org.remember_many(&agent, notes(0..100)).await;
    let pages = futures::future::join_all((0..12).map(|_| page(&org, &agent))).await;
    assert!(
        pages
            .iter()
            .all(|page| page.len() == 100 && *page == pages[0])
    );
    assert_eq!(loads(&app), 1);
}

#[tokio::test]
async fn an_org_that_overflows_the_budget_evicts_only_itself() {
    let app = App::with(Options {
        search_memory_mb: Some(1),
        ..Options::default()
    })
    .await;
    let ((small, agent), greedy) = (app.org_with_agent().await, app.org("greedy").await);
    small.remember_many(&agent, notes(0..50)).await;
    let alone = page(&small, &agent).await;
    let mut agents = Vec::new();
    for n in 0..14 {
        agents.push(greedy.create_agent(&format!("agent {n}")).await);
        greedy.remember_many(&agents[n], notes(0..100)).await;
        assert_eq!(page(&greedy, &agents[n]).await.len(), 100);
        assert!(bytes(&app) <= 1 << 20);
    }
    assert_eq!((page(&small, &agent).await, loads(&app)), (alone, 15));
    assert_eq!(
        (page(&greedy, &agents[0]).await.len(), loads(&app)),
        (100, 16)
    );
}

#[tokio::test]
async fn what_is_erased_leaves_a_gateway_that_nobody_searches() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    let other = app.replica(Options::default()).await;
    let there = org.through(&other);
    org.remember_many(&agent, notes(0..10)).await;
    page(&there, &agent).await;
    let shared = bytes(&other);
    org.acting_for("ana")
        .remember_many(&agent, notes(10..60))
        .await;
    page(&there.acting_for("ana"), &agent).await;
    page(&there, &agent).await;
    other.check_working_sets().await;
    assert!(bytes(&other) > 6 * shared);

    org.ask(
        "mutation { eraseActor(actorId: \"ana\") { id } }",
        json!({}),
    )
    .await;
    other.check_working_sets().await;
    // The shared memories are held by themselves, and as the whole agent.
    assert_eq!(bytes(&other), 2 * shared);
    org.ask(
        "mutation($id: ID!) { eraseAgent(agentId: $id) { id } }",
        json!({"id": agent}),
    )
    .await;
    other.check_working_sets().await;
    assert_eq!(
        (
            bytes(&other),
            other.gateway.tenancy.orgs_with_working_sets()
        ),
        (0, vec![])
    );
}

#[tokio::test]
async fn a_filter_is_not_asked_about_twice_and_follows_every_change() {
    let app = App::start().await;
    let (org, agent) = app.org_with_agent().await;
    for start in (0..500).step_by(100) {
        org.remember_many(&agent, notes(start..start + 100)).await;
    }
    let statements = || app.gateway.services.metrics.statements.get();
    let tagged = async |org: &Client, tag: &str| {
        hits(
            org,
            &agent,
            json!({"query": "tea 3", "embedding": vector(5), "filter": {"tags": [tag]}}),
        )
        .await
    };
    for round in 0..3 {
        // Half of them are "broad", and one in fifty is "rare".
        app.sql(&format!("SELECT set_local('app.writer', 'gateway'); UPDATE memories SET tags = CASE (split_part(content, ' ', 2)::int + {round}) % 50
    WHEN 0 THEN '{{rare, broad}}' ELSE CASE (split_part(content, ' ', 2)::int + {round}) % 2 WHEN 0 THEN '{{broad}}' ELSE '{{}}'::text[] END END")).await;
        for tag in ["broad", "rare"] {
            let cold = tagged(&org.through(&app.replica(Options::default()).await), tag).await;
            assert_eq!((cold.len(), &tagged(&org, tag).await), (10, &cold));
            let before = statements();
            assert_eq!(tagged(&org, tag).await, cold);
            assert_eq!(
                statements() - before,
                0,
                "only the stamp is read, with the hook"
            );
        }
    }
}
