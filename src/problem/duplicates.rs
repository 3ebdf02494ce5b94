//! Finding equal rows, quickly when there are none.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use crate::rows::{Rows, hash_row};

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

/// Calls `repeat(row, first)` for each row with weight that equals the earlier such row `first`.
pub fn find_repeats(rows: &Rows, mut repeat: impl FnMut(usize, usize)) {
    // Two bit sets, "met" and "met again", clear most rows without the cost of a hash table.
    let n_words = (rows.len() / 4).next_power_of_two();
    let place = |hash: u32| {
        let bits = 1_u64 << (hash % 64) | 1 << (hash.wrapping_mul(0x9E37_79B9) >> 26);
        ((hash / 64) as usize & (n_words - 1), bits)
    };
    let hashes: Vec<u32> = rows
        .iter(0..rows.len())
        .map(|(row, _)| (hash_row(row) >> 32) as u32)
        .collect();
    let mut words = vec![[0_u64; 2]; n_words];
    for &hash in &hashes {
        let (word, bits) = place(hash);
        let [met, again] = &mut words[word];
        *again |= if *met & bits == bits { bits } else { 0 };
        *met |= bits;
    }
    let mut seen = Seen::default();
    for (row, &hash) in hashes.iter().enumerate() {
        let (word, bits) = place(hash);
        if words[word][1] & bits == bits && rows.weight(row) != 0.0 {
            let first = *seen.entry(Key(rows.row(row))).or_insert(row as u32) as usize;
            if first != row {
                repeat(row, first);
            }
        }
    }
}
