//! The best intervals of one score of a table.

use pulp::Simd;

use super::projection::Projection;
use super::{Weighted, locate, sieve, thresholds};
use crate::Result;
use crate::data::table::{Label, Table};
use crate::measure::rule::Rule;
use crate::solver::Partition;
use crate::support::buffer::Buffer;
use crate::support::linalg::Vector;
use crate::support::parallel::{self, Control};
use crate::support::simd::TILE;

/// Tiles in one task.
const RUN: usize = 512;
/// Up to this many thresholds, comparing a tile with each is faster than a search for each row.
const FEW_THRESHOLDS: usize = 48;

/// The best intervals of the score `z . direction`.
#[derive(Debug, Clone)]
pub struct Intervals {
    pub direction: Vector,
    pub partition: Partition,
}

impl Intervals {
    pub fn new(table: &Table, direction: Vector, n_bins: usize, control: &Control) -> Result<Self> {
        let score = Projection {
            table,
            direction: direction.as_slice(),
        };
        let edges = if sieve::pays(table.len(), n_bins) {
            sieve::thresholds(&score, n_bins, control)?
        } else {
            thresholds(&mut points(&score), n_bins, control)?
        };
        let partition = Partition::new(table, labels(&score, &edges), n_bins);
        Ok(Self {
            direction,
            partition,
        })
    }

    /// Optimal intervals are nearest-mean along their direction.
    pub fn rule(&self) -> Rule {
        Rule::new(
            self.partition.sums.means(),
            &self.direction * self.direction.transpose(),
        )
    }
}

fn points(score: &Projection) -> Buffer<Weighted> {
    let mut points = Buffer::zeros(score.table.len());
    let runs = parallel::ranges(score.table.n_tiles(), RUN);
    parallel::map(points.chunks_mut(RUN * TILE).zip(runs), |(slots, tiles)| {
        let mut slots = slots.chunks_mut(TILE);
        score.read(tiles, |values, weights| {
            let rows = values.iter().zip(weights);
            for (slot, (&value, &weight)) in slots.next().into_iter().flatten().zip(rows) {
                *slot = Weighted { value, weight };
            }
        });
    });
    points
}

fn labels(score: &Projection, edges: &[f64]) -> Vec<Label> {
    let mut labels = parallel::filled(0, score.table.len());
    parallel::map(
        labels.chunks_mut(RUN * TILE).enumerate(),
        |(run, labels)| {
            label_tiles(score, edges, run * RUN, labels);
        },
    );
    labels
}

#[pulp::with_simd(label_tiles = crate::support::width::arch())]
#[inline(always)]
fn label_tiles_with<S: Simd>(
    simd: S,
    score: &Projection<'_>,
    edges: &[f64],
    first: usize,
    labels: &mut [Label],
) {
    for (tile, labels) in (first..).zip(labels.chunks_mut(TILE)) {
        let (values, mut bins) = (score.lane(simd, tile).0, [0; TILE]);
        if edges.len() > FEW_THRESHOLDS {
            bins = values.map(|value| locate(edges, value));
        } else {
            for &edge in edges {
                for (bin, &value) in bins.iter_mut().zip(&values) {
                    *bin += usize::from(edge <= value);
                }
            }
        }
        for (label, bin) in labels.iter_mut().zip(bins) {
            *label = bin as Label;
        }
    }
}
