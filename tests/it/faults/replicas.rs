//! Two gateways on one database.

use std::collections::HashSet;

use super::{
    load::Load,
    site::Site,
    tenant::{Tenant, code},
};
use crate::support::{Value, eventually, json, text, vector};

/// The code of a gateway's first answer that is not about being busy.
async fn verdict(caller: &Tenant, address: &str, query: &str, variables: Value) -> String {
    let mut verdict = String::new();
    eventually("it answers", async || {
        let answer = caller.send_to(address, query, &variables).await;
        verdict = code(&answer.unwrap()).into();
        verdict != "UNAVAILABLE"
    })
    .await;
    verdict
}

#[tokio::test]
async fn two_gateways_agree_at_once_on_writes_policy_and_revocation() {
    let (site, one) = Site::start().await;
    let other = site.serve().await;
    // Each writer's requests go to both, and it expects to read what it has just written.
    let load = Load::start(&site).await;

    let tenant = &site.tenants[0];
    let (agent, mut written) = (tenant.create_agent().await, 0);
    let set =
        "mutation($action: PiiAction) { setPiiPolicy(input: {email: $action}) { reprocessing } }";
    let remember = "mutation($input: RememberInput!) { remember(input: $input) { duplicate } }";
    for (setter, writer) in [(&one, &other), (&other, &one)] {
        for (action, expected) in [("REJECT", "PII_REJECTED"), ("REDACT", "none")] {
            let policy = json!({"action": action});
            assert_eq!(verdict(tenant, &setter.address, set, policy).await, "none");
            written += 1;
            let content = format!("write to user{written}@example.com");
            let input = json!({"input": {"agentId": agent, "content": content, "embedding": vector(written)}});
            assert_eq!(
                verdict(tenant, &writer.address, remember, input).await,
                expected
            );
        }
    }

    let key = site.operate(&["key", "create", "--org", &tenant.org]).await;
    let holder = Tenant {
        key: text(&key["apiKey"]),
        ..tenant.clone()
    };
    let viewer = "{ viewer { scopes } }";
    for server in [&one, &other] {
        assert_eq!(
            verdict(&holder, &server.address, viewer, json!({})).await,
            "none"
        );
    }
    let revoke = ["key", "revoke", &text(&key["id"]), "--org", &tenant.org];
    site.operate(&revoke).await;
    for server in [&one, &other] {
        let refusal = verdict(&holder, &server.address, viewer, json!({})).await;
        assert_eq!(refusal, "UNAUTHENTICATED");
    }

    site.check(&load.finish().await, &[&one, &other]).await;
}

#[tokio::test]
async fn two_gateways_share_background_work_and_do_none_of_it_twice() {
    const ROWS: i32 = 40;
    let (site, one) = Site::start().await;
    let other = site.serve().await;
    let load = Load::start(&site).await;

    // A gateway reprocesses two orgs at a time, so while they wait the third falls to its peer.
    site.embedder.is_paused.send_replace(true);
    for tenant in &site.tenants {
        let insert = sqlx::query(
            "INSERT INTO memories (org_id, agent_id, content)
             SELECT org_id, $2::uuid, concat('row ', n, ' of ', name) FROM orgs, generate_series(1, $3) n WHERE org_id = $1::uuid",
        );
        let insert = insert.bind(&tenant.org).bind(tenant.create_agent().await);
        insert.bind(ROWS).execute(&site.admin).await.unwrap();
    }
    let received = || site.embedder.received.lock().unwrap().clone();
    eventually("both gateways are at work", async || {
        let gateways: HashSet<_> = received().into_iter().map(|(_, key)| key).collect();
        gateways.len() == 2
    })
    .await;
    load.advance(2).await;
    site.embedder.is_paused.send_replace(false);
    let left = "SELECT count(*) FROM memories WHERE pending OR embedding IS NULL";
    eventually("every row is done", async || site.count(left).await == 0).await;

    let texts: HashSet<_> = received().into_iter().map(|(text, _)| text).collect();
    assert_eq!(texts.len(), site.tenants.len() * ROWS as usize);
    assert_eq!(received().len(), texts.len(), "a text was embedded twice");

    site.check(&load.finish().await, &[&one, &other]).await;
    let resealed = "SELECT count(*) - count(DISTINCT entry_id) FROM audit_seals";
    assert_eq!(site.count(resealed).await, 0);
    let miscounted = "SELECT (SELECT sum(active) FROM memory_tallies WHERE owner <> '+')::bigint - (SELECT count(*) FROM memories WHERE status = 'active')";
    assert_eq!(site.count(miscounted).await, 0);
}
