//! Small weighted samples that stand in for a large table.

use rand::{Rng, RngExt};

use crate::table::Table;

/// About `size` rows, drawn in strata with probability proportional to `w (1 + z^2 / mean z^2)`
/// and reweighted, so that both the bulk and the informative tails are present.
pub fn importance_sample(table: &Table, size: usize, random: &mut impl Rng) -> Table {
    let (weight, information) = table.weight_and_square();
    let rate = |total: f64| 0.5 * size as f64 / total.max(1e-200);
    let (per_weight, per_information) = (rate(weight), rate(information));

    let (mut rows, mut weights) = (Vec::with_capacity(size), Vec::with_capacity(size));
    let (mut reached, mut stratum, mut next) = (0.0, 0.0, random.random::<f64>());
    for tile in 0..table.n_tiles() {
        for (row, square) in table.rows_of(tile).zip(table.squares(tile)) {
            let expected = table.weight(row) * (per_weight + per_information * square);
            let mut hits = 0.0;
            if expected >= 1.0 {
                hits = expected;
            } else {
                reached += expected;
                while next < reached {
                    (hits, stratum) = (hits + 1.0, stratum + 1.0);
                    next = stratum + random.random::<f64>();
                }
            }
            if hits > 0.0 {
                rows.push(row as u32);
                weights.push(table.weight(row) * hits / expected);
            }
        }
    }
    table.reweighted(&rows, &weights)
}
