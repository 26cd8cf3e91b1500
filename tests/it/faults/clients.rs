//! Clients that go away, dawdle or never read, while their own org and others keep writing.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::sleep,
};

use super::{
    load::{Batch, Ledger, Load, REMEMBER},
    site::{SHARE, Server, Site},
    tenant::Tenant,
};
use crate::support::{Value, eventually, json};

fn request(tenant: &Tenant, connection: &str, query: &str, variables: Value) -> Vec<u8> {
    let body = json!({"query": query, "variables": variables}).to_string();
    let head = format!(
        "POST /graphql HTTP/1.1\r\nhost: localhost\r\nconnection: {connection}\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n",
        tenant.key,
        body.len()
    );
    (head + &body).into_bytes()
}

/// Opens a connection with a small buffer for answers, and sends `bytes`.
async fn begin(server: &Server, bytes: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(16 * 1024).unwrap();
    let mut stream = socket
        .connect(server.address.parse().unwrap())
        .await
        .unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

/// The same org and key, with an agent of its own.
async fn beside_the_first_writer(site: &Site) -> Tenant {
    Tenant {
        agent: site.tenants[0].create_agent().await,
        ..site.tenants[0].clone()
    }
}

async fn check(site: &Site, server: &Server, load: Load, tenant: &Tenant, batches: Vec<Batch>) {
    let (mut ledgers, tenant) = (load.finish().await, tenant.clone());
    // Between the two other orgs, because each ledger is looked for by the next one's org.
    ledgers.insert(2, Ledger { tenant, batches });
    site.check(&ledgers, &[server]).await;
}

#[tokio::test]
async fn clients_that_drop_at_any_moment_leave_whole_batches_or_nothing() {
    let (site, server) = Site::start().await;
    let (tenant, mut dropped) = (&beside_the_first_writer(&site).await, Vec::new());
    let mut next_request = || {
        let batch = Batch::new();
        let bytes = request(tenant, "keep-alive", REMEMBER, batch.variables(tenant));
        dropped.push(batch);
        bytes
    };

    // More often than the org has connections, so that one lost each time would stop its writer.
    for _ in 0..=SHARE {
        let hold = site.hold_writes().await;
        let stream = begin(&server, &next_request()).await;
        site.until_a_write_is_held().await;
        drop(stream);
        hold.rollback().await.unwrap();
    }

    let load = Load::start(&site).await;
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..40 {
        let bytes = next_request();
        let sent = random.usize(..4 * bytes.len()).min(bytes.len());
        let stream = begin(&server, &bytes[..sent]).await;
        sleep(Duration::from_millis(random.u64(..60))).await;
        if random.bool() {
            // Closes with a reset.
            stream.set_zero_linger().unwrap();
        }
    }
    let mut last = Batch::new();
    let data = tenant.ask(REMEMBER, last.variables(tenant)).await;
    last.record(Some(json!({"data": data})));
    dropped.push(last);
    check(&site, &server, load, tenant, dropped).await;
    let open = "SELECT count(*) FROM pg_stat_activity
                WHERE datname = current_database() AND state LIKE 'idle in transaction%'";
    eventually("no transaction is open", async || {
        site.count(open).await == 0
    })
    .await;
}

/// Sends a request in many pieces, and returns the body of the answer if it was not refused whole.
async fn trickle(server: &Server, bytes: &[u8]) -> Option<Value> {
    let mut stream = begin(server, &[]).await;
    for piece in bytes.chunks(bytes.len() / 100) {
        stream.write_all(piece).await.ok()?;
        sleep(Duration::from_millis(5)).await;
    }
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.ok()?;
    let (_, body) = answer
        .strip_prefix("HTTP/1.1 200")?
        .split_once("\r\n\r\n")?;
    Some(serde_json::from_str(body).unwrap())
}

#[tokio::test]
async fn clients_that_send_slowly_or_never_read_hold_up_nobody() {
    let (site, server) = Site::start().await;
    let tenant = &beside_the_first_writer(&site).await;
    let large = tenant.remember_aside(&"long text ".repeat(3000)).await;
    let copies: String = (0..20).map(|n| format!("c{n}: content ")).collect();
    let read = format!("query($id: ID!) {{ memory(id: $id) {{ {copies} }} }}");
    assert!(
        tenant
            .ask(&read, json!({"id": large}))
            .await
            .to_string()
            .len()
            > 600_000
    );
    // Together, the answers are more than the kernel buffers for a connection.
    let reads = request(tenant, "keep-alive", &read, json!({"id": large})).repeat(12);

    // Of each kind there are more than the org has connections.
    let mut stuck = Vec::new();
    for _ in 0..=SHARE {
        let write = request(tenant, "close", REMEMBER, Batch::new().variables(tenant));
        stuck.push(begin(&server, &write[..40]).await);
        stuck.push(begin(&server, &write[..write.len() - 1]).await);
        let deaf = begin(&server, &reads).await;
        deaf.peek(&mut [0]).await.unwrap();
        stuck.push(deaf);
    }

    let load = Load::start(&site).await;
    let mut trickled = Vec::new();
    eventually("a slow write is acknowledged", async || {
        let mut batch = Batch::new();
        let write = request(tenant, "close", REMEMBER, batch.variables(tenant));
        batch.record(trickle(&server, &write).await);
        let is_stored = batch.ids.is_some();
        trickled.push(batch);
        is_stored
    })
    .await;
    // The unfinished writes are in no ledger, so the checks fail if any of them was stored.
    check(&site, &server, load, tenant, trickled).await;
    drop(stuck);
}
