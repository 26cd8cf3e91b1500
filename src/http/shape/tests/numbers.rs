//! Which number literals come back as they were written.

use super::super::inexact_numbers;

#[test]
fn numbers_that_survive_are_not_reported() {
    let source = "[0, -0, 0.000, 0e999999999999999999999, 1.50, 15E-1, 1e+23, 100000000000000000000000, \
        18446744073709551615, -9223372036854775808, 9007199254740993, 0.10000000000000001, \
        0.30000000000000004, 5e-324, 4.9e-324, 1.7976931348623157e308, 1.000000000000000000000000, \
        5.684341886080802e-14, 1.0000076293945312, 1.0000076293945313]";
    assert_eq!(inexact_numbers(source), [0.0; 0]);
}

#[test]
fn numbers_that_would_change_are_reported_by_value() {
    for literal in [
        "18446744073709551616",
        "-9223372036854775809",
        "9007199254740993.0",
        "0.10000000000000002001",
        "3.141592653589793238",
        "0.30000000000000003",
        "1.00000000000000001",
        "1e-400",
        "1.2345e-320",
        "3e-324",
        "1e999",
        "1e-99999999999999999999999",
    ] {
        assert_eq!(
            inexact_numbers(&format!("{{\"n\":{literal}}}")),
            [literal.parse::<f64>().unwrap()],
            "{literal}"
        );
    }
}

#[test]
fn strings_comments_and_names_hold_no_numbers() {
    let n = "123456789012345678901234567890";
    let source = format!(
        "{{ a{n}(b: \"\\\" {n} é\\é\", c: \"\"\" \" {n} \"\"\", d: $_{n}) # {n}\n e(f: [1-2e-400 - 1.e]) }}"
    );
    assert_eq!(inexact_numbers(&source), [-0.0]);
}

#[test]
fn every_usual_rendering_of_a_double_is_exact_and_a_longer_one_is_not() {
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        for value in [
            f64::from_bits(rng.u64(..)),
            rng.f64() - 0.5,
            f64::from(rng.f32()),
        ] {
            if value.is_finite() {
                let source = format!(
                    "[{value:e}, {value:.16e}, {value:?}, {}]",
                    serde_json::json!(value)
                );
                assert_eq!(inexact_numbers(&source), [0.0; 0], "{source}");
                let longer = format!("{value:.20e}").replace('e', "1e");
                assert_eq!(inexact_numbers(&longer), [value], "{longer}");
            }
        }
    }
}
