//! Weighted distance correlation of two scalar variables, and its gradient, in O(n log n) time.
//!
//! Double centring cancels any term that depends on one row alone, so the distance `|x - x'|` may
//! be replaced by the kernel `K = min(|x|, |x'|)` for rows on the same side of the median, and 0
//! otherwise. This form does not cancel when one row or one weight dwarfs the others.
//!
//! The covariance is piecewise linear and homogeneous in `x`. One sweep over the sorted rows gives
//! its slopes, and Euler's theorem turns the slopes into the value.

use bytemuck::{Pod, Zeroable};

use crate::scalar::ordered_bits;
use crate::support::buffer::Buffer;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

/// Which derivatives to return beside the value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted {
    pub by_x: bool,
    pub by_y: bool,
}

/// The squared distance correlation (the biased estimator) and the wanted derivatives.
#[derive(Debug, Clone)]
pub struct Correlation {
    pub value: f64,
    pub by_x: Option<Vec<f64>>,
    pub by_y: Option<Vec<f64>>,
}

/// The values must be finite. Weights may be signed; their sum must be positive.
///
/// A constant variable gives 0 and a zero gradient. Between equal values, `|d|` has slope 0.
pub fn correlation(
    x: &[f64],
    y: &[f64],
    weights: Option<&[f64]>,
    wanted: Wanted,
    control: &Control,
) -> Result<Correlation> {
    let n_rows = x.len();
    if y.len() != n_rows || weights.is_some_and(|weights| weights.len() != n_rows) {
        return Err(Error::Input("x, y and weights differ in length".into()));
    }
    let weights = Weights::new(weights, n_rows)?;
    let (x, y) = parallel::join(|| Axis::new(x, &weights), || Axis::new(y, &weights));
    control.check()?;
    if x.variance <= 0.0 || y.variance <= 0.0 {
        return Ok(Correlation {
            value: 0.0,
            by_x: wanted.by_x.then(|| memory::filled(0.0, n_rows)),
            by_y: wanted.by_y.then(|| memory::filled(0.0, n_rows)),
        });
    }
    let norm = x.variance.sqrt() * y.variance.sqrt();
    let x_slopes = x.covariance_slopes(&y, control)?;
    let value = (x.sorted.dot(|point| point.depth, &x_slopes) / norm).max(0.0);
    let y_slopes = wanted.by_y.then(|| y.covariance_slopes(&x, control));
    Ok(Correlation {
        value,
        by_x: wanted.by_x.then(|| x.gradient(&x_slopes, norm, value)),
        by_y: y_slopes
            .transpose()?
            .map(|slopes| y.gradient(&slopes, norm, value)),
    })
}

/// Weights in units of the largest, so that equal weights add up exactly.
struct Weights<'a> {
    given: Option<&'a [f64]>,
    largest: f64,
    total: f64,
}

impl<'a> Weights<'a> {
    fn new(given: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let largest = given.map_or(1.0, |all| all.iter().fold(0.0, |top, w| w.abs().max(top)));
        let total = given.map_or(n_rows as f64, |all| all.iter().map(|w| w / largest).sum());
        if total > 0.0 {
            Ok(Self {
                given,
                largest,
                total,
            })
        } else {
            Err(Error::Input("the weights must have a positive sum".into()))
        }
    }

    fn of(&self, row: usize) -> f64 {
        self.given.map_or(1.0, |all| all[row] / self.largest)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Point {
    row: usize,
    weight: f64,
    /// The distance from the median, in units of the largest.
    depth: f64,
}

/// What a sweep along the other variable needs to know about a row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    depth: f64,
    /// The mean of the kernel over all other rows.
    mean: f64,
    /// Twice the position on its side, plus the side.
    slot: usize,
}

/// One number for each point of each side.
type BySide = [Buffer<f64>; 2];

/// One variable's rows of non-zero weight, below and above the median, outermost first.
struct Sorted {
    points: Buffer<Point>,
    n_below: usize,
    n_rows: usize,
    total: f64,
    /// Half the length that a depth of 1 stands for. The whole length could overflow.
    half_unit: f64,
}

impl Sorted {
    fn new(values: &[f64], weights: &Weights) -> Self {
        let rows = (0..values.len()).filter(|&row| weights.of(row) != 0.0);
        let mut points = Buffer::<Point>::zeros(rows.clone().count());
        for (point, row) in points.iter_mut().zip(rows) {
            *point = Point {
                row,
                weight: weights.of(row),
                depth: 0.5 * values[row],
            };
        }
        parallel::sort_by_key(&mut points, |point| (ordered_bits(point.depth), point.row));
        let mut below = 0.0;
        let passes_half = |point: &&Point| {
            below += point.weight;
            2.0 * below >= weights.total
        };
        let median = points.iter().find(passes_half).unwrap_or(&points[0]).depth;
        let half_unit = (median - points[0].depth)
            .max(points[points.len() - 1].depth - median)
            .max(f64::MIN_POSITIVE);
        let n_below = points.partition_point(|point| point.depth < median);
        for point in points.iter_mut() {
            point.depth = (point.depth - median).abs() / half_unit;
        }
        points[n_below..].reverse();
        Self {
            points,
            n_below,
            n_rows: values.len(),
            total: weights.total,
            half_unit,
        }
    }

    fn sides(&self) -> [&[Point]; 2] {
        self.points.split_at(self.n_below).into()
    }

    /// The sum over points of `factor` times their `numbers`.
    fn dot(&self, factor: impl Fn(&Point) -> f64, numbers: &BySide) -> f64 {
        (self
            .points
            .iter()
            .zip(numbers[0].iter().chain(&*numbers[1])))
        .map(|(point, number)| factor(point) * number)
        .sum()
    }

    fn kernel_means(&self, side: &[Point]) -> Buffer<f64> {
        let mut means = Buffer::zeros(side.len());
        let (mut within, mut beyond) = (0.0, 0.0);
        for (mean, point) in means.iter_mut().zip(side).rev() {
            *mean = within;
            within += point.weight * point.depth;
        }
        for (mean, point) in means.iter_mut().zip(side) {
            beyond += point.weight;
            *mean = (*mean + point.depth * beyond) / self.total;
        }
        means
    }

    /// The covariance's derivative by each depth: the centred kernel of the other variable, summed
    /// over the rows further out. `kernel_sum` gives that sum before centring, from the position
    /// and the weight of those rows. Rows of equal depth count half.
    fn centred_slopes(
        &self,
        side: &[Point],
        mean: impl Fn(usize) -> f64,
        grand_mean: f64,
        kernel_sum: impl Fn(usize, f64) -> f64,
    ) -> Buffer<f64> {
        let mut slopes = Buffer::zeros(side.len());
        let (mut start, mut weight, mut moment) = (0, 0.0, 0.0);
        let factor = 2.0 / (self.total * self.total);
        for ties in side.chunk_by(|a, b| a.depth == b.depth) {
            let (weight_before, moment_before) = (weight, moment);
            for (point, at) in ties.iter().zip(start..) {
                weight += point.weight;
                moment += point.weight * mean(at);
            }
            let beyond = f64::midpoint(weight_before, weight);
            let beyond_means = f64::midpoint(moment_before, moment);
            for (point, at) in ties.iter().zip(start..) {
                let centring = (mean(at) - grand_mean) * beyond + beyond_means;
                slopes[at] = factor * point.weight * (kernel_sum(at, beyond) - centring);
            }
            start += ties.len();
        }
        slopes
    }
}

/// One variable, with the means of its kernel and its distance variance.
struct Axis {
    sorted: Sorted,
    means: BySide,
    grand_mean: f64,
    variance: f64,
    variance_slopes: BySide,
}

impl Axis {
    fn new(values: &[f64], weights: &Weights) -> Self {
        let sorted = Sorted::new(values, weights);
        let sides = sorted.sides();
        let means = sides.map(|side| sorted.kernel_means(side));
        let grand_mean = sorted.dot(|point| point.weight, &means) / sorted.total;
        let variance_slopes = [0, 1].map(|index| {
            let (side, means) = (sides[index], &*means[index]);
            // Against any row further out, the kernel is the row's own depth.
            let kernel_sum = |at: usize, beyond: f64| side[at].depth * beyond;
            sorted.centred_slopes(side, |at| means[at], grand_mean, kernel_sum)
        });
        Self {
            variance: sorted.dot(|point| point.depth, &variance_slopes),
            sorted,
            means,
            grand_mean,
            variance_slopes,
        }
    }

    fn places_by_row(&self) -> Buffer<Place> {
        let mut places = Buffer::zeros(self.sorted.n_rows);
        for (index, side) in self.sorted.sides().into_iter().enumerate() {
            for (position, (point, &mean)) in side.iter().zip(&*self.means[index]).enumerate() {
                let (depth, slot) = (point.depth, 2 * position + index);
                places[point.row] = Place { depth, mean, slot };
            }
        }
        places
    }

    fn covariance_slopes(&self, other: &Self, control: &Control) -> Result<BySide> {
        let (sides, by_row) = (self.sorted.sides(), other.places_by_row());
        let gather = |side: &[Point]| {
            let mut places = Buffer::zeros(side.len());
            for (place, point) in places.iter_mut().zip(side) {
                *place = by_row[point.row];
            }
            places
        };
        let places = parallel::join(|| gather(sides[0]), || gather(sides[1]));
        drop(by_row);
        let slopes = |side: &[Point], places: &[Place]| -> Result<_> {
            let sums = KernelSums::new(&other.sorted).sweep(side, places, control)?;
            let (mean, sum) = (|at: usize| places[at].mean, |at: usize, _| sums[at]);
            Ok((self.sorted).centred_slopes(side, mean, other.grand_mean, sum))
        };
        let (below, above) = parallel::join(
            || slopes(sides[0], &places.0),
            || slopes(sides[1], &places.1),
        );
        Ok([below?, above?])
    }

    fn gradient(&self, covariance_slopes: &BySide, norm: f64, value: f64) -> Vec<f64> {
        let mut gradient = memory::filled(0.0, self.sorted.n_rows);
        for (index, direction) in [-0.5, 0.5].into_iter().enumerate() {
            let slopes = (covariance_slopes[index].iter()).zip(&*self.variance_slopes[index]);
            for (point, (covariance, variance)) in self.sorted.sides()[index].iter().zip(slopes) {
                let by_depth = covariance / norm - value * variance / self.variance;
                gradient[point.row] = direction * by_depth / self.sorted.half_unit;
            }
        }
        gradient
    }
}

/// The weighted sum of one axis's kernel between a row and the rows added so far.
struct KernelSums {
    /// For each side, a Fenwick tree of weight and weight times depth. Entry 0 holds the totals.
    trees: [Buffer<[f64; 2]>; 2],
}

impl KernelSums {
    fn new(sorted: &Sorted) -> Self {
        let trees = sorted.sides().map(|side| Buffer::zeros(side.len() + 1));
        Self { trees }
    }

    fn add(&mut self, place: &Place, weight: f64) {
        let tree = &mut *self.trees[place.slot % 2];
        let moment = weight * place.depth;
        tree[0][1] += moment;
        let mut node = place.slot / 2 + 1;
        while let Some(sums) = tree.get_mut(node) {
            *sums = [sums[0] + weight, sums[1] + moment];
            node += node & node.wrapping_neg();
        }
    }

    fn against(&self, place: &Place) -> f64 {
        let tree = &*self.trees[place.slot % 2];
        let (mut weight, mut moment) = (0.0, 0.0);
        let mut node = place.slot / 2;
        while node > 0 {
            weight += tree[node][0];
            moment += tree[node][1];
            node &= node - 1;
        }
        place.depth * weight + (tree[0][1] - moment)
    }

    /// For each point, the sum over those before it in `side`, with ties counting half.
    fn sweep(mut self, side: &[Point], places: &[Place], control: &Control) -> Result<Buffer<f64>> {
        let (mut all, mut start) = (Buffer::zeros(side.len()), 0);
        for ties in side.chunk_by(|a, b| a.depth == b.depth) {
            control.check()?;
            let range = start..start + ties.len();
            start = range.end;
            let (places, sums) = (&places[range.clone()], &mut all[range]);
            if let ([point], [place]) = (ties, places) {
                sums[0] = self.against(place) + 0.5 * point.weight * place.depth;
                self.add(place, point.weight);
                continue;
            }
            for (sum, place) in sums.iter_mut().zip(places) {
                *sum = self.against(place);
            }
            for (point, place) in ties.iter().zip(places) {
                self.add(place, point.weight);
            }
            for (sum, place) in sums.iter_mut().zip(places) {
                *sum = f64::midpoint(*sum, self.against(place));
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn dense_covariance(x: &[f64], y: &[f64], weights: &[f64]) -> f64 {
        let total: f64 = weights.iter().sum();
        let mean = |term: &dyn Fn(usize) -> f64| {
            (0..x.len()).map(|i| weights[i] * term(i)).sum::<f64>() / total
        };
        let spread = |values: &[f64], i: usize| mean(&|j| (values[i] - values[j]).abs());
        mean(&|i| mean(&|j| ((x[i] - x[j]) * (y[i] - y[j])).abs()))
            - 2.0 * mean(&|i| spread(x, i) * spread(y, i))
            + mean(&|i| spread(x, i)) * mean(&|i| spread(y, i))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn equals_the_dense_formula_with_ties_and_signed_weights(
            rows in prop::collection::vec((-6..6, -6..6, -1..5), 1..40),
        ) {
            let x: Vec<f64> = rows.iter().map(|row| f64::from(row.0)).collect();
            let y: Vec<f64> = rows.iter().map(|row| f64::from(row.1)).collect();
            let weights: Vec<f64> = rows.iter().map(|row| f64::from(row.2)).collect();
            let found = correlation(&x, &y, Some(&weights), Wanted::default(), &Control::default());
            prop_assert_eq!(found.is_ok(), weights.iter().sum::<f64>() > 0.0);
            if let Ok(found) = found {
                let norm = dense_covariance(&x, &x, &weights) * dense_covariance(&y, &y, &weights);
                let covariance = dense_covariance(&x, &y, &weights);
                let expected = if norm > 1e-12 { covariance / norm.sqrt() } else { 0.0 };
                prop_assert!((found.value - expected).abs() < 1e-10);
            }
        }
    }
}
