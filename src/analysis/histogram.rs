//! Putting events into cells, and summing many weight columns over them.

use std::hint::select_unpredictable;
use std::ops::Range;

use hashbrown::HashTable;

use crate::data::blocks::Numbers;
use crate::data::rows::scramble;
use crate::support::linalg::add_scaled;
use crate::support::parallel::{self, Control};
use crate::support::{memory, width};
use crate::{Error, Result};

const ROWS_PER_TASK: usize = 1 << 16;
/// Columns summed in one loop. They share the cell look-up and hide each other's latency.
const COLUMNS_PER_TASK: usize = 4;

/// For each value, the number of sorted `cuts` at or below it.
pub fn locate(values: &[f64], cuts: &[f64]) -> Vec<i32> {
    let mut cells = parallel::filled(0, values.len());
    let tasks = cells
        .chunks_mut(ROWS_PER_TASK)
        .zip(values.chunks(ROWS_PER_TASK));
    parallel::map(tasks, |(cells, values)| {
        // Eight searches go step by step together, which hides the latency of each.
        for (cells, values) in cells.chunks_mut(8).zip(values.chunks(8)) {
            let values: [f64; 8] = std::array::from_fn(|at| values[at.min(values.len() - 1)]);
            let (mut found, mut left) = ([0; 8], cuts.len() + 1);
            while left > 1 {
                let half = left / 2;
                for (found, value) in found.iter_mut().zip(values) {
                    *found = select_unpredictable(
                        cuts[*found + half - 1] <= value,
                        *found + half,
                        *found,
                    );
                }
                left -= half;
            }
            for (cell, found) in cells.iter_mut().zip(found) {
                *cell = found as i32;
            }
        }
    });
    cells
}

/// Numbers the distinct records of `width` bytes. Returns each record's number, and each
/// number's first record.
pub fn factorise(bytes: &[u8], width: usize) -> (Vec<i32>, Vec<usize>) {
    let (width, mut known, mut firsts) = (width.max(1), HashTable::new(), Vec::new());
    let record_at = |row: usize| &bytes[row * width..][..width];
    let codes = bytes.chunks_exact(width).enumerate().map(|(row, record)| {
        let hash = hash_bytes(record);
        let is_same = |&(_, code): &(u64, i32)| record_at(firsts[code as usize]) == record;
        if let Some(&(_, code)) = known.find(hash, is_same) {
            return code;
        }
        if firsts.len() == firsts.capacity() {
            // The table and the list are about to grow.
            memory::check_room::<[u64; 16]>(firsts.len());
        }
        firsts.push(row);
        let entry = (hash, firsts.len() as i32 - 1);
        known.insert_unique(hash, entry, |entry| entry.0).get().1
    });
    (memory::collect(codes), firsts)
}

#[inline(always)]
fn hash_bytes(record: &[u8]) -> u64 {
    let (words, rest) = record.as_chunks::<4>();
    let words = words.iter().map(|&word| u32::from_le_bytes(word));
    let parts = words.chain(rest.iter().map(|&byte| byte.into()));
    scramble(parts.fold(0, |hash: u64, part| {
        hash.rotate_left(25).wrapping_add(part.into())
    }))
}

/// Each column's sum over each cell, as `[column][cell]`. Rows outside `0..n_cells` are skipped.
///
/// With `factors`, a `[row][factor]` table, the sums are of column times factor, as
/// `[column][cell][factor]`.
pub fn sum_columns(
    cells: &[i32],
    n_cells: usize,
    columns: &[Numbers<'_>],
    factors: Option<(&[f64], usize)>,
    control: &Control,
) -> Result<Vec<f64>> {
    let n_factors = factors.map_or(1, |(_, count)| count);
    if columns.iter().any(|column| column.len() != cells.len())
        || factors.is_some_and(|(table, _)| table.len() != cells.len() * n_factors)
    {
        return Err(Error::Input("the columns differ in length".into()));
    }
    let size = n_cells * n_factors;
    let mut sums = memory::filled(0.0, columns.len() * size);
    if size == 0 {
        return Ok(sums);
    }
    // Few columns give few tasks, so the rows are shared out too, at places that the sizes fix.
    let groups = columns.chunks(COLUMNS_PER_TASK);
    let n_parts = (cells.len() / ROWS_PER_TASK.max(8 * size))
        .min(8 / groups.len().max(1))
        .max(1);
    let tasks = sums.chunks_mut(COLUMNS_PER_TASK * size).zip(groups);
    parallel::try_map(tasks, |(sums, columns)| {
        let parts = parallel::try_map(0..n_parts, |part| {
            let rows = part * cells.len() / n_parts..(part + 1) * cells.len() / n_parts;
            width::arch().dispatch(
                #[inline(always)]
                || sum_part(cells, rows, size, columns, factors, control),
            )
        })?;
        for part in parts {
            for (lane, sums) in sums.chunks_mut(size).enumerate() {
                for (sum, totals) in sums.iter_mut().zip(&part) {
                    *sum += totals[lane];
                }
            }
        }
        Ok(())
    })?;
    Ok(sums)
}

#[inline(always)]
fn sum_part(
    cells: &[i32],
    rows: Range<usize>,
    size: usize,
    columns: &[Numbers<'_>],
    factors: Option<(&[f64], usize)>,
    control: &Control,
) -> Result<Vec<Lanes>> {
    const BLOCK: usize = 4096;
    let mut lanes = memory::filled([0.0; COLUMNS_PER_TASK], size);
    let mut alone = memory::filled(
        0.0,
        if columns.len() == 1 && factors.is_some() {
            size
        } else {
            0
        },
    );
    let mut buffers: [Vec<f64>; COLUMNS_PER_TASK] = Default::default();
    for start in rows.clone().step_by(BLOCK) {
        control.check()?;
        let rows = start..rows.end.min(start + BLOCK);
        // Spare lanes repeat a column, which is in the cache already.
        let mut sources = columns.iter().cycle();
        let block = buffers.each_mut().map(|buffer| {
            let column = sources.next().unwrap_or(&columns[0]);
            column.widened(rows.clone(), buffer)
        });
        match factors {
            None => add_rows(&mut lanes, &cells[rows], block),
            Some((table, width)) => {
                let table = &table[rows.start * width..rows.end * width];
                if alone.is_empty() {
                    add_scaled_rows(&mut lanes, &cells[rows], block, table, width);
                } else {
                    add_factors(&mut alone, &cells[rows], block[0], table, width);
                }
            }
        }
    }
    for (lane, sum) in lanes.iter_mut().zip(alone) {
        lane[0] = sum;
    }
    Ok(lanes)
}

type Lanes = [f64; COLUMNS_PER_TASK];

#[inline(always)]
fn add_rows(sums: &mut [Lanes], cells: &[i32], block: [&[f64]; COLUMNS_PER_TASK]) {
    let block = block.map(|column| &column[..cells.len()]);
    for (row, &cell) in cells.iter().enumerate() {
        if let Some(sum) = sums.get_mut(cell as usize) {
            for (sum, column) in sum.iter_mut().zip(block) {
                *sum += column[row];
            }
        }
    }
}

/// [`add_scaled_rows`] for one column, whose lanes run across the factors instead.
#[inline(always)]
fn add_factors(sums: &mut [f64], cells: &[i32], weights: &[f64], factors: &[f64], width: usize) {
    let n_cells = sums.len() / width;
    for ((&cell, &weight), factors) in cells.iter().zip(weights).zip(factors.chunks_exact(width)) {
        if (cell as usize) < n_cells {
            add_scaled(&mut sums[cell as usize * width..][..width], weight, factors);
        }
    }
}

#[inline(always)]
fn add_scaled_rows(
    sums: &mut [Lanes],
    cells: &[i32],
    block: [&[f64]; COLUMNS_PER_TASK],
    factors: &[f64],
    width: usize,
) {
    let n_cells = sums.len() / width;
    for (row, (&cell, factors)) in cells.iter().zip(factors.chunks_exact(width)).enumerate() {
        if (cell as usize) < n_cells {
            let weights = block.map(|column| column[row]);
            for (sum, factor) in sums[cell as usize * width..].iter_mut().zip(factors) {
                for (sum, weight) in sum.iter_mut().zip(weights) {
                    *sum += weight * factor;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_on_a_cut_goes_to_the_upper_cell() {
        let cells = locate(&[-1e18, 0.0, 0.5, 1.0, 1e18], &[0.0, 1.0]);
        assert_eq!(cells, [0, 1, 1, 2, 2]);
    }

    #[test]
    fn records_are_numbered_as_they_appear() {
        let (codes, firsts) = factorise(b"ttttwwttzz", 2);
        assert_eq!((codes, firsts), (vec![0, 0, 1, 0, 2], vec![0, 2, 4]));
    }

    #[test]
    fn rows_shared_among_tasks_are_each_summed_once() {
        let values: Vec<f64> = (0..200_003).map(f64::from).collect();
        let (cells, columns) = (vec![0; values.len()], [Numbers::Double(&values)]);
        let sums = sum_columns(&cells, 1, &columns, None, &Control::default());
        assert_eq!(sums.unwrap(), [values.iter().sum::<f64>()]);
    }

    proptest! {
        #[test]
        fn cells_count_the_cuts_below(
            mut cuts in prop::collection::vec(-9.0..9.0_f64, 0..20),
            values in prop::collection::vec(-9.0..9.0_f64, 0..30),
        ) {
            cuts.sort_by(f64::total_cmp);
            let values = [values, cuts.clone()].concat();
            let count = |value: &f64| cuts.iter().filter(|&cut| cut <= value).count() as i32;
            prop_assert_eq!(locate(&values, &cuts), values.iter().map(count).collect::<Vec<_>>());
        }

        #[test]
        fn sums_match_a_plain_loop(
            rows in prop::collection::vec((-1..4_i32, -50..50_i16), 0..200),
            n_columns in 1..7_usize,
        ) {
            let cells: Vec<i32> = rows.iter().map(|row| row.0).collect();
            let double: Vec<f64> = rows.iter().map(|row| f64::from(row.1)).collect();
            let single: Vec<f32> = rows.iter().map(|row| 2.0 * f32::from(row.1)).collect();
            let kinds = [Numbers::Double(&double), Numbers::Single(&single)];
            let columns: Vec<_> = kinds.into_iter().cycle().take(n_columns).collect();
            let factors: Vec<f64> = double.iter().flat_map(|&value| [1.0, value]).collect();
            let control = Control::default();
            let plain = sum_columns(&cells, 3, &columns, None, &control)?;
            let scaled = sum_columns(&cells, 3, &columns, Some((&factors, 2)), &control)?;
            for (at, &sum) in plain.iter().enumerate() {
                let scale = (1 + at / 3 % 2) as f64;
                let inside = rows.iter().filter(|row| row.0 as usize == at % 3);
                let values = inside.map(|row| f64::from(row.1));
                prop_assert_eq!(sum, scale * values.clone().sum::<f64>());
                prop_assert_eq!(scaled[2 * at], sum);
                prop_assert_eq!(scaled[2 * at + 1], scale * values.map(|x| x * x).sum::<f64>());
            }
        }
    }
}
