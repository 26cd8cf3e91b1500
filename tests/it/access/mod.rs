//! Keys, tokens, network limits and operators.

mod customers;
mod keys;
mod network;
mod operators;
mod tokens;

use memward::tenant::{ApiKey, Peer};

use crate::support::{Answer, App, Client, Value, json, memward, text};

impl Client {
    /// The same connection with another credential.
    fn holding(&self, credential: &Value) -> Self {
        let mut client = self.clone();
        client.key = text(credential);
        client
    }

    fn at(&self, ip: &str) -> Self {
        let mut client = self.clone();
        client.peer = Some(Peer {
            ip: Some(ip.parse().unwrap()),
            certificate: None,
        });
        client
    }

    fn on(&self, gateway: &App) -> Self {
        gateway.client(self.org, &self.key)
    }

    fn key_id(&self) -> String {
        ApiKey::parse(&self.key).unwrap().id.to_string()
    }

    /// The status and code of a request that reads nothing.
    async fn knock(&self) -> (u16, String) {
        let answer = self.send("{ __typename }", json!({})).await;
        (answer.status, answer.code().into())
    }

    async fn is_let_in(&self) -> bool {
        self.knock().await.0 == 200
    }

    async fn try_create_key(&self, mut input: Value) -> Answer {
        input
            .as_object_mut()
            .unwrap()
            .entry("name")
            .or_insert("key".into());
        let create = "mutation($input: CreateApiKeyInput!) { createApiKey(input: $input) {
            secret key { name agentId actorId allowedCidrs certificateSha256 expiresAt } } }";
        self.send(create, json!({"input": input})).await
    }

    async fn create_key(&self, input: Value) -> Self {
        self.holding(&self.try_create_key(input).await.data()["createApiKey"]["secret"])
    }

    async fn try_token(&self, input: Value) -> Answer {
        let issue =
            "mutation($input: IssueTokenInput!) { issueToken(input: $input) { token expiresAt } }";
        self.send(issue, json!({"input": input})).await
    }

    async fn token(&self, input: Value) -> Self {
        self.holding(&self.try_token(input).await.data()["issueToken"]["token"])
    }

    async fn revoke(&self, key: &Self, descendants: bool) -> bool {
        let revoke =
            "mutation($id: ID!, $all: Boolean) { revokeApiKey(id: $id, descendants: $all) }";
        self.ask(revoke, json!({"id": key.key_id(), "all": descendants}))
            .await["revokeApiKey"]
            == true
    }
}

/// The messages of the refusals in the log, oldest first.
async fn refusals(app: &App) -> Vec<String> {
    let all = "SELECT coalesce(array_agg(detail::jsonb->>'message' ORDER BY at), '{}') FROM audit_entries WHERE action = 'request.refused'";
    serde_json::from_value(app.value(all).await).unwrap()
}

/// Runs a command as the tables' owner: the objects that it printed, or its complaint.
async fn command(app: &App, args: &[&str]) -> Result<Vec<Value>, String> {
    let mut command = memward(args);
    let output = command
        .arg("--json")
        .env("MEMWARD_ADMIN_DATABASE_URL", &app.database.superuser_url)
        .output()
        .await
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect())
}
