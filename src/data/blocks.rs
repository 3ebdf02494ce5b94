//! A table as the caller holds it: an array, or a data frame's columns, in either precision.

use std::ops::Range;

use crate::data::rows::Rows;
use crate::support::parallel;
use crate::support::simd::{Lane, TILE, transpose};
use crate::{Error, Result};

/// Values as they are stored. Ntuples are often single precision, and are not copied.
#[derive(Debug, Clone, Copy)]
pub enum Numbers<'a> {
    Double(&'a [f64]),
    Single(&'a [f32]),
}

impl Numbers<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Double(values) => values.len(),
            Self::Single(values) => values.len(),
        }
    }

    /// Some of the values as doubles, by way of `buffer` if they are not.
    pub fn widened<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        match self {
            Self::Double(values) => &values[rows],
            Self::Single(values) => {
                buffer.clear();
                buffer.extend(values[rows].iter().map(|&value| f64::from(value)));
                buffer
            }
        }
    }
}

/// Row-major blocks of columns, side by side. Their values need not be finite.
#[derive(Debug, Clone)]
pub struct Blocks<'a> {
    /// Each block with its width.
    blocks: Vec<(Numbers<'a>, usize)>,
    n_rows: usize,
}

impl<'a> From<&Rows<'a>> for Blocks<'a> {
    fn from(rows: &Rows<'a>) -> Self {
        Self {
            blocks: vec![(Numbers::Double(rows.scores()), rows.n_columns())],
            n_rows: rows.len(),
        }
    }
}

impl<'a> Blocks<'a> {
    pub fn new(blocks: Vec<(Numbers<'a>, usize)>, n_rows: usize) -> Result<Self> {
        let fits =
            |(values, width): &(Numbers, usize)| *width > 0 && values.len() == n_rows * width;
        if blocks.is_empty() || !blocks.iter().all(fits) {
            return Err(Error::Input("the columns must have one length".into()));
        }
        Ok(Self { blocks, n_rows })
    }

    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    pub fn n_columns(&self) -> usize {
        self.blocks.iter().map(|(_, width)| width).sum()
    }

    /// Copies the tile that starts at row `start`.
    #[inline(always)]
    pub fn load(&self, start: usize, mut tile: &mut [Lane]) {
        let end = self.n_rows.min(start + TILE);
        for &(values, width) in &self.blocks {
            let (lanes, rest) = tile.split_at_mut(width);
            match values {
                Numbers::Double(values) => transpose(&values[start * width..end * width], lanes),
                Numbers::Single(values) => transpose(&values[start * width..end * width], lanes),
            }
            tile = rest;
        }
    }

    /// Fills the row-major `table`.
    pub fn pack(&self, table: &mut [f64]) {
        let stride = self.n_columns();
        // A run of rows stays in the cache while one block after another is written to it.
        let run = (4096 / stride).max(16);
        parallel::map(
            table.chunks_mut(run * stride).enumerate(),
            |(index, rows)| {
                let mut column = 0;
                for &(values, width) in &self.blocks {
                    let (first, rows) = (index * run * width, &mut rows[column..]);
                    match values {
                        Numbers::Double(values) => scatter(&values[first..], width, rows, stride),
                        Numbers::Single(values) => scatter(&values[first..], width, rows, stride),
                    }
                    column += width;
                }
            },
        );
    }
}

fn scatter<T: Copy + Into<f64>>(values: &[T], width: usize, rows: &mut [f64], stride: usize) {
    if width == stride {
        // Without a stride the copy vectorises.
        let pairs = rows.iter_mut().zip(values);
        return pairs.for_each(|(slot, &value)| *slot = value.into());
    }
    for column in 0..width {
        let slots = rows[column..].chunks_mut(stride);
        for (slot, row) in slots.zip(values.chunks_exact(width)) {
            slot[0] = row[column].into();
        }
    }
}
