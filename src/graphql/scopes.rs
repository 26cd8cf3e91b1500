//! Which scopes open which field. Permits do the enforcing; the tests hold every field to this
//! table with every scope, and `docs/access.md` is made from it.

use self::Needs::{AllOf, AnyOf, AnyScope, Grant, OrgScope, Parent};
use crate::tenant::{
    Scope::{self, *},
    Scopes,
};

/// What a caller must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    AnyOf(&'static [Scope]),
    AllOf(&'static [Scope]),
    /// All of these, under a break-glass grant.
    Grant(&'static [Scope]),
    AnyScope,
    /// Any scope but an operator's.
    OrgScope,
    /// Nothing beyond what reached the object.
    Parent,
}

/// A root type, or another object type, with fields that all need the same. `*` is every field
/// of that type which no other row names.
pub type Row = (&'static str, &'static [&'static str], Needs);

#[rustfmt::skip]
pub const TABLE: &[Row] = &[
    ("Query", &["viewer"], AnyScope),
    ("Query", &["detectPii", "redactPii"], OrgScope),
    ("Query", &["agent", "agents", "node"], AnyOf(&[MemoryRead, AgentManage])),
    ("Query", &["actors", "hotMemories", "memories", "memory", "search", "stats"], AnyOf(&[MemoryRead])),
    ("Query", &["previewWrites"], AnyOf(&[MemoryWrite])),
    ("Query", &["previewRestore"], AllOf(&[MemoryRead, MemoryWrite, MemoryReview])),
    ("Query", &["export"], AnyOf(&[MemoryExport])),
    ("Query", &["conflicts", "quarantinedMemories"], AnyOf(&[MemoryReview])),
    ("Query", &["erasure", "erasures"], AnyOf(&[MemoryErase])),
    ("Query", &["apiKeys"], AnyOf(&[KeyRead, KeyManage])),
    ("Query", &["allowedCidrs", "orgPolicy"], AnyOf(&[OrgManage])),
    ("Query", &["auditCheckpoint", "auditConsistencyProof", "auditInclusionProof", "auditLeaves", "auditLog", "verifyAuditLog"], AnyOf(&[AuditRead])),
    ("Query", &["breakGlassRequest", "breakGlassRequests"], AnyOf(&[CrossTenant, BreakGlassApprove])),
    ("Mutation", &["feedback", "relate", "remember", "rememberMany", "supersede", "updateMemory"], AnyOf(&[MemoryWrite])),
    ("Mutation", &["restore"], AllOf(&[MemoryRead, MemoryWrite, MemoryReview])),
    ("Mutation", &["forget"], AnyOf(&[MemoryDelete])),
    ("Mutation", &["deleteQuarantinedMemory", "releaseMemory", "resolveConflict"], AnyOf(&[MemoryReview])),
    ("Mutation", &["eraseActor", "eraseAgent"], AnyOf(&[MemoryErase])),
    ("Mutation", &["eraseOrg"], Grant(&[MemoryErase, OrgManage])),
    ("Mutation", &["createAgent", "renameAgent"], AnyOf(&[AgentManage])),
    ("Mutation", &["createApiKey", "revokeApiKey", "rotateApiKey"], AnyOf(&[KeyManage])),
    ("Mutation", &["issueToken"], AnyOf(&[TokenIssue])),
    ("Mutation", &["setAllowedCidrs", "setLanguage", "setPiiPolicy"], AnyOf(&[OrgManage])),
    ("Mutation", &["createOrg"], AnyOf(&[OrgProvision])),
    ("Mutation", &["redeemBreakGlass", "requestBreakGlass"], AnyOf(&[CrossTenant])),
    ("Mutation", &["approveBreakGlass"], AnyOf(&[BreakGlassApprove])),
    ("Mutation", &["revokeBreakGlass"], AnyOf(&[CrossTenant, BreakGlassApprove])),
    ("Subscription", &["memoryEvents"], AnyOf(&[MemorySubscribe])),
    ("Memory", &["id"], Parent),
    ("Memory", &["*"], AnyOf(&[MemoryRead])),
    ("Agent", &["memoryCount"], AnyOf(&[MemoryRead])),
    ("Agent", &["*"], Parent),
    ("MemoryEvent", &["memory"], AnyOf(&[MemoryRead])),
    ("MemoryEvent", &["*"], Parent),
];

/// The types of which every field needs only its parent. Connections and edges are such too.
#[rustfmt::skip]
pub const OPEN_TYPES: &[&str] = &[
    "Actor", "AgentCount", "ApiKey", "AuditCheckpoint", "AuditEntry", "AuditLeaf", "AuditVerdict",
    "BreakGlassGrant", "BreakGlassRequest", "Bucket", "CategoryCount", "Conflict", "CreatedOrg",
    "ErasureReceipt", "ExportPage", "IssuedApiKey", "IssuedToken", "Label", "MemoryRevision", "Org",
    "OrgPolicy", "PageInfo", "PiiDetection", "PiiMatch", "PiiPolicy", "PiiRedaction",
    "QuarantinedMemory", "RedactionCount", "Relationship", "RememberResult", "RestoreResult",
    "ScoreExplanation", "SearchHit", "Stats", "StatusCount", "TagCount", "Viewer", "WritePreview",
];

/// What a field needs, or `None` if the table does not say.
pub fn needs(object: &str, field: &str) -> Option<Needs> {
    let row = |field| {
        TABLE
            .iter()
            .find(|(of, fields, _)| *of == object && fields.contains(&field))
    };
    let is_open =
        OPEN_TYPES.contains(&object) || object.ends_with("Connection") || object.ends_with("Edge");
    row(field)
        .or_else(|| row("*"))
        .map(|row| row.2)
        .or(is_open.then_some(Parent))
}

/// What the root field of this name needs.
pub fn root(field: &str) -> Option<Needs> {
    ["Query", "Mutation", "Subscription"]
        .iter()
        .find_map(|root| needs(root, field))
}

impl Needs {
    /// Whether an ordinary key with these scopes gets through.
    pub fn met_by(self, held: Scopes) -> bool {
        match self {
            AnyOf(scopes) => scopes.iter().any(|scope| held.contains(*scope)),
            AllOf(scopes) => scopes.iter().all(|scope| held.contains(*scope)),
            Grant(_) => false,
            AnyScope => !held.is_empty(),
            OrgScope => !held.within(Scopes::of_an_org()).is_empty(),
            Parent => true,
        }
    }
}

/// The table in Markdown.
pub fn markdown() -> String {
    let list = |scopes: &[Scope], word: &str| {
        Vec::from_iter(scopes.iter().map(|scope| format!("`{}`", scope.name()))).join(word)
    };
    let mut table = String::from("| type | fields | needs |\n| --- | --- | --- |\n");
    for (object, fields, needs) in TABLE {
        let fields = match fields {
            ["*"] => "all others".into(),
            _ => format!("`{}`", fields.join("`, `")),
        };
        let needs = match needs {
            AnyOf(scopes) => list(scopes, " or "),
            AllOf(scopes) => list(scopes, " and "),
            Grant(scopes) => format!("a break-glass grant with {}", list(scopes, " and ")),
            AnyScope => "any scope".into(),
            OrgScope => "any of an org's scopes".into(),
            Parent => "nothing more".into(),
        };
        table += &format!("| {object} | {fields} | {needs} |\n");
    }
    table + "| any other | all | nothing more |\n"
}
