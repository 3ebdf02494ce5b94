//! Nearest-centre rules and prediction.

use pulp::Simd;

use crate::data::blocks::Blocks;
use crate::data::table::{Label, Table};
use crate::support::linalg::{Matrix, Vector, column, columns, dot, product};
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::support::simd::{Lane, Pack, TILE, project_with};
use crate::{Error, Result};

/// Sends `z` to the bin that minimises `(z - c)' metric (z - c)`, the lowest on a tie.
#[derive(Debug, Clone)]
pub struct Rule {
    /// A column for each bin.
    pub centres: Matrix,
    pub metric: Matrix,
    /// The distance, less its part common to all bins, is `offset + slope . z`.
    slopes: Matrix,
    offsets: Vec<f64>,
}

impl Rule {
    pub fn new(centres: Matrix, metric: Matrix) -> Self {
        let slopes = product(&metric, &centres) * -2.0;
        let pairs = columns(&slopes).zip(columns(&centres));
        let offsets = pairs
            .map(|(slope, centre)| -0.5 * dot(slope, centre))
            .collect();
        Self {
            centres,
            metric,
            slopes,
            offsets,
        }
    }

    pub fn euclidean(centres: Matrix) -> Self {
        let metric = Matrix::identity(centres.nrows(), centres.nrows());
        Self::new(centres, metric)
    }

    pub fn n_bins(&self) -> usize {
        self.centres.ncols()
    }

    /// Operations for one row.
    pub fn work(&self) -> usize {
        self.n_bins() * (self.centres.nrows() + 3)
    }

    /// The rows' distances from a bin, less the part common to all bins.
    #[inline(always)]
    pub fn distance<S: Simd>(&self, simd: S, tile: &[Lane], pack: usize, bin: usize) -> Pack<S> {
        Pack::dot(
            simd,
            tile,
            pack,
            column(&self.slopes, bin),
            self.offsets[bin],
        )
    }

    /// The nearest bin of each row in a tile. With `MARGIN`, also the runner-up's extra distance.
    #[inline(always)]
    pub fn nearest<S: Simd, const MARGIN: bool>(
        &self,
        simd: S,
        tile: &[Lane],
    ) -> ([Label; TILE], Lane) {
        let (mut labels, mut margins) = (Lane::ZERO, Lane::ZERO);
        for pack in 0..Pack::<S>::COUNT {
            // With a constant rank the tile stays in registers.
            let (label, margin) = match tile.len() {
                2 => self.nearest_in_pack::<S, MARGIN>(simd, &tile[..2], pack),
                3 => self.nearest_in_pack::<S, MARGIN>(simd, &tile[..3], pack),
                4 => self.nearest_in_pack::<S, MARGIN>(simd, &tile[..4], pack),
                _ => self.nearest_in_pack::<S, MARGIN>(simd, tile, pack),
            };
            label.store(&mut labels, pack);
            if MARGIN {
                margin.store(&mut margins, pack);
            }
        }
        let mut narrow = [0; TILE];
        for (narrow, label) in narrow.iter_mut().zip(&labels.0) {
            *narrow = label.to_bits() as Label;
        }
        (narrow, margins)
    }

    #[inline(always)]
    fn nearest_in_pack<S: Simd, const MARGIN: bool>(
        &self,
        simd: S,
        tile: &[Lane],
        pack: usize,
    ) -> (Pack<S>, Pack<S>) {
        let far = Pack::splat(simd, f64::INFINITY);
        let mut race = Race::<S, MARGIN> {
            best: far,
            second: far,
            label: Pack::splat(simd, 0.0),
        };
        let (pairs, odd) = self.offsets.as_chunks::<2>();
        let mut slopes = self.slopes.as_slice();
        for (pair, &offsets) in pairs.iter().enumerate() {
            let (both, rest) = slopes.split_at(2 * tile.len());
            let [first, second] =
                Pack::dot_pair(simd, tile, pack, both.split_at(tile.len()).into(), offsets);
            race.enter(simd, 2 * pair, first);
            race.enter(simd, 2 * pair + 1, second);
            slopes = rest;
        }
        if let [offset] = odd {
            race.enter(
                simd,
                2 * pairs.len(),
                Pack::dot(simd, tile, pack, slopes, *offset),
            );
        }
        (race.label, race.second - race.best)
    }

    /// Labels a table. Rows within rounding of a boundary may fall on either side.
    pub fn assign(&self, table: &Table) -> Vec<Label> {
        let mut labels = parallel::filled(0, table.len());
        let chunks = table
            .chunks(self.work())
            .zip(labels.chunks_mut(table.chunk_rows(self.work())));
        parallel::map(chunks, |(tiles, labels)| {
            assign_tiles(self, table, tiles.start, labels, &mut []);
        });
        labels
    }

    /// Labels a small table, with each row's extra distance to its second nearest bin.
    pub fn assign_with_margins(&self, table: &Table) -> (Vec<Label>, Vec<f32>) {
        let (mut labels, mut margins) = (
            memory::filled(0, table.len()),
            memory::filled(0.0, table.len()),
        );
        assign_tiles(self, table, 0, &mut labels, &mut margins);
        (labels, margins)
    }

    /// The nearest bin of each row in a tile. Fills `margins`, if there are any.
    #[inline(always)]
    pub fn label_tile<S: Simd>(
        &self,
        simd: S,
        tile: &[Lane],
        margins: Option<&mut [f32]>,
    ) -> [Label; TILE] {
        let Some(margins) = margins else {
            return self.nearest::<S, false>(simd, tile).0;
        };
        let (labels, found) = self.nearest::<S, true>(simd, tile);
        found.narrow_into(margins);
        labels
    }

    /// Labels the rows by their coordinates `scores * matrix`, right for any finite score.
    pub fn predict(
        &self,
        rows: &Blocks,
        matrix: &Matrix,
        labels: &mut [i32],
        control: &Control,
    ) -> Result<()> {
        let rank = self.centres.nrows();
        if matrix.shape() != (rows.n_columns(), rank) || labels.len() != rows.n_rows() {
            return Err(Error::Input(
                "the rule does not fit the scores' shape".into(),
            ));
        }
        let chunk = TILE * ((1 << 16) / (self.work() + matrix.len())).clamp(1, 1024);
        let outcomes =
            parallel::try_map(labels.chunks_mut(chunk).enumerate(), |(index, labels)| {
                control.check()?;
                predict_rows(self, rows, matrix, index * chunk, labels)
            });
        outcomes.map(drop)
    }

    /// Compares bins in pairs about their midpoint, which neither far rows nor offsets disturb.
    fn nearest_by_pairs(&self, point: &Vector) -> Option<usize> {
        point.iter().all(|value| value.is_finite()).then_some(())?;
        (1..self.n_bins()).try_fold(0, |best, bin| {
            let (held, rival) = (self.centres.column(best), self.centres.column(bin));
            let towards_rival = &self.metric * (rival - held);
            let side = towards_rival.dot(&((point - held) + (point - rival)));
            (!side.is_nan()).then_some(if side > 0.0 { bin } else { best })
        })
    }
}

/// The nearest bin so far, and with `MARGIN` the distance of the runner-up.
struct Race<S: Simd, const MARGIN: bool> {
    best: Pack<S>,
    second: Pack<S>,
    /// Raw bits, which are only ever selected.
    label: Pack<S>,
}

impl<S: Simd, const MARGIN: bool> Race<S, MARGIN> {
    #[inline(always)]
    fn enter(&mut self, simd: S, bin: usize, distance: Pack<S>) {
        self.label = distance.if_less(
            self.best,
            Pack::splat(simd, f64::from_bits(bin as u64)),
            self.label,
        );
        if MARGIN {
            self.second = self.second.min(self.best.max(distance));
        }
        self.best = self.best.min(distance);
    }
}

#[pulp::with_simd(assign_tiles = crate::support::width::arch())]
#[inline(always)]
fn assign_tiles_with<S: Simd>(
    simd: S,
    rule: &Rule,
    table: &Table,
    first: usize,
    labels: &mut [Label],
    margins: &mut [f32],
) {
    let mut margins = margins.chunks_mut(TILE);
    for (tile, labels) in labels.chunks_mut(TILE).enumerate() {
        let nearest = rule.label_tile(simd, table.lanes(first + tile), margins.next());
        labels.copy_from_slice(&nearest[..labels.len()]);
    }
}

#[pulp::with_simd(predict_rows = crate::support::width::arch())]
#[inline(always)]
fn predict_rows_with<S: Simd>(
    simd: S,
    rule: &Rule,
    rows: &Blocks<'_>,
    matrix: &Matrix,
    first: usize,
    labels: &mut [i32],
) -> Result<()> {
    let rank = matrix.ncols();
    let rounding = 8.0 * f64::EPSILON * (rank + 2) as f64;
    let offset_error = rounding * rule.offsets.iter().fold(0.0, |a: f64, b| a.max(b.abs()));
    let slope_errors: Vec<f64> = rule
        .slopes
        .row_iter()
        .map(|row| rounding * row.amax())
        .collect();
    let (mut raw, mut tile) = (vec![Lane::ZERO; rows.n_columns()], vec![Lane::ZERO; rank]);
    for (start, labels) in (first..).step_by(TILE).zip(labels.chunks_mut(TILE)) {
        rows.load(start, &mut raw);
        project_with(simd, &raw, matrix, &mut tile);
        let (nearest, mut margins) = rule.nearest::<S, true>(simd, &tile);
        for pack in 0..Pack::<S>::COUNT {
            let mut error = Pack::splat(simd, offset_error);
            for (lane, &slope_error) in tile.iter().zip(&slope_errors) {
                error = Pack::load(simd, lane, pack)
                    .abs()
                    .mul_add(Pack::splat(simd, slope_error), error);
            }
            (Pack::load(simd, &margins, pack) - error).store(&mut margins, pack);
        }
        for (label, &nearest) in labels.iter_mut().zip(&nearest) {
            *label = i32::from(nearest);
        }
        if margins
            .0
            .iter()
            .fold(true, |is_clear, &margin| is_clear & (margin > 0.0))
        {
            continue;
        }
        for (at, label) in labels.iter_mut().enumerate() {
            if margins.0[at] > 0.0 {
                continue;
            }
            let point = Vector::from_iterator(rank, tile.iter().map(|lane| lane.0[at]));
            *label = rule.nearest_by_pairs(&point).ok_or_else(|| {
                Error::Input(format!(
                    "row {} overflows float64 in the rule's units",
                    start + at
                ))
            })? as i32;
        }
    }
    Ok(())
}
