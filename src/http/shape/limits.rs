//! Every limit of the guard, with the reason for it.

use super::{MAX_DOCUMENT_BYTES, Refusal};

/// A ceiling, and the words that name it in a refusal.
pub(super) struct Limit {
    pub name: &'static str,
    pub max: u64,
}

impl Limit {
    const fn new(name: &'static str, max: u64) -> Self {
        Self { name, max }
    }

    pub fn check(&self, amount: u64) -> Result<(), Refusal> {
        if amount <= self.max {
            return Ok(());
        }
        Err(Refusal::Limit(format!(
            "the request exceeds the limit on {}, which is {}",
            self.name, self.max
        )))
    }

    /// Adds to a running total, and checks it.
    pub fn spend(&self, total: &mut u64, amount: u64) -> Result<(), Refusal> {
        *total = total.saturating_add(amount);
        self.check(*total)
    }
}

pub(super) const DOCUMENT_BYTES: Limit =
    Limit::new("document size in bytes", MAX_DOCUMENT_BYTES as u64);
/// The parser recurses once per bracket of any kind.
pub(super) const BRACKETS: Limit = Limit::new("bracket nesting", 48);
/// Names are repeated in error messages, and aliases once per item of a page.
pub(super) const NAME_BYTES: Limit = Limit::new("the length of a name", 128);
pub(super) const DIRECTIVES: Limit = Limit::new("directives", 500);
pub(super) const OPERATIONS: Limit = Limit::new("operations", 100);
pub(super) const FRAGMENTS: Limit = Limit::new("fragments", 200);
/// Each use of a variable searches the definitions in order.
pub(super) const VARIABLES: Limit = Limit::new("variable definitions", 1_000);
/// The executor recurses once per field. The tools' introspection queries reach 15.
pub(super) const DEPTH: Limit = Limit::new("field depth", 20);
/// Stays within async-graphql's own default, so that the refusal is always this one.
pub(super) const FRAGMENT_DEPTH: Limit = Limit::new("depth of fields and fragments", 32);
pub(super) const ALIASES: Limit = Limit::new("aliases", 1_000);
/// Selections, arguments, directives and uses of variables, over all operations, with fragments
/// written out. It bounds the validator's walks and the number of errors that it can report.
pub(super) const EXPANDED_SIZE: Limit =
    Limit::new("document elements with fragments expanded", 5_000);
/// "Did you mean" takes the edit distance from each unknown name to every candidate.
pub(super) const LOOKUP_BYTES: Limit =
    Limit::new("total bytes of field and argument names", 48 * 1024);
/// The validator's search for conflicting fields starts again inside every fragment.
pub(super) const MERGE_STEPS: Limit = Limit::new("steps to merge fields", 20_000);
/// Each root field is a search, a write or the like.
pub(super) const ROOT_FIELDS: Limit = Limit::new("root fields", 100);
/// GraphQL allows one, but async-graphql would open a stream for each.
pub(super) const SUBSCRIPTION_FIELDS: Limit = Limit::new("root fields of a subscription", 1);
pub(super) const VARIABLE_DEPTH: Limit = Limit::new("variable nesting", 32);
/// An argument is copied, with its variables, whenever its field is validated or resolved.
pub(super) const INPUT_BYTES: Limit =
    Limit::new("argument bytes, counting every use", 16 * 1024 * 1024);
/// Selections resolved if every page is full.
pub(super) const COST: Limit = Limit::new("cost (fields times page sizes)", 150_000);

/// Resolvers refuse a larger page, so none costs more than this.
pub(super) const MAX_PAGE: u64 = 100;
