//! Operators: named people whose keys live in a reserved org, and so reach no tenant's data.

use sea_orm::Set;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::keys::{self, Issued, NewKey};
use crate::check;
use crate::entity::org;
use crate::error::Result;
use crate::tenant::{OPERATORS, TenantCtx};

/// Makes a key for `person`. `operators` is the command line's way into the reserved org.
pub async fn create_key(operators: &TenantCtx, person: &str, key: &NewKey) -> Result<Issued> {
    check::filled("--operator", person, check::MAX_NAME_BYTES)?;

    let person = person
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase();
    ensure_org(operators).await?;
    keys::create_for(operators, key, Some(&person)).await
}

/// Makes the reserved org, the first time that it is needed.
pub(super) async fn ensure_org(operators: &TenantCtx) -> Result<()> {
    let tx = operators.visit(OPERATORS, None)?.write();
    let row = org::ActiveModel {
        name: Set("operators".into()),
        ..Default::default()
    };
    tx.insert_if_missing(row).await?;
    tx.commit().await
}

/// Whether two names differ in no more than case, accents, spacing, punctuation or the order of words.
pub(super) fn is_same_person(one: &str, other: &str) -> bool {
    let spellings = |name: &str| {
        let plain =
            String::from_iter(name.nfkd().filter(|c| !is_combining_mark(*c))).to_lowercase();
        let mut words = Vec::from_iter(plain.split(|c: char| !c.is_alphanumeric()));
        let as_written = words.concat();
        words.sort_unstable();
        [as_written, words.concat()]
    };
    spellings(one)
        .iter()
        .any(|spelling| spellings(other).contains(spelling))
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_spelling_is_not_another_person() {
        for name in [
            "AnaLee",
            "ana.lee",
            "Lee, Ana",
            "Ána  Lée",
            "ana\u{200B}lee",
            "ＡＮＡ lee",
        ] {
            assert!(super::is_same_person(name, "ana lee"), "{name}");
        }
        for name in ["Ana Leeds", "Anna Lee", "Lena Ae"] {
            assert!(!super::is_same_person(name, "ana lee"), "{name}");
        }
    }
}
