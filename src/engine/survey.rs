//! The passes that only look at files: to know their text, or to find where one can be cut for other machines.

use super::drive::{OnProgress, WorkerContext, drive};
use super::job::{FILE_CHUNK_BYTES, Job, MEMORY_CHUNK_BYTES};
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::input::{Chunk, FileEnd, Framing, Hashing, ReadOptions, Source};
use crate::output::Gathered;

impl Job {
    /// Each source's text, or why it cannot be read. Unless it `decodes`, the stored bytes count as the text.
    pub fn read_texts(
        &self,
        sources: &[Source],
        hashing: Hashing,
        decodes: bool,
        on_progress: OnProgress,
    ) -> Result<Vec<FileEnd>> {
        let mut reading = self.input.resolve(MEMORY_CHUNK_BYTES / 2)?;
        reading.hashing = Some(hashing);
        if !decodes {
            reading.framing = Framing::Raw;
        }
        Ok(count_lines(sources, reading, on_progress)?.1)
    }

    /// Offsets at which the file can be cut, the last being its end, each with the number of lines that start before
    /// it. There are none if the file cannot be read in slices. The file is hashed on the way.
    pub fn survey(&self, source: &Source, on_progress: OnProgress) -> Result<(Vec<(u64, u64)>, FileEnd)> {
        let reading = ReadOptions { hashing: Some(Hashing::Blocks), ..self.input.resolve(FILE_CHUNK_BYTES / 4)? };
        if !source.can_be_sliced(reading) {
            return Ok((Vec::new(), FileEnd::default()));
        }
        let (ranges, ends) = count_lines(std::slice::from_ref(source), reading, on_progress)?;
        let end = ends.into_iter().next().unwrap_or_default();
        let (mut cuts, mut lines) = (Vec::new(), 0);
        for range in ranges.chunk_by(|a, b| a.0 == b.0).filter(|_| end.error.is_none()) {
            lines += range.iter().map(|(_, lines)| lines).sum::<u64>();
            cuts.push((range[0].0, lines));
        }
        Ok((cuts, end))
    }
}

/// A range's end, and a number of its lines.
type RangeLines = (u64, u64);

fn count_lines(
    sources: &[Source],
    reading: ReadOptions,
    on_progress: OnProgress,
) -> Result<(Vec<RangeLines>, Vec<FileEnd>)> {
    let worker = |chunk: &Chunk, context: &mut WorkerContext<_>| {
        context.emit(Vec::from_iter(chunk.range_end.map(|end| (end, chunk.spans.len() as u64))), 0)?;
        Ok(Verdicts::new(chunk).counts)
    };
    let mut ranges = Gathered::<Vec<RangeLines>>::default();
    let counts = drive(sources, reading, on_progress, || worker, &mut ranges)?;
    Ok((ranges.finish(), counts.files.into_iter().map(|file| file.end).collect()))
}
