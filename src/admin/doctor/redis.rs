//! Whether Redis takes the gateway's writes.

use std::time::Duration;

use anyhow::{Context, ensure};
use redis::AsyncConnectionConfig;
use uuid::Uuid;

use crate::tenant::redis_client;

pub(super) async fn check(url: &str) -> anyhow::Result<()> {
    let client = redis_client(url)?;
    // Shaped like the gateway's keys, so that the same ACL applies.
    let key = format!("{{{}}}:memory:{}", Uuid::nil(), Uuid::new_v4());
    let round_trip = async {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let mut connection = client
            .get_multiplexed_async_connection_with_config(&config)
            .await?;
        let mut commands = redis::pipe();
        commands
            .set_ex(&key, "probe", 60)
            .ignore()
            .get(&key)
            .del(&key)
            .ignore();
        commands.query_async::<(String,)>(&mut connection).await
    };
    let (value,) = tokio::time::timeout(Duration::from_secs(5), round_trip)
        .await
        .context("no answer")??;
    ensure!(
        value == "probe",
        "it returned another value than it was given"
    );
    Ok(())
}
