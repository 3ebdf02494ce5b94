//! The exact programme on many rows, sorting only those near a cut.
//!
//! One pass sums the rows into fine buckets. The search on the buckets closes most of them, and a
//! closed run then stands in the final programme as one point at its mean.

use super::ordered_bits;
use super::point::{Point, Weighted};
use super::projection::Projection;
use super::search::Search;
use crate::Result;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::support::simd::TILE;

const PROBES: usize = 2048;

/// Whether sorting all rows would take longer than a second search.
pub fn pays(n_rows: usize, n_bins: usize) -> bool {
    n_bins > 1 && n_rows >= (100 * n_bins * n_bins).max(16_384)
}

/// As [`super::thresholds`].
pub fn thresholds(score: &Projection, n_bins: usize, control: &Control) -> Result<Vec<f64>> {
    let table = score.table;
    let wanted = (table.len() as f64).sqrt() * n_bins as f64;
    let grid = Grid::new(score, (wanted as usize).clamp(1024, 1 << 16));
    let buckets = fill(score, &grid, control)?;

    let mut search = Search::new(&buckets, n_bins);
    search.split_open_blocks();
    while search.narrow(control)?.is_none() && search.split_open_blocks() {}

    let (mut points, mut lows) = (Vec::new(), Vec::new());
    let mut is_open = vec![false; grid.len + 1];
    for (members, closed) in search.blocks() {
        if let Some(run) = closed {
            let (low, high) = (members[0].low, members[members.len() - 1].high);
            let (value, weight) = (run.mean().clamp(low, high), run.weight);
            points.push(Weighted { value, weight });
            lows.push((value, low));
            continue;
        }
        for bucket in members {
            if bucket.low < bucket.high {
                is_open[grid.cell(bucket.low)] = true;
            } else {
                let (value, weight) = (bucket.low, bucket.weight);
                points.push(Weighted { value, weight });
            }
        }
    }
    let gathered = parallel::try_map(parallel::ranges(table.n_tiles(), 2048), |tiles| {
        control.check()?;
        // Writing every row and advancing past the open ones avoids an unpredictable branch.
        let (mut open, mut batch) = (Vec::new(), [Weighted::default(); TILE]);
        score.read(
            tiles,
            #[inline(always)]
            |values, weights| {
                let mut count = 0;
                for ((&value, &weight), cell) in values.iter().zip(weights).zip(grid.cells(values))
                {
                    batch[count % TILE] = Weighted { value, weight };
                    count += usize::from(is_open[cell]);
                }
                memory::reserve(&mut open, count);
                open.extend_from_slice(&batch[..count]);
            },
        );
        Ok(open)
    })?;
    memory::reserve(&mut points, gathered.iter().map(Vec::len).sum());
    points.extend(gathered.into_iter().flatten());

    let mut edges = super::thresholds(&mut points, n_bins, control)?;
    for edge in &mut edges {
        if let Ok(run) = lows.binary_search_by(|(mean, _)| mean.total_cmp(edge)) {
            *edge = lows[run].1;
        }
    }
    Ok(edges)
}

/// Cells that widen with the distance from the bulk, as the steps of a float do.
struct Grid {
    centre: f64,
    scale: f64,
    first: i64,
    shift: u32,
    len: usize,
}

impl Grid {
    /// At most about `most` cells, over the range of some probed rows.
    fn new(score: &Projection, most: usize) -> Self {
        let n_tiles = score.table.n_tiles();
        let mut probes = Vec::new();
        for tile in (0..n_tiles).step_by(n_tiles.div_ceil(PROBES / TILE)) {
            score.read(tile..tile + 1, |values, _| probes.extend_from_slice(values));
        }
        probes.sort_unstable_by_key(|&value| ordered_bits(value));
        let quartile = |index: usize| probes[(probes.len() - 1) * index / 4];
        let range = quartile(4) - quartile(0);
        let mut grid = Self {
            centre: quartile(2),
            scale: (quartile(3) - quartile(1)).max(1e-4 * range),
            first: 0,
            shift: 0,
            len: 0,
        };
        // The margin takes in the ends of a sorted table, which the probes miss.
        grid.first = grid.key(quartile(0) - range);
        let span = grid.key(quartile(4) + range).abs_diff(grid.first);
        grid.shift = (span / most as u64 + 1).next_power_of_two().ilog2();
        grid.len = (span >> grid.shift) as usize + 1;
        grid
    }

    /// Never falls as the value rises.
    #[inline(always)]
    fn key(&self, value: f64) -> i64 {
        let offset = value - self.centre;
        let steps = ((offset.abs() + self.scale).to_bits() - self.scale.to_bits()) as i64 / 2;
        std::hint::select_unpredictable(offset < 0.0, -steps, steps)
    }

    /// The value's cell, or `len` if it lies outside the grid.
    #[inline(always)]
    fn cell(&self, value: f64) -> usize {
        ((self.key(value) - self.first) as u64 >> self.shift).min(self.len as u64) as usize
    }

    /// The cells of a tile's values, in a loop of their own so that it vectorises.
    #[inline(always)]
    fn cells(&self, values: &[f64]) -> [usize; TILE] {
        let mut cells = [0; TILE];
        for (cell, &value) in cells.iter_mut().zip(values) {
            *cell = self.cell(value);
        }
        cells
    }
}

/// The rows of one cell, or one row outside the grid.
#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
struct Bucket {
    low: f64,
    high: f64,
    weight: f64,
    /// The weighted sum of the distances above `low`.
    moment: f64,
}

impl Bucket {
    const EMPTY: Self = Self {
        low: f64::MAX,
        high: f64::MIN,
        weight: 0.0,
        moment: 0.0,
    };

    #[inline(always)]
    fn of(value: f64, weight: f64) -> Self {
        Self {
            low: value,
            high: value,
            weight,
            moment: 0.0,
        }
    }

    /// Only terms of one sign are added, so nothing cancels.
    #[inline(always)]
    fn absorb(&mut self, other: &Self) {
        let low = if other.low < self.low {
            other.low
        } else {
            self.low
        };
        self.high = if other.high > self.high {
            other.high
        } else {
            self.high
        };
        self.moment +=
            other.moment + self.weight * (self.low - low) + other.weight * (other.low - low);
        self.weight += other.weight;
        self.low = low;
    }
}

impl Point for Bucket {
    fn value(&self) -> f64 {
        (self.low + self.moment / self.weight).min(self.high)
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn ends(&self) -> (f64, f64) {
        (self.low, self.high)
    }
}

/// The buckets that hold rows, in order.
fn fill(score: &Projection, grid: &Grid, control: &Control) -> Result<Vec<Bucket>> {
    let n_tiles = score.table.n_tiles();
    // Few tasks, as each has cells of its own to clear and to merge.
    let n_tasks = 2 * (n_tiles / (2 * grid.len)).clamp(1, 16);
    let run = n_tiles.div_ceil(n_tasks);
    let parts = parallel::try_map(parallel::ranges(n_tiles, run), |tiles| {
        control.check()?;
        let (mut cells, mut strays) = (memory::filled(Bucket::EMPTY, grid.len), Vec::new());
        score.read(
            tiles,
            #[inline(always)]
            |values, weights| {
                for ((&value, &weight), cell) in values.iter().zip(weights).zip(grid.cells(values))
                {
                    let row = Bucket::of(value, weight);
                    match cells.get_mut(cell) {
                        Some(cell) => cell.absorb(&row),
                        None => memory::push(&mut strays, row),
                    }
                }
            },
        );
        Ok((cells, strays))
    })?;
    let (mut cells, mut strays) = (memory::filled(Bucket::EMPTY, grid.len), Vec::new());
    for (part, more) in parts {
        for (cell, other) in cells.iter_mut().zip(&part) {
            cell.absorb(other);
        }
        memory::reserve(&mut strays, more.len());
        strays.extend(more);
    }
    parallel::sort_by_key(&mut strays, |stray| {
        (ordered_bits(stray.low), stray.weight.to_bits())
    });
    let (below, above) = strays.split_at(strays.partition_point(|stray| stray.low < grid.centre));
    cells.retain(|cell| cell.weight > 0.0);
    Ok(memory::concat(&[below, &cells, above]))
}
