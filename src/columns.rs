//! Laying a data frame's columns out as rows.

use crate::parallel;

#[derive(Debug, Clone, Copy)]
pub enum Column<'a> {
    Double(&'a [f64]),
    Single(&'a [f32]),
}

/// Fills the row-major `table` from `columns`, each of which must be as long as the table.
pub fn interleave(columns: &[Column], table: &mut [f64]) {
    fn scatter<T: Copy + Into<f64>>(values: &[T], rows: &mut [f64], column: usize, width: usize) {
        if width == 1 {
            // Without a stride the copy vectorises.
            return rows
                .iter_mut()
                .zip(values)
                .for_each(|(slot, &value)| *slot = value.into());
        }
        for (row, &value) in rows.chunks_exact_mut(width).zip(values) {
            row[column] = value.into();
        }
    }
    let width = columns.len();
    // A block stays in the cache while one column after another is written to it.
    let block = (4096 / width).max(16);
    parallel::map(
        table.chunks_mut(block * width).enumerate(),
        |(index, rows)| {
            for (at, column) in columns.iter().enumerate() {
                match column {
                    Column::Double(values) => scatter(&values[index * block..], rows, at, width),
                    Column::Single(values) => scatter(&values[index * block..], rows, at, width),
                }
            }
        },
    );
}
