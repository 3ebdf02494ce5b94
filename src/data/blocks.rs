//! A table as the caller holds it: an array, or a data frame's columns, in either precision.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use crate::support::parallel;
use crate::support::precision::Real;
use crate::support::simd::{Lane, TILE, prefetch, transpose};
use crate::{Error, Result};

/// Values as they are stored. Ntuples are often single precision, and are not copied.
#[derive(Debug, Clone, Copy)]
pub enum Numbers<'a> {
    Double(&'a [f64]),
    Single(&'a [f32]),
}

impl Numbers<'_> {
    fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Double(values) => Self::Double(&values[range]),
            Self::Single(values) => Self::Single(&values[range]),
        }
    }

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
    pub fn load(&self, start: usize, tile: &mut [Lane]) {
        self.load_as::<f64>(start, cast_slice_mut(tile));
    }

    /// The same in either precision.
    #[inline(always)]
    pub fn load_as<R: Real>(&self, start: usize, mut tile: &mut [[R; TILE]]) {
        #[inline(always)]
        fn load(values: &[impl Real], start: usize, lanes: &mut [[impl Real; TILE]]) {
            let (rest, size) = (&values[start * lanes.len()..], TILE * lanes.len());
            prefetch(rest.get(4 * size..5 * size).unwrap_or_default());
            transpose(&rest[..size.min(rest.len())], lanes);
        }
        for &(values, width) in &self.blocks {
            let (lanes, rest) = tile.split_at_mut(width);
            match values {
                Numbers::Double(values) => load(values, start, lanes),
                Numbers::Single(values) => load(values, start, lanes),
            }
            tile = rest;
        }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let part = |&(values, width): &(Numbers<'a>, usize)| {
            (values.slice(rows.start * width..rows.end * width), width)
        };
        Self {
            blocks: self.blocks.iter().map(part).collect(),
            n_rows: rows.len(),
        }
    }

    #[inline(always)]
    pub fn are_equal(&self, first: usize, second: usize) -> bool {
        self.blocks.iter().all(|&(values, width)| {
            let [a, b] = [first, second].map(|row| row * width..(row + 1) * width);
            match values {
                Numbers::Double(values) => values[a] == values[b],
                Numbers::Single(values) => values[a] == values[b],
            }
        })
    }

    /// Some rows as row-major doubles, by way of `buffer` if they are not held so.
    #[inline(always)]
    pub fn row_major<'b>(&'b self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> &'b [f64] {
        if let [(Numbers::Double(values), width)] = self.blocks[..] {
            return &values[rows.start * width..rows.end * width];
        }
        buffer.resize(rows.len() * self.n_columns(), 0.0);
        self.write(rows.start, buffer);
        buffer
    }

    /// So many rows stay in the cache while one block after another is written to them.
    pub fn run_length(&self) -> usize {
        (4096 / self.n_columns()).max(16)
    }

    /// Fills the row-major `table`.
    pub fn pack(&self, table: &mut [f64]) {
        let run = self.run_length();
        let runs = table.chunks_mut(run * self.n_columns()).enumerate();
        parallel::map(runs, |(index, rows)| self.write(index * run, rows));
    }

    fn write(&self, first: usize, rows: &mut [f64]) {
        let (stride, mut column) = (self.n_columns(), 0);
        for &(values, width) in &self.blocks {
            let (first, rows) = (first * width, &mut rows[column..]);
            match values {
                Numbers::Double(values) => scatter(&values[first..], width, rows, stride),
                Numbers::Single(values) => scatter(&values[first..], width, rows, stride),
            }
            column += width;
        }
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
