//! Where each chunk's work goes, in input order.

use crate::error::Result;

pub trait Sink<W> {
    fn write(&mut self, work: W) -> Result<()>;

    /// What follows comes from one file, which may yet fail.
    fn begin_file(&mut self) {}

    /// Takes back everything since [`Sink::begin_file`].
    fn discard_file(&mut self) -> Result<()> {
        Ok(())
    }
}

pub trait Merge: Default {
    fn merge(&mut self, later: Self);
}

impl<T> Merge for Vec<T> {
    fn merge(&mut self, later: Self) {
        self.extend(later);
    }
}

/// A sink that merges everything in memory.
#[derive(Default)]
pub struct Gathered<W> {
    settled: W,
    recent: W,
}

impl<W: Merge> Gathered<W> {
    pub fn finish(mut self) -> W {
        self.begin_file();
        self.settled
    }
}

impl<W: Merge> Sink<W> for Gathered<W> {
    fn write(&mut self, work: W) -> Result<()> {
        self.recent.merge(work);
        Ok(())
    }

    fn begin_file(&mut self) {
        self.settled.merge(std::mem::take(&mut self.recent));
    }

    fn discard_file(&mut self) -> Result<()> {
        self.recent = W::default();
        Ok(())
    }
}
