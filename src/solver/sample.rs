//! Small weighted samples that stand in for a large table.

use std::ops::Range;

use rand::{Rng, RngExt};

use crate::data::table::Table;
use crate::support::memory;
use crate::support::parallel;
use crate::support::simd::TILE;

/// Tiles in one task.
const RUN: usize = 1024;

/// Draws rows in strata, with probability proportional to `w (1 + z^2 / mean z^2)`, and reweights
/// them, so that both the bulk and the informative tails are present.
pub struct Sampler<'a> {
    table: &'a Table,
    per_weight: f64,
    per_information: f64,
    /// The rows that every sample holds, with their own weight.
    certain: Vec<u32>,
    /// How many of the others are expected before each tile, and then in all.
    reached: Vec<f64>,
}

impl<'a> Sampler<'a> {
    /// Each sample has about `size` rows.
    pub fn new(table: &'a Table, size: usize) -> Self {
        memory::check_room::<[f64; 3]>(table.n_tiles());
        let (weight, information) = table.weight_and_square();
        let rate = |total: f64| 0.5 * size as f64 / total.max(1e-200);
        let mut sampler = Self {
            table,
            per_weight: rate(weight),
            per_information: rate(information),
            certain: Vec::new(),
            reached: vec![0.0],
        };
        let mut total = 0.0;
        for (certain, sums) in parallel::map(sampler.runs(), |tiles| sampler.survey(tiles)) {
            sampler.certain.extend(certain);
            sampler.reached.extend(sums.into_iter().map(|sum| {
                total += sum;
                total
            }));
        }
        sampler
    }

    pub fn draw(&self, random: &mut impl Rng) -> Table {
        // The total is often a whole number, and its rounding must not decide how many are drawn.
        let n_strata = (self.reached[self.table.n_tiles()] + 0.25) as usize + 1;
        memory::check_room::<[f64; 6]>(n_strata + self.certain.len());
        let marks: Vec<f64> = (0..n_strata)
            .map(|stratum| stratum as f64 + random.random::<f64>())
            .collect();
        let mut drawn = parallel::map(self.runs(), |tiles| self.hit(tiles, &marks)).concat();
        drop(marks);
        let with_weight = |&row: &u32| (row, self.table.weight(row as usize));
        drawn.extend(self.certain.iter().map(with_weight));
        self.table.reweighted(&drawn)
    }

    fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        parallel::ranges(self.table.n_tiles(), RUN)
    }

    /// How often each row of a tile is expected in a sample.
    #[inline(always)]
    fn expected(&self, tile: usize) -> [f64; TILE] {
        let mut expected = self.table.squares(tile);
        for (value, weight) in expected.iter_mut().zip(&self.table.weights(tile).0) {
            *value = weight * (self.per_weight + self.per_information * *value);
        }
        expected
    }

    /// The certain rows of some tiles, and how many others are expected of each tile.
    fn survey(&self, tiles: Range<usize>) -> (Vec<u32>, Vec<f64>) {
        let mut certain = Vec::new();
        let sum = |tile: usize| {
            let mut sum = 0.0;
            for (at, expected) in self.expected(tile).into_iter().enumerate() {
                if expected < 1.0 {
                    sum += expected;
                } else {
                    certain.push((tile * TILE + at) as u32);
                }
            }
            sum
        };
        let sums = tiles.map(sum).collect();
        (certain, sums)
    }

    /// The rows of some tiles on which the ascending `marks` fall, with their new weights.
    fn hit(&self, tiles: Range<usize>, marks: &[f64]) -> Vec<(u32, f64)> {
        let marks_before = |tile: usize| marks.partition_point(|&mark| mark < self.reached[tile]);
        let marks = &marks[marks_before(tiles.start)..marks_before(tiles.end)];
        let mut drawn: Vec<(u32, f64)> = Vec::with_capacity(marks.len());
        let mut marks = marks.iter().peekable();
        crate::support::width::arch().dispatch(
            #[inline(always)]
            || {
                for tile in tiles {
                    let (start, end) = (self.reached[tile], self.reached[tile + 1]);
                    if marks.peek().is_none_or(|&&mark| mark >= end) {
                        continue;
                    }
                    let expected = self.expected(tile);
                    // The same additions as in the survey, so the last of them gives `end`.
                    let (mut ends, mut sum) = ([0.0; TILE], 0.0);
                    for (end, &expected) in ends.iter_mut().zip(&expected) {
                        sum += if expected < 1.0 { expected } else { 0.0 };
                        *end = start + sum;
                    }
                    while let Some(&mark) = marks.next_if(|&&mark| mark < end) {
                        let at = ends.iter().filter(|&&end| end <= mark).count();
                        let row = (tile * TILE + at) as u32;
                        let weight = self.table.weights(tile).0[at] / expected[at];
                        match drawn.last_mut() {
                            Some((last, held)) if *last == row => *held += weight,
                            _ => drawn.push((row, weight)),
                        }
                    }
                }
            },
        );
        drawn
    }
}
