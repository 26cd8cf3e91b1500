//! Vectors as 16-bit integers. They take half the room of floats, and sums of them are the same
//! in any order and on any processor, so every gateway computes the same scores.

/// What 1.0 is stored as. It keeps the precision that Postgres stores.
const ONE: f32 = 16384.0;

pub(super) fn quantize(value: f32) -> i16 {
    // The cast truncates, and saturates on whatever direct SQL has stored.
    (value * ONE + 0.5f32.copysign(value)) as i16
}

pub(super) fn as_float(value: f64) -> f32 {
    value as f32 / ONE
}

/// Appends the inner product of `query` with each of `vectors`, which lie end to end.
#[multiversion::multiversion(targets("x86_64+avx512bw+avx512vnni", "x86_64+avx2"))]
pub(super) fn products(query: &[i16], vectors: &[i16], into: &mut Vec<f32>) {
    for vector in vectors.chunks_exact(query.len()) {
        let mut sum = 0i32;
        for (a, b) in query.iter().zip(vector) {
            sum = sum.wrapping_add(i32::from(*a) * i32::from(*b));
        }
        into.push(sum as f32 / (ONE * ONE));
    }
}
