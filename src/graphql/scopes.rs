//! Which permit each field takes. Permits do the enforcing; the tests hold every field to this
//! table with every scope, and `docs/access.md` is made from it.

use crate::access::{
    BreakGlassApprover, BreakGlassParty, BreakGlassRequester, KeyManager, KeyReader, Provisioner,
    TokenIssuer,
};
use crate::agents::{AgentManager, AgentReader};
use crate::audit::Auditor;
use crate::erasure::{ActorEraser, AgentEraser, OrgEraser, ReceiptReader};
use crate::extraction::{ExtractionReader, Extractor};
use crate::memory::PolicyTester;
use crate::memory::{Deleter, PiiInspector, Reader, Reviewer, Subscriber, Writer};
use crate::org::{AllowlistReader, Member, OrgManager};
use crate::request::{Needs, Permit};
use crate::transfer::{Exporter, Restorer};

/// A root type, or another object type, with fields that all need the same. `*` is every field
/// of that type which no other row names. `None` is nothing beyond what reached the object.
pub type Row = (&'static str, &'static [&'static str], Option<Needs>);

#[rustfmt::skip]
pub const TABLE: &[Row] = &[
    ("Query", &["viewer"], Some(Member::NEEDS)),
    ("Query", &["detectPii", "redactPii"], Some(PiiInspector::NEEDS)),
    ("Query", &["agent", "agents", "node"], Some(AgentReader::NEEDS)),
    ("Query", &["actors", "documents", "hotMemories", "memories", "memory", "recall", "search", "stats"], Some(Reader::NEEDS)),
    ("Query", &["extraction", "extractions"], Some(ExtractionReader::NEEDS)),
    ("Query", &["eventCursor"], Some(Subscriber::NEEDS)),
    ("Query", &["previewWrites"], Some(Writer::NEEDS)),
    ("Query", &["previewRestore"], Some(Restorer::NEEDS)),
    ("Query", &["export"], Some(Exporter::NEEDS)),
    ("Query", &["conflicts", "quarantinedMemories"], Some(Reviewer::NEEDS)),
    ("Query", &["erasure", "erasures"], Some(ReceiptReader::NEEDS)),
    ("Query", &["apiKeys"], Some(KeyReader::NEEDS)),
    ("Query", &["allowedCidrs"], Some(AllowlistReader::NEEDS)),
    ("Query", &["orgPolicy", "usage"], Some(OrgManager::NEEDS)),
    ("Query", &["tryPiiPolicy"], Some(PolicyTester::NEEDS)),
    ("Query", &["orgs"], Some(Provisioner::NEEDS)),
    ("Query", &["auditCheckpoint", "auditConsistencyProof", "auditInclusionProof", "auditLeaves", "auditLog", "verifyAuditLog"], Some(Auditor::NEEDS)),
    ("Query", &["breakGlassRequest", "breakGlassRequests"], Some(BreakGlassParty::NEEDS)),
    ("Mutation", &["addMessages", "feedback", "putDocument", "relate", "remember", "rememberMany", "supersede", "updateMemory"], Some(Writer::NEEDS)),
    ("Mutation", &["retryExtraction"], Some(Extractor::NEEDS)),
    ("Mutation", &["restore"], Some(Restorer::NEEDS)),
    ("Mutation", &["forget", "forgetDocument", "forgetMany"], Some(Deleter::NEEDS)),
    ("Mutation", &["deleteQuarantinedMemory", "releaseMemory", "resolveConflict"], Some(Reviewer::NEEDS)),
    ("Mutation", &["eraseActor"], Some(ActorEraser::NEEDS)),
    ("Mutation", &["eraseAgent"], Some(AgentEraser::NEEDS)),
    ("Mutation", &["eraseOrg"], Some(OrgEraser::NEEDS)),
    ("Mutation", &["createAgent", "renameAgent", "updateAgent"], Some(AgentManager::NEEDS)),
    ("Mutation", &["createApiKey", "revokeApiKey", "rotateApiKey"], Some(KeyManager::NEEDS)),
    ("Mutation", &["issueToken"], Some(TokenIssuer::NEEDS)),
    ("Mutation", &["setAllowedCidrs", "setLanguage", "setPiiPolicy"], Some(OrgManager::NEEDS)),
    ("Mutation", &["createOrg", "updateOrg"], Some(Provisioner::NEEDS)),
    ("Mutation", &["redeemBreakGlass", "requestBreakGlass"], Some(BreakGlassRequester::NEEDS)),
    ("Mutation", &["approveBreakGlass"], Some(BreakGlassApprover::NEEDS)),
    ("Mutation", &["revokeBreakGlass"], Some(BreakGlassParty::NEEDS)),
    ("Subscription", &["memoryEvents"], Some(Subscriber::NEEDS)),
    ("Memory", &["id"], None),
    ("Memory", &["*"], Some(Reader::NEEDS)),
    ("Agent", &["memoryCount"], Some(Reader::NEEDS)),
    ("Agent", &["*"], None),
    ("Extraction", &["facts"], Some(Reader::NEEDS)),
    ("Extraction", &["*"], None),
    ("MemoryEvent", &["memory"], Some(Reader::NEEDS)),
    ("MemoryEvent", &["*"], None),
];

/// What the root field of this name needs.
pub fn root(field: &str) -> Option<Needs> {
    let is_root = |object| ["Query", "Mutation", "Subscription"].contains(object);
    let mut rows = TABLE.iter();
    rows.find(|(object, fields, _)| is_root(object) && fields.contains(&field))?
        .2
}
