//! Fits weights so that, in each list, the right rows get most of a softmax.

/// Rows of signals, each with evidence that has no weight, and whether it is right.
pub struct List {
    pub rows: Vec<(Vec<f32>, f32, bool)>,
    /// How much the list counts.
    pub weight: f64,
}

/// Keeps a weight small that the data says little about.
const RIDGE: f64 = 5e-5;
const STEPS: usize = 14;

/// Newton's method, over the first `size` signals.
pub fn fit(lists: &[&List], size: usize) -> Vec<f32> {
    let total: f64 = lists.iter().map(|list| list.weight).sum();
    let mut weights = vec![0.0; size];
    for step in 0..STEPS {
        let mut slope = Vec::from_iter(weights.iter().map(|weight| RIDGE * weight));
        let mut curve =
            Vec::from_iter((0..size).map(|row| {
                Vec::from_iter((0..size).map(|column| RIDGE * f64::from(row == column)))
            }));
        for list in lists {
            add(list, list.weight / total, &weights, &mut slope, &mut curve);
        }
        // Far from the optimum a whole step overshoots.
        let pace = ((step + 1) as f64 / 5.0).min(1.0);
        weights
            .iter_mut()
            .zip(solve(curve, slope))
            .for_each(|(weight, change)| *weight -= pace * change);
    }
    weights.into_iter().map(|weight| weight as f32).collect()
}

/// Adds a list's part of the loss's first and second derivatives. Each right row competes with the
/// wrong ones alone, so that one of a question's answers does not count against another.
fn add(list: &List, share: f64, weights: &[f64], slope: &mut [f64], curve: &mut [Vec<f64>]) {
    let size = weights.len();
    let each =
        |signals: &[f32]| Vec::from_iter(signals[..size].iter().map(|signal| f64::from(*signal)));
    let odds = |signals: &[f64], fixed: f32| {
        (signals
            .iter()
            .zip(weights)
            .map(|(signal, weight)| signal * weight)
            .sum::<f64>()
            + f64::from(fixed))
        .min(300.0)
        .exp()
    };
    let (mut mass, mut sums, mut squares) = (0.0, vec![0.0; size], vec![vec![0.0; size]; size]);
    for (signals, fixed, _) in list.rows.iter().filter(|row| !row.2) {
        let signals = each(signals);
        let odds = odds(&signals, *fixed);
        mass += odds;
        for (at, signal) in signals
            .iter()
            .enumerate()
            .filter(|(_, signal)| **signal != 0.0)
        {
            sums[at] += odds * signal;
            squares[at]
                .iter_mut()
                .zip(&signals)
                .for_each(|(square, other)| *square += odds * signal * other);
        }
    }
    let right = Vec::from_iter(list.rows.iter().filter(|row| row.2));
    let share = share / right.len() as f64;
    for (signals, fixed, _) in right {
        let signals = each(signals);
        let own = odds(&signals, *fixed);

        let expected =
            Vec::from_iter((0..size).map(|at| (sums[at] + own * signals[at]) / (mass + own)));
        for row in 0..size {
            slope[row] += share * (expected[row] - signals[row]);
            for column in 0..size {
                let square =
                    (squares[row][column] + own * signals[row] * signals[column]) / (mass + own);
                curve[row][column] += share * (square - expected[row] * expected[column]);
            }
        }
    }
}

fn solve(matrix: Vec<Vec<f64>>, right: Vec<f64>) -> Vec<f64> {
    let matrix =
        nalgebra::DMatrix::from_fn(right.len(), right.len(), |row, column| matrix[row][column]);
    let solved = matrix
        .cholesky()
        .expect("the ridge keeps it positive")
        .solve(&nalgebra::DVector::from(right));
    solved.iter().copied().collect()
}
