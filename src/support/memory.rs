//! Allocations that grow with the input, and that fail without ending the process.
//!
//! Rust aborts when an ordinary allocation fails. These unwind with [`OutOfMemory`] instead, which
//! the bindings turn into a `MemoryError`.

use std::panic::resume_unwind;

use memmap2::MmapMut;

/// Smaller allocations are not checked. They are served from the room that larger ones leave.
const CHECKED: usize = 1 << 18;
const ROOM_LEFT: usize = 16 << 20;

/// The number of bytes that could not be had.
pub struct OutOfMemory(pub usize);

pub fn fail(bytes: usize) -> ! {
    resume_unwind(Box::new(OutOfMemory(bytes)))
}

/// Checks that `len` items would fit, before they are allocated in many small pieces.
pub fn check_room<T>(len: usize) {
    let bytes = len.saturating_mul(size_of::<T>());
    if bytes >= CHECKED && MmapMut::map_anon(bytes.saturating_add(ROOM_LEFT)).is_err() {
        fail(bytes);
    }
}

/// Makes room for `more` items.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        check_room::<T>(items.len().saturating_add(more));
        if items.try_reserve(more).is_err() {
            fail(more.saturating_mul(size_of::<T>()));
        }
    }
}

pub fn with_capacity<T>(len: usize) -> Vec<T> {
    let mut items = Vec::new();
    reserve(&mut items, len);
    items
}

pub fn push<T>(items: &mut Vec<T>, item: T) {
    reserve(items, 1);
    items.push(item);
}

pub fn filled<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut items = with_capacity(len);
    items.resize(len, value);
    items
}

pub fn collect<T>(source: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut items = with_capacity(source.len());
    items.extend(source);
    items
}

pub fn concat<T: Clone>(parts: &[impl AsRef<[T]>]) -> Vec<T> {
    let mut items = with_capacity(parts.iter().map(|part| part.as_ref().len()).sum());
    for part in parts {
        items.extend_from_slice(part.as_ref());
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_impossible_allocation_unwinds() {
        let failure = std::panic::catch_unwind(|| filled(0_u64, 1 << 58)).unwrap_err();
        assert_eq!(failure.downcast::<OutOfMemory>().unwrap().0, 1 << 61);
    }
}
