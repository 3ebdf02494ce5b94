//! Which vector instructions the kernels use: the widest that the CPU has, unless capped.

use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

use crate::{Error, Result};

/// The environment variable that caps the width, in bits. It is read once.
const SETTING: &str = "SCOREBIN_VECTOR_BITS";

static CHOSEN: LazyLock<Result<Arch>> =
    LazyLock::new(|| capped(&std::env::var(SETTING).unwrap_or_default()));

#[inline(always)]
pub fn arch() -> Arch {
    *CHOSEN.as_ref().unwrap_or(&Arch::Scalar)
}

/// The width in use, or why the setting is not valid.
pub fn bits() -> Result<usize> {
    CHOSEN.clone().map(bits_of)
}

fn capped(setting: &str) -> Result<Arch> {
    let most = match setting.trim() {
        "" => Ok(usize::MAX),
        given => given.parse(),
    };
    let available = [
        Some(Arch::new()),
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::try_new().map(Arch::V3),
        Some(Arch::Scalar),
    ];
    let fits = |arch: &Arch| most.as_ref().is_ok_and(|&most| bits_of(*arch) <= most);
    available.into_iter().flatten().find(fits).ok_or_else(|| {
        Error::Input(format!(
            "{SETTING} must be 64, 128, 256 or 512, not {setting:?}"
        ))
    })
}

fn bits_of(arch: Arch) -> usize {
    struct Bits;
    impl WithSimd for Bits {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            64 * S::F64_LANES
        }
    }
    arch.dispatch(Bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_narrows_the_width_and_never_widens_it() {
        let bits = |setting| capped(setting).map(bits_of);
        assert_eq!(bits("64"), Ok(64));
        assert!(bits("256").unwrap() <= 256);
        assert_eq!(bits("4096"), bits(""));
        assert!(bits("avx2").is_err() && bits("32").is_err());
    }
}
