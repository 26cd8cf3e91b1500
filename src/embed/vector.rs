//! A vector that is fit to store and compare.

use std::{fmt, sync::Arc};

/// A finite vector of unit length, so that an inner product is a cosine. Cheap to clone.
#[derive(Clone, PartialEq)]
pub struct Embedding(Arc<[f32]>);

/// Why a list of numbers is not an [`Embedding`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadVector {
    /// It has too many numbers, or too few.
    #[error("the vector has {actual} dimensions, but {expected} are expected")]
    WrongSize {
        /// The model's dimension.
        expected: usize,
        /// The vector's.
        actual: usize,
    },
    /// It holds an infinity or a NaN.
    #[error("the vector holds a value that is not a finite 32-bit number")]
    NotFinite,
    /// It is all zeros.
    #[error("the vector has no direction: all its values are zero")]
    NoDirection,
}

impl Embedding {
    /// Checks `values` against the model's `dimension` and scales them to unit length.
    pub fn new(values: Vec<f32>, dimension: usize) -> Result<Self, BadVector> {
        if values.len() != dimension {
            return Err(BadVector::WrongSize {
                expected: dimension,
                actual: values.len(),
            });
        }
        // The square of any finite f32 neither overflows nor vanishes in an f64.
        let wide = || values.iter().copied().map(f64::from);
        let length = wide().map(|value| value * value).sum::<f64>().sqrt();
        if !length.is_finite() {
            return Err(BadVector::NotFinite);
        }
        if length == 0.0 {
            return Err(BadVector::NoDirection);
        }
        Ok(Self(wide().map(|value| (value / length) as f32).collect()))
    }

    /// The vector's numbers.
    pub fn as_slice(&self) -> &[f32] {
        &self.0
    }
}

/// Leaves the numbers out: much of a text can be recovered from its vector.
impl fmt::Debug for Embedding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Embedding({} dimensions)", self.0.len())
    }
}

impl From<&Embedding> for pgvector::Vector {
    fn from(embedding: &Embedding) -> Self {
        embedding.0.to_vec().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_vector_is_refused_with_its_cause() {
        let cause = |values: &[f32]| Embedding::new(values.to_vec(), 2).unwrap_err().to_string();
        assert!(cause(&[1.0]).contains("has 1 dimensions, but 2"));
        assert!(cause(&[1.0, f32::NAN]).contains("finite"));
        assert!(cause(&[f32::NEG_INFINITY, 1.0]).contains("finite"));
        assert!(cause(&[0.0, -0.0]).contains("no direction"));
    }

    #[test]
    fn a_vector_of_any_magnitude_keeps_its_direction_at_unit_length() {
        for scale in [f32::from_bits(1), 1e-30, 1.0, 1e30, f32::MAX / 4.0] {
            let unit = Embedding::new(vec![3.0 * scale, -4.0 * scale], 2).unwrap();
            let &[x, y] = unit.as_slice() else {
                panic!("the size changed")
            };
            assert!((x - 0.6).abs() < 1e-6 && (y + 0.8).abs() < 1e-6, "{scale}");
        }
    }
}
