//! The filter that lists and searches share.

use super::enums::Role;
use async_graphql::ID;
use async_graphql::{InputObject, MaybeUndefined};

use super::enums::{Category, MemoryStatus};
use super::scalars::{self, Json, Time};
use crate::error::Result;
use crate::memory::read::filter::{Condition, Filter};

/// Means the same in `memories` and in `search`. Every part that is given must hold.
#[derive(InputObject, Default)]
pub struct MemoryFilter {
    /// Only memories private to this end user. To act for a user, and see shared memories too, send the `Memward-Actor` header.
    actor_id: MaybeUndefined<String>,
    /// True: only shared memories. False: only private ones.
    shared: Option<bool>,
    /// Only memories from this conversation.
    session_id: Option<String>,
    /// Has any of these among its labels.
    categories: Option<Vec<Category>>,
    /// Has all of these tags.
    tags: Option<Vec<String>>,
    /// Every condition holds. At most 16.
    metadata: Option<Vec<MetadataCondition>>,
    /// Observed at or after this time.
    observed_after: Option<Time>,
    /// Observed before this time.
    observed_before: Option<Time>,
    /// ACTIVE, SUPERSEDED or both. ACTIVE when left out.
    statuses: Option<Vec<MemoryStatus>>,
    /// Read memories as they were stored at this time. What has since been forgotten or has expired stays gone.
    as_of: Option<Time>,
    /// Only memories with this key.
    key: Option<String>,
    /// Only turns by one of these.
    roles: Option<Vec<Role>>,
    /// Only passages of this document.
    document_id: Option<ID>,
    /// At least one of these holds. A filter may have 32 others within it, and in those no `statuses` means any.
    any_of: Option<Vec<MemoryFilter>>,
    /// This does not hold. A memory that lacks what it tests passes.
    not: Option<Box<MemoryFilter>>,
}

/// Compares within one JSON type; a value of another type does not match.
#[derive(InputObject)]
struct MetadataCondition {
    /// A top-level key of the metadata.
    key: String,
    /// Keys below `key`, for nested objects.
    path: Option<Vec<String>>,
    /// Equal to this value as a whole: a list matches only that same list. For "one of these", use `in`; for "a list that has this", `contains`.
    eq: MaybeUndefined<Json>,
    /// The value is a list that has this member.
    contains: Option<Json>,
    /// Equal to one of these, of which there may be 256. `eq` with a list means something else: that very list.
    #[graphql(name = "in")]
    any_of: Option<Vec<Json>>,
    /// At least this number or string. Strings compare by code point.
    gte: Option<Json>,
    /// At most this number or string.
    lte: Option<Json>,
}

fn each<T, U: From<T>>(given: Vec<T>) -> Vec<U> {
    given.into_iter().map(Into::into).collect()
}

/// The filter that an optional argument stands for.
pub(super) fn read(filter: Option<MemoryFilter>) -> Result<Filter> {
    let filter = filter.unwrap_or_default();
    let condition = |given: MetadataCondition| Condition {
        path: [given.key]
            .into_iter()
            .chain(given.path.into_iter().flatten())
            .collect(),
        contains: given.contains.map(|json| json.0),
        any_of: given
            .any_of
            .map(|values| values.into_iter().map(|json| json.0).collect()),
        eq: Option::<Option<Json>>::from(given.eq)
            .map(|eq| eq.map(|json| json.0).unwrap_or_default()),
        gte: given.gte.map(|json| json.0),
        lte: given.lte.map(|json| json.0),
    };
    Ok(Filter {
        actor: scalars::actor("filter.actorId", filter.actor_id)?,
        shared: filter.shared,
        session_id: filter.session_id,
        categories: filter.categories.map(each),
        tags: filter.tags.unwrap_or_default(),
        metadata: filter
            .metadata
            .into_iter()
            .flatten()
            .map(condition)
            .collect(),
        observed_after: filter.observed_after.map(|time| time.0),
        observed_before: filter.observed_before.map(|time| time.0),
        statuses: filter.statuses.map(each),
        as_of: filter.as_of.map(|time| time.0),

        key: filter.key,
        roles: filter.roles.map(each),
        document: scalars::optional_uuid("filter.documentId", filter.document_id)?,
        any_of: filter
            .any_of
            .map(|parts| parts.into_iter().map(Some).map(read).collect())
            .transpose()?,
        not: filter
            .not
            .map(|part| read(Some(*part)).map(Box::new))
            .transpose()?,
        ..Filter::default()
    })
}
