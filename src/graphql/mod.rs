//! The schema: types and thin resolvers, a file per subject.
//!
//! A resolver's context holds one [`View`] and nothing else that reaches data. A view gives out
//! permits, and every use case is a method on a permit.

mod accounts;
mod agents;
mod audit;
mod conflicts;
mod connection;
mod conversation;
mod documents;
mod enums;
mod erasure;
mod errors;
mod events;
mod extraction;
mod feedback;
mod filter;
mod keys;
mod memories;
mod memory;
mod node;
mod notices;
mod once;
mod operators;
mod privacy;
mod review;
mod root;
mod scalars;
pub mod scopes;
mod search;
pub mod selected;
mod stats;
mod tokens;
mod transfer;
mod viewer;
mod writes;

use async_graphql::{Context, MergedObject, SDLExportOptions};

use self::root::Root;
use crate::error::Result;
use crate::page;
use crate::request::{Permit, View};

pub use self::{
    errors::{finish_errors, refusal},
    notices::Notices,
    once::StartedMutations,
    root::Deadline,
    scalars::InexactNumbers,
};

/// Reads. All the fields of one operation see one snapshot.
#[derive(MergedObject, Default)]
pub struct Query(
    viewer::ViewerQuery,
    agents::AgentQuery,
    audit::AuditQuery,
    keys::KeyQuery,
    operators::OperatorQuery,
    accounts::AccountQuery,
    documents::DocumentQuery,
    conflicts::ConflictQuery,
    transfer::TransferQuery,
    stats::StatsQuery,
    node::NodeQuery,
    privacy::PrivacyQuery,
    review::ReviewQuery,
    writes::WriteQuery,
    erasure::ErasureQuery,
    events::EventQuery,
    extraction::ExtractionQuery,
    // A root field is looked for from the last of these to the first, so the busiest come last.
    conversation::ConversationQuery,
    search::SearchQuery,
    memories::MemoryQuery,
);

/// Writes. Each field is a transaction of its own, committed before its result is sent.
#[derive(MergedObject, Default)]
pub struct Mutation(
    agents::AgentMutation,
    keys::KeyMutation,
    operators::OperatorMutation,
    accounts::AccountMutation,
    tokens::TokenMutation,
    conflicts::ConflictMutation,
    feedback::FeedbackMutation,
    transfer::TransferMutation,
    privacy::PrivacyMutation,
    review::ReviewMutation,
    documents::DocumentMutation,
    extraction::ExtractionMutation,
    conversation::ConversationMutation,
    writes::WriteMutation,
    erasure::ErasureMutation,
);

pub type Schema = async_graphql::Schema<Root<Query>, Root<Mutation>, events::Subscription>;

/// Builds the schema. It needs no services: each request brings its own.
pub fn schema() -> Schema {
    Schema::build(Root::default(), Root::default(), events::Subscription).finish()
}

/// The schema as it is committed in `schema/schema.graphql`.
pub fn sdl() -> String {
    schema().sdl_with_options(
        SDLExportOptions::new()
            .prefer_single_line_descriptions()
            .use_space_ident(),
    )
}

/// How many items a field returns when it is given no size, for pricing a request.
pub fn page_size(field: &str) -> Option<u32> {
    let size = match field {
        "agents"
        | "actors"
        | "memories"
        | "relationships"
        | "history"
        | "conflicts"
        | "byTag"
        | "auditLog"
        | "erasures"
        | "quarantinedMemories"
        | "apiKeys"
        | "breakGlassRequests"
        | "extractions"
        | "facts"
        | "orgs"
        | "documents"
        | "byActor" => page::DEFAULT_SIZE,
        "search" | "hotMemories" => crate::memory::search::DEFAULT_TOP,
        "export" | "restore" | "previewRestore" | "rememberMany" | "previewWrites" | "byAgent"
        | "series" | "days" | "recall" | "addMessages" => page::MAX_ITEMS,
        "reads" => 32,
        _ => return None,
    };
    Some(size as u32)
}

/// What a root resolver starts from.
trait Access {
    fn view(&self) -> &View;

    fn permit<P: Permit>(&self) -> Result<P> {
        self.view().permit()
    }
}

impl Access for Context<'_> {
    fn view(&self) -> &View {
        self.data_unchecked()
    }
}
