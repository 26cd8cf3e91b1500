//! How near each memory's meaning is to the question's.
//!
//! Models differ in what cosine they give to unrelated texts: 0.05 for some, 0.8 for others. So
//! nearness is measured from what is usual in the scope, and as a share of the way from there to 1.

use super::{
    block::{Block, span},
    scope::Scope,
    vectors::{as_float, products, quantize},
};

/// The size at which a scope's own average counts for as much as what is assumed of any scope.
const ASSUMED_SIZE: f32 = 4.0;
/// The same for the subject that all its memories share, which is discounted.
const SUBJECT_SIZE: f32 = 60.0;
/// The cosine of unrelated texts, under a model that uses the whole range.
const UNRELATED: f32 = 0.05;
/// How many memories show whether the model does.
const PROBES: usize = 16;
/// The best of many passages is partly luck. Its distance grows by this share of the log of their number.
const CHANCE: f32 = 0.1;
/// The nearness of a memory that has no vector.
pub(super) const FAR: f32 = -1.0;

pub(super) struct Meaning {
    /// For each place, its best passage's nearness, leaving out what the whole scope is about.
    pub distinct: Vec<f32>,
    /// 0 if the question lies among the memories as they do among themselves, and less if it is about something else.
    pub belonging: f32,
    query: Vec<i16>,
    /// The usual cosine.
    usual: f32,
    /// What the whole scope is about, its product with the query, and with itself.
    subject: (Vec<i16>, f32, f32),
}

impl Meaning {
    /// With `is_plain`, nearness is the cosine itself, but for a long memory's luck.
    pub fn new(scope: &Scope, vector: &[f32], is_plain: bool) -> Self {
        let quantized = |vector: &[f32]| Vec::from_iter(vector.iter().copied().map(quantize));
        let query = quantized(vector);
        if is_plain {
            let distinct = best_of_each(scope, &query, f32::NEG_INFINITY, |cosine, passages| {
                cosine - (1.0 - cosine) * CHANCE * (passages as f32).ln()
            });
            return Self {
                distinct,
                query,
                belonging: 0.0,
                usual: 0.0,
                subject: Default::default(),
            };
        }
        let (size, mean) = (scope.size() as f32, mean_vector(scope, vector.len()));
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let (known, floor) = ((size / (size + ASSUMED_SIZE)).powi(2), floor(scope, &query));
        let usual = (known * dot(vector, &mean) + (1.0 - known) * floor).min(0.99);
        let among_themselves = known * dot(&mean, &mean) + (1.0 - known) * floor;
        let shared = size / (size + SUBJECT_SIZE);
        let subject = Vec::from_iter(mean.iter().map(|mean| shared * mean));
        let apart = quantized(&Vec::from_iter(
            vector
                .iter()
                .zip(&subject)
                .map(|(own, subject)| own - subject),
        ));
        let (from, scale) = (usual - shared * among_themselves, 1.0 / (1.0 - usual));
        Self {
            distinct: best_of_each(scope, &apart, FAR, |product, _| {
                ((product - from) * scale).clamp(FAR, 1.5)
            }),
            belonging: ((usual - among_themselves) / (1.0 - among_themselves).max(0.01))
                .clamp(-0.5, 0.1),
            subject: (
                quantized(&subject),
                dot(vector, &subject),
                dot(&subject, &subject),
            ),
            query,
            usual,
        }
    }

    /// The nearness of a memory's best passage and of its first, and the best
    /// passage's once the scope's subject is taken from both sides.
    pub fn of(&self, block: &Block, item: usize) -> [f32; 3] {
        let (mut cosines, mut with_subject) = (Vec::new(), Vec::new());
        products(&self.query, block.vectors_of(item), &mut cosines);
        let Some(best) = cosines.iter().copied().reduce(f32::max) else {
            return [FAR; 3];
        };
        let (subject, of_query, of_itself) = &self.subject;
        products(subject, block.vectors_of(item), &mut with_subject);
        // The cosine of two unit vectors without the subject, from their products with it.
        let centred = |cosine: f32, of_passage: f32| {
            let lengths = (1.0 - 2.0 * of_passage + of_itself) * (1.0 - 2.0 * of_query + of_itself);
            (cosine - of_passage - of_query + of_itself) / lengths.max(1e-6).sqrt()
        };
        let near = |cosine: f32, usual: f32| ((cosine - usual) / (1.0 - usual)).clamp(FAR, 1.0);
        let best_centred = cosines
            .iter()
            .zip(with_subject)
            .map(|(cosine, of_passage)| centred(*cosine, of_passage))
            .fold(FAR, f32::max);

        [
            near(best, self.usual),
            near(cosines[0], self.usual),
            near(best_centred, centred(self.usual, *of_query).min(0.99)),
        ]
    }
}

/// For each place, `scale` of its largest product with `query` and of its number of passages, or `none`.
fn best_of_each(
    scope: &Scope,
    query: &[i16],
    none: f32,
    scale: impl Fn(f32, usize) -> f32,
) -> Vec<f32> {
    let (mut best, mut each) = (Vec::with_capacity(scope.places), Vec::new());
    for (_, block) in &scope.blocks {
        each.clear();
        products(query, &block.vectors, &mut each);
        let passages = (0..block.items.len()).map(|item| &each[span(&block.vector_ends, item)]);
        best.extend(passages.map(|products| {
            products
                .iter()
                .copied()
                .reduce(f32::max)
                .map_or(none, |best| scale(best, products.len()))
        }));
    }
    best
}

fn mean_vector(scope: &Scope, dimension: usize) -> Vec<f32> {
    let mut total = vec![0.0; dimension];
    for (blocks, weight) in scope.background() {
        // Whole numbers this small add up exactly.
        let mut sum = vec![0.0; dimension];
        for block in blocks {
            sum.iter_mut()
                .zip(&block.vector_sum)
                .for_each(|(sum, part)| *sum += f64::from(*part));
        }
        total
            .iter_mut()
            .zip(sum)
            .for_each(|(total, sum)| *total += sum * weight);
    }
    let size = scope.size().max(1) as f64;
    total.into_iter().map(|sum| as_float(sum / size)).collect()
}

/// The cosine that the model gives to unrelated texts. If even the furthest of several memories is
/// close to the question, its cosines lie in a narrow band.
fn floor(scope: &Scope, query: &[i16]) -> f32 {
    let blocks = scope.background().flat_map(|(blocks, _)| blocks);
    let firsts = blocks.flat_map(|block| {
        (0..block.items.len()).filter_map(|item| block.vectors_of(item).get(..query.len()))
    });
    let mut cosines = Vec::new();
    firsts
        .take(PROBES)
        .for_each(|vector| products(query, vector, &mut cosines));
    cosines.sort_by(f32::total_cmp);
    // Copies of one text are one witness.
    cosines.dedup();
    let furthest = cosines.first().copied().unwrap_or_default();
    let begins = 0.3 + 0.7 / cosines.len().max(1) as f32;
    let is_narrow = if cosines.len() < 2 {
        0.0
    } else {
        ((furthest - begins) / 0.15).clamp(0.0, 1.0)
    };
    UNRELATED + is_narrow * (furthest - UNRELATED)
}
