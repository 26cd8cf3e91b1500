//! Secrets here are built from pieces at run time, so that no scanner takes them for real ones.

mod clean;
mod found;
mod passwords;
mod properties;

use super::*;

/// `len` characters that look like key material.
fn material(len: usize) -> String {
    "q7Zk2Rv9XbT4mWc8Ld".chars().cycle().take(len).collect()
}

/// Checks a table of texts in which `«` and `»` enclose exactly the matches, all of `category`.
#[track_caller]
fn assert_marked(category: Category, texts: &[impl AsRef<str>]) {
    let wrong: Vec<_> = texts
        .iter()
        .filter_map(|marked| {
            let marked = marked.as_ref();
            let parts = marked.split(['«', '»']).enumerate();
            let expected: String = parts
                .map(|(n, part)| {
                    if n % 2 == 0 {
                        part
                    } else {
                        category.placeholder()
                    }
                })
                .collect();
            let text = marked.replace(['«', '»'], "");
            let actual = replace(&text, &find(&text, "", Categories::ALL));
            (actual != expected).then(|| format!("{marked} => {actual}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn only(category: Category) -> Categories {
    [category].into_iter().collect()
}

#[test]
fn names_and_bits_round_trip() {
    for (bit, category) in Category::ALL.into_iter().enumerate() {
        assert_eq!(Category::from_name(category.name()), Some(category));
        assert_eq!(only(category).bits(), 1 << bit);
    }
    assert_eq!(Category::UrlWithToken.name(), "url_with_token");
    assert_eq!(Category::from_name("Email"), None);
    assert_eq!(Categories::from_bits(u16::MAX), Categories::ALL);
}

#[test]
fn risk_is_the_highest_severity() {
    let detection = detect_pii("é ann@example.com, 123-45-6789, bob@example.com");
    assert!(detection.detected);
    assert_eq!(detection.categories, [Category::Ssn, Category::Email]);
    assert_eq!(detection.risk_score, 0.95);
    assert_eq!(detection.matches[0].range, 3..18);
    assert_eq!(detect_pii("nothing here").risk_score, 0.0);
}

#[test]
fn the_label_counts_as_nearby_words() {
    for (label, text, expected) in [
        ("phone_number", "4155552671", Some(Category::Phone)),
        ("homePhone", "5552671", Some(Category::Phone)),
        ("ssn", "123456789", Some(Category::Ssn)),
        ("customerSSN", "123456789", Some(Category::Ssn)),
        ("APIKey", &material(24), Some(Category::ApiKey)),
        ("ip", "1.2.3.4", Some(Category::IpAddress)),
        ("order_notes", "415-555-2671", Some(Category::Phone)),
        (
            "order_id",
            "paid by 4111111111111111",
            Some(Category::CreditCard),
        ),
        ("", "4155552671", None),
        ("order_id", "4111111111111111", None),
        ("phone_id", "4155552671", None),
        ("version", "10.2.0.4", None),
        ("nextPageToken", &material(24), None),
    ] {
        let found = find(text, label, Categories::ALL);
        assert_eq!(
            found.first().map(|m| m.category),
            expected,
            "{label}: {text}"
        );
    }
}

#[test]
fn a_wanted_category_is_found_inside_an_unwanted_one() {
    let text = format!("https://example.com/?token=ghp_{}", material(36));
    let (result, _) = redact(&text, "", only(Category::ApiKey));
    assert_eq!(result, "https://example.com/?token=[REDACTED-api_key]");
    assert!(!detect_pii(&result).detected);
    assert_eq!(redact_pii(&text).text, "[REDACTED-url_with_token]");
}

#[test]
fn part_of_one_kind_of_value_is_not_another_kind() {
    let text = format!(
        "call DE89 3704 0044 0532 0130 00 db://app:{}@db.example.com",
        "pw1"
    );
    let wanted = Categories::ALL.difference(only(Category::Iban).union(only(Category::Password)));
    assert_eq!(find(&text, "", wanted), []);
}

#[test]
fn a_placeholder_is_no_cue_and_hides_nothing() {
    for category in Category::ALL {
        let mark = category.placeholder();
        assert_marked(
            Category::Phone,
            &[
                format!(
                    "{mark} 4155552671 {mark} 123456789 {mark} {} {mark} 1.2.3.4",
                    material(24)
                ),
                format!("{mark}«415-555-2671»{mark}"),
                format!("call {mark} at «5552671»"),
            ],
        );
        assert_marked(
            Category::UrlWithToken,
            &[format!("«https://example.com/{mark}?token={mark}abc»")],
        );
    }
}

#[test]
fn replace_takes_matches_in_any_order_and_overlapping() {
    let matches = [
        (Category::Location, 8..12),
        (Category::Person, 0..3),
        (Category::Email, 2..5),
    ];
    let matches = matches.map(|(category, range)| Match { category, range });
    assert_eq!(
        replace("Ann B @ Oslo.", &matches),
        "[REDACTED-person] @ [REDACTED-location]."
    );
}

#[test]
fn a_match_exposed_by_a_replacement_is_replaced_too() {
    let text = "to ann@example.com415-555-2671";
    assert_eq!(redact_pii(text).text, "to [REDACTED-email][REDACTED-phone]");
    let (result, categories) = redact_within(1, text, "", &Categories::ALL.into());
    assert_eq!(
        result, "[REDACTED-phone]",
        "out of passes, the text is replaced whole"
    );
    assert_eq!(
        categories,
        only(Category::Phone).union(only(Category::Email))
    );
}
