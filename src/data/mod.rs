//! From the caller's rows to whitened tiles.

pub mod blocks;
pub mod frame;
pub mod rows;
pub mod table;
