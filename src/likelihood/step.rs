//! One Newton step: the least of a quadratic within linear constraints.

use faer::linalg::solvers::SolveLstsq;
use faer::{Col, Mat, MatRef, Side};

use super::derivatives::Expansion;

/// A smaller pivot, relative to its diagonal entry, leaves a Cholesky factor too few digits.
const LEAST_PIVOT: f64 = 1e-9;
/// Gives a direction without information a finite step.
const DAMPING: f64 = 1e-13;

/// A lower triangular root of the curvature of the parameters that are free.
pub struct Metric {
    lower: Mat<f64>,
    /// Whether it is the exact curvature, which is then positive.
    pub is_exact: bool,
}

impl Metric {
    /// Where the exact curvature is not safely positive, Gauss-Newton's takes its place. That is
    /// factorised by QR, as forming it would square its condition.
    pub fn new(expansion: &Expansion, prior_root: MatRef<'_, f64>, free: &[usize]) -> Self {
        let size = free.len();
        let exact = Mat::from_fn(size, size, |i, j| expansion.curvature[(free[i], free[j])]);
        if let Ok(factor) = exact.llt(Side::Lower)
            && (0..size).all(|at| factor.L()[(at, at)].powi(2) > LEAST_PIVOT * exact[(at, at)])
        {
            return Self {
                lower: factor.L().to_owned(),
                is_exact: true,
            };
        }
        let roots: Vec<f64> = expansion
            .weights
            .iter()
            .map(|weight| weight.sqrt())
            .collect();
        Self::from_rows(
            expansion.slopes.as_ref(),
            &roots,
            &expansion.precisions,
            prior_root,
            free,
        )
    }

    pub fn from_rows(
        slopes: MatRef<'_, f64>,
        roots: &[f64],
        precisions: &[f64],
        prior_root: MatRef<'_, f64>,
        free: &[usize],
    ) -> Self {
        let n_rows = roots.len() + prior_root.nrows();
        let mut design = Mat::from_fn(n_rows + free.len(), free.len(), |row, at| match row {
            _ if row < roots.len() => roots[row] * slopes[(row, free[at])],
            _ if row < n_rows => prior_root[(row - roots.len(), free[at])],
            _ => 0.0,
        });
        for (at, &index) in free.iter().enumerate() {
            let own = precisions[index]
                .sqrt()
                .hypot(DAMPING * design.col(at).norm_l2());
            design[(n_rows + at, at)] = if own > 0.0 { own } else { 1.0 };
        }
        Self {
            lower: design.qr().thin_R().transpose().to_owned(),
            is_exact: false,
        }
    }

    /// The step that minimises the quadratic of this `gradient`, and the fall that its slope
    /// promises; `None` if the constraints exclude each other.
    ///
    /// `broken` lists the constraints `normal . step >= -room` that a step does not keep, each
    /// with a number of its own. They are added until there are none.
    pub fn step(
        &self,
        gradient: &Col<f64>,
        broken: impl Fn(&Col<f64>) -> Vec<(usize, Col<f64>, f64)>,
    ) -> Option<(Col<f64>, f64)> {
        let whiten = |mut vector: Col<f64>| {
            self.lower
                .solve_lower_triangular_in_place(vector.as_mat_mut());
            vector
        };
        let target = whiten(-gradient);
        let (mut whitened, mut known, mut planes) = (target.clone(), Vec::new(), Vec::new());
        loop {
            let mut step = whitened.clone();
            self.lower
                .transpose()
                .solve_upper_triangular_in_place(step.as_mat_mut());
            let n_known = known.len();
            for (number, normal, room) in broken(&step) {
                if !known.contains(&number) {
                    known.push(number);
                    let normal = whiten(normal);
                    let length = normal.norm_l2();
                    if length == 0.0 {
                        return None;
                    }
                    planes.push((normal / length, room / length));
                }
            }
            if known.len() == n_known {
                return Some((step, whitened.transpose() * &target));
            }
            whitened = nearest_allowed(&target, &planes)?;
        }
    }
}

/// The point nearest to `target` with `normal . point >= -room` for all planes.
///
/// This is least-distance programming, whose dual is non-negative least squares (Lawson and
/// Hanson, Solving Least Squares Problems, chapter 23).
fn nearest_allowed(target: &Col<f64>, planes: &[(Col<f64>, f64)]) -> Option<Col<f64>> {
    let size = target.nrows();
    let shortfalls: Vec<f64> = planes
        .iter()
        .map(|(normal, room)| -room - normal.transpose() * target)
        .collect();
    let reach = shortfalls
        .iter()
        .fold(target.norm_l2(), |most, &short| most.max(short));
    let system = Mat::from_fn(size + 1, planes.len(), |row, at| {
        if row < size {
            planes[at].0[row]
        } else {
            shortfalls[at] / reach
        }
    });
    let goal = Col::from_fn(size + 1, |row| f64::from(row == size));
    let residual = &system * non_negative_least_squares(&system, &goal) - goal;
    (residual[size] < -1e-12).then(|| target - residual.subrows(0, size) * (reach / residual[size]))
}

fn non_negative_least_squares(system: &Mat<f64>, goal: &Col<f64>) -> Col<f64> {
    let (mut solution, mut used) = (Col::zeros(system.ncols()), Vec::new());
    for _ in 0..3 * system.ncols() {
        let pulls = system.transpose() * (goal - system * &solution);
        let unused = (0..system.ncols()).filter(|at| !used.contains(at) && pulls[*at] > 1e-15);
        let Some(next) = unused.max_by(|&a, &b| pulls[a].total_cmp(&pulls[b])) else {
            break;
        };
        if used.len() == system.nrows() {
            break;
        }
        used.push(next);
        while !used.is_empty() {
            let columns = Mat::from_fn(system.nrows(), used.len(), |row, at| {
                system[(row, used[at])]
            });
            let best = columns.qr().solve_lstsq(goal);
            if !best.is_all_finite() {
                return solution;
            }
            // Go towards the best until the first coefficient reaches zero, and drop that one.
            let negative = used.iter().enumerate().filter(|&(at, _)| best[at] <= 0.0);
            let shares = negative.map(|(at, &column)| {
                (
                    solution[column] / (solution[column] - best[at]).max(f64::MIN_POSITIVE),
                    at,
                )
            });
            let blocked = shares.min_by(|a, b| a.0.total_cmp(&b.0));
            let share = blocked.map_or(1.0, |(share, _)| share);
            for (at, &column) in used.iter().enumerate() {
                solution[column] += share * (best[at] - solution[column]);
            }
            let Some((_, at)) = blocked else {
                break;
            };
            solution[used.swap_remove(at)] = 0.0;
        }
    }
    solution
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_allowed_point_is_nearer(
            planes in prop::collection::vec((0.0..6.3_f64, 0.0..2.0_f64), 1..6),
            points in prop::array::uniform20(prop::array::uniform2(-3.0..3.0_f64)),
        ) {
            let column = |values: [f64; 2]| Col::from_fn(2, |at| values[at]);
            let planes: Vec<_> = planes.iter().map(|&(angle, room)| (column([angle.cos(), angle.sin()]), room)).collect();
            let is_allowed = |point: &Col<f64>| planes.iter().all(|(normal, room)| normal.transpose() * point >= -room - 1e-9);
            let target = column(points[0]);
            let nearest = nearest_allowed(&target, &planes).unwrap();
            prop_assert!(is_allowed(&nearest));
            for other in points.map(column).iter().filter(|other| is_allowed(other)) {
                prop_assert!((other - &target).norm_l2() >= (&nearest - &target).norm_l2() - 1e-8);
            }
        }
    }
}
