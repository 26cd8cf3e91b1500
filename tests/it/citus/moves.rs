//! An org's shard moves to another worker.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use futures::future::join_all;

use super::*;

/// Citus gives the replication slots of two databases the same names.
static ONE_AT_A_TIME: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Moves the org's shard to another worker, by logical replication.
async fn move_away(app: &App, org: &Client) {
    let (before, org_id) = (port_of(app, org).await, org.org);
    // The copy that an earlier move left there must go first.
    app.sql("CALL citus_cleanup_orphaned_resources()").await;
    app.sql(&format!(
        "SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('orgs', '{org_id}'::uuid),
            (SELECT nodeid FROM pg_dist_node WHERE nodeport = {before}),
            (SELECT min(nodeid) FROM pg_dist_node WHERE groupid <> 0 AND nodeport <> {before}))"
    )).await;
    assert_ne!(port_of(app, org).await, before);
}

/// Gives the org a shard of its own, on another worker, as docs/scaling.md has it.
async fn isolate(app: &App, org: &Client) {
    app.sql("CALL citus_cleanup_orphaned_resources()").await;
    app.sql(&format!(
        "SELECT citus_split_shard_by_split_points(get_shard_id_for_distribution_column('orgs', org),
            ARRAY[uuid_hash(org) - 1, uuid_hash(org)]::text[], ARRAY[other, other, other], 'force_logical')
         FROM CAST('{}' AS uuid) org, LATERAL (SELECT min(nodeid) FROM pg_dist_node WHERE groupid NOT IN (0, node_of(org))) n (other)", org.org
    )).await;
}

async fn resumed(url: &str, org: &Client, cursor: &Value) -> Socket {
    let query = format!(
        "subscription {{ memoryEvents(after: {}) {{ kind memoryId }} }}",
        cursor["eventCursor"]
    );
    let mut socket = Socket::open(url, org).await;
    socket.start("events", &query).await;
    socket
}

async fn heard(socket: &mut Socket, count: usize) -> Vec<String> {
    let mut ids = Vec::new();
    while ids.len() < count {
        ids.push(text(&socket.event().await["memoryId"]));
    }
    ids
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Citus"]
async fn a_shard_that_moves_under_writers_loses_no_write_and_no_event() {
    let (_turn, app) = (ONE_AT_A_TIME.lock().await, start().await);
    let ((org, agent), url, _jobs) = (
        app.org_with_agent().await,
        app.listen().await,
        keep_working(&app),
    );
    let cursor = org.ask("{ eventCursor }", json!({})).await;
    let mut socket = Socket::subscribed(&url, &org, EVENTS).await;

    let (is_over, acknowledged) = (AtomicBool::new(false), AtomicU64::new(0));
    let write = async |writer: u64| {
        let (user, mut ids) = (org.acting_for(&format!("user {writer}")), Vec::new());
        while !is_over.load(SeqCst) {
            let number = writer * 1_000_000 + ids.len() as u64;
            let input = json!({"content": format!("note{number}k"), "embedding": vector(number)});
            ids.push(user.remember_with(&agent, input).await);
            acknowledged.fetch_add(1, SeqCst);
            // The working set follows the stamp from node to node. Only a reader may be asked to come back.
            let search = "query($input: SearchInput!) { search(input: $input) { memory { id } } }";
            let found = user.send(search, json!({"input": {"agentId": agent, "embedding": vector(number), "mode": "VECTOR"}})).await;
            if found.body.get("errors").is_some() {
                found.fails("UNAVAILABLE", "being moved");
            } else {
                assert_eq!(
                    column(&found.data()["search"], "/memory/id").first(),
                    ids.last()
                );
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        ids
    };
    let moves = async {
        for step in 0..5 {
            let so_far = acknowledged.load(SeqCst);
            eventually("more is written", async || {
                acknowledged.load(SeqCst) > so_far + 10
            })
            .await;
            match step {
                2 => isolate(&app, &org).await,
                4 => is_over.store(true, SeqCst),
                _ => move_away(&app, &org).await,
            }
        }
    };
    let (written, ()) = tokio::join!(join_all((1..=3).map(write)), moves);

    let total = acknowledged.into_inner() as usize;
    let stored = app.value("SELECT jsonb_agg(id) FROM memories").await;
    assert_eq!(stored.as_array().unwrap().len(), total);
    assert!(
        written
            .iter()
            .flatten()
            .all(|id| stored.as_array().unwrap().contains(&json!(id)))
    );
    for socket in [&mut socket, &mut resumed(&url, &org, &cursor).await] {
        let heard = heard(socket, total).await;
        for own in &written {
            assert!(heard.iter().filter(|id| own.contains(id)).eq(own));
        }
    }
    eventually("the log is sealed", async || is_audit_whole(&org).await).await;
    let logged = "SELECT count(*) FROM audit_entries WHERE action = 'memory.remember'";
    assert_eq!(app.value(logged).await, total);
    let tallied = "SELECT sum(searchable) FROM memory_tallies WHERE actor_id = ''";
    assert_eq!(app.value(tallied).await, total);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_cursor_holds_whichever_nodes_the_org_has_passed_through() {
    let (_turn, app) = (ONE_AT_A_TIME.lock().await, start().await);
    let ((org, agent), url) = (app.org_with_agent().await, app.listen().await);
    // One worker is far ahead of the other in transactions.
    let port = port_of(&app, &org).await;
    let ahead = worker_at(&app, port);
    run(
        &ahead,
        "DO $$ BEGIN FOR n IN 1..5000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$",
    )
    .await;
    let (mut cursors, mut written) = (Vec::new(), Vec::new());
    for (moves, writes) in [(0, 1), (1, 0), (1, 1), (1, 2), (2, 1)] {
        for _ in 0..moves {
            move_away(&app, &org).await;
        }
        cursors.push((org.ask("{ eventCursor }", json!({})).await, written.len()));
        for _ in 0..writes {
            written.push(
                org.remember(&agent, &format!("note {}", written.len()))
                    .await,
            );
        }
    }
    for (cursor, seen) in cursors {
        let mut socket = resumed(&url, &org, &cursor).await;
        assert_eq!(
            heard(&mut socket, written.len() - seen).await,
            written[seen..]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Citus"]
async fn what_is_erased_while_its_shard_moves_is_on_no_node_afterwards() {
    let (_turn, app) = (ONE_AT_A_TIME.lock().await, start().await);
    let (org, agent) = app.org_with_agent().await;
    let user = |number: u64| org.acting_for(&format!("zanzibar {number}"));
    for number in 0..20 {
        user(number)
            .remember_with(
                &agent,
                json!({"content": "zanzibar", "embedding": vector(number)}),
            )
            .await;
    }
    org.remember(&agent, "stays").await;
    let erase = async {
        for number in 0..20 {
            let erase =
                "mutation($actor: String!) { eraseActor(actorId: $actor) { memoriesErased } }";
            let receipt = org
                .ask(erase, json!({"actor": format!("zanzibar {number}")}))
                .await;
            assert_eq!(receipt["eraseActor"]["memoriesErased"], 1);
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::join!(erase, move_away(&app, &org));
    app.sql("CALL citus_cleanup_orphaned_resources()").await;

    assert_eq!(app.tables_holding("zanzibar").await, [""; 0]);
    assert_eq!(org.list(&agent, json!({})).await, ["stays"]);
    let copies = "SELECT sum(result::int) FROM run_command_on_workers($$SELECT count(*) FROM pg_class WHERE relname ~ '^memories_[0-9]+$'$$)";
    let shards = "SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'memories'::regclass";
    assert_eq!(app.value(copies).await, app.value(shards).await);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn an_org_that_has_a_worker_to_itself_gets_its_background_work() {
    let (_turn, app) = (ONE_AT_A_TIME.lock().await, start().await);
    let (org, agent) = app.org_with_agent().await;
    isolate(&app, &org).await;
    let (own, org_id) = (port_of(&app, &org).await, org.org);
    let others = format!("SELECT jsonb_agg(shardid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
        WHERE logicalrelid = 'orgs'::regclass AND groupid = node_of('{org_id}') AND shardminvalue <> shardmaxvalue");
    for shard in app.value(&others).await.as_array().unwrap() {
        app.sql(&format!("SELECT citus_move_shard_placement({shard}, (SELECT nodeid FROM pg_dist_node WHERE nodeport = {own}),
            (SELECT min(nodeid) FROM pg_dist_node WHERE groupid <> 0 AND nodeport <> {own}), 'block_writes')")).await;
    }
    org.remember(&agent, "a note").await;
    app.replica(Options::default()).await.catch_up().await;
    assert!(is_audit_whole(&org).await);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_move_waits_for_a_read_that_is_under_way() {
    let (_turn, app) = (ONE_AT_A_TIME.lock().await, start().await);
    let org = app.org("org").await;
    let (tx, port) = (
        app.gateway.tenancy.system(org.org).read(),
        port_of(&app, &org).await,
    );
    tx.settings().await.unwrap();
    let read = async {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
        eventually("the move waits or ends", async || {
            app.value(waiting).await == 1 || port_of(&app, &org).await != port
        })
        .await;
        let asked = tx
            .sql("SELECT inet_server_port() FROM orgs WHERE org_id = $1")
            .value::<i32>()
            .await;
        drop(tx);
        asked
    };
    assert_eq!(
        tokio::join!(read, move_away(&app, &org)).0,
        Ok(Some(port.into()))
    );
}
