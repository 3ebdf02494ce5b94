//! Arithmetic across the rows of a tile, which gives the same bits on every processor.

use pulp::Simd;

use crate::support::simd::{Lane, Pack};

/// Up to a tile of values, followed by zeros.
#[inline(always)]
pub fn padded(values: &[f64]) -> Lane {
    if let Ok(whole) = values.try_into() {
        return Lane(whole);
    }
    let mut lane = Lane::ZERO;
    lane.0[..values.len()].copy_from_slice(values);
    lane
}

/// `output = a * b` for each row.
#[inline(always)]
pub fn product<S: Simd>(simd: S, a: &Lane, b: &Lane, output: &mut Lane) {
    for pack in 0..Pack::<S>::COUNT {
        (Pack::load(simd, a, pack) * Pack::load(simd, b, pack)).store(output, pack);
    }
}

/// `outputs = matrix * inputs` for each row, with `matrix` as `[output][input]`.
#[inline(always)]
pub fn multiply<S: Simd>(simd: S, matrix: &[f64], inputs: &[Lane], outputs: &mut [Lane]) {
    #[inline(always)]
    fn some<S: Simd, const N: usize>(
        simd: S,
        matrix: &[f64],
        inputs: &[Lane],
        outputs: &mut [Lane; N],
    ) {
        let rows: [_; N] = std::array::from_fn(|at| &matrix[at * inputs.len()..][..inputs.len()]);
        for pack in 0..Pack::<S>::COUNT {
            let mut sums = [Pack::splat(simd, 0.0); N];
            for (at, input) in inputs.iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = *sum + Pack::splat(simd, row[at]) * Pack::load(simd, input, pack);
                }
            }
            for (sum, output) in sums.into_iter().zip(outputs.iter_mut()) {
                sum.store(output, pack);
            }
        }
    }
    // Two outputs share each load of the inputs.
    let (pairs, odd) = outputs.as_chunks_mut::<2>();
    for (at, pair) in pairs.iter_mut().enumerate() {
        some(simd, &matrix[2 * at * inputs.len()..], inputs, pair);
    }
    if let Some(last) = odd.first_chunk_mut::<1>() {
        some(
            simd,
            &matrix[2 * pairs.len() * inputs.len()..],
            inputs,
            last,
        );
    }
}

/// A network's activation, `x (1 + x / sqrt(1 + x^2)) / 2`: a smooth hinge of exact operations.
#[inline(always)]
pub fn gate<S: Simd>(simd: S, values: &mut [Lane]) {
    let (half, one) = (Pack::splat(simd, 0.5), Pack::splat(simd, 1.0));
    for lane in values {
        for pack in 0..Pack::<S>::COUNT {
            let x = Pack::load(simd, lane, pack);
            (half * x * (one + x / (one + x * x).sqrt())).store(lane, pack);
        }
    }
}

/// Turns logits into shares. Returns the largest logit, and the sum of exponentials below it.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, values: &mut [Lane]) -> (Lane, Lane) {
    let (mut largests, mut totals, mut scratch) = (Lane::ZERO, Lane::ZERO, Lane::ZERO);
    for pack in 0..Pack::<S>::COUNT {
        let (mut largest, mut total) = (Pack::load(simd, &values[0], pack), Pack::splat(simd, 0.0));
        for value in &*values {
            largest = largest.max(Pack::load(simd, value, pack));
        }
        for value in &mut *values {
            let power = exp_below_zero(simd, Pack::load(simd, value, pack) - largest, &mut scratch);
            power.store(value, pack);
            total = total + power;
        }
        for value in &mut *values {
            (Pack::load(simd, value, pack) / total).store(value, pack);
        }
        largest.store(&mut largests, pack);
        total.store(&mut totals, pack);
    }
    (largests, totals)
}

/// `exp(x)` to full relative precision, as other readers of a saved rule compute it: a power of two
/// times a Taylor polynomial of the remainder.
#[inline(always)]
fn exp_below_zero<S: Simd>(simd: S, x: Pack<S>, scratch: &mut Lane) -> Pack<S> {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    const LN_2_PARTS: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    let x = x.max(Pack::splat(simd, -700.0));
    let rounded = x * Pack::splat(simd, std::f64::consts::LOG2_E) + Pack::splat(simd, ROUNDER);
    let (power, mut remainder) = (rounded - Pack::splat(simd, ROUNDER), x);
    for part in LN_2_PARTS {
        remainder = remainder - power * Pack::splat(simd, part);
    }
    let (mut sum, mut coefficient) = (Pack::splat(simd, 0.0), 1.0 / 6_227_020_800.0);
    for order in (0..14).rev() {
        sum = sum * remainder + Pack::splat(simd, coefficient);
        coefficient *= f64::from(order);
    }
    rounded.store(scratch, 0);
    for value in &mut scratch.0[..4 * S::F64_LANES] {
        *value = f64::from_bits(value.to_bits().wrapping_add(1023) << 52);
    }
    sum * Pack::load(simd, scratch, 0)
}

/// Writes the lanes as `[row][lane]`, for as many rows as `outputs` holds.
#[inline(always)]
pub fn write_rows(lanes: &[Lane], outputs: &mut [f64]) {
    for (row, outputs) in outputs.chunks_exact_mut(lanes.len()).enumerate() {
        for (output, lane) in outputs.iter_mut().zip(lanes) {
            *output = lane.0[row];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exponential_is_exact_to_rounding() {
        for x in (0..7000).map(|step| -0.099_97 * f64::from(step)) {
            let (simd, mut lane) = (pulp::Scalar::new(), Lane::ZERO);
            exp_below_zero(simd, Pack::splat(simd, x), &mut lane).store(&mut lane, 0);
            assert!((lane.0[0] / x.exp() - 1.0).abs() < 1e-15);
        }
    }
}
