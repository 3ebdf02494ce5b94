//! Labelling the caller's rows, right for any finite score.
//!
//! Single precision settles nearly every row, with a bound on its rounding. What that leaves in
//! doubt is tried in double precision, and what is still in doubt by comparing bins in pairs.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::nearest::{Bounded, write};
use super::rule::Rule;
use crate::data::blocks::Blocks;
use crate::support::linalg::{Matrix, Vector};
use crate::support::parallel::{self, Control};
use crate::support::precision::Real;
use crate::support::simd::{Lane, TILE, project_with};
use crate::{Error, Result};

impl Rule {
    /// Labels the rows by their coordinates `scores * matrix`.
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
        let folded = matrix * &self.slopes;
        // The rounding of that product counts as part of its size.
        let cancelled = matrix.abs() * self.slopes.abs() * (rank as f64 * 1e-8);
        let predictor = Predictor {
            rule: self,
            matrix,
            on_scores: Bounded::new(&folded, &(folded.abs() + cancelled), &self.offsets),
            on_coordinates: Bounded::new(&self.slopes, &self.slopes, &self.offsets),
        };
        let chunk = TILE * ((1 << 16) / folded.len()).clamp(1, 1024);
        let chunks = labels.chunks_mut(chunk).enumerate();
        let outcomes = parallel::try_map(chunks, |(index, labels)| {
            control.check()?;
            predict_rows(&predictor, rows, index * chunk, labels)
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

struct Predictor<'a> {
    rule: &'a Rule,
    matrix: &'a Matrix,
    on_scores: Bounded<f32>,
    on_coordinates: Bounded<f64>,
}

#[pulp::with_simd(predict_rows = crate::support::width::arch())]
#[inline(always)]
fn predict_rows_with<S: Simd>(
    simd: S,
    predictor: &Predictor<'_>,
    rows: &Blocks<'_>,
    first: usize,
    labels: &mut [i32],
) -> Result<()> {
    let Predictor { rule, matrix, .. } = *predictor;
    let [mut raw, mut scratch] = [(); 2].map(|()| vec![Lane::ZERO; rows.n_columns()]);
    let mut tile = vec![Lane::ZERO; matrix.ncols()];
    for (start, labels) in (first..).step_by(TILE).zip(labels.chunks_mut(TILE)) {
        let narrow = &mut cast_slice_mut(&mut scratch)[..raw.len()];
        rows.load_as::<f32>(start, narrow);
        let (nearest, doubtful) = predictor.on_scores.label(simd, narrow);
        if doubtful == 0 {
            write(&nearest, labels, |label| label.to_bits() as i32);
            continue;
        }
        rows.load(start, &mut raw);
        project_with(simd, &raw, matrix, &mut tile);
        let wide = f64::lanes(&tile, &mut scratch);
        let (nearest, doubtful) = predictor.on_coordinates.label(simd, wide);
        write(&nearest, labels, |label| label.to_bits() as i32);
        for at in (0..labels.len()).filter(|at| doubtful >> at & 1 == 1) {
            let point = Vector::from_iterator(tile.len(), wide.iter().map(|lane| lane[at]));
            labels[at] = rule.nearest_by_pairs(&point).ok_or_else(|| {
                let row = start + at;
                Error::Input(format!("row {row} overflows float64 in the rule's units"))
            })? as i32;
        }
    }
    Ok(())
}
