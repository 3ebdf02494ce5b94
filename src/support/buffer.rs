//! Zeroed storage for a value a row.
//!
//! On large tables, faulting in fresh memory a small page at a time costs as much as the work
//! itself, so large buffers ask for huge pages, and go back to the system as soon as they are dropped.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::support::memory;
use crate::support::parallel;

/// Below this many bytes the allocator reuses memory that is already mapped.
const LARGE: usize = 4 << 20;

#[derive(Debug)]
pub enum Buffer<T> {
    Heap(Vec<T>),
    Mapped(MmapMut),
}

impl<T: Pod + Send> Buffer<T> {
    pub fn zeros(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        if bytes < LARGE {
            return Self::Heap(parallel::filled(T::zeroed(), len));
        }
        memory::check_room::<T>(len);
        let map = MmapMut::map_anon(bytes).unwrap_or_else(|_| memory::fail(bytes));
        // Only a hint: without huge pages the buffer works as well, more slowly.
        #[cfg(target_os = "linux")]
        drop(map.advise(memmap2::Advice::HugePage));
        Self::Mapped(map)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(map) => bytemuck::cast_slice(map),
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Heap(values) => values,
            Self::Mapped(map) => bytemuck::cast_slice_mut(map),
        }
    }
}

impl<T: Pod + Send> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len());
        copy.copy_from_slice(self);
        copy
    }
}
