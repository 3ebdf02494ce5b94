//! Narrowing down where the best cuts lie.
//!
//! The sorted values are grouped into blocks. Spreading a block onto its two end values, with its
//! weight and mean kept, can only add information, so the dynamic programme on the spread blocks
//! bounds every partition that has a given cut in a given block. Blocks whose bound is worse than
//! a known partition are closed; the others are split, until each holds a single value. The bound
//! is of second order in a block's width, so few blocks stay open.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::layers::{self, Layer, Window};
use super::ordered_bits;
use super::point::Point;
use super::stretch::{Stretch, Stretches, sum};
use crate::Result;
use crate::support::memory;
use crate::support::parallel::{self, Control};

/// Each round multiplies the number of open blocks by this.
const GROWTH: usize = 4;

#[derive(Debug, Clone)]
struct Block {
    rows: Range<usize>,
    /// Known for a block that no optimal cut enters or touches on both sides.
    closed: Option<Stretch>,
}

pub struct Search<'a, P> {
    points: &'a [P],
    blocks: Vec<Block>,
    /// The rows before which each cut may lie, from the fixed first cut to the fixed last.
    windows: Vec<Window>,
    /// The least squared error of a partition met so far.
    incumbent: f64,
}

/// The blocks as a chain of stretches: one for an exact block, two for a spread one.
struct Chain {
    stretches: Vec<Stretch>,
    /// The position in the chain at which each block starts, and then the chain's length.
    starts: Vec<usize>,
    /// The squared error that spreading adds, and that the stretches take off again.
    excess: f64,
}

impl<'a, P: Point> Search<'a, P> {
    /// The points must be sorted.
    pub fn new(points: &'a [P], n_bins: usize) -> Self {
        let len = points.len();
        let mut windows = vec![0..=len; n_bins + 1];
        (windows[0], windows[n_bins]) = (0..=0, len..=len);
        let blocks = vec![Block {
            rows: 0..len,
            closed: None,
        }];
        Self {
            points,
            blocks,
            windows,
            incumbent: f64::INFINITY,
        }
    }

    /// Each block's points, with their summary if it is closed.
    pub fn blocks(&self) -> impl Iterator<Item = (&'a [P], Option<Stretch>)> {
        let with_points = |block: &Block| (&self.points[block.rows.clone()], block.closed);
        self.blocks.iter().map(with_points)
    }

    fn width(&self, rows: &Range<usize>) -> f64 {
        self.points[rows.end - 1].value() - self.points[rows.start].value()
    }

    /// Halves the loosest open blocks, at the middle of their values. Returns whether any was.
    pub fn split_open_blocks(&mut self) -> bool {
        let before = self.blocks.len();
        let (open, mut blocks): (Vec<Block>, Vec<Block>) = self
            .blocks
            .drain(..)
            .partition(|block| block.closed.is_none());
        let wanted = (GROWTH * open.len()).max(8 * self.windows.len());
        let entry = |rows: Range<usize>| {
            let looseness = self.width(&rows) * (rows.len() as f64).sqrt();
            (ordered_bits(looseness.abs()), rows.start, rows.end)
        };
        let mut heap: BinaryHeap<_> = open.into_iter().map(|block| entry(block.rows)).collect();
        while heap.len() < wanted
            && let Some(&(looseness, start, end)) = heap.peek()
            && looseness > 0
        {
            heap.pop();
            let points = &self.points[start..end];
            let (low, high) = (points[0].value(), points[points.len() - 1].value());
            let middle = low.midpoint(high).min(high.next_down());
            let split = start + points.partition_point(|point| point.value() <= middle);
            heap.extend([entry(start..split), entry(split..end)]);
        }
        blocks.extend(heap.into_iter().map(|(_, start, end)| Block {
            rows: start..end,
            closed: None,
        }));
        blocks.sort_unstable_by_key(|block| block.rows.start);
        self.blocks = blocks;
        self.blocks.len() > before
    }

    fn chain(&self) -> Chain {
        memory::check_room::<[Stretch; 8]>(self.blocks.len());
        let mut chain = Chain {
            stretches: Vec::new(),
            starts: vec![0],
            excess: 0.0,
        };
        let summarise = |blocks: &[Block]| {
            blocks
                .iter()
                .map(|block| self.summarise(block))
                .collect::<Vec<_>>()
        };
        let summaries = parallel::map(self.blocks.chunks(self.blocks.len().div_ceil(8)), summarise);
        for (first, second) in summaries.into_iter().flatten() {
            chain.stretches.push(first);
            chain.stretches.extend(second);
            chain.excess -= second.map_or(0.0, |end| 2.0 * end.error);
            chain.starts.push(chain.stretches.len());
        }
        chain
    }

    /// A block as one exact stretch, or spread onto its two ends.
    fn summarise(&self, block: &Block) -> (Stretch, Option<Stretch>) {
        let points = &self.points[block.rows.clone()];
        let (low, high) = (points[0].ends().0, points[points.len() - 1].ends().1);
        let width = high - low;
        if block.closed.is_some() || width == 0.0 {
            return (block.closed.unwrap_or_else(|| Stretch::of(points)), None);
        }
        let excess = sum(points, |p| {
            p.weight() * (p.value() - low) * (high - p.value())
        });
        let end = |anchor, moment: f64| Stretch {
            weight: (moment / width).max(f64::MIN_POSITIVE),
            anchor,
            offset: 0.0,
            error: -0.5 * excess,
        };
        let towards_low = sum(points, |p| p.weight() * (high - p.value()));
        let towards_high = sum(points, |p| p.weight() * (p.value() - low));
        (end(low, towards_low), Some(end(high, towards_high)))
    }

    /// Solves the programme on the current blocks. Returns the optimal cuts if the blocks are all
    /// exact, and otherwise closes those that cannot hold one.
    pub fn narrow(&mut self, control: &Control) -> Result<Option<Vec<usize>>> {
        let chain = self.chain();
        let len = chain.stretches.len();
        let block_at = |row| self.blocks.partition_point(|block| block.rows.start < row);
        let spans: Vec<Window> = self
            .windows
            .iter()
            .map(|rows| block_at(*rows.start())..=block_at(*rows.end()))
            .collect();
        let windows: Vec<Window> = spans
            .iter()
            .map(|span| chain.starts[*span.start()]..=chain.starts[*span.end()])
            .collect();
        let tree = Stretches::new(chain.stretches.iter().copied());
        let is_exact = len == self.blocks.len();

        let solve_mirrored = || {
            if is_exact {
                return Ok(Vec::new());
            }
            let mirrored: Vec<Window> = windows
                .iter()
                .rev()
                .map(|window| len - window.end()..=len - window.start())
                .collect();
            layers::solve(
                &Stretches::new(chain.stretches.iter().rev().copied()),
                &mirrored,
                control,
            )
        };
        let (left, right) =
            parallel::join(|| layers::solve(&tree, &windows, control), solve_mirrored);
        let (left, right) = (left?, right?);

        let cuts = chain.cuts_at_blocks(&left);
        if is_exact {
            return Ok(Some(
                cuts.into_iter().map(|block| self.row_at(block)).collect(),
            ));
        }
        let bins = cuts
            .windows(2)
            .map(|bin| tree.merged(chain.starts[bin[0]], chain.starts[bin[1]]));
        self.incumbent = self.incumbent.min(bins.map(|bin| bin.error).sum());
        let limit = self.incumbent + 1e-11 * (self.incumbent.abs() + chain.excess);

        let mut is_open = vec![false; self.blocks.len()];
        for (cut, right) in right
            .iter()
            .rev()
            .enumerate()
            .take(windows.len() - 1)
            .skip(1)
        {
            let is_viable = |at: usize| left[cut].error(at) + right.error(len - at) <= limit;
            let (mut first, mut last) = (cuts[cut], cuts[cut]);
            for (block, is_open) in is_open[..*spans[cut].end()]
                .iter_mut()
                .enumerate()
                .skip(*spans[cut].start())
            {
                if (chain.starts[block]..=chain.starts[block + 1]).any(is_viable) {
                    *is_open = true;
                    (first, last) = (first.min(block), last.max(block + 1));
                }
            }
            self.windows[cut] = self.row_at(first)..=self.row_at(last);
        }
        self.order_windows();
        self.close_blocks(&is_open);
        Ok(None)
    }

    fn row_at(&self, block: usize) -> usize {
        self.blocks
            .get(block)
            .map_or(self.points.len(), |block| block.rows.start)
    }

    /// Cuts are in order, so no window need start before the last one does or end after the next.
    fn order_windows(&mut self) {
        let windows = &mut self.windows;
        for cut in 1..windows.len() {
            windows[cut] =
                *windows[cut].start().max(windows[cut - 1].start())..=*windows[cut].end();
        }
        for cut in (0..windows.len() - 1).rev() {
            windows[cut] = *windows[cut].start()..=*windows[cut].end().min(windows[cut + 1].end());
        }
    }

    /// Closes the blocks that are not open, joining neighbours unless a window ends between them.
    fn close_blocks(&mut self, is_open: &[bool]) {
        let mut edges: Vec<usize> = self
            .windows
            .iter()
            .flat_map(|w| [*w.start(), *w.end()])
            .collect();
        edges.sort_unstable();
        let mut blocks: Vec<Block> = Vec::new();
        for (index, block) in self.blocks.drain(..).enumerate() {
            if is_open[index] {
                blocks.push(block);
                continue;
            }
            let stretch = block
                .closed
                .unwrap_or_else(|| Stretch::of(&self.points[block.rows.clone()]));
            match blocks.last_mut() {
                Some(Block {
                    rows,
                    closed: Some(before),
                }) if edges.binary_search(&rows.end).is_err() => {
                    before.absorb(&stretch);
                    rows.end = block.rows.end;
                }
                _ => blocks.push(Block {
                    closed: Some(stretch),
                    ..block
                }),
            }
        }
        self.blocks = blocks;
    }
}

impl Chain {
    /// The best cuts as block numbers; one inside a spread block moves to that block's start.
    fn cuts_at_blocks(&self, layers: &[Layer]) -> Vec<usize> {
        let mut position = self.stretches.len();
        let mut cuts = vec![0; layers.len()];
        for (cut, layer) in cuts.iter_mut().zip(layers).rev() {
            *cut = self.starts.partition_point(|&start| start <= position) - 1;
            position = layer.previous(position);
        }
        cuts
    }
}
