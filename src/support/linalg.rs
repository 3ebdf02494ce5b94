//! Factorisations of the small matrices that hold information.

use std::slice::ChunksExact;

use nalgebra::{SMatrixView, SVector};

pub type Matrix = nalgebra::DMatrix<f64>;
pub type Vector = nalgebra::DVector<f64>;

/// The columns of a matrix as slices.
#[inline(always)]
pub fn columns(matrix: &Matrix) -> ChunksExact<'_, f64> {
    matrix.as_slice().chunks_exact(matrix.nrows().max(1))
}

/// One column of a matrix as a slice.
#[inline(always)]
pub fn column(matrix: &Matrix, index: usize) -> &[f64] {
    &matrix.as_slice()[index * matrix.nrows()..][..matrix.nrows()]
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `target += factor * source`.
#[inline(always)]
pub fn add_scaled(target: &mut [f64], factor: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source;
    }
}

fn rescale(values: &mut [f64], factor: f64) {
    for value in values {
        *value *= factor;
    }
}

/// The factor `L` of a positive semi-definite `L L'`, without pivoting, so leading blocks keep
/// their meaning. A direction that earlier ones explain gets a zero column.
#[derive(Debug, Clone)]
pub struct Cholesky {
    pub lower: Matrix,
}

impl Cholesky {
    /// A direction counts as explained when its pivot is at most `floor`.
    pub fn new(mut matrix: Matrix, floor: f64) -> Self {
        let size = matrix.nrows();
        for j in 0..size {
            let (done, rest) = matrix.as_mut_slice().split_at_mut(j * size);
            let (above, current) = rest[..size].split_at_mut(j);
            above.fill(0.0);
            for earlier in done.chunks_exact(size) {
                add_scaled(current, -earlier[j], &earlier[j..]);
            }
            if current[0] > floor {
                let scale = current[0].sqrt().recip();
                rescale(current, scale);
            } else {
                current.fill(0.0);
            }
        }
        Self { lower: matrix }
    }

    /// The variance left in direction `index` once the earlier ones are profiled out.
    pub fn pivot(&self, index: usize) -> f64 {
        self.lower[(index, index)].powi(2)
    }

    pub fn is_regular(&self) -> bool {
        (0..self.lower.nrows()).all(|index| self.pivot(index) > 0.0)
    }

    /// The upper triangular `T = L'^-1`, so that `T T'` is the (generalised) inverse.
    pub fn whitening(&self) -> Matrix {
        let size = self.lower.nrows();
        let mut whitening = Matrix::zeros(size, size);
        for j in (0..size).filter(|&j| self.pivot(j) > 0.0) {
            let (done, rest) = whitening.as_mut_slice().split_at_mut(j * size);
            let current = &mut rest[..=j];
            current[j] = 1.0;
            for (k, earlier) in done.chunks_exact(size).enumerate() {
                add_scaled(current, -self.lower[(j, k)], &earlier[..=k]);
            }
            let scale = self.lower[(j, j)].recip();
            rescale(current, scale);
        }
        whitening
    }
}

/// Calls `$kernel::<N>` if `$size` is a small `N`, for which its loops unroll; else `$otherwise`.
macro_rules! unrolled {
    ($size:expr, $kernel:ident $arguments:tt, $otherwise:expr) => {
        match $size {
            2 => $kernel::<2> $arguments,
            3 => $kernel::<3> $arguments,
            4 => $kernel::<4> $arguments,
            5 => $kernel::<5> $arguments,
            6 => $kernel::<6> $arguments,
            _ => $otherwise,
        }
    };
}

/// `square * matrix`. Every batch step takes one, where a general product is mostly overhead.
pub fn product(square: &Matrix, matrix: &Matrix) -> Matrix {
    fn fixed<const N: usize>(square: &Matrix, matrix: &Matrix) -> Matrix {
        let square = SMatrixView::<f64, N, N>::from_slice(square.as_slice());
        let mut product = matrix.clone();
        for column in product.as_mut_slice().as_chunks_mut::<N>().0 {
            *column = (square * SVector::from(*column)).into();
        }
        product
    }
    unrolled!(square.nrows(), fixed(square, matrix), square * matrix)
}

/// `matrix * matrix'`.
pub fn outer_square(matrix: &Matrix) -> Matrix {
    fn fixed<const N: usize>(matrix: &Matrix) -> Matrix {
        let mut square = [[0.0; N]; N];
        for column in matrix.as_slice().as_chunks::<N>().0 {
            for (sums, &factor) in square.iter_mut().zip(column) {
                add_scaled(sums, factor, column);
            }
        }
        Matrix::from_vec(N, N, square.as_flattened().to_vec())
    }
    unrolled!(matrix.nrows(), fixed(matrix), matrix * matrix.transpose())
}

/// The distance from each column to the nearest other; one if there is no such distance.
pub fn separations(centres: &Matrix) -> Vec<f64> {
    let nearest = |centre| {
        let distances = centres
            .column_iter()
            .map(|other| other.metric_distance(&centre));
        distances
            .filter(|&distance| distance > 0.0)
            .reduce(f64::min)
            .unwrap_or(1.0)
    };
    centres.column_iter().map(nearest).collect()
}

/// Scales a symmetric matrix to a unit diagonal and returns the scales; a zero stays zero.
pub fn equilibrate(matrix: &mut Matrix) -> Vector {
    let scales = matrix.map_diagonal(|value| if value > 0.0 { value.sqrt() } else { 1.0 });
    *matrix = matrix.map_with_location(|i, j, value| value / scales[i] / scales[j]);
    scales
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitening_inverts_a_regular_matrix() {
        let matrix = Matrix::from_row_slice(3, 3, &[4.0, 2.0, 1.0, 2.0, 3.0, 0.5, 1.0, 0.5, 2.0]);
        let inverse = outer_square(&Cholesky::new(matrix.clone(), 0.0).whitening());
        assert!((inverse * matrix - Matrix::identity(3, 3)).norm() < 1e-14);
    }

    #[test]
    fn an_explained_direction_is_skipped() {
        let matrix = Matrix::from_row_slice(3, 3, &[1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 5.0]);
        let factor = Cholesky::new(matrix, 1e-14);
        assert!(!factor.is_regular());
        assert_eq!([0, 1, 2].map(|at| factor.pivot(at)), [1.0, 0.0, 4.0]);
    }
}
