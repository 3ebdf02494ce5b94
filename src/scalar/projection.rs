//! One score of a table's rows, computed as it is read.

use std::ops::Range;

use pulp::Simd;

use crate::data::table::Table;
use crate::support::simd::{Lane, Pack};

/// The values `z . direction`. Every reading of a row gives the same bits.
pub struct Projection<'a> {
    pub table: &'a Table,
    pub direction: &'a [f64],
}

impl Projection<'_> {
    #[inline(always)]
    pub fn lane<S: Simd>(&self, simd: S, tile: usize) -> Lane {
        let mut values = Lane::ZERO;
        for pack in 0..Pack::<S>::COUNT {
            Pack::dot(simd, self.table.lanes(tile), pack, self.direction, 0.0)
                .store(&mut values, pack);
        }
        values
    }

    /// Calls `visit(values, weights)` on each of some tiles, with vector instructions at hand.
    pub fn read(&self, tiles: Range<usize>, visit: impl FnMut(&[f64], &[f64])) {
        read_tiles(self, tiles, visit);
    }
}

#[pulp::with_simd(read_tiles = crate::support::width::arch())]
#[inline(always)]
fn read_tiles_with<S: Simd, F: FnMut(&[f64], &[f64])>(
    simd: S,
    score: &Projection<'_>,
    tiles: Range<usize>,
    visit: F,
) {
    let mut visit = visit;
    for tile in tiles {
        let len = score.table.rows_of(tile).len();
        visit(
            &score.lane(simd, tile).0[..len],
            &score.table.weights(tile).0[..len],
        );
    }
}
