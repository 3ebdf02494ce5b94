//! The least of several linear functions of each row in a tile, in either precision.

use pulp::{Simd, WithSimd};

use crate::data::table::{Label, Table};
use crate::support::linalg::{Matrix, columns};
use crate::support::precision::Real;
use crate::support::simd::TILE;
use crate::support::width;

/// Four bins by two registers of rows fill AVX2's sixteen registers, and hide the latency.
const GROUP: usize = 4;

/// Each bin's `offset + slope . z`.
#[derive(Debug, Clone)]
pub struct Distances<R> {
    /// For each group of bins: their offsets, their numbers, and their slopes along each axis.
    groups: Vec<[R; GROUP]>,
    n_bins: usize,
}

/// The nearest bin so far, and with `MARGIN` the distance of the runner-up.
struct Race<R: Real, S: Simd, const MARGIN: bool> {
    best: [R::Register<S>; 2],
    second: [R::Register<S>; 2],
    label: [R::Register<S>; 2],
}

impl<R: Real> Distances<R> {
    /// `slopes` has a column for each bin.
    pub fn new(slopes: &Matrix, offsets: &[f64]) -> Self {
        let (n_bins, stride) = (offsets.len(), slopes.nrows() + 2);
        let mut groups = vec![[R::zeroed(); GROUP]; n_bins.div_ceil(GROUP) * stride];
        for (bin, (slope, &offset)) in columns(slopes).zip(offsets).enumerate() {
            let (group, place) = (&mut groups[bin / GROUP * stride..], bin % GROUP);
            (group[0][place], group[1][place]) = (R::rounded(offset), R::holding(bin as Label));
            for (entry, &value) in group[2..].iter_mut().zip(slope) {
                entry[place] = R::rounded(value);
            }
        }
        Self { groups, n_bins }
    }

    /// The nearest bin of each row, the lowest on a tie, as [`Real::holding`] makes it. With
    /// `MARGIN`, also the runner-up's extra distance.
    #[inline(always)]
    pub fn nearest<S: Simd, const MARGIN: bool>(
        &self,
        simd: S,
        tile: &[[R; TILE]],
    ) -> [[R; TILE]; 2] {
        // With a constant rank the loop over the axes unrolls, which pays if registers are spare.
        match tile.len() * usize::from(R::EPSILON > f64::EPSILON && !MARGIN) {
            2 => self.race::<S, MARGIN>(simd, &tile[..2]),
            3 => self.race::<S, MARGIN>(simd, &tile[..3]),
            4 => self.race::<S, MARGIN>(simd, &tile[..4]),
            _ => self.race::<S, MARGIN>(simd, tile),
        }
    }

    #[inline(always)]
    fn race<S: Simd, const MARGIN: bool>(&self, simd: S, tile: &[[R; TILE]]) -> [[R; TILE]; 2] {
        let [mut labels, mut margins] = [[R::zeroed(); TILE]; 2];
        let stride = tile.len() + 2;
        for first in (0..R::registers::<S>(&labels).len()).step_by(2) {
            let far = [R::rounded(f64::INFINITY).splat(simd); 2];
            let mut race = Race::<R, S, MARGIN> {
                best: far,
                second: far,
                label: [R::zeroed().splat(simd); 2],
            };
            let mut rest = &self.groups[..];
            for _ in 0..self.n_bins / GROUP {
                let (group, later) = rest.split_at(stride);
                // The runner-up takes registers too.
                if MARGIN && tile.len() <= 6 {
                    race.enter::<2>(simd, tile, first, group, 0);
                    race.enter::<2>(simd, tile, first, group, 2);
                } else {
                    race.enter::<GROUP>(simd, tile, first, group, 0);
                }
                rest = later;
            }
            match self.n_bins % GROUP {
                1 => race.enter::<1>(simd, tile, first, rest, 0),
                2 => race.enter::<2>(simd, tile, first, rest, 0),
                3 => race.enter::<3>(simd, tile, first, rest, 0),
                _ => {}
            }
            R::registers_mut::<S>(&mut labels)[first..][..2].copy_from_slice(&race.label);
            if MARGIN {
                let minus = R::rounded(-1.0).splat(simd);
                for at in 0..2 {
                    R::registers_mut::<S>(&mut margins)[first + at] =
                        R::mul_add(simd, [race.best[at], minus, race.second[at]]);
                }
            }
        }
        [labels, margins]
    }

    /// Labels the rows of a table from the tile `first` on, and fills `margins` unless it is empty.
    pub fn assign(&self, table: &Table, first: usize, labels: &mut [Label], margins: &mut [f32]) {
        width::arch().dispatch(Assignment {
            distances: self,
            table,
            first,
            labels,
            margins,
        });
    }
}

struct Assignment<'a, R> {
    distances: &'a Distances<R>,
    table: &'a Table,
    first: usize,
    labels: &'a mut [Label],
    margins: &'a mut [f32],
}

impl<R: Real> WithSimd for Assignment<'_, R> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (mut margins, mut scratch) =
            (self.margins.chunks_mut(TILE), self.table.lanes(0).to_vec());
        for (tile, labels) in (self.first..).zip(self.labels.chunks_mut(TILE)) {
            self.table.prefetch(tile + 4);
            let tile = R::lanes(self.table.lanes(tile), &mut scratch);
            if let Some(margins) = margins.next() {
                let [nearest, found] = self.distances.nearest::<S, true>(simd, tile);
                write(&found, margins, R::converted);
                write(&nearest, labels, R::held);
            } else {
                write(
                    &self.distances.nearest::<S, false>(simd, tile)[0],
                    labels,
                    R::held,
                );
            }
        }
    }
}

/// Converts a lane into as many rows as `output` has.
#[inline(always)]
pub fn write<R: Copy, T: Copy + Default>(
    lane: &[R; TILE],
    output: &mut [T],
    convert: impl Fn(R) -> T,
) {
    let mut converted = [T::default(); TILE];
    for (converted, &value) in converted.iter_mut().zip(lane) {
        *converted = convert(value);
    }
    match output.first_chunk_mut() {
        Some(whole) => *whole = converted,
        None => output.copy_from_slice(&converted[..output.len()]),
    }
}

impl<R: Real, S: Simd, const MARGIN: bool> Race<R, S, MARGIN> {
    /// Enters `N` bins of a group after the `skipped`, for the rows in the register `first` and the next.
    #[inline(always)]
    fn enter<const N: usize>(
        &mut self,
        simd: S,
        tile: &[[R; TILE]],
        first: usize,
        group: &[[R; GROUP]],
        skipped: usize,
    ) {
        let ([offsets, numbers], slopes) = group.split_first_chunk().expect("a group has a head");
        let mut distances = [self.best; N];
        for bin in 0..N {
            distances[bin] = [offsets[skipped + bin].splat(simd); 2];
        }
        for (lane, slopes) in tile.iter().zip(slopes) {
            let values = &R::registers::<S>(lane)[first..][..2];
            for (distances, slope) in distances.iter_mut().zip(&slopes[skipped..]) {
                for (distance, &value) in distances.iter_mut().zip(values) {
                    *distance = R::mul_add(simd, [value, slope.splat(simd), *distance]);
                }
            }
        }
        for (distances, number) in distances.iter().zip(&numbers[skipped..]) {
            for (at, &distance) in distances.iter().enumerate() {
                let (best, label) = (self.best[at], self.label[at]);
                self.label[at] = R::if_less(simd, [distance, best, number.splat(simd), label]);
                if MARGIN {
                    let loser = R::max(simd, [best, distance]);
                    self.second[at] = R::min(simd, [self.second[at], loser]);
                }
                self.best[at] = R::min(simd, [best, distance]);
            }
        }
    }
}

/// Distances, with twice the largest of their offsets and of their slopes along each axis.
pub struct Bounded<R> {
    distances: Distances<R>,
    offset: R,
    slopes: Vec<R>,
}

impl<R: Real> Bounded<R> {
    /// `sizes` bounds each slope.
    pub fn new(slopes: &Matrix, sizes: &Matrix, offsets: &[f64]) -> Self {
        // A number that underflows is off by less than the rounding of this one.
        let bound = |size: f64| R::rounded(2.0 * size + R::SMALLEST);
        let offset = offsets.iter().fold(0.0, |a: f64, b| a.max(b.abs()));
        Self {
            distances: Distances::new(slopes, offsets),
            offset: bound(offset + R::SMALLEST * sizes.amax()),
            slopes: sizes.row_iter().map(|row| bound(row.amax())).collect(),
        }
    }

    /// The labels, and a bit for each that rounding, an overflow or a NaN may have decided.
    #[inline(always)]
    pub fn label<S: Simd>(&self, simd: S, tile: &[[R; TILE]]) -> ([R; TILE], u32) {
        let [labels, margins] = self.distances.nearest::<S, true>(simd, tile);
        let mut sizes = [self.offset; TILE];
        for (lane, &slope) in tile.iter().zip(&self.slopes) {
            for at in 0..TILE {
                sizes[at] = sizes[at] + lane[at].size() * slope;
            }
        }
        // That is twice the worst case in single precision. In double, the slopes are rounded too.
        let spare = if R::EPSILON > f64::EPSILON { 1 } else { 4 };
        let rounding = R::rounded(R::EPSILON * (spare * (tile.len() + 2)) as f64);
        let mut clear = 0;
        for at in 0..TILE {
            clear |= u32::from(margins[at] > sizes[at] * rounding) << at;
        }
        (labels, !clear)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Whole numbers this long are exact in double precision, and many nearly tie in single.
        #[test]
        fn a_label_without_doubt_is_exact(
            slopes in prop::collection::vec(-9..9_i32, 21),
            values in prop::collection::vec(-99..99_i32, 3 * TILE),
            n_bins in 1..8_usize,
            common in prop::sample::select(vec![0, 1 << 12, 1 << 20, 1 << 26]),
        ) {
            let slopes = Matrix::from_fn(3, n_bins, |axis, bin| f64::from(common + slopes[3 * bin + axis]));
            let offsets: Vec<f64> = (0..n_bins).map(|bin| bin as f64 / 8.0).collect();
            let tile = [0, 1, 2].map(|axis| std::array::from_fn(|at| values[axis * TILE + at] as f32));
            let bounded = Bounded::<f32>::new(&slopes, &slopes, &offsets);
            let (labels, doubtful) = bounded.label(pulp::Scalar::new(), &tile);
            prop_assert!(common > 0 || doubtful == 0);
            for at in (0..TILE).filter(|at| doubtful >> at & 1 == 0) {
                let distance = |bin: usize| {
                    let terms = (0..3).map(|axis| slopes[(axis, bin)] * f64::from(tile[axis][at]));
                    offsets[bin] + terms.sum::<f64>()
                };
                prop_assert!((0..n_bins).all(|bin| distance(labels[at].held().into()) <= distance(bin)));
            }
        }
    }
}
