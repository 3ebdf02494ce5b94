//! Tiles of 32 rows, stored column by column, and arithmetic across their rows.
//!
//! Kernels are generic over [`pulp::Simd`] and choose their instructions at run time.

use std::ops::{Add, Div, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::support::linalg::{Matrix, column};
use crate::support::precision::Real;

/// Rows in a tile.
pub const TILE: usize = 32;
/// Tiles that are multiplied together while they are in the cache.
pub const BLOCK: usize = 8;

/// One column of a tile.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Lane(pub [f64; TILE]);

impl Lane {
    pub const ZERO: Self = Self([0.0; TILE]);

    #[inline(always)]
    pub fn narrow_into(&self, output: &mut [f32]) {
        for (narrow, &value) in output.iter_mut().zip(&self.0) {
            *narrow = value as f32;
        }
    }
}

/// Four registers' worth of a lane: enough independent work to hide instruction latency.
#[derive(Clone, Copy)]
pub struct Pack<S: Simd> {
    simd: S,
    parts: [S::f64s; 4],
}

macro_rules! across {
    ($simd:expr, |$at:ident| $body:expr) => {
        Pack {
            simd: $simd,
            parts: [
                across!($at = 0, $body),
                across!($at = 1, $body),
                across!($at = 2, $body),
                across!($at = 3, $body),
            ],
        }
    };
    ($at:ident = $index:literal, $body:expr) => {{
        let $at = $index;
        $body
    }};
}

macro_rules! binary {
    ($visibility:vis $name:ident, $instruction:ident) => {
        #[inline(always)]
        $visibility fn $name(self, other: Self) -> Self {
            across!(self.simd, |at| self.simd.$instruction(self.parts[at], other.parts[at]))
        }
    };
}

macro_rules! operator {
    ($operator:ident, $name:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Pack<S> {
            type Output = Self;
            binary!($name, $instruction);
        }
    };
}

operator!(Add, add, add_f64s);
operator!(Sub, sub, sub_f64s);
operator!(Mul, mul, mul_f64s);
operator!(Div, div, div_f64s);

impl<S: Simd> Pack<S> {
    const WIDTH: usize = 4 * S::F64_LANES;
    /// Packs in a lane.
    pub const COUNT: usize = TILE / Self::WIDTH;

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        let parts = [simd.splat_f64s(value); 4];
        Self { simd, parts }
    }

    #[inline(always)]
    pub fn load(simd: S, lane: &Lane, pack: usize) -> Self {
        let (registers, _) = S::as_simd_f64s(&lane.0);
        across!(simd, |at| registers[4 * pack + at])
    }

    #[inline(always)]
    pub fn store(self, lane: &mut Lane, pack: usize) {
        let (registers, _) = S::as_mut_simd_f64s(&mut lane.0);
        registers[4 * pack..][..4].copy_from_slice(&self.parts);
    }

    binary!(pub min, min_f64s);
    binary!(pub max, max_f64s);

    #[inline(always)]
    pub fn abs(self) -> Self {
        across!(self.simd, |at| self.simd.abs_f64s(self.parts[at]))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        across!(self.simd, |at| self.simd.sqrt_f64s(self.parts[at]))
    }

    /// `self * factor + addend`, fused where the processor can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let simd = self.simd;
        across!(simd, |at| simd.mul_add_e_f64s(
            self.parts[at],
            factor.parts[at],
            addend.parts[at]
        ))
    }

    /// `yes` where `self < other`, else `no`.
    #[inline(always)]
    pub fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        let simd = self.simd;
        across!(simd, |at| {
            let is_less = simd.less_than_f64s(self.parts[at], other.parts[at]);
            simd.select_f64s(is_less, yes.parts[at], no.parts[at])
        })
    }

    /// `yes` where `self == other`, else `no`.
    #[inline(always)]
    pub fn if_equal(self, other: Self, yes: Self, no: Self) -> Self {
        let simd = self.simd;
        across!(simd, |at| {
            let is_equal = simd.equal_f64s(self.parts[at], other.parts[at]);
            simd.select_f64s(is_equal, yes.parts[at], no.parts[at])
        })
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let ([a, b, c, d], simd) = (self.parts, self.simd);
        simd.reduce_sum_f64s(simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d)))
    }

    /// `exp(x)` for `x <= 0`, to an absolute 1e-13, as the 64th power of a Taylor polynomial.
    /// The floor at `exp(-40)` keeps every share positive.
    #[inline(always)]
    pub fn exp_of_negative(self) -> Self {
        let simd = self.simd;
        let small = self.max(Self::splat(simd, -40.0)) * Self::splat(simd, 1.0 / 64.0);
        let mut power = Self::splat(simd, 1.0 / 5040.0);
        for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
            power = power.mul_add(small, Self::splat(simd, 1.0 / factorial));
        }
        for _ in 0..6 {
            power = power * power;
        }
        power
    }

    /// `start` plus each row's dot product with `coefficients`.
    #[inline(always)]
    pub fn dot(simd: S, tile: &[Lane], pack: usize, coefficients: &[f64], start: f64) -> Self {
        let mut total = Self::splat(simd, start);
        for (lane, &coefficient) in tile.iter().zip(coefficients) {
            total = Self::load(simd, lane, pack).mul_add(Self::splat(simd, coefficient), total);
        }
        total
    }

    /// Two [`dot`](Self::dot)s at once, which load the tile once and keep twice the work in flight.
    #[inline(always)]
    fn dot_pair(
        simd: S,
        tile: &[Lane],
        pack: usize,
        coefficients: [&[f64]; 2],
        starts: [f64; 2],
    ) -> [Self; 2] {
        let (mut first, mut second) = (Self::splat(simd, starts[0]), Self::splat(simd, starts[1]));
        let (a, b) = (
            &coefficients[0][..tile.len()],
            &coefficients[1][..tile.len()],
        );
        for (axis, lane) in tile.iter().enumerate() {
            let values = Self::load(simd, lane, pack);
            first = values.mul_add(Self::splat(simd, a[axis]), first);
            second = values.mul_add(Self::splat(simd, b[axis]), second);
        }
        [first, second]
    }

    /// Each row's squared distance from some points.
    #[inline(always)]
    pub fn distances<const N: usize>(
        simd: S,
        tile: &[Lane],
        pack: usize,
        mut points: [&[f64]; N],
    ) -> [Self; N] {
        let mut totals = [Self::splat(simd, 0.0); N];
        for point in &mut points {
            *point = &point[..tile.len()];
        }
        for (axis, lane) in tile.iter().enumerate() {
            for (total, point) in totals.iter_mut().zip(points) {
                let difference = Self::load(simd, lane, pack) - Self::splat(simd, point[axis]);
                *total = difference.mul_add(difference, *total);
            }
        }
        totals
    }
}

/// Multiplies each row of `tile` by `matrix`, filling one lane of `output` for each of its columns.
#[pulp::with_simd(project = crate::support::width::arch())]
#[inline(always)]
pub fn project_with<S: Simd>(simd: S, tile: &[Lane], matrix: &Matrix, output: &mut [Lane]) {
    let (pairs, odd) = output[..matrix.ncols()].as_chunks_mut::<2>();
    for pack in 0..Pack::<S>::COUNT {
        for (pair, lanes) in pairs.iter_mut().enumerate() {
            let columns = [column(matrix, 2 * pair), column(matrix, 2 * pair + 1)];
            let [first, second] = Pack::dot_pair(simd, tile, pack, columns, [0.0; 2]);
            first.store(&mut lanes[0], pack);
            second.store(&mut lanes[1], pack);
        }
        if let [lane] = odd {
            Pack::dot(simd, tile, pack, column(matrix, matrix.ncols() - 1), 0.0).store(lane, pack);
        }
    }
}

/// Lays up to a tile of row-major `rows` into one lane a column. Missing rows become zeros.
#[pulp::with_simd(transpose = crate::support::width::arch())]
#[inline(always)]
pub fn transpose_with<S: Simd, T: Real, R: Real>(_simd: S, rows: &[T], tile: &mut [[R; TILE]]) {
    #[inline(always)]
    fn fixed<const WIDTH: usize>(rows: &[impl Real], tile: &mut [[impl Real; TILE]]) {
        let (rows, tile) = (&rows[..TILE * WIDTH], &mut tile[..WIDTH]);
        for row in 0..TILE {
            for column in 0..WIDTH {
                tile[column][row] = rows[row * WIDTH + column].converted();
            }
        }
    }
    let width = tile.len();
    // With a constant width the compiler uses shuffles in place of single loads.
    match (rows.len() == TILE * width, width) {
        (true, 1) => fixed::<1>(rows, tile),
        (true, 2) => fixed::<2>(rows, tile),
        (true, 3) => fixed::<3>(rows, tile),
        (true, 4) => fixed::<4>(rows, tile),
        (true, _) => {
            // Four columns at a time, of which the last may overlap those before.
            for first in (0..width).step_by(4).map(|first| first.min(width - 4)) {
                let mut fours = [[R::zeroed(); 4]; TILE];
                for (four, row) in fours.iter_mut().zip(rows.chunks_exact(width)) {
                    let given: [T; 4] = *row[first..].first_chunk().expect("four columns are left");
                    *four = given.map(T::converted);
                }
                fixed::<4>(fours.as_flattened(), &mut tile[first..]);
            }
        }
        _ => {
            tile.fill([R::zeroed(); TILE]);
            for (row, values) in rows.chunks_exact(width).take(TILE).enumerate() {
                for (lane, &value) in tile.iter_mut().zip(values) {
                    lane[row] = value.converted();
                }
            }
        }
    }
}

/// Asks for some values to be brought into the cache, so that memory works while the core does.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse) = pulp::core_arch::x86::Sse::try_new() {
        for value in values.iter().step_by((64 / size_of::<T>()).max(1)) {
            sse._mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                std::ptr::from_ref(value).cast(),
            );
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
