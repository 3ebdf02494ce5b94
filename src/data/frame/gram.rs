//! Weighted second moments of the rows, in given coordinates.

use std::ops::Range;

use pulp::Simd;

use crate::Result;
use crate::data::rows::Rows;
use crate::support::linalg::Matrix;
use crate::support::parallel::{self, Control};
use crate::support::simd::{BLOCK, Lane, Pack, TILE, project_with};

/// How one pass reads the rows.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    /// The coordinates are `scores * basis`, or the scores themselves.
    pub basis: Option<&'a Matrix>,
    pub weight_scale: f64,
    pub keep_sign: bool,
}

/// The sum of `w z z'`.
pub fn gram(rows: &Rows, pass: Pass, control: &Control) -> Result<Matrix> {
    let size = pass.basis.map_or(rows.n_columns(), Matrix::ncols);
    let chunks = parallel::ranges(rows.len(), 32 * BLOCK * TILE);
    let parts = parallel::try_map(chunks, |range| chunk_gram(rows, range, pass, control))?;
    let mut total = parts
        .into_iter()
        .fold(Matrix::zeros(size, size), |a, b| a + b);
    total.fill_lower_triangle_with_upper_triangle();
    Ok(total)
}

#[pulp::with_simd(chunk_gram = crate::support::width::arch())]
#[inline(always)]
fn chunk_gram_with<S: Simd>(
    simd: S,
    rows: &Rows<'_>,
    range: Range<usize>,
    pass: Pass<'_>,
    control: &Control,
) -> Result<Matrix> {
    let size = pass.basis.map_or(rows.n_columns(), Matrix::ncols);
    let mut upper = Matrix::zeros(size, size);
    let mut raw = vec![Lane::ZERO; rows.n_columns()];
    let mut block = vec![Lane::ZERO; BLOCK * size];
    let mut weights = [Lane::ZERO; BLOCK];
    let mut weighted = [Lane::ZERO; BLOCK];
    for first in range.clone().step_by(BLOCK * TILE) {
        control.check()?;
        let starts = (first..range.end.min(first + BLOCK * TILE)).step_by(TILE);
        let n_tiles = starts.len();
        for ((start, tile), weights) in starts.zip(block.chunks_exact_mut(size)).zip(&mut weights) {
            *weights = rows.load_weights(start, pass.weight_scale);
            if !pass.keep_sign {
                weights
                    .0
                    .iter_mut()
                    .for_each(|weight| *weight = weight.abs());
            }
            if let Some(basis) = pass.basis {
                rows.scores.load(start, &mut raw);
                // A row without weight may be large enough to overflow in these coordinates.
                for lane in &mut raw {
                    for (value, &weight) in lane.0.iter_mut().zip(&weights.0) {
                        *value = if weight == 0.0 { 0.0 } else { *value };
                    }
                }
                project_with(simd, &raw, basis, tile);
            } else {
                rows.scores.load(start, tile);
            }
        }
        for j in 0..size {
            for tile in 0..n_tiles {
                for pack in 0..Pack::<S>::COUNT {
                    let values = Pack::load(simd, &block[tile * size + j], pack);
                    (values * Pack::load(simd, &weights[tile], pack))
                        .store(&mut weighted[tile], pack);
                }
            }
            for i in 0..=j {
                let mut total = Pack::splat(simd, 0.0);
                for tile in 0..n_tiles {
                    for pack in 0..Pack::<S>::COUNT {
                        let values = Pack::load(simd, &block[tile * size + i], pack);
                        total = values.mul_add(Pack::load(simd, &weighted[tile], pack), total);
                    }
                }
                upper[(i, j)] += total.sum();
            }
        }
    }
    Ok(upper)
}
