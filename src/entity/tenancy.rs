//! Orgs, their agents and their credentials.

tenant_table! {
    /// A tenant.
    org = "orgs" {
        pub name: String,
        pub settings: Json,
        pub created_at: DateTimeUtc,
        pub home: Option<i64>,
        pub era: i32,
    }
}

tenant_table! {
    /// One of an org's keys, wrapped by the deployment's secret.
    org_secret = "org_secrets" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub purpose: String,
        pub wrapped: Vec<u8>,
    }
}

tenant_table! {
    /// An owner of memories inside an org.
    #[derive(serde::Deserialize)]
    agent = "agents" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub name: String,
        pub created_at: DateTimeUtc,
        pub reads: Vec<Uuid>,
        pub retention_days: Option<i32>,
        pub extract_facts: bool,
    }
}

tenant_table! {
    /// A long-lived credential.
    api_key = "api_keys" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub name: String,
        pub secret_hash: String,
        pub secret_hint: i32,
        pub scopes: Vec<String>,
        pub agent_id: Option<Uuid>,
        pub actor_id: Option<String>,
        pub created_at: DateTimeUtc,
        #[sea_orm(select_as = "text[]", save_as = "cidr[]")]
        pub allowed_cidrs: Vec<String>,
        pub certificate: Option<Vec<u8>>,
        pub person: Option<String>,
        pub break_glass: bool,
        pub provisional: bool,
        pub created_by: Option<Uuid>,
        pub replaced_by: Option<Uuid>,
        pub last_used_at: Option<DateTimeUtc>,
        pub expires_at: Option<DateTimeUtc>,
        pub revoked_at: Option<DateTimeUtc>,
    }
}

tenant_table! {
    /// The org that an external id stands for. It is kept in the operators' org.
    sign_up = "sign_ups" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub external_id: String,
        pub target: Uuid,
    }
}

tenant_table! {
    /// An operator's request for one org. It is kept in the operators' org.
    break_glass_request = "break_glass_requests" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub target: Uuid,
        pub scopes: Vec<String>,
        pub reason: String,
        pub seconds: i32,
        pub requested_by: String,
        pub requested_at: DateTimeUtc,
        pub approved_by: Option<String>,
        pub expires_at: Option<DateTimeUtc>,
        pub revoked_by: Option<String>,
        pub redeemed_with: Option<Uuid>,
    }
}

tenant_table! {
    /// An erasure's progress while it runs, and its receipt afterwards.
    erasure = "erasures" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub kind: String,
        pub subject: Uuid,
        pub agent_id: Option<Uuid>,
        pub actor_id: Option<String>,
        pub started_at: DateTimeUtc,
        pub erased_at: Option<DateTimeUtc>,
        pub cache_cleared_at: Option<DateTimeUtc>,
        pub memories: i64,
        pub revisions: i64,
        pub relationships: i64,
        pub credentials: i64,
    }
}

tenant_table! {
    /// What an org used on one day.
    usage_day = "usage_days" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub day: Date,
        pub memories_written: i64,
        pub searches: i64,
        pub model_tokens: i64,
        pub memories: Option<i64>,
        pub bytes: Option<i64>,
        pub peak_memories: Option<i64>,
        pub peak_bytes: Option<i64>,
    }
}
