//! Coordinates in which the unbinned information, prior included, is the identity.
//!
//! Weights sum to one in this frame, and nuisance directions come first. The rank is read from a
//! square root of the information that is as accurate as a QR factorisation of the rows (shifted
//! Cholesky QR), so neither units nor offsets nor outliers hide a direction.

mod basis;
mod gram;

use self::basis::{Basis, prior_root};
use self::gram::{Pass, gram};
use crate::data::rows::Rows;
use crate::support::linalg::{Cholesky, Matrix, Vector, equilibrate};
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

/// A Gram matrix with a larger inverse than this is computed again in better coordinates.
const WELL_CONDITIONED: f64 = 1e4;
const MAX_PASSES: usize = 3;

#[derive(Debug, Clone)]
pub struct FrameOptions {
    /// Columns of interest, all others being nuisances. Empty for plain D.
    pub interest: Vec<usize>,
    pub prior: Option<Matrix>,
    /// A column is dependent if the others explain all but this share of its information.
    pub rank_rtol: f64,
}

impl Default for FrameOptions {
    fn default() -> Self {
        Self {
            interest: Vec::new(),
            prior: None,
            rank_rtol: 1e-24,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Frame {
    /// Takes scores to whitened coordinates: `z = s * matrix`.
    pub matrix: Matrix,
    /// Takes them back: `s = z * loadings`.
    pub loadings: Matrix,
    /// How many leading coordinates span the nuisances.
    pub n_nuisance: usize,
    /// `C` such that `C' C` is the prior in whitened coordinates.
    pub prior_root: Matrix,
    pub total_weight: f64,
    pub has_negative_weights: bool,
}

impl Frame {
    pub fn new(rows: &Rows, options: &FrameOptions, control: &Control) -> Result<Self> {
        let width = rows.n_columns();
        let fits_prior = options
            .prior
            .as_ref()
            .is_none_or(|prior| prior.shape() == (width, width));
        if !fits_prior || options.interest.iter().any(|&column| column >= width) {
            return Err(Error::Input(format!(
                "the criterion does not fit {width} columns"
            )));
        }
        let (total_weight, has_negative_weights) = survey_weights(rows)?;
        let prior = options
            .prior
            .as_ref()
            .map_or_else(|| Matrix::zeros(0, width), prior_root);
        let moments = Moments {
            rows,
            prior_root: prior / total_weight.sqrt(),
            total_weight,
            control,
        };

        let mut basis = Basis::new(moments.root()?);
        let tolerance = options.rank_rtol.sqrt();
        let others: Vec<usize> = (0..width)
            .filter(|j| !options.interest.contains(j))
            .collect();
        basis.extend(&others, tolerance);
        let n_nuisance = if options.interest.is_empty() {
            0
        } else {
            basis.kept.len()
        };
        basis.extend(&options.interest, tolerance);
        if let Some(column) = options.interest.iter().find(|j| !basis.kept.contains(j)) {
            return Err(Error::Input(format!(
                "the other columns explain column {column} completely, so no information about \
                 that parameter of interest is left after profiling; constrain or drop the \
                 nuisance that mimics it"
            )));
        }

        let mut loadings = basis.loadings();
        let mut matrix = right_inverse(&loadings, &basis.kept);
        if has_negative_weights && !basis.kept.is_empty() {
            // So far the sizes of the weights have only served to find well-scaled coordinates.
            let signed = Cholesky::new(moments.information(Some(&matrix), true)?, 1e-12);
            if !signed.is_regular() {
                return Err(Error::Input(
                    "the information of this sample is not positive: its negative weights \
                     outweigh the positive ones in some direction of the scores"
                        .into(),
                ));
            }
            matrix *= signed.whitening();
            loadings = signed.lower.tr_mul(&loadings);
        }
        if !matrix
            .iter()
            .chain(&loadings)
            .all(|value| value.is_finite())
        {
            return Err(Error::Input(
                "the scores are too large or too small for float64".into(),
            ));
        }
        let prior_root = &moments.prior_root * &matrix;
        Ok(Self {
            matrix,
            loadings,
            n_nuisance,
            prior_root,
            total_weight,
            has_negative_weights,
        })
    }

    pub fn rank(&self) -> usize {
        self.matrix.ncols()
    }
}

/// The sum of the weights, and whether any is negative.
fn survey_weights(rows: &Rows) -> Result<(f64, bool)> {
    let (total, is_signed) = rows
        .weights()
        .map_or((rows.len() as f64, false), |weights| {
            let parts = parallel::map(weights.chunks(1 << 16), |chunk| {
                let is_signed = chunk
                    .iter()
                    .fold(false, |found, &weight| found | (weight < 0.0));
                (ndarray::aview1(chunk).sum(), is_signed)
            });
            parts
                .into_iter()
                .fold((0.0, false), |a, b| (a.0 + b.0, a.1 | b.1))
        });
    if total > 0.0 && total.is_normal() && total.recip().is_normal() {
        Ok((total, is_signed))
    } else {
        Err(Error::Input(format!(
            "the weights sum to {total:e}; the sum must be positive and within 1e-307 to 1e307"
        )))
    }
}

/// The inverse of the triangular block that the `kept` columns form, with zero rows for the rest.
fn right_inverse(loadings: &Matrix, kept: &[usize]) -> Matrix {
    let mut inverse = Matrix::identity(kept.len(), kept.len());
    loadings
        .select_columns(kept)
        .solve_upper_triangular_mut(&mut inverse);
    let mut matrix = Matrix::zeros(loadings.ncols(), kept.len());
    for (row, &column) in inverse.row_iter().zip(kept) {
        matrix.set_row(column, &row);
    }
    matrix
}

struct Moments<'a> {
    rows: &'a Rows<'a>,
    prior_root: Matrix,
    total_weight: f64,
    control: &'a Control,
}

impl Moments<'_> {
    fn information(&self, basis: Option<&Matrix>, keep_sign: bool) -> Result<Matrix> {
        let pass = Pass {
            basis,
            weight_scale: self.total_weight.recip(),
            keep_sign,
        };
        let prior = basis.map_or_else(|| self.prior_root.clone(), |basis| &self.prior_root * basis);
        Ok(gram(self.rows, pass, self.control)? + prior.tr_mul(&prior))
    }

    /// A square `R` whose `R' R` is the information under the sizes of the weights.
    fn root(&self) -> Result<Matrix> {
        let width = self.rows.n_columns();
        let mut basis = Matrix::identity(width, width);
        let mut root = basis.clone();
        let mut information = self.information(None, false)?;
        if !information
            .diagonal()
            .iter()
            .all(|value| (1e-200..1e200).contains(value))
        {
            root = Matrix::from_diagonal(&self.largest_entries());
            basis = root.map(|value| if value > 0.0 { value.recip() } else { 0.0 });
            information = self.information(Some(&basis), false)?;
        }
        for pass in 1..=MAX_PASSES {
            let scales = equilibrate(&mut information);
            let mut factor = Cholesky::new(information.clone(), 0.0);
            let is_accurate = factor.is_regular()
                && factor.whitening().norm_squared() < WELL_CONDITIONED * width as f64;
            if !is_accurate {
                let shift = 64.0 * f64::EPSILON * width as f64;
                factor = Cholesky::new(information + Matrix::identity(width, width) * shift, 0.0);
            }
            root = factor
                .lower
                .tr_mul(&root.map_with_location(|i, _, value| value * scales[i]));
            if is_accurate || pass == MAX_PASSES {
                break;
            }
            basis *= factor
                .whitening()
                .map_with_location(|i, _, value| value / scales[i]);
            information = self.information(Some(&basis), false)?;
        }
        Ok(root)
    }

    /// The largest weighted entry of each column.
    fn largest_entries(&self) -> Vector {
        let prior = &self.prior_root;
        let mut largest = Vector::from_fn(prior.ncols(), |column, _| prior.column(column).amax());
        self.rows.each(0..self.rows.len(), |row, scores| {
            let factor = (self.rows.weight(row).abs() / self.total_weight).sqrt();
            for (largest, score) in largest.iter_mut().zip(scores) {
                *largest = largest.max(factor * score.abs());
            }
        });
        largest
    }
}
