//! Sweeping a working set until no row moves.

use super::engine::Engine;
use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::Criterion;
use crate::solver::partition::Partition;
use crate::support::memory;
use crate::support::parallel::Control;

/// On fewer tiles, a pass to rule some out costs more than it saves.
const MANY_TILES: usize = 256;

pub fn sweep_until_settled(
    table: &Table,
    criterion: &Criterion,
    partition: &mut Partition,
    tolerance: f64,
    max_sweeps: usize,
    control: &Control,
) -> Result<()> {
    // Stale bounds are renewed once the rows examined in vain have cost about as much as that.
    let patience = 2 * (table.rank() + partition.sums.n_bins());
    let n_tiles = table.n_tiles();
    let every_tile = memory::collect(0..n_tiles);
    let mut is_calm = false;
    for _ in 0..max_sweeps {
        let (before, mut in_vain) = (partition.moves, 0);
        let mut tiles = &every_tile[..];
        while !tiles.is_empty() {
            let Some(engine) = Engine::new(criterion, &partition.sums, tolerance) else {
                return Ok(());
            };
            // When little moves the bounds last, so all threads can rule out tiles beforehand.
            if is_calm {
                let doubtful = engine.doubtful_tiles(table, &partition.labels, control)?;
                is_calm = 4 * doubtful.len() < n_tiles;
                if is_calm {
                    engine.sweep(table, partition, &doubtful, usize::MAX, control)?;
                    break;
                }
            }
            tiles = engine.sweep(table, partition, tiles, patience, control)?;
            in_vain += if tiles.is_empty() { 0 } else { patience };
        }
        let moved = partition.moves - before;
        if moved == 0 {
            break;
        }
        is_calm = n_tiles >= MANY_TILES && 8 * (moved + in_vain) < n_tiles;
    }
    Ok(())
}
