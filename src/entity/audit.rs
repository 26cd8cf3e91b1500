//! The audit log.

tenant_table! {
    /// Something that was done or refused.
    audit_entry = "audit_entries" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub at: DateTimeUtc,
        pub action: String,
        pub key_id: Option<Uuid>,
        pub person: Option<String>,
        pub grant_id: Option<Uuid>,
        pub agent_id: Option<Uuid>,
        pub actor: Option<Uuid>,
        pub subjects: Vec<Uuid>,
        pub detail: String,
    }
}

tenant_table! {
    /// The name that the log knows an actor by.
    audit_pseudonym = "audit_pseudonyms" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub actor_id: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub pseudonym: Uuid,
    }
}

tenant_table! {
    /// An entry that is not yet sealed.
    audit_queue = "audit_queue" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub entry_id: Uuid,
    }
}

tenant_table! {
    /// An entry's place in its org's tree.
    audit_seal = "audit_seals" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub position: i64,
        pub entry_id: Uuid,
        pub chain: Vec<u8>,
        pub subtrees: Vec<u8>,
    }
}

tenant_table! {
    /// A signed statement of what the log held.
    audit_checkpoint = "audit_checkpoints" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub size: i64,
        pub at: DateTimeUtc,
        pub root: Vec<u8>,
        pub chain: Vec<u8>,
        pub signature: Vec<u8>,
    }
}
