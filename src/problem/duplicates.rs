//! Finding equal rows, quickly when there are none.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use crate::buffer::Buffer;
use crate::parallel;
use crate::rows::{Rows, hash_row};

const CHUNK: usize = 1 << 14;

#[derive(PartialEq)]
struct Key<'a>(&'a [f64]);

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(hash_row(self.0));
    }
}

/// Passes on the hash that [`Key`] has already made.
#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("keys write one integer");
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }
}

type Seen<'a> = HashMap<Key<'a>, u32, BuildHasherDefault<Prehashed>>;

/// The number of distinct rows that carry weight, counted no further than `enough`.
pub fn count_distinct(rows: &Rows, enough: usize) -> usize {
    let mut seen = Seen::default();
    for (scores, _) in rows
        .iter(0..rows.len())
        .filter(|&(_, weight)| weight != 0.0)
    {
        if seen.len() >= enough {
            break;
        }
        seen.insert(Key(scores), 0);
    }
    seen.len()
}

/// Whether the table is small, or a stretch of it shows that merging would shrink it.
pub fn are_worth_finding(rows: &Rows) -> bool {
    const PROBED: usize = 1 << 15;
    if rows.len() <= 4 * PROBED {
        return true;
    }
    let mut repeats = 0;
    find_repeats(
        &rows.slice(rows.len() / 2..rows.len() / 2 + PROBED),
        |_, _| repeats += 1,
    );
    // If every row had one copy elsewhere, the stretch would hold `PROBED^2 / (2 len)` pairs.
    8 * repeats * rows.len() >= PROBED * PROBED
}

/// Calls `repeat(row, first)` for each row with weight that equals the earlier such row `first`.
pub fn find_repeats(rows: &Rows, mut repeat: impl FnMut(usize, usize)) {
    // Two bit sets, "met" and "met again", clear most rows without the cost of a hash table.
    let n_words = (rows.len() / 6).next_power_of_two();
    let place = |hash: u32| {
        let bits = 1_u64 << (hash % 64) | 1 << (hash.wrapping_mul(0x9E37_79B9) >> 26);
        ((hash / 64) as usize & (n_words - 1), bits)
    };
    let mut hashes = Buffer::<u32>::zeros(rows.len());
    parallel::map(
        hashes
            .chunks_mut(CHUNK)
            .zip(parallel::ranges(rows.len(), CHUNK)),
        |(hashes, range)| {
            for (hash, (row, _)) in hashes.iter_mut().zip(rows.iter(range)) {
                *hash = (hash_row(row) >> 32) as u32;
            }
        },
    );
    let mut words = Buffer::<[u64; 2]>::zeros(n_words);
    let (hashes, words) = (&*hashes, &mut *words);
    for &hash in hashes {
        let (word, bits) = place(hash);
        let [met, again] = &mut words[word];
        *again |= if *met & bits == bits { bits } else { 0 };
        *met |= bits;
    }
    let suspects = parallel::map(parallel::ranges(rows.len(), CHUNK), |range| {
        let is_suspect = |&row: &u32| {
            let (word, bits) = place(hashes[row as usize]);
            words[word][1] & bits == bits && rows.weight(row as usize) != 0.0
        };
        (range.start as u32..range.end as u32)
            .filter(is_suspect)
            .collect::<Vec<_>>()
    });
    let mut seen = Seen::default();
    for row in suspects.into_iter().flatten() {
        let first = *seen.entry(Key(rows.row(row as usize))).or_insert(row);
        if first != row {
            repeat(row as usize, first as usize);
        }
    }
}
