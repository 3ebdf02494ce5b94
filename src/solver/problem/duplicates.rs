//! Finding equal rows, quickly when there are none.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::ABSENT;
use crate::data::rows::{Rows, hash_row};
use crate::support::buffer::Buffer;
use crate::support::memory;
use crate::support::parallel;

const CHUNK: usize = 1 << 14;

/// A row that has been met, and its number among the distinct rows.
struct Met {
    hash: u32,
    row: u32,
    place: u32,
}

#[derive(Default)]
struct Seen(HashTable<Met>);

impl Seen {
    /// The place of an earlier row that `is_same`, or else that of `new`, which is then kept.
    #[inline(always)]
    fn place(&mut self, new: Met, is_same: impl Fn(usize) -> bool) -> u32 {
        // The table reads both ends of a 64-bit hash.
        let widened = |met: &Met| u64::from(met.hash) << 32 | u64::from(met.hash);
        let is_match = |met: &Met| met.hash == new.hash && is_same(met.row as usize);
        if self.0.len() == self.0.capacity() {
            memory::check_room::<Met>(3 * self.0.len());
        }
        match self.0.entry(widened(&new), is_match, widened) {
            Entry::Occupied(entry) => entry.get().place,
            Entry::Vacant(entry) => entry.insert(new).get().place,
        }
    }
}

fn short_hash(row: &[f64]) -> u32 {
    (hash_row(row) >> 32) as u32
}

/// The number of distinct rows that carry weight, counted no further than `enough`.
pub fn count_distinct(rows: &Rows, enough: usize) -> usize {
    let (mut seen, mut buffer) = (Seen::default(), Vec::new());
    for row in (0..rows.len()).filter(|&row| rows.weight(row) != 0.0) {
        if seen.0.len() >= enough {
            break;
        }
        let met = Met {
            hash: short_hash(rows.scores.row_major(row..row + 1, &mut buffer)),
            row: row as u32,
            place: 0,
        };
        seen.place(met, |first| rows.scores.are_equal(first, row));
    }
    seen.0.len()
}

/// Whether the table is small, or a stretch of it shows that merging would shrink it.
pub fn are_worth_finding(rows: &Rows) -> bool {
    const PROBED: usize = 1 << 15;
    if rows.len() <= 4 * PROBED {
        return true;
    }
    let stretch = rows.slice(rows.len() / 2..rows.len() / 2 + PROBED);
    let repeats = PROBED - number_distinct(&stretch, |_| true, None).1;
    // If every row had one copy elsewhere, the stretch would hold `PROBED^2 / (2 len)` pairs.
    8 * repeats * rows.len() >= PROBED * PROBED
}

/// Numbers the distinct rows in order of appearance, and counts them.
///
/// Rows that are not `counted` are `ABSENT`, and rows with different labels `within` differ.
pub fn number_distinct(
    rows: &Rows,
    is_counted: impl Fn(usize) -> bool,
    within: Option<&[i32]>,
) -> (Buffer<u32>, usize) {
    // Each row's hash, until its place replaces it.
    let mut slots = Buffer::<u32>::zeros(rows.len());
    let chunks = parallel::ranges(rows.len(), CHUNK);
    parallel::map(slots.chunks_mut(CHUNK).zip(chunks), |(slots, range)| {
        let first = range.start;
        rows.each(range, |row, scores| slots[row - first] = short_hash(scores));
    });
    // Two bit sets, "met" and "met again", clear most rows without the cost of a hash table.
    let n_words = (rows.len() / 6).next_power_of_two();
    let locate = |hash: u32| {
        let bits = 1_u64 << (hash % 64) | 1 << (hash.wrapping_mul(0x9E37_79B9) >> 26);
        ((hash / 64) as usize & (n_words - 1), bits)
    };
    let mut words = Buffer::<[u64; 2]>::zeros(n_words);
    let words = &mut *words;
    for &hash in &*slots {
        let (word, bits) = locate(hash);
        let [met, again] = &mut words[word];
        *again |= if *met & bits == bits { bits } else { 0 };
        *met |= bits;
    }
    let (mut seen, mut count) = (Seen::default(), 0);
    for (row, slot) in slots.iter_mut().enumerate() {
        let (word, bits) = locate(*slot);
        *slot = if !is_counted(row) {
            ABSENT
        } else if words[word][1] & bits == bits {
            let met = Met {
                hash: *slot,
                row: row as u32,
                place: count,
            };
            seen.place(met, |first| {
                rows.scores.are_equal(first, row)
                    && within.is_none_or(|labels| labels[first] == labels[row])
            })
        } else {
            count
        };
        count += u32::from(*slot == count);
    }
    (slots, count as usize)
}
