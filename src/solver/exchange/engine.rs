//! Finding and making exact moves: the full scan, and the sweep that moves rows as it goes.

use std::ops::Range;

use pulp::Simd;

use super::gain::{Inverses, Term};
use super::screen::{Bounds, Screen};
use crate::Result;
use crate::data::table::{Label, Table};
use crate::measure::criterion::Criterion;
use crate::measure::sums::Sums;
use crate::solver::partition::Partition;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::support::simd::{Lane, Pack, TILE};

/// The relocation of one row.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub row: usize,
    pub to: Label,
    pub gain: f64,
    /// The gain that it must exceed to count.
    pub tolerance: f64,
}

impl Move {
    pub fn excess(&self) -> f64 {
        self.gain - self.tolerance
    }

    pub fn improves(&self) -> bool {
        self.excess() > 0.0
    }
}

/// Which move a scan returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Best,
    /// The first that improves, in the order of the rows, or else the best.
    First,
}

/// Everything about one labelling that the gains of moves depend on.
pub struct Engine {
    screen: Screen,
    inverses: Inverses,
    tolerance: f64,
}

struct Scratch {
    bounds: Bounds,
    leaving: Term,
    joining: Term,
}

impl Engine {
    /// `None` if the information is singular. Gains up to `tolerance` do not count.
    pub fn new(criterion: &Criterion, sums: &Sums, tolerance: f64) -> Option<Self> {
        let factor = criterion.factor(sums);
        factor.is_regular().then(|| Self {
            screen: Screen::new(criterion, &factor, sums),
            inverses: Inverses::new(criterion, &factor),
            tolerance,
        })
    }

    fn scratch(&self) -> Scratch {
        let term = Term::zeros(&self.inverses);
        Scratch {
            bounds: self.screen.bounds(),
            leaving: term.clone(),
            joining: term,
        }
    }

    /// Considers every row and every bin, with exact gains wherever the bound leaves a doubt.
    ///
    /// Fills `gaps` with how far the means must move before each row could gain.
    pub fn scan(
        &self,
        table: &Table,
        partition: &Partition,
        wanted: Wanted,
        gaps: &mut [f32],
        control: &Control,
    ) -> Result<Option<Move>> {
        let work = self.screen.work();
        let chunks = table
            .chunks(work)
            .zip(gaps.chunks_mut(table.chunk_rows(work)));
        let moves = parallel::try_map(chunks, |(tiles, gaps)| {
            control.check()?;
            Ok(scan_tiles(self, table, partition, wanted, tiles, gaps))
        })?;
        Ok(moves.into_iter().flatten().reduce(|held, rival| {
            let is_final = wanted == Wanted::First && held.improves();
            if is_final || held.excess() >= rival.excess() {
                held
            } else {
                rival
            }
        }))
    }

    /// The tiles that hold a row which may gain, found on all threads.
    pub fn doubtful_tiles(
        &self,
        table: &Table,
        labels: &[Label],
        control: &Control,
    ) -> Result<Vec<usize>> {
        let parts = parallel::try_map(table.chunks(self.screen.work()), |tiles| {
            control.check()?;
            Ok(doubtful_tiles(&self.screen, table, labels, tiles))
        })?;
        Ok(parts.concat())
    }

    /// Makes each row's best move if it gains, tile after tile, and returns the tiles not reached.
    ///
    /// The bounds are those of the labelling at the start, so some gains are missed and some rows
    /// examined in vain. It stops after `patience` of those.
    pub fn sweep<'t>(
        mut self,
        table: &Table,
        partition: &mut Partition,
        mut tiles: &'t [usize],
        patience: usize,
        control: &Control,
    ) -> Result<&'t [usize]> {
        let (mut scratch, mut in_vain) = (self.scratch(), 0);
        while in_vain < patience
            && let Some((&tile, rest)) = tiles.split_first()
        {
            control.check()?;
            in_vain += sweep_tile(&mut self, table, partition, tile, &mut scratch);
            tiles = rest;
        }
        Ok(tiles)
    }

    /// The row's move of greatest excess, if that is above `floor`.
    #[inline(always)]
    fn best_move(
        &self,
        table: &Table,
        partition: &Partition,
        row: usize,
        mut floor: f64,
        scratch: &mut Scratch,
    ) -> Option<Move> {
        let (from, weight, sums) = (
            usize::from(partition.labels[row]),
            table.weight(row),
            &partition.sums,
        );
        if sums.counts[from] == 1 {
            return None;
        }
        if sums.can_release(from, weight) {
            self.set_term(&mut scratch.leaving, table, row, sums, from, -weight);
        } else {
            // The row dwarfs the rest of its bin, so the rest is summed afresh: leaving is the
            // reverse of joining it.
            self.set_term(
                &mut scratch.leaving,
                table,
                row,
                &rest_of_bin(table, partition, row),
                0,
                weight,
            );
        }
        let (release, mut best) = (scratch.bounds.release.0[row % TILE], None);
        // A sweep's bounds are stale. If they met a rising floor, the bins' numbers would decide
        // which are tried, and rounding decides those numbers.
        let least_bound = floor;
        for to in (0..sums.n_bins()).filter(|&to| to != from) {
            if weight * (release - scratch.bounds.costs[to].0[row % TILE]) <= least_bound {
                continue;
            }
            self.set_term(&mut scratch.joining, table, row, sums, to, weight);
            let gain = self.inverses.gain(&scratch.leaving, &scratch.joining);
            let rival = Move {
                row,
                to: to as Label,
                gain: gain.value,
                tolerance: gain.noise.max(self.tolerance),
            };
            if rival.excess() > floor {
                (floor, best) = (rival.excess(), Some(rival));
            }
        }
        best
    }

    /// The term for adding the row to `bin` with `change` as its weight.
    #[inline(always)]
    fn set_term(
        &self,
        term: &mut Term,
        table: &Table,
        row: usize,
        sums: &Sums,
        bin: usize,
        change: f64,
    ) {
        let total = sums.weight(bin);
        term.factor = change.abs() * (total / (total + change));
        for ((direction, value), sum) in term
            .direction
            .iter_mut()
            .zip(table.coordinates(row))
            .zip(sums.sum(bin))
        {
            *direction = value - sum / total;
        }
        self.inverses.solve(term);
    }
}

/// The sums of a row's bin without it, as bin zero.
#[cold]
fn rest_of_bin(table: &Table, partition: &Partition, row: usize) -> Sums {
    let own = partition.labels[row];
    let mut is_elsewhere = memory::collect(
        partition
            .labels
            .iter()
            .map(|&label| Label::from(label != own)),
    );
    is_elsewhere[row] = 1;
    Sums::of(table, &is_elsewhere, 2)
}

/// The places in a tile, as bits, of the rows whose bound is above `floor`.
#[inline(always)]
fn doubtful(
    table: &Table,
    tile: usize,
    bounds: &Bounds,
    floor: f64,
) -> impl Iterator<Item = usize> + use<> {
    let weights = table.weights(tile);
    let mut bits = 0_u32;
    for at in 0..TILE {
        bits |= u32::from(weights.0[at] * (bounds.release.0[at] - bounds.cost.0[at]) > floor) << at;
    }
    bits &= u32::MAX >> (TILE - table.rows_of(tile).len());
    std::iter::from_fn(move || {
        let at = (bits != 0).then_some(bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(tile * TILE + at)
    })
}

#[pulp::with_simd(scan_tiles = crate::support::width::arch())]
#[inline(always)]
fn scan_tiles_with<S: Simd>(
    simd: S,
    engine: &Engine,
    table: &Table,
    partition: &Partition,
    wanted: Wanted,
    tiles: Range<usize>,
    gaps: &mut [f32],
) -> Option<Move> {
    let mut scratch = engine.scratch();
    let mut best: Option<Move> = None;
    let floor = |best: Option<Move>| best.map_or(f64::NEG_INFINITY, |best| best.excess());
    for (tile, gaps) in tiles.zip(gaps.chunks_mut(TILE)) {
        engine
            .screen
            .apply(simd, table, &partition.labels, tile, &mut scratch.bounds);
        let (bounds, mut gap) = (&scratch.bounds, Lane::ZERO);
        for pack in 0..Pack::<S>::COUNT {
            let (cost, release) = (
                Pack::load(simd, &bounds.cost, pack),
                Pack::load(simd, &bounds.release, pack),
            );
            (cost.sqrt() - release.sqrt()).store(&mut gap, pack);
        }
        gap.narrow_into(gaps);
        for row in doubtful(table, tile, bounds, floor(best)) {
            best = engine
                .best_move(table, partition, row, floor(best), &mut scratch)
                .or(best);
            if wanted == Wanted::First && best.is_some_and(|best| best.improves()) {
                return best;
            }
        }
    }
    best
}

#[pulp::with_simd(doubtful_tiles = crate::support::width::arch())]
#[inline(always)]
fn doubtful_tiles_with<S: Simd>(
    simd: S,
    screen: &Screen,
    table: &Table,
    labels: &[Label],
    tiles: Range<usize>,
) -> Vec<usize> {
    let (mut bounds, mut found) = (screen.bounds(), Vec::new());
    for tile in tiles {
        screen.apply(simd, table, labels, tile, &mut bounds);
        if doubtful(table, tile, &bounds, 0.0).next().is_some() {
            found.push(tile);
        }
    }
    found
}

/// Returns how many doubtful rows stayed.
#[pulp::with_simd(sweep_tile = crate::support::width::arch())]
#[inline(always)]
fn sweep_tile_with<S: Simd>(
    simd: S,
    engine: &mut Engine,
    table: &Table,
    partition: &mut Partition,
    tile: usize,
    scratch: &mut Scratch,
) -> usize {
    let (screen, mut stayed) = (&engine.screen, 0);
    screen.apply(simd, table, &partition.labels, tile, &mut scratch.bounds);
    for row in doubtful(table, tile, &scratch.bounds, 0.0) {
        let (from, weight) = (partition.labels[row].into(), table.weight(row));
        if partition.sums.can_release(from, weight)
            && let Some(best) = engine.best_move(table, partition, row, 0.0, scratch)
        {
            let (joining, sums) = (&mut scratch.joining, &partition.sums);
            engine.set_term(joining, table, row, sums, best.to.into(), weight);
            engine.inverses.apply(&scratch.leaving, joining);
            partition.try_move(table, row, best.to);
        } else {
            stayed += 1;
        }
    }
    stayed
}
