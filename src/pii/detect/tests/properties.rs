//! Promises that hold for any text.

use fastrand::Rng;

use super::*;

const PIECES: &str = "415-555-2671|4111 1111 1111 1111|4111111111111111|123-45-6789|+44 20 7946 0958|\
    ann@example.com|10.0.0.5|2001:db8::1|DE89370400440532013000|https://|example.com/|?token=|a:b@|\
    password|pwd=| is |\"|'|;|cvv |Cookie: sid=|curl -u |phone|call me at|order|ssn|card|version|Bearer |api_key=|ghp_|eyJ|-----BEGIN| PRIVATE KEY|-----|-----END|\
    [REDACTED-phone]|[REDACTED-|]|(|)|(0)|+|-|.|:|/|@|%|%40|%2|_|x|ext|\\|\\n| | | |\n|,|$|€|é|İ|電話|５|\u{200B}|\u{A0}";

fn random_text(rng: &mut Rng, pieces: &[&str]) -> String {
    (0..rng.usize(1..14))
        .map(|_| match rng.u8(..10) {
            0 | 1 => (0..rng.usize(1..9)).map(|_| rng.digit(10)).collect(),
            2 if rng.bool() => material(rng.usize(1..40)),
            _ => pieces[rng.usize(..pieces.len())].to_owned(),
        })
        .collect()
}

fn for_random_texts(seed: u64, check: impl Fn(&str, &str, Categories)) {
    let pieces: Vec<_> = PIECES.split('|').collect();
    let mut rng = Rng::with_seed(seed);
    for _ in 0..10_000 {
        let label = ["", "", "phone", "order_id", "apiKey", "ssn", "password"][rng.usize(..7)];
        let wanted = if rng.bool() {
            Categories::ALL
        } else {
            Categories::from_bits(rng.u16(..))
        };
        check(&random_text(&mut rng, &pieces), label, wanted);
    }
}

#[test]
fn matches_are_wanted_ordered_and_on_character_boundaries() {
    for_random_texts(1, |text, label, wanted| {
        let mut previous_end = 0;
        for Match { category, range } in find(text, label, wanted) {
            assert!(wanted.contains(category), "{text:?}");
            assert!(previous_end <= range.start && !range.is_empty(), "{text:?}");
            assert!(text.get(range.clone()).is_some(), "{text:?}");
            previous_end = range.end;
        }
    });
}

#[test]
fn nothing_is_found_in_redacted_text() {
    for_random_texts(2, |text, label, wanted| {
        let (result, categories) = redact(text, label, wanted);
        assert_eq!(categories.is_empty(), result == text, "{text:?}");
        assert_eq!(find(&result, label, wanted), [], "{text:?}");
        let fewer = wanted.difference(categories);
        assert_eq!(find(&result, label, fewer), [], "{text:?}");
    });
}

#[test]
fn ordinary_passes_suffice_for_random_text() {
    for_random_texts(3, |text, label, wanted| {
        assert_eq!(
            redact(text, label, wanted),
            redact_within(100, text, label, &wanted.into()),
            "{text:?}"
        );
    });
}

#[test]
fn random_uuids_hashes_and_timestamps_are_kept() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..5_000 {
        let mut hex = |len| (0..len).map(|_| rng.digit(16)).collect::<String>();
        let uuid = [8, 4, 4, 4, 12].map(&mut hex).join("-");
        let hash = hex(40);
        let nanos = rng.u64(1_000_000_000_000_000_000..2_000_000_000_000_000_000);
        let time = nanos / 1000_u64.pow(rng.u32(..4));
        for value in [uuid, hash, time.to_string()] {
            for text in [
                value.clone(),
                format!("the card call was logged as {value}."),
            ] {
                assert!(!detect_pii(&text).detected, "{text}");
            }
        }
    }
}

#[test]
fn a_disguised_value_is_still_replaced_whole() {
    let mut rng = Rng::with_seed(5);
    let values = [
        "4111 1111 1111 1111",
        "123-45-6789",
        "+44 20 7946 0958",
        "ann@example.com",
        "203.0.113.20",
    ];
    for _ in 0..2_000 {
        let value = values[rng.usize(..values.len())];
        let mut disguised = String::new();
        for c in value.chars() {
            if !disguised.is_empty() && rng.u8(..4) == 0 {
                disguised.push(['\u{200B}', '\u{200D}', '\u{2060}', '\u{FEFF}'][rng.usize(..4)]);
            }
            let wide = char::from_u32(u32::from(c) + 0xFEE0).filter(|_| c != ' ' && rng.bool());
            disguised.push(wide.unwrap_or(c));
        }
        let expected = redact_pii(&format!("见{value}。"));
        assert_eq!(
            redact_pii(&format!("见{disguised}。")),
            expected,
            "{disguised:?}"
        );
    }
}
