//! How far labels are from nearest-mean: every row against every bin, in the criterion's metric.

use std::ops::Range;

use pulp::Simd;

use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::Criterion;
use crate::solver::Partition;
use crate::support::linalg::{Matrix, column, columns};
use crate::support::parallel::{self, Control};
use crate::support::simd::{Lane, Pack, TILE, project_with};

/// The largest of each figure, and counts of moves. A move is *violating* if its destination's
/// mean is no farther from the row than its own; only rows that are not alone in a bin have moves.
#[derive(Debug, Clone, Copy)]
pub struct Geometry {
    /// A row's own squared distance less that from another bin, over all rows.
    pub violation: f64,
    /// The same over moves.
    pub move_violation: f64,
    /// Under plain D, the exact gain of a violating move, and its lower bound.
    pub gain: f64,
    pub guaranteed_gain: f64,
    /// The violation that stability allows a move, and how far a violation exceeds it.
    pub allowance: f64,
    pub excess: f64,
    pub n_moves: u64,
    pub n_violating: u64,
    /// The violating moves whose distances are equal.
    pub n_tied: u64,
}

impl Geometry {
    const NONE: Self = Self {
        violation: f64::NEG_INFINITY,
        move_violation: 0.0,
        gain: 0.0,
        guaranteed_gain: 0.0,
        allowance: 0.0,
        excess: f64::NEG_INFINITY,
        n_moves: 0,
        n_violating: 0,
        n_tied: 0,
    };

    pub fn measure(
        table: &Table,
        criterion: &Criterion,
        partition: &Partition,
        control: &Control,
    ) -> Result<Self> {
        let (factor, means) = (criterion.factor(&partition.sums), partition.sums.means());
        let (root, whitening) = (criterion.metric_root(&factor), factor.whitening());
        let bins = Bins {
            centres: root.tr_mul(&means),
            whitened_means: whitening.tr_mul(&means),
            weights: partition.sums.weights(),
            root,
            whitening,
            partition,
        };
        let parts = parallel::try_map(table.chunks(means.len()), |tiles| {
            control.check()?;
            Ok(measure_tiles(&bins, table, tiles))
        })?;
        Ok(parts.into_iter().fold(Self::NONE, Self::joined))
    }

    fn joined(self, other: Self) -> Self {
        Self {
            violation: self.violation.max(other.violation),
            move_violation: self.move_violation.max(other.move_violation),
            gain: self.gain.max(other.gain),
            guaranteed_gain: self.guaranteed_gain.max(other.guaranteed_gain),
            allowance: self.allowance.max(other.allowance),
            excess: self.excess.max(other.excess),
            n_moves: self.n_moves + other.n_moves,
            n_violating: self.n_violating + other.n_violating,
            n_tied: self.n_tied + other.n_tied,
        }
    }

    /// Counts a violating move of a row of `weight`, at the squared distances `leaving` and `joining`.
    #[cold]
    fn add_violation(
        &mut self,
        bins: &Bins,
        [from, to]: [usize; 2],
        weight: f64,
        [leaving, joining]: [f64; 2],
    ) {
        let (source, destination) = (bins.weights[from], bins.weights[to]);
        let alpha = weight * source / (source - weight);
        let beta = weight * destination / (destination + weight);
        let apart = (bins.centres.column(from) - bins.centres.column(to)).norm_squared();
        let coupling = leaving * joining - ((leaving + joining - apart) / 2.0).powi(2);
        let change = alpha * leaving - beta * joining - alpha * beta * coupling;
        let guaranteed = alpha * beta * apart.powi(2) / 4.0;
        self.gain = self.gain.max(change.ln_1p());
        self.guaranteed_gain = self.guaranteed_gain.max(guaranteed.ln_1p());
        self.move_violation = self.move_violation.max(leaving - joining);
        self.n_violating += 1;
        self.n_tied += u64::from(leaving == joining);
    }
}

/// The bins, in coordinates where the metric is Euclidean and where the inverse information is.
struct Bins<'a> {
    root: Matrix,
    centres: Matrix,
    whitening: Matrix,
    whitened_means: Matrix,
    weights: Vec<f64>,
    partition: &'a Partition,
}

#[pulp::with_simd(measure_tiles = crate::support::width::arch())]
#[inline(always)]
fn measure_tiles_with<S: Simd>(
    simd: S,
    bins: &Bins<'_>,
    table: &Table,
    tiles: Range<usize>,
) -> Geometry {
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    let inverse_weights: Vec<f64> = bins.weights.iter().map(|weight| weight.recip()).collect();
    let mut found = Geometry::NONE;
    let mut projected = vec![Lane::ZERO; bins.root.ncols()];
    let mut whitened = vec![Lane::ZERO; table.rank()];
    let mut distances = vec![Lane::ZERO; bins.weights.len()];
    for tile in tiles {
        project_with(simd, table.lanes(tile), &bins.root, &mut projected);
        project_with(simd, table.lanes(tile), &bins.whitening, &mut whitened);
        for (centre, lane) in columns(&bins.centres).zip(&mut distances) {
            for pack in 0..Pack::<S>::COUNT {
                Pack::distances(simd, &projected, pack, [centre])[0].store(lane, pack);
            }
        }
        for row in table.rows_of(tile) {
            let (at, from) = (row % TILE, usize::from(bins.partition.labels[row]));
            let (own, weight) = (distances[from].0[at], table.weight(row));
            let can_leave = bins.partition.sums.counts[from] > 1 && bins.weights[from] > weight;
            let offsets = whitened.iter().zip(column(&bins.whitened_means, from));
            let leverage = weight
                * offsets
                    .map(|(lane, mean)| (lane.0[at] - mean).powi(2))
                    .sum::<f64>();
            for (to, lane) in distances.iter().enumerate() {
                // A bin is no destination for its own rows. A branch on that would be mispredicted.
                let off = std::hint::select_unpredictable(to == from, f64::INFINITY, 0.0);
                let violation = own - lane.0[at] - off;
                found.violation = larger(found.violation, violation);
                if !can_leave {
                    continue;
                }
                let allowance = leverage * (inverse_weights[from] + inverse_weights[to]);
                found.allowance = larger(found.allowance, allowance - off);
                found.excess = larger(found.excess, larger(0.0, violation) - allowance - off);
                if violation >= 0.0 {
                    found.add_violation(bins, [from, to], weight, [own, lane.0[at]]);
                }
            }
            found.n_moves += u64::from(can_leave) * (distances.len() as u64 - 1);
        }
    }
    found
}
