//! Single and double precision behind one interface. A register holds twice as many singles.

use std::fmt::Debug;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::simd::{Lane, TILE};

pub trait Real:
    Pod + Debug + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Register<S: Simd>: Pod;
    const EPSILON: f64;
    /// Below this, numbers lose digits.
    const SMALLEST: f64;

    fn rounded(value: f64) -> Self;
    fn widened(self) -> f64;
    #[inline(always)]
    fn converted<R: Real>(self) -> R {
        R::rounded(self.widened())
    }
    fn size(self) -> Self;
    /// An integer as raw bits, which may be moved but not calculated with.
    fn holding(integer: u16) -> Self;
    fn held(self) -> u16;
    /// A tile in this precision, by way of `scratch` if it is not double.
    fn lanes<'a>(tile: &'a [Lane], scratch: &'a mut [Lane]) -> &'a [[Self; TILE]];

    fn registers<S: Simd>(lane: &[Self; TILE]) -> &[Self::Register<S>];
    fn registers_mut<S: Simd>(lane: &mut [Self; TILE]) -> &mut [Self::Register<S>];
    fn splat<S: Simd>(self, simd: S) -> Self::Register<S>;
    fn mul_add<S: Simd>(simd: S, terms: [Self::Register<S>; 3]) -> Self::Register<S>;
    fn min<S: Simd>(simd: S, pair: [Self::Register<S>; 2]) -> Self::Register<S>;
    fn max<S: Simd>(simd: S, pair: [Self::Register<S>; 2]) -> Self::Register<S>;
    /// The third where the first is less than the second, else the fourth.
    fn if_less<S: Simd>(simd: S, terms: [Self::Register<S>; 4]) -> Self::Register<S>;
}

macro_rules! real {
    ($real:ident, $register:ident, $view:ident, $view_mut:ident, $splat:ident, $mul_add:ident,
     $min:ident, $max:ident, $less:ident, $select:ident) => {
        impl Real for $real {
            type Register<S: Simd> = S::$register;
            const EPSILON: f64 = $real::EPSILON as f64;
            const SMALLEST: f64 = $real::MIN_POSITIVE as f64;

            #[inline(always)]
            fn rounded(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn widened(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn size(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn holding(integer: u16) -> Self {
                Self::from_bits(integer.into())
            }
            #[inline(always)]
            fn held(self) -> u16 {
                self.to_bits() as u16
            }
            #[inline(always)]
            fn lanes<'a>(tile: &'a [Lane], scratch: &'a mut [Lane]) -> &'a [[Self; TILE]] {
                if size_of::<Self>() == size_of::<f64>() {
                    return cast_slice(tile);
                }
                let lanes: &mut [[Self; TILE]] = &mut cast_slice_mut(scratch)[..tile.len()];
                for (narrow, wide) in lanes.iter_mut().zip(tile) {
                    // A local array cannot overlap the tile, so this vectorises.
                    let mut lane = [0.0; TILE];
                    for (narrow, &wide) in lane.iter_mut().zip(&wide.0) {
                        *narrow = Self::rounded(wide);
                    }
                    *narrow = lane;
                }
                lanes
            }
            #[inline(always)]
            fn registers<S: Simd>(lane: &[Self; TILE]) -> &[S::$register] {
                S::$view(lane).0
            }
            #[inline(always)]
            fn registers_mut<S: Simd>(lane: &mut [Self; TILE]) -> &mut [S::$register] {
                S::$view_mut(lane).0
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$register {
                simd.$splat(self)
            }
            #[inline(always)]
            fn mul_add<S: Simd>(simd: S, [a, b, c]: [S::$register; 3]) -> S::$register {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn min<S: Simd>(simd: S, [a, b]: [S::$register; 2]) -> S::$register {
                simd.$min(a, b)
            }
            #[inline(always)]
            fn max<S: Simd>(simd: S, [a, b]: [S::$register; 2]) -> S::$register {
                simd.$max(a, b)
            }
            #[inline(always)]
            fn if_less<S: Simd>(simd: S, [a, b, yes, no]: [S::$register; 4]) -> S::$register {
                simd.$select(simd.$less(a, b), yes, no)
            }
        }
    };
}

real! { f32, f32s, as_simd_f32s, as_mut_simd_f32s, splat_f32s, mul_add_e_f32s,
min_f32s, max_f32s, less_than_f32s, select_f32s }
real! { f64, f64s, as_simd_f64s, as_mut_simd_f64s, splat_f64s, mul_add_e_f64s,
min_f64s, max_f64s, less_than_f64s, select_f64s }
