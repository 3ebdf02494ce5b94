//! Placing centres: greedy k-means++, and merging the bins that cost least to merge.

use pulp::Simd;
use rand::{Rng, RngExt};

use crate::Result;
use crate::data::table::Table;
use crate::measure::sums::Sums;
use crate::support::linalg::{Matrix, Vector, column, columns};
use crate::support::memory;
use crate::support::parallel::Control;
use crate::support::simd::{Lane, Pack, TILE};

/// Each row's squared distance from its nearest centre, and each tile's weighted total of them.
#[derive(Clone)]
struct Coverage {
    distances: Vec<Lane>,
    errors: Vec<f64>,
}

impl Coverage {
    fn uniform(table: &Table, distance: f64) -> Self {
        let error = |tile| distance * table.weights(tile).0.iter().sum::<f64>();
        Self {
            distances: vec![Lane([distance; TILE]); table.n_tiles()],
            errors: (0..table.n_tiles()).map(error).collect(),
        }
    }

    fn error(&self) -> f64 {
        self.errors.iter().sum()
    }

    /// A row, with probability proportional to its weighted distance.
    fn draw(&self, table: &Table, random: &mut impl Rng) -> usize {
        let mut left = self.error() * random.random::<f64>();
        let mut is_reached = |share: f64| {
            let is_reached = left < share;
            left -= if is_reached { 0.0 } else { share };
            is_reached
        };
        let tile = self
            .errors
            .iter()
            .position(|&error| is_reached(error))
            .unwrap_or(0);
        let share = |row: usize| table.weight(row) * self.distances[tile].0[row % TILE];
        table
            .rows_of(tile)
            .find(|&row| is_reached(share(row)))
            .unwrap_or(tile * TILE)
    }
}

/// Writes to `after` what `before` becomes with one more centre.
#[pulp::with_simd(cover = crate::support::width::arch())]
#[inline(always)]
fn cover_with<S: Simd>(
    simd: S,
    table: &Table,
    centre: &[f64],
    before: &Coverage,
    after: &mut Coverage,
) {
    for (tile, (distances, error)) in after
        .distances
        .iter_mut()
        .zip(&mut after.errors)
        .enumerate()
    {
        let (lanes, weights) = table.tile(tile);
        let mut total = Pack::splat(simd, 0.0);
        for pack in 0..Pack::<S>::COUNT {
            let known = Pack::load(simd, &before.distances[tile], pack);
            let distance = Pack::distances(simd, lanes, pack, [centre])[0].min(known);
            distance.store(distances, pack);
            total = distance.mul_add(Pack::load(simd, weights, pack), total);
        }
        *error = total.sum();
    }
}

/// `centres` (perhaps none) and `count` more, each the best of `n_trials` rows of the table.
pub fn add_centres(
    table: &Table,
    centres: &Matrix,
    count: usize,
    n_trials: usize,
    random: &mut impl Rng,
    control: &Control,
) -> Result<Matrix> {
    let mut all: Vec<Vector> = centres.column_iter().map(Vector::from).collect();
    memory::check_room::<[f64; 3]>(table.len());
    let mut coverage = Coverage::uniform(table, 1e200);
    let (mut trial, mut best) = (coverage.clone(), coverage.clone());
    for centre in columns(centres) {
        control.check()?;
        cover(table, centre, &coverage, &mut trial);
        std::mem::swap(&mut coverage, &mut trial);
    }
    for _ in 0..count {
        control.check()?;
        let mut chosen: Option<(f64, Vector)> = None;
        for _ in 0..if all.is_empty() { 1 } else { n_trials } {
            let centre = table.point(coverage.draw(table, random));
            cover(table, centre.as_slice(), &coverage, &mut trial);
            let error = trial.error();
            if chosen.as_ref().is_none_or(|(least, _)| error < *least) {
                std::mem::swap(&mut best, &mut trial);
                chosen = Some((error, centre));
            }
        }
        std::mem::swap(&mut coverage, &mut best);
        all.extend(chosen.map(|(_, centre)| centre));
    }
    Ok(Matrix::from_columns(&all))
}

/// The means that remain after merging `count` disjoint pairs of bins, cheapest first (Ward's cost).
pub fn merge_cheapest(sums: &Sums, count: usize) -> Matrix {
    let (n_bins, means) = (sums.n_bins(), sums.means());
    let mut pairs = memory::with_capacity(n_bins * n_bins / 2);
    for a in 0..n_bins {
        for b in 0..a {
            let distance: f64 = column(&means, a)
                .iter()
                .zip(column(&means, b))
                .map(|(a, b)| (a - b).powi(2))
                .sum();
            let cost = distance / (sums.weight(a).recip() + sums.weight(b).recip());
            pairs.push(std::cmp::Reverse((cost.to_bits(), a as u16, b as u16)));
        }
    }
    let mut pairs = std::collections::BinaryHeap::from(pairs);
    let (mut merged, mut is_used, mut removed) = (sums.clone(), vec![false; n_bins], Vec::new());
    while removed.len() < count
        && let Some(std::cmp::Reverse((_, a, b))) = pairs.pop()
    {
        let (a, b) = (usize::from(a), usize::from(b));
        if !is_used[a] && !is_used[b] {
            (is_used[a], is_used[b]) = (true, true);
            merged
                .moments
                .set_column(b, &(sums.moments.column(a) + sums.moments.column(b)));
            removed.push(a);
        }
    }
    merged.means().remove_columns_at(&removed)
}
