//! The tables that hold no tenant's data.

table! {
    /// The model that made the stored vectors.
    embedding_model = "embedding_model" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub only_row: bool,
        pub name: String,
        pub dimension: i32,
        pub next_name: Option<String>,
        pub next_dimension: Option<i32>,
    }
}

table! {
    /// A policy, grant, trigger or function, as the migrations left it.
    expected_protection = "expected_protection" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub kind: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub relation: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: String,
        pub definition: String,
    }
}

table! {
    /// Proof that a gateway has had a certain secret key as its current one.
    secret_check = "secret_checks" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub wrapped: Vec<u8>,
    }
}
