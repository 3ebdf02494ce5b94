//! Choosing independent columns from a square root of the information.

use crate::support::linalg::{Matrix, Vector, equilibrate};

/// An orthonormal basis, built from columns of the root, one group of columns at a time.
pub struct Basis {
    /// What the basis does not yet explain of each column, relative to the column's length.
    residuals: Matrix,
    /// For each basis vector, its share in every column.
    shares: Vec<Vector>,
    lengths: Vector,
    /// The column that each basis vector came from.
    pub kept: Vec<usize>,
}

impl Basis {
    pub fn new(mut root: Matrix) -> Self {
        let lengths = Vector::from_iterator(
            root.ncols(),
            root.column_iter_mut().map(|mut column| {
                // Dividing by the largest entry first keeps the squares in range.
                let largest = column.amax();
                if largest == 0.0 {
                    return 0.0;
                }
                column /= largest;
                largest * column.normalize_mut()
            }),
        );
        Self {
            residuals: root,
            shares: Vec::new(),
            lengths,
            kept: Vec::new(),
        }
    }

    /// Adds those of `candidates` whose unexplained part exceeds `tolerance`, largest first.
    pub fn extend(&mut self, candidates: &[usize], tolerance: f64) {
        loop {
            let mut best = (tolerance, None);
            for &column in candidates {
                let length = self.residuals.column(column).norm();
                // The margin keeps rounding from reordering columns that are equally good.
                if length > best.0 * 1.01 {
                    best = (length, Some(column));
                }
            }
            let (length, Some(column)) = best else { return };
            let direction = self.residuals.column(column) / length;
            let shares = self.residuals.tr_mul(&direction);
            self.residuals.ger(-1.0, &direction, &shares, 1.0);
            self.residuals.column_mut(column).fill(0.0);
            self.shares.push(shares);
            self.kept.push(column);
        }
    }

    /// The matrix that takes coordinates in this basis to scores: `s = z * loadings`.
    pub fn loadings(&self) -> Matrix {
        Matrix::from_fn(self.kept.len(), self.lengths.len(), |row, column| {
            self.shares[row][column] * self.lengths[column]
        })
    }
}

/// A matrix `C` with `C' C = prior` and as many rows as the prior has rank.
pub fn prior_root(prior: &Matrix) -> Matrix {
    let size = prior.nrows();
    let mut residual = prior.clone();
    let scales = equilibrate(&mut residual);
    let mut rows = Vec::new();
    loop {
        let (column, pivot) = residual.diagonal().argmax();
        if pivot <= 16.0 * f64::EPSILON * size as f64 || pivot.is_nan() {
            return Matrix::from_fn(rows.len(), size, |row, column| {
                let row: &Vector = &rows[row];
                row[column] * scales[column]
            });
        }
        let row = residual.column(column) / pivot.sqrt();
        residual.ger(-1.0, &row, &row, 1.0);
        rows.push(row);
    }
}
