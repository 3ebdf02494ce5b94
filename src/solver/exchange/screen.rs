//! A vectorised upper bound on the gain of every move.
//!
//! The criterion is concave in the information, so a move gains at most `alpha d_a - beta d_b`,
//! where `d` is the squared distance from a bin's mean in the criterion's metric.

use pulp::Simd;

use crate::data::table::{Label, Table};
use crate::measure::criterion::Criterion;
use crate::measure::sums::{DOMINANT, Sums};
use crate::support::linalg::{Cholesky, Matrix, column};
use crate::support::simd::{Lane, Pack, project_with};

/// The bins in coordinates where the criterion's metric is Euclidean.
#[derive(Clone)]
pub struct Screen {
    root: Matrix,
    centres: Matrix,
    /// Each bin's weight, and its inverse.
    weights: Vec<(f64, f64)>,
}

/// The bounds for one tile, per unit of a row's weight.
pub struct Bounds {
    /// The most that leaving its bin releases; infinite for a row that dominates its bin.
    pub release: Lane,
    /// The least that joining another bin costs.
    pub cost: Lane,
    /// The least that joining each bin costs.
    pub costs: Vec<Lane>,
    projected: Vec<Lane>,
}

impl Screen {
    pub fn new(criterion: &Criterion, factor: &Cholesky, sums: &Sums) -> Self {
        let root = criterion.metric_root(factor);
        Self {
            centres: root.tr_mul(&sums.means()),
            root,
            weights: sums
                .weights()
                .into_iter()
                .map(|total| (total, total.recip()))
                .collect(),
        }
    }

    /// Operations for one row.
    pub fn work(&self) -> usize {
        self.root.len() + self.centres.len() + 6 * self.weights.len()
    }

    pub fn bounds(&self) -> Bounds {
        Bounds {
            release: Lane::ZERO,
            cost: Lane::ZERO,
            costs: vec![Lane::ZERO; self.weights.len()],
            projected: vec![Lane::ZERO; self.root.ncols()],
        }
    }

    #[inline(always)]
    pub fn apply<S: Simd>(
        &self,
        simd: S,
        table: &Table,
        labels: &[Label],
        tile: usize,
        bounds: &mut Bounds,
    ) {
        let (lanes, weights) = table.tile(tile);
        project_with(simd, lanes, &self.root, &mut bounds.projected);
        table.prefetch(tile + 4);
        let mut own = Lane::ZERO;
        for (own, &label) in own.0.iter_mut().zip(&labels[table.rows_of(tile)]) {
            *own = f64::from(label);
        }
        let splat = |value| Pack::splat(simd, value);
        for pack in 0..Pack::<S>::COUNT {
            let (own, weight) = (
                Pack::load(simd, &own, pack),
                Pack::load(simd, weights, pack),
            );
            // Two bins at a time keep twice the work in flight.
            let last = self.weights.len() - 1;
            for bins in (0..=last).step_by(2).map(|bin| [bin, last.min(bin + 1)]) {
                let centres = [
                    column(&self.centres, bins[0]),
                    column(&self.centres, bins[1]),
                ];
                let [first, second] = Pack::distances(simd, &bounds.projected, pack, centres);
                first.store(&mut bounds.costs[bins[0]], pack);
                second.store(&mut bounds.costs[bins[1]], pack);
            }
            let light = 16.0 * weight.sum();
            let (mut cost, mut own_distance, mut own_weight) =
                (splat(f64::INFINITY), splat(0.0), splat(1.0));
            for (bin, &(total, inverse)) in self.weights.iter().enumerate() {
                let distance = Pack::load(simd, &bounds.costs[bin], pack);
                // For light rows 1 - w / W is a close lower bound on W / (W + w), without a division.
                let shrink = if light < total {
                    weight.mul_add(splat(-inverse), splat(1.0))
                } else {
                    splat(total) / (splat(total) + weight)
                };
                let joining = distance * shrink;
                joining.store(&mut bounds.costs[bin], pack);
                let bin = splat(bin as f64);
                cost = own.if_equal(bin, cost, cost.min(joining));
                own_distance = own.if_equal(bin, distance, own_distance);
                own_weight = own.if_equal(bin, splat(total), own_weight);
            }
            let rest = (own_weight - weight) / own_weight;
            splat(DOMINANT)
                .if_less(rest, own_distance / rest, splat(f64::INFINITY))
                .store(&mut bounds.release, pack);
            cost.store(&mut bounds.cost, pack);
        }
    }
}
