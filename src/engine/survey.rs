//! The pass that finds where a file can be cut, for other machines to load its slices.

use super::drive::{OnProgress, WorkerContext, drive};
use super::job::{FILE_CHUNK_BYTES, Job};
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::input::{Chunk, FileEnd, ReadOptions, Source};
use crate::output::Gathered;

impl Job {
    /// Offsets at which the file can be cut, the last being its end, each with the number of lines that start before
    /// it. There are none if the file cannot be read in slices. The file is hashed on the way.
    pub fn survey(&self, source: &Source, on_progress: OnProgress) -> Result<(Vec<(u64, u64)>, FileEnd)> {
        let reading = ReadOptions { hash: true, ..self.input.resolve(FILE_CHUNK_BYTES / 4)? };
        if !source.can_be_sliced(reading) {
            return Ok((Vec::new(), FileEnd::default()));
        }
        let worker = |chunk: &Chunk, context: &mut WorkerContext<_>| {
            context.emit(Vec::from_iter(chunk.range_end.map(|end| (end, chunk.spans.len() as u64))), 0)?;
            Ok(Verdicts::new(chunk).counts)
        };
        let mut ranges = Gathered::<Vec<(u64, u64)>>::default();
        let counts = drive(std::slice::from_ref(source), reading, on_progress, || worker, &mut ranges)?;
        let end = counts.files.into_iter().next().unwrap_or_default().end;
        let (mut cuts, mut lines) = (Vec::new(), 0);
        for range in ranges.finish().chunk_by(|a, b| a.0 == b.0).filter(|_| end.error.is_none()) {
            lines += range.iter().map(|(_, lines)| lines).sum::<u64>();
            cuts.push((range[0].0, lines));
        }
        Ok((cuts, end))
    }
}
