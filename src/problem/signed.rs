//! Merging rows of negative weight with their neighbours.
//!
//! Free labels would exploit negative weights by driving a bin's weight to zero. The solvers
//! therefore move groups whose net weight is safely positive; a group keeps its rows' sums.

use crate::parallel::{self, Control};
use crate::table::Table;
use crate::{Error, Result};

const LEAF: usize = 32;

struct Member {
    row: u32,
    /// The row whose group this one's group has joined; itself while it leads one.
    leader: u32,
    /// The group's net weight less the required share of its gross weight.
    surplus: f64,
    key: f64,
}

impl Member {
    fn leads(&self) -> bool {
        self.leader == self.row
    }
}

/// Groups `rows`, setting `leaders[row]` to a row nearer the head of its group. In each group the
/// ratio of net to gross weight is above `purity` times that of all `rows`.
pub fn merge(
    table: &Table,
    rows: &[u32],
    purity: f64,
    leaders: &mut [u32],
    control: &Control,
) -> Result<()> {
    let weights = || rows.iter().map(|&row| table.weight(row as usize));
    let (net, gross) = (weights().sum::<f64>(), weights().map(f64::abs).sum::<f64>());
    if net <= 1e-12 * gross {
        return Err(Error::Input(
            "negative weights cancel or outweigh the positive ones".into(),
        ));
    }
    let required = purity * net / gross;
    let member = |(&row, weight): (&u32, f64)| Member {
        row,
        leader: row,
        surplus: weight - required * weight.abs(),
        key: 0.0,
    };
    let mut members: Vec<Member> = rows.iter().zip(weights()).map(member).collect();
    settle(table, &mut members, control)?;
    for member in members {
        leaders[member.row as usize] = member.leader;
    }
    Ok(())
}

/// Settles each half of a k-d tree, then lets what is still short borrow across the halves.
fn settle(table: &Table, members: &mut [Member], control: &Control) -> Result<()> {
    control.check()?;
    if members.iter().all(|member| member.surplus > 0.0) {
        return Ok(());
    }
    if members.len() > LEAF {
        let axis = widest_axis(table, members);
        for member in members.iter_mut() {
            member.key = table.coordinate(member.row as usize, axis);
        }
        let middle = members.len() / 2;
        members.select_nth_unstable_by(middle, |a, b| a.key.total_cmp(&b.key));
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

fn widest_axis(table: &Table, members: &[Member]) -> usize {
    let probes = || {
        members
            .iter()
            .step_by(members.len() / 16)
            .map(|member| member.row as usize)
    };
    let spread = |axis| {
        let values = || probes().map(|row| table.coordinate(row, axis));
        let mean = values().sum::<f64>() / probes().count() as f64;
        values().map(|value| (value - mean).abs()).sum::<f64>()
    };
    let spreads = (0..table.rank()).map(|axis| (spread(axis), axis));
    spreads
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or(0, |(_, axis)| axis)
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
