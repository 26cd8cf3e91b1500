//! Memories, and what is derived from them.

tenant_table! {
    /// A memory at its current revision.
    memory = "memories" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub agent_id: Uuid,
        pub cache_token: Uuid,
        pub observed_at: DateTimeUtc,
        pub created_at: DateTimeUtc,
        pub updated_at: DateTimeUtc,
        pub hot_rank: f64,
        pub revision: i32,
        pub helpful_votes: i32,
        pub unhelpful_votes: i32,
        pub term_count: i32,
        pub indexed: bool,
        pub pending: bool,
        pub status: String,
        pub actor_id: Option<String>,
        pub session_id: Option<String>,
        pub expires_at: Option<DateTimeUtc>,
        pub superseded_at: Option<DateTimeUtc>,
        pub category: String,
        pub labels: Json,
        pub content_print: Option<Uuid>,
        pub tags_print: i64,
        pub metadata_print: i64,
        pub vector_print: i64,
        #[sea_orm(select_as = "vector", save_as = "halfvec")]
        pub embedding: Option<PgVector>,
        pub content: String,
        pub tags: Vec<String>,
        pub metadata: Json,
        pub redactions: Vec<String>,
        pub prints: Vec<String>,
        pub verdict: Option<Json>,
        pub terms: Vec<String>,
        pub frequencies: Vec<i32>,
        /// As text, because sea-orm has no array of vectors.
        #[sea_orm(select_as = "text", save_as = "halfvec[]")]
        pub passages: Option<String>,
        pub claim: Option<Vec<u8>>,
        pub claim_reversed: Option<Vec<u8>>,
        pub key: Option<String>,
        pub role: Option<String>,
        pub message_id: Option<String>,
        pub document_id: Option<Uuid>,
        pub passage: Option<i32>,
        pub extracted: bool,
        pub retained_from: Option<DateTimeUtc>,
        pub own_expiry: Option<DateTimeUtc>,
    }
}

tenant_table! {
    /// What a memory used to say.
    memory_revision = "memory_revisions" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub memory_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub revision: i32,
        pub valid_from: DateTimeUtc,
        pub valid_until: DateTimeUtc,
        pub term_count: i32,
        pub category: String,
        pub labels: Json,
        pub content: String,
        pub tags: Vec<String>,
        pub metadata: Json,
        pub redactions: Vec<String>,
        pub prints: Vec<String>,
        pub verdict: Option<Json>,
        #[sea_orm(select_as = "vector", save_as = "halfvec")]
        pub embedding: Option<PgVector>,
        pub terms: Vec<String>,
        pub frequencies: Vec<i32>,
        /// As text, because sea-orm has no array of vectors.
        #[sea_orm(select_as = "text", save_as = "halfvec[]")]
        pub passages: Option<String>,
    }
}

tenant_table! {
    /// A posting: how often a memory of a large agent holds a term.
    memory_term = "memory_terms" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub agent_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub term: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub memory_id: Uuid,
        pub term_count: i32,
        pub frequency: i32,
        pub actor_id: Option<String>,
    }
}

tenant_table! {
    /// An edge between two memories.
    relationship = "relationships" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub source_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub target_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub kind: String,
        pub created_at: DateTimeUtc,
    }
}

tenant_table! {
    /// Two memories that seem to disagree.
    escalation = "escalations" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub agent_id: Uuid,
        pub incoming_id: Uuid,
        pub existing_id: Uuid,
        pub actor_id: Option<String>,
        pub similarity: f64,
        pub created_at: DateTimeUtc,
        pub resolved_at: Option<DateTimeUtc>,
        pub resolution: Option<String>,
    }
}

tenant_table! {
    /// One voter's vote. The voter belongs to the key too, but sea-orm allows no null there.
    memory_vote = "memory_votes" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub memory_id: Uuid,
        pub key_id: Option<Uuid>,
        pub actor_id: Option<String>,
        pub helpful: bool,
    }
}

tenant_table! {
    /// The result of the first write with an idempotency key.
    idempotency_record = "idempotency_records" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub key_print: Uuid,
        pub request_print: Uuid,
        pub memory_id: Uuid,
        pub duplicate: bool,
    }
}

tenant_table! {
    /// The vector of a memory that is in the HNSW index.
    memory_vector = "memory_vectors" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub memory_id: Uuid,
        pub agent_id: Uuid,
        pub actor_id: Option<String>,
        #[sea_orm(select_as = "vector", save_as = "halfvec")]
        pub embedding: PgVector,
    }
}
