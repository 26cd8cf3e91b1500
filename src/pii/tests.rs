use serde_json::{Value, json};

use super::*;
use crate::error::Code;

const ACTIONS: [Action; 5] = [
    Action::Redact,
    Action::Quarantine,
    Action::Reject,
    Action::Allow,
    Action::AllowPrivate,
];

/// Whole matches, pieces of them, and the words and marks that confirm or join them.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "ana@example.com", "4111 1111 1111 1111", "4111111111111111", "536-22-8147", "536228147", "DE89 3704 0044 0532 0130 00",
    "+1 415 555 2671", "415-555-2671", "203.0.113.9", "2001:db8::8a2e:370:7334", "https://ana:hunter2@203.0.113.9/x",
    "https://example.com/?to=ana@example.com&token=a8Fk29dLq0Zx7Ty4Wm3B", "Bearer a8Fk29dLq0Zx7Ty4Wm3Bv5Nc", "[REDACTED-email]",
    "ssn", "card", "phone", "order", "call me at", "ana", "@", "example.com", "4111", "１２３", "\u{200b}", "-", ".", ":", "/", "é",
];

struct Row(FreeText, bool, Verdict);

impl Guarded for Row {
    fn free_text(&self) -> &FreeText {
        &self.0
    }

    fn is_private(&self) -> bool {
        self.1
    }

    fn verdict(&self) -> Verdict {
        self.2
    }
}

fn phrase(random: &mut fastrand::Rng) -> String {
    let count = random.usize(1..5);
    let piece = |_| {
        format!(
            "{}{}",
            PIECES[random.usize(..PIECES.len())],
            ["", " ", " "][random.usize(..3)]
        )
    };
    (0..count).map(piece).collect()
}

fn metadata(random: &mut fastrand::Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => json!(phrase(random)),
        1 => json!([4111111111111111_u64, 536228147, 4155552671, 7][random.usize(..4)]),
        2 => json!([metadata(random, depth - 1)]),
        _ => json!({PIECES[random.usize(..PIECES.len())]: metadata(random, depth - 1)}),
    }
}

fn with(actions: &[(Category, Action)], policy: &Policy) -> Policy {
    policy
        .amended(&Amendment {
            actions: actions.to_vec(),
            second_tier: None,
            ..Amendment::default()
        })
        .unwrap()
        .0
}

fn note(content: &str) -> FreeText {
    FreeText {
        content: content.into(),
        ..FreeText::default()
    }
}

#[test]
fn the_guard_passes_whatever_a_write_or_a_release_stores() {
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(4), [0; 3]);
    for _ in 0..3000 {
        // Even odds would reject nearly every text.
        let mut action = || ACTIONS[[0, 0, 0, 0, 1, 2, 3, 3, 4, 4][random.usize(..10)]];
        let policy = with(
            &Category::ALL.map(|category| (category, action())),
            &Policy::default(),
        );
        let given = FreeText {
            content: phrase(&mut random),
            tags: vec![phrase(&mut random)],
            metadata: json!({phrase(&mut random): metadata(&mut random, 2)}),
        };
        let private = random.bool();
        let Ok(admitted) = policy.admit(given.clone(), private) else {
            outcomes[0] += 1;
            continue;
        };
        outcomes[1 + usize::from(admitted.quarantined)] += 1;
        let mut row = Row(admitted.text, private, Verdict::default());
        assert_eq!(
            policy.passes(&row),
            !admitted.quarantined,
            "{policy:?} {given:?}"
        );

        let forbidden = policy.forbidden(private);
        row.2 = Verdict {
            approved: row.0.every_category(&forbidden.into()),
            edition: policy.edition,
            ..row.2
        };
        assert!(policy.passes(&row), "released: {policy:?} {given:?}");
        row.0.redact(forbidden).unwrap();
        assert!(
            policy.passes(&Row(row.0, private, Verdict::default())),
            "redacted: {policy:?} {given:?}"
        );
    }
    assert!(outcomes.iter().all(|count| *count > 300), "{outcomes:?}");
}

#[test]
fn an_approval_lapses_for_good_when_its_own_category_changes() {
    let held = with(&[(Category::Email, Action::Quarantine)], &Policy::default());
    let approved = [Category::Email].into_iter().collect();
    let row = Row(
        note("ana@example.com"),
        false,
        Verdict {
            approved,
            edition: held.edition,
            ..Verdict::default()
        },
    );
    assert!(with(&[(Category::Phone, Action::Reject)], &held).passes(&row));
    let rejecting = with(&[(Category::Email, Action::Reject)], &held);
    assert!(!rejecting.passes(&row));
    assert!(!with(&[(Category::Email, Action::Quarantine)], &rejecting).passes(&row));
}

#[test]
fn a_verdict_that_cannot_be_read_approves_nothing() {
    let verdict = Verdict::read(Some(r#"{"approved": "email"}"#));
    assert!(verdict.unchecked && verdict.approved.is_empty());
}

#[test]
fn a_note_is_redacted_or_rejected_and_never_quarantined() {
    let actions = [
        (Category::Email, Action::Quarantine),
        (Category::Ssn, Action::Reject),
        (Category::IpAddress, Action::Allow),
    ];
    let policy = with(&actions, &Policy::default());
    let admitted = policy
        .admit_note("name", "ana@example.com at 203.0.113.9")
        .unwrap();
    assert_eq!(admitted, "[REDACTED-email] at [REDACTED-ip_address]");
    let error = policy.admit_note("name", "SSN 536-22-8147").unwrap_err();
    assert_eq!(
        (error.code, &*error.message),
        (Code::PiiRejected, "name: this org's policy rejects ssn")
    );
}

#[test]
fn the_keys_above_a_value_and_the_name_beside_it_are_its_nearby_words() {
    for (metadata, category) in [
        (json!({"phone": {"number": "4155550132"}}), Category::Phone),
        (
            json!({"telecom": [{"system": "phone", "value": "4155550132"}]}),
            Category::Phone,
        ),
        (
            json!({"env": [{"name": "DB_PASSWORD", "value": "hunter"}]}),
            Category::Password,
        ),
        (
            json!({"password": "correct horse battery"}),
            Category::Password,
        ),
        (
            json!({"card": {"securityCode": "737"}}),
            Category::CreditCard,
        ),
        (
            json!({"cookies": {"sessionid": "k3j4h5g6f7d8"}}),
            Category::ApiKey,
        ),
    ] {
        let admitted = Policy::default()
            .admit(
                FreeText {
                    metadata: metadata.clone(),
                    ..FreeText::default()
                },
                false,
            )
            .unwrap();
        assert_eq!(admitted.redactions.by_severity(), [category], "{metadata}");
    }
}
