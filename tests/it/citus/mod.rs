//! What only a cluster of Citus can show. docs/testing.md says how to run these.

mod moves;
mod outages;
mod setup;

use crate::support::*;

/// The port of the worker that holds an org.
async fn port_of(app: &App, org: &Client) -> u16 {
    let port = format!(
        "SELECT nodeport FROM pg_dist_node WHERE groupid = node_of('{}')",
        org.org
    );
    serde_json::from_value(app.value(&port).await).unwrap()
}

/// An org with an agent, on the same worker as `beside` or on another.
async fn org_placed(app: &App, beside: &Client, is_on_same_worker: bool) -> (Client, String) {
    loop {
        let (org, agent) = app.org_with_agent().await;
        if (port_of(app, &org).await == port_of(app, beside).await) == is_on_same_worker {
            return (org, agent);
        }
    }
}

async fn start() -> App {
    assert!(is_citus(), "MEMWARD_TEST_CITUS_WORKERS is not set");
    App::start().await
}

/// Runs the background jobs until it is dropped.
fn keep_working(app: &App) -> impl Drop + use<> {
    let stop = tokio_util::sync::CancellationToken::new();
    tokio::spawn(app.gateway.jobs().run(stop.clone()));
    stop.drop_guard()
}

async fn is_audit_whole(org: &Client) -> bool {
    let verdict = org
        .ask("{ verifyAuditLog { intact unsealed } }", json!({}))
        .await;
    assert_eq!(verdict["verifyAuditLog"]["intact"], true);
    verdict["verifyAuditLog"]["unsealed"] == 0
}

const EVENTS: &str = "subscription { memoryEvents { kind memoryId } }";

/// The superuser's URL of a worker.
fn worker_at(app: &App, port: u16) -> String {
    let is_it = |url: &String| url::Url::parse(url).unwrap().port() == Some(port);
    nodes(&app.database.superuser_url)
        .into_iter()
        .find(is_it)
        .unwrap()
}

/// Has the other nodes reach a worker through a proxy.
async fn behind_a_proxy(app: &App, port: u16) -> Proxy {
    let proxy = Proxy::to(&worker_at(app, port)).await;
    let through = url::Url::parse(&proxy.url).unwrap().port().unwrap();
    app.sql(&format!("SELECT citus_update_node((SELECT nodeid FROM pg_dist_node WHERE nodeport = {port}), '127.0.0.1', {through})")).await;
    let has_told_them = async || {
        app.value("SELECT bool_and(metadatasynced) FROM pg_dist_node")
            .await
            == true
    };
    eventually("every node knows", has_told_them).await;
    proxy
}
