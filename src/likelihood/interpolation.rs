//! An effect between and beyond its values at one standard deviation down and up.

/// A function's value and its first two derivatives.
#[derive(Debug, Clone, Copy, Default)]
pub struct Jet {
    pub value: f64,
    pub slope: f64,
    pub curvature: f64,
}

/// `|x|`, rounded off within `region` by the polynomial that both conventions use.
pub fn smooth_abs(x: f64, region: f64) -> Jet {
    if x.abs() >= region {
        return Jet {
            value: x.abs(),
            slope: x.signum(),
            curvature: 0.0,
        };
    }
    let u = x / region;
    let square = u * u;
    Jet {
        value: region * square * (15.0 + square * (3.0 * square - 10.0)) / 8.0,
        slope: u * (30.0 + square * (18.0 * square - 40.0)) / 8.0,
        curvature: (30.0 + square * (90.0 * square - 120.0)) / (8.0 * region),
    }
}

/// A factor on a whole sample, which is `up^x` above 1 and `down^-x` below -1.
#[derive(Debug, Clone)]
pub struct Norm {
    pub parameter: usize,
    /// Half the difference, and half the sum, of the logarithms of `up` and `down`.
    pub odd: f64,
    pub even: f64,
    /// HistFactory joins the sides by this polynomial, from the first power on. Combine rounds
    /// off the logarithm instead.
    polynomial: Option<[f64; 6]>,
}

impl Norm {
    pub fn new(parameter: usize, down: f64, up: f64, is_polynomial: bool) -> Self {
        let (low, high) = (down.ln(), up.ln());
        let polynomial = is_polynomial.then(|| {
            // The odd and even parts of the value and of its two derivatives at 1.
            let parts = |above: f64, below: f64| ((above - below) / 2.0, above.midpoint(below));
            let (odd, even) = parts(up - 1.0, down - 1.0);
            let (odd_1, even_1) = parts(up * high, down * low);
            let (odd_2, even_2) = parts(up * high * high, down * low * low);
            [
                15.0 * odd - 7.0 * odd_1 + odd_2,
                24.0 * even - 9.0 * even_1 + even_2,
                -10.0 * odd + 10.0 * odd_1 - 2.0 * odd_2,
                -24.0 * even + 14.0 * even_1 - 2.0 * even_2,
                3.0 * odd - 3.0 * odd_1 + odd_2,
                8.0 * even - 5.0 * even_1 + even_2,
            ]
            .map(|eighths| eighths / 8.0)
        });
        Self {
            parameter,
            odd: (high - low) / 2.0,
            even: high.midpoint(low),
            polynomial,
        }
    }

    /// The logarithm of the factor.
    pub fn at(&self, x: f64) -> Jet {
        let Some(coefficients) = self.polynomial.filter(|_| x.abs() < 1.0) else {
            let size = smooth_abs(x, 0.5);
            return Jet {
                value: self.odd * x + self.even * size.value,
                slope: self.odd + self.even * size.slope,
                curvature: self.even * size.curvature,
            };
        };
        let (mut value, mut slope, mut half_curvature) = (0.0, 0.0, 0.0);
        for coefficient in coefficients.into_iter().rev().chain([1.0]) {
            half_curvature = half_curvature * x + slope;
            slope = slope * x + value;
            value = value * x + coefficient;
        }
        let slope = slope / value;
        Jet {
            value: value.ln(),
            slope,
            curvature: 2.0 * half_curvature / value - slope * slope,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_factor_meets_its_sides_smoothly(down in 0.4..2.0_f64, up in 0.4..2.0_f64, is_polynomial: bool) {
            let norm = Norm::new(0, down, up, is_polynomial);
            prop_assert_eq!(norm.at(0.0).value, 0.0);
            for (x, side) in [(-1.0, down), (1.0, up)] {
                let (inside, outside) = (norm.at(x * (1.0 - 1e-9)), norm.at(x));
                prop_assert!((outside.value - side.ln()).abs() < 1e-12);
                prop_assert!((inside.value - outside.value).abs() < 1e-7);
                prop_assert!((inside.slope - outside.slope).abs() < 1e-7);
                prop_assert!((inside.curvature - outside.curvature).abs() < 1e-6);
            }
        }
    }
}
