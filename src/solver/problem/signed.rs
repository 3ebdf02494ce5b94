//! Merging rows of negative weight with their neighbours.
//!
//! Free labels would exploit negative weights by driving a bin's weight to zero. The solvers
//! therefore move groups whose net weight is safely positive; a group keeps its rows' sums.

use bytemuck::{Pod, Zeroable};

use crate::data::table::{Label, Table};
use crate::support::buffer::Buffer;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

const LEAF: usize = 32;
const CHUNK: usize = 1 << 16;
/// From this many rows down, a dense copy of a subtree's rows stays in the cache.
const DENSE: usize = 1 << 14;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Member {
    row: u32,
    /// The row whose group this one's group has joined; itself while it leads one.
    leader: u32,
    /// The group's net weight less the required share of its gross weight.
    surplus: f64,
}

impl Member {
    fn leads(&self) -> bool {
        self.leader == self.row
    }
}

/// Groups the rows, never across labels `within`, and returns the head of each row's group.
///
/// In a group the ratio of net to gross weight is above `purity` times that of its label's rows.
pub fn heads(
    table: &Table,
    within: Option<&[Label]>,
    purity: f64,
    control: &Control,
) -> Result<Buffer<u32>> {
    let mut members = Buffer::<Member>::zeros(table.len());
    parallel::map(members.chunks_mut(CHUNK).enumerate(), |(chunk, members)| {
        for (row, member) in (chunk * CHUNK..).zip(members) {
            *member = Member {
                row: row as u32,
                leader: row as u32,
                surplus: table.weight(row),
            };
        }
    });
    let label = |member: &Member| within.map(|labels| labels[member.row as usize]);
    if within.is_some() {
        parallel::sort_by_key(&mut members, |member| (label(member), member.row));
    }
    for part in members.chunk_by_mut(|a, b| label(a) == label(b)) {
        let add =
            |(net, gross), member: &Member| (net + member.surplus, gross + member.surplus.abs());
        let (net, gross): (f64, f64) = part.iter().fold((0.0, 0.0), add);
        if net <= 1e-12 * gross {
            return Err(Error::Input(
                "negative weights cancel or outweigh the positive ones".into(),
            ));
        }
        let required = purity * net / gross;
        for member in part.iter_mut() {
            member.surplus -= required * member.surplus.abs();
        }
        settle(table, part, control)?;
    }
    let mut buffer = Buffer::zeros(table.len());
    let heads = &mut *buffer;
    for (row, head) in heads.iter_mut().enumerate() {
        *head = row as u32;
    }
    let followers = || members.iter().filter(|member| !member.leads());
    for member in followers() {
        heads[member.row as usize] = member.leader;
    }
    for row in followers().map(|member| member.row as usize) {
        while heads[heads[row] as usize] != heads[row] {
            heads[row] = heads[heads[row] as usize];
        }
    }
    Ok(buffer)
}

/// Settles each half of a k-d tree, then lets what is still short borrow across the halves.
fn settle(table: &Table, members: &mut [Member], control: &Control) -> Result<()> {
    control.check()?;
    if members.iter().all(|member| member.surplus > 0.0) {
        return Ok(());
    }
    if members.len() <= DENSE && table.len() > 4 * DENSE {
        return settle_on_copy(table, members, control);
    }
    if members.len() > LEAF {
        let middle = halve(table, members);
        let (low, high) = members.split_at_mut(middle);
        let settle = |half| settle(table, half, control);
        let (low, high) = if middle > 4096 {
            parallel::join(|| settle(low), || settle(high))
        } else {
            (settle(low), settle(high))
        };
        low.and(high)?;
    }
    for short in 0..members.len() {
        if members[short].leads() && members[short].surplus <= 0.0 {
            absorb_nearest(table, members, short);
        }
    }
    Ok(())
}

/// [`settle`], for members that have not been grouped yet.
fn settle_on_copy(table: &Table, members: &mut [Member], control: &Control) -> Result<()> {
    let rows: Vec<u32> = members.iter().map(|member| member.row).collect();
    for (place, member) in (0..).zip(members.iter_mut()) {
        (member.row, member.leader) = (place, place);
    }
    settle(&table.gather(&rows), members, control)?;
    for member in members {
        (member.row, member.leader) = (rows[member.row as usize], rows[member.leader as usize]);
    }
    Ok(())
}

/// Splits the members near their median along their widest axis, and returns where.
fn halve(table: &Table, members: &mut [Member]) -> usize {
    const PROBES: usize = 15;
    let len = members.len();
    let probes = |axis| -> [f64; PROBES] {
        let row = |probe: usize| members[(2 * probe + 1) * len / (2 * PROBES)].row;
        std::array::from_fn(|probe| table.coordinate(row(probe) as usize, axis))
    };
    let spread = |values: [f64; PROBES]| {
        let mean = values.iter().sum::<f64>() / PROBES as f64;
        values.iter().map(|value| (value - mean).abs()).sum::<f64>()
    };
    let spreads = (0..table.rank()).map(|axis| (spread(probes(axis)), axis));
    let axis = spreads
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |(_, axis)| axis);
    let pivot = *probes(axis)
        .select_nth_unstable_by(PROBES / 2, f64::total_cmp)
        .1;
    let key = |member: &Member| table.coordinate(member.row as usize, axis);
    let n_low = parallel::lows_first(members, |member| key(member) < pivot);
    if (len / 8..len - len / 8).contains(&n_low) {
        return n_low;
    }
    members.select_nth_unstable_by(len / 2, |a, b| key(a).total_cmp(&key(b)));
    len / 2
}

fn absorb_nearest(table: &Table, members: &mut [Member], short: usize) {
    let row = members[short].row;
    let distance = |other: &Member| {
        let pairs = table
            .coordinates(row as usize)
            .zip(table.coordinates(other.row as usize));
        pairs.map(|(a, b)| (a - b).powi(2)).sum::<f64>().to_bits()
    };
    let others = members
        .iter()
        .enumerate()
        .filter(|&(at, other)| at != short && other.leads());
    memory::check_room::<[u64; 4]>(members.len());
    let mut neighbours: std::collections::BinaryHeap<_> = others
        .map(|(at, other)| std::cmp::Reverse((distance(other), at)))
        .collect();
    while members[short].surplus <= 0.0
        && let Some(std::cmp::Reverse((_, nearest))) = neighbours.pop()
    {
        members[nearest].leader = row;
        members[short].surplus += members[nearest].surplus;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::solver::tests::example;

    #[test]
    fn groups_are_pure_enough_and_stay_within_their_labels() {
        for (seed, n_rows) in [(0, 60), (1, 900), (2, 5 * DENSE)] {
            let (table, _, partition) = example(seed, n_rows, -1.0, &[]);
            let labels = &partition.labels;
            let heads = heads(&table, Some(labels), 0.5, &Control::default()).unwrap();
            let (mut groups, mut wholes) = (vec![[0.0; 2]; n_rows], [[0.0; 2]; 5]);
            for (row, head) in heads.iter().map(|&head| head as usize).enumerate() {
                assert_eq!((heads[head] as usize, labels[head]), (head, labels[row]));
                for sums in [&mut groups[head], &mut wholes[usize::from(labels[row])]] {
                    *sums = [
                        sums[0] + table.weight(row),
                        sums[1] + table.weight(row).abs(),
                    ];
                }
            }
            let filled = || groups.iter().zip(labels).filter(|(sums, _)| sums[1] > 0.0);
            assert!(filled().count() > n_rows / 3);
            for ([net, gross], &label) in filled() {
                let [all_net, all_gross] = wholes[usize::from(label)];
                assert!(net / gross > 0.5 * all_net / all_gross);
            }
        }
    }
}
