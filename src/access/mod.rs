//! Credentials, and the operators who make orgs and enter them.

pub mod accounts;
pub mod break_glass;
pub mod keys;
pub mod operators;
pub mod orgs;
pub mod sign_up;
pub mod tokens;

use crate::request::{Needs, permits};
use crate::tenant::Scope;

permits! {
    /// May list the keys that are no wider than itself.
    KeyReader = Needs::any_of(&[Scope::KeyRead, Scope::KeyManage]);
    /// May make, rotate and revoke the keys that are no wider than itself.
    KeyManager = Needs::any_of(&[Scope::KeyManage]);
    /// May sign tokens.
    TokenIssuer = Needs::any_of(&[Scope::TokenIssue]);
    /// An operator who may make, list and change orgs.
    Provisioner = Needs::any_of(&[Scope::OrgProvision]);
    /// An operator who may ask to enter an org.
    BreakGlassRequester = Needs::any_of(&[Scope::CrossTenant]);
    /// An operator who may let another in.
    BreakGlassApprover = Needs::any_of(&[Scope::BreakGlassApprove]);
    /// Either of those two.
    BreakGlassParty = Needs::any_of(&[Scope::CrossTenant, Scope::BreakGlassApprove]);
}
