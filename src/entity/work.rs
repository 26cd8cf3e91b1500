//! What the background jobs keep.

tenant_table! {
    /// A change to a memory, in the outbox.
    memory_event = "memory_events" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        #[sea_orm(select_as = "text", save_as = "xid8")]
        pub xid: String,
        pub memory_id: Uuid,
        pub agent_id: Uuid,
        pub actor_id: Option<String>,
        pub kind: String,
        pub visible: bool,
        pub sweeps: i16,
        pub bytes: i32,
        pub due_at: DateTimeUtc,
    }
}

tenant_table! {
    /// A part of the counts of an agent's memories: one actor's, the shared ones, or all.
    memory_tally = "memory_tallies" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub agent_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub active: i64,
        pub searchable: i64,
        pub terms: i64,
        pub stamp: i64,
        /// Empty for a tally of the whole agent.
        pub actor_id: Option<String>,
        pub owner: String,
        #[sea_orm(select_as = "text", save_as = "xid8")]
        pub xid: String,
        #[sea_orm(select_as = "text", save_as = "xid8")]
        pub floor: Option<String>,
    }
}

tenant_table! {
    /// An agent with vectors to move into the index or out of it.
    vector_move = "vector_moves" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub agent_id: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub queued_at: DateTimeUtc,
    }
}

tenant_table! {
    /// How far an org's rescan has come, and who is working on it.
    reprocessing = "reprocessing" {
        pub lease: Option<Uuid>,
        /// As text, because chrono has no value for `-infinity`.
        #[sea_orm(select_as = "text", save_as = "timestamptz")]
        pub not_before: String,
        pub failures: i32,
        pub after_id: Option<Uuid>,
        pub after_revision: i32,
        pub reindex: bool,
        pub second_tier: bool,
        pub detector: i16,
    }
}

tenant_table! {
    /// An agent whose memories are being given its new retention period.
    retention_change = "retention_changes" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub agent_id: Uuid,
        pub after_time: Option<DateTimeUtc>,
        pub after_id: Option<Uuid>,
    }
}

tenant_table! {
    /// Turns that a model is to draw facts from, and what came of it.
    extraction = "extractions" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub agent_id: Uuid,
        pub actor_id: Option<String>,
        pub turns: Vec<Uuid>,
        pub facts: Vec<Uuid>,
        pub status: String,
        pub problem: Option<String>,
        pub attempts: i32,
        pub due_at: DateTimeUtc,
    }
}
