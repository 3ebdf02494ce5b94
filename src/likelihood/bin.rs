//! One bin's deviance, with the parameters of its simulation error profiled out.
//!
//! At their best values all of them follow from one number, the deviance's slope by the yield
//! (Barlow and Beeston, Comput. Phys. Commun. 77 (1993) 219).

use super::interpolation::Jet;

/// An auxiliary measurement of a parameter.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Constraint {
    Free,
    Gaussian {
        width: f64,
    },
    /// A count whose mean is `rate` times the parameter.
    Poisson {
        rate: f64,
    },
}

impl Constraint {
    /// Half the deviance of `value`, if the measurement gave `centre`.
    pub fn at(self, value: f64, centre: f64) -> Jet {
        match self {
            Self::Free => Jet::default(),
            Self::Gaussian { width } => {
                let pull = (value - centre) / width;
                Jet {
                    value: pull * pull / 2.0,
                    slope: pull / width,
                    curvature: width.powi(-2),
                }
            }
            Self::Poisson { rate } => {
                let ratio = if centre > 0.0 { centre / value } else { 0.0 };
                Jet {
                    value: rate * poisson(centre, value),
                    slope: rate * (1.0 - ratio),
                    curvature: rate * ratio * ratio / centre.max(f64::MIN_POSITIVE),
                }
            }
        }
    }
}

/// Half the Poisson deviance, without cancellation when the mean is near the count.
fn poisson(count: f64, mean: f64) -> f64 {
    if count == 0.0 {
        return mean;
    }
    if mean <= 0.0 {
        return f64::INFINITY;
    }
    let excess = (mean - count) / count;
    let logarithm = if excess > -0.5 {
        excess.ln_1p()
    } else {
        (mean / count).ln()
    };
    count * (excess - logarithm)
}

/// A part of a bin's yield that a parameter of that bin alone multiplies.
#[derive(Debug, Clone, Copy)]
pub struct Local {
    pub amount: f64,
    pub constraint: Constraint,
    pub centre: f64,
}

impl Local {
    /// The parameter's best value, and the inverse curvature of its constraint there.
    pub fn best(&self, slope: f64) -> (f64, f64) {
        match self.constraint {
            Constraint::Free => (self.centre, 0.0),
            Constraint::Gaussian { width } => (
                self.centre - self.amount * width * width * slope,
                width * width,
            ),
            Constraint::Poisson { rate } => {
                let eased = rate + self.amount * slope;
                let value = self.centre * rate / eased;
                (value, value / eased)
            }
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Profiled {
    /// Half the deviance, the constraints of the bin's own parameters included.
    pub value: f64,
    /// Its derivative by the yield.
    pub slope: f64,
    pub mean: f64,
    /// The variance that the bin's own parameters give the yield.
    pub variance: f64,
}

/// The bin's mean is `plain` plus each local's amount times its parameter.
pub fn profile(count: f64, plain: f64, locals: &[Local]) -> Profiled {
    let mean_at = |slope: f64| {
        locals.iter().fold((plain, 0.0), |(mean, variance), local| {
            let (value, spread) = local.best(slope);
            (
                mean + local.amount * value,
                variance + local.amount.powi(2) * spread,
            )
        })
    };
    // Exact if the mean is linear in the slope, as it is under Gaussian constraints.
    let solve = |from: f64| {
        let (mean, variance) = mean_at(from);
        let prior = mean + variance * from;
        let half = (prior - variance) / 2.0;
        let root = (half * half + variance * count).sqrt();
        let mean = if half >= 0.0 {
            half + root
        } else {
            variance * count / (root - half)
        };
        let slope = match (count > 0.0, mean > 0.0 || variance == 0.0) {
            (true, _) => (mean - count) / mean,
            (_, true) => 1.0,
            _ => prior / variance,
        };
        (slope, mean, variance)
    };
    if locals.is_empty() {
        let slope = if count > 0.0 {
            (plain - count) / plain
        } else {
            1.0
        };
        return Profiled {
            value: poisson(count, plain),
            slope,
            mean: plain,
            variance: 0.0,
        };
    }
    let (mut slope, mut mean, mut variance) = solve(0.0);
    let poles = locals.iter().filter_map(|local| match local.constraint {
        Constraint::Poisson { rate } if local.amount != 0.0 => Some(-rate / local.amount),
        _ => None,
    });
    if poles.clone().next().is_some() {
        let mut low = poles
            .clone()
            .filter(|&pole| pole < 0.0)
            .fold(f64::MIN, f64::max);
        let mut high = poles
            .filter(|&pole| pole > 0.0)
            .fold(1.0 + f64::EPSILON, f64::min);
        let mut from = 0.0;
        for _ in 0..100 {
            if (slope - from).abs() <= 1e-14 * slope.abs() + 1e-16 {
                break;
            }
            *(if slope > from { &mut low } else { &mut high }) = from;
            from = if low < slope && slope < high {
                slope
            } else {
                low.midpoint(high)
            };
            (slope, mean, variance) = solve(from);
        }
    }
    let pulls = locals
        .iter()
        .map(|local| local.constraint.at(local.best(slope).0, local.centre).value);
    Profiled {
        value: poisson(count, mean) + pulls.sum::<f64>(),
        slope,
        mean,
        variance,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_other_values_of_the_parameters_do_better(
            count in prop::sample::select(vec![0.0, 0.3, 1.0, 40.0, 5000.0]),
            plain in 0.0..20.0_f64,
            amounts in prop::array::uniform2(0.01..50.0_f64),
            width in 0.01..0.9_f64,
            rate in 0.5..500.0_f64,
            moves in prop::array::uniform2(-0.1..0.1_f64),
        ) {
            let constraints = [Constraint::Gaussian { width }, Constraint::Poisson { rate }];
            let locals = [0, 1].map(|at| Local { amount: amounts[at], constraint: constraints[at], centre: 1.0 });
            let found = profile(count, plain, &locals);
            let direct = |scale: f64| {
                let values = [0, 1].map(|at| locals[at].best(found.slope).0 * (1.0 + scale * moves[at]));
                let mean = plain + amounts[0] * values[0] + amounts[1] * values[1];
                let pulls = constraints[0].at(values[0], 1.0).value + constraints[1].at(values[1], 1.0).value;
                if mean < -1e-9 { f64::INFINITY } else { poisson(count, mean) + pulls }
            };
            let rounding = 1e-8 * (1.0 + found.value);
            prop_assert!((direct(0.0) - found.value).abs() < rounding);
            prop_assert!([1.0, 0.01].iter().all(|&scale| direct(scale) > found.value - rounding));
        }
    }
}
